//! Decides from collected ARM and Kubernetes state what an error's text leaves open.

mod exposure;
mod nodes;
mod path;
mod pools;
mod writes;

use std::path::{Path, PathBuf};

use kubetrial_model::call::CALLS_FILE;
use kubetrial_model::{ArmId, ArmState, KubeState};
use serde::Deserialize;
use serde_json::Value;

use crate::files::relative;
use crate::json_file::JsonFile;
use crate::{Blame, Confidence, Evidence, Finding};

/// ARM and Kubernetes as they stood at a failure.
pub(crate) struct State {
    arm: ArmState,
    kube: KubeState,
    arm_file: JsonFile,
    kube_file: JsonFile,
    /// The failure's record of ARM calls, else the cluster's, and what evidence calls it. Older runs have neither.
    calls_path: PathBuf,
    calls_name: String,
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
        let calls_path = [Some(folder), folder.ancestors().nth(2)]
            .into_iter()
            .filter_map(|folder| Some(folder?.join(CALLS_FILE)))
            .find(|path| path.exists())
            .unwrap_or_default();
        Some(Self {
            calls_name: relative(artifacts, &calls_path),
            calls_path,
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
