//! What a cloud-controller-manager binary says about itself.

use std::path::{Path, PathBuf};

use anyhow::ensure;
use kubetrial_model::version::{self, Version};

use crate::Error;
use crate::process::{Launcher, Program};

pub struct Ccm {
    pub path: PathBuf,
    /// A development build has none.
    pub version: Option<Version>,
    /// Old builds listen on every interface unless they get `--port=0`, which new ones reject.
    pub has_insecure_port: bool,
}

impl Ccm {
    pub async fn inspect(given: &Path, launcher: &Launcher) -> Result<Self, Error> {
        let inspect = async {
            let path = std::fs::canonicalize(given)?;
            let [version, help] =
                ["--version", "--help"].map(|flag| Program::new(&path, vec![flag.into()]));
            let (version, help) =
                tokio::try_join!(launcher.output(&version), launcher.output(&help))?;
            ensure!(
                help.contains("--cloud-config"),
                "it has no --cloud-config flag, so it is not a cloud-controller-manager"
            );
            Ok(Self {
                path,
                version: version_in(&version),
                has_insecure_port: help.contains(" --port int"),
            })
        };
        let unusable = |error| format!("cannot use --ccm {}: {error:#}", given.display());
        (inspect.await).map_err(|error: anyhow::Error| Error::Usage(unusable(error)))
    }

    /// The tag of the image that its pod claims to run.
    pub fn tag(&self) -> String {
        let version = self.version.as_ref();
        version.map_or("dev".into(), |version| format!("v{version}"))
    }
}

fn version_in(output: &str) -> Option<Version> {
    let words = output.split_whitespace();
    let mut versions = words.filter(|word| word.starts_with('v'));
    let version = versions.find_map(version::parse)?;
    (version != Version::new(0, 0, 0)).then_some(version)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_build_from_source_has_no_version() {
        let release = version_in("Cloud Provider Azure v1.1.13-4-g1f2e3d\n");
        assert_eq!(release, Some(Version::new(1, 1, 13)));
        assert_eq!(version_in("Kubernetes v0.0.0-master+$Format:%H$"), None);
        assert_eq!(version_in("unknown flag: --version"), None);
    }
}
