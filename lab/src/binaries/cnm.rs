//! The provider's cloud-node-manager.

use std::path::{Path, PathBuf};

use crate::Error;
use crate::process::{Launcher, Program};

/// Without this flag, it would read the metadata address.
pub const METADATA_FLAG: &str = "use-instance-metadata";
pub const BETA_LABELS_FLAG: &str = "enable-deprecated-beta-topology-labels";

pub struct Cnm {
    pub path: PathBuf,
    /// Old builds always write the beta labels, and reject the flag that asks for them.
    pub has_beta_labels_flag: bool,
}

impl Cnm {
    pub async fn inspect(given: &Path, launcher: &Launcher) -> Result<Self, Error> {
        let unusable = |why| Error::Usage(format!("cannot use --cnm {}: {why}", given.display()));
        let path = std::fs::canonicalize(given).map_err(|error| unusable(error.to_string()))?;
        let mut program = Program::new(&path, vec!["--help".into()]);
        program.host_name = Some("node".into());
        let help = launcher.output(&program).await.map_err(|error| {
            unusable(format!(
                "{error:#}. It must be a program, and `unshare --user --uts true` must work here"
            ))
        })?;
        if !help.contains(METADATA_FLAG) {
            return Err(unusable(format!(
                "it shows no --{METADATA_FLAG} flag, so it is not a cloud-node-manager that can \
                 work through ARM"
            )));
        }
        Ok(Self {
            path,
            has_beta_labels_flag: help.contains(BETA_LABELS_FLAG),
        })
    }
}
