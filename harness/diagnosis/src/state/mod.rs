//! Decides from collected ARM and Kubernetes state what an error's text leaves open.

mod nodes;
mod path;
mod pools;

use std::path::Path;

use kubetrial_model::{ArmId, ArmState, KubeState};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::folder::relative;
use crate::log::line;
use crate::{Blame, Confidence, Evidence, Finding};

/// A JSON file of an evidence folder, kept as text so that findings can point into it.
pub(crate) struct JsonFile {
    name: String,
    text: String,
}

impl JsonFile {
    /// A file that cannot be read counts as empty.
    pub fn read(artifacts: &Path, path: &Path) -> Self {
        Self {
            name: relative(artifacts, path),
            text: std::fs::read_to_string(path).unwrap_or_default(),
        }
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Option<T> {
        serde_json::from_str(&self.text).ok()
    }

    /// The first line that holds `needle`, in any case.
    pub fn evidence(&self, needle: &str) -> Evidence {
        self.evidence_near(needle, needle)
    }

    /// The same, showing the stretch around `focus` if the line is long.
    pub fn evidence_near(&self, needle: &str, focus: &str) -> Evidence {
        let needle = needle.to_ascii_lowercase();
        let found = (1..)
            .zip(self.text.lines())
            .find(|(_, text)| text.to_ascii_lowercase().contains(&needle));
        self.line(found, focus)
    }

    /// The line that defines a resource: references to it are nested deeper.
    fn definition(&self, id: &str) -> Evidence {
        let needle = format!("{}\"", id.to_ascii_lowercase());
        let mentions = (1..)
            .zip(self.text.lines())
            .filter(|(_, text)| text.to_ascii_lowercase().contains(&needle));
        self.line(
            mentions.min_by_key(|(_, text)| text.len() - text.trim_start().len()),
            id,
        )
    }

    fn line(&self, found: Option<(u64, &str)>, focus: &str) -> Evidence {
        let (number, text) =
            found.unwrap_or_else(|| (1, self.text.lines().next().unwrap_or_default()));
        Evidence {
            file: self.name.clone(),
            line: number,
            text: line::excerpt(text, focus),
        }
    }
}

/// ARM and Kubernetes as they stood at a failure.
pub(crate) struct State {
    arm: ArmState,
    kube: KubeState,
    arm_file: JsonFile,
    kube_file: JsonFile,
}

/// A cause that the state bears out.
struct Cause {
    id: &'static str,
    blame: Blame,
    summary: String,
    next_step: &'static str,
    evidence: Evidence,
}

impl State {
    /// `None` without ARM's side, since an absent resource would then prove nothing.
    pub fn read(artifacts: &Path, folder: &Path) -> Option<Self> {
        #[derive(Deserialize)]
        struct Dump {
            #[serde(alias = "objects")]
            resources: Vec<Value>,
        }
        let arm_file = JsonFile::read(artifacts, &folder.join("arm.json"));
        let kube_file = JsonFile::read(artifacts, &folder.join("kubernetes.json"));
        let resources = arm_file
            .parse::<Dump>()
            .filter(|dump| !dump.resources.is_empty())?
            .resources;
        let objects = kube_file
            .parse::<Dump>()
            .map(|dump| dump.resources)
            .unwrap_or_default();
        Some(Self {
            arm: ArmState::new(resources),
            kube: KubeState::new(objects),
            arm_file,
            kube_file,
        })
    }

    /// Replaces a finding's candidates by the one that the state confirms, if it confirms one.
    pub fn refine(&self, finding: &mut Finding) {
        let cause = match finding.id.as_str() {
            "not-a-vmss-instance" => nodes::not_a_vmss_instance(self),
            "instance-not-found" => nodes::without_machine(self, "instance not found"),
            "ipv6-pool-not-detached" | "pool-held-by-scale-set" => {
                pools::holder(self, &finding.summary)
            }
            "stale-load-balancer-reference" => pools::stale_reference(self, &finding.summary),
            _ => None,
        };
        if let Some(cause) = cause {
            cause.settle(finding);
        }
    }

    fn arm_evidence(&self, id: &ArmId) -> Evidence {
        self.arm_file.definition(id.as_str())
    }
}

impl Cause {
    fn settle(self, finding: &mut Finding) {
        finding.id = self.id.to_owned();
        finding.blame = self.blame;
        finding.summary = self.summary;
        finding.next_step = self.next_step.to_owned();
        finding.confidence = Confidence::Confirmed;
        finding.candidates.clear();
        finding.evidence.push(self.evidence);
    }
}
