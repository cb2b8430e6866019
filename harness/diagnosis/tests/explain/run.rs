//! Writes an artifacts folder as the harness does.

use std::fs;
use std::path::Path;

use kubetrial_diagnosis::{Finding, Signatures, explain_failure};
use serde_json::{Value, json};

pub const FAILURE: &str = "clusters/wren/failures/web";
pub const PROVIDER_LOG: &str = "clusters/wren/kube-system/ccm/ccm.log";

pub struct Run(tempfile::TempDir);

impl Run {
    pub fn empty() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// A test in namespace `t-1` failed between 10:00 and 10:01. `changes` go into its `failure.json`.
    pub fn failed(changes: Value) -> Self {
        let mut failure = json!({"schema": 1, "message": "it did not work", "cluster": "wren", "namespace": "t-1",
            "started": "2025-06-01T10:00:00Z", "ended": "2025-06-01T10:01:00Z"});
        failure
            .as_object_mut()
            .unwrap()
            .extend(changes.as_object().unwrap().clone());
        Self::empty().with(&format!("{FAILURE}/failure.json"), &format!("{failure:#}"))
    }

    pub fn with(self, file: &str, text: &str) -> Self {
        let path = self.path().join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
        self
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    /// Its findings, whose evidence must be where they say.
    pub fn findings(&self) -> Vec<Finding> {
        let findings = explain_failure(
            self.path(),
            &self.path().join(FAILURE),
            &Signatures::built_in(),
        );
        for evidence in findings.iter().flat_map(|finding| &finding.evidence) {
            assert!(evidence.file.starts_with("clusters/"), "{evidence:?}");
            let text = fs::read_to_string(self.path().join(&evidence.file)).unwrap();
            assert!(
                text.lines()
                    .nth(evidence.line as usize - 1)
                    .unwrap()
                    .contains(&evidence.text),
                "{evidence:?}"
            );
        }
        findings
    }
}
