//! The names of kubetrial's variables, so that a misspelt one is not ignored.

use kubetrial_model::yaml::nearest;

use super::{Variables, Wait};

const PREFIX: &str = "KUBETRIAL_";

/// Those of the harness, the lab and the command line, without the prefix.
const NAMES: [&str; 35] = [
    "ACCEPTED_SETTINGS",
    "ANY_IMAGES",
    "BINARIES",
    "CACHE",
    "CA_FILE",
    "CHROMIUM",
    "CLIENT_IMAGE",
    "CLUSTER_LIFETIME",
    "CONFIG",
    "CREDENTIAL",
    "EVIDENCE_MACHINES",
    "GITHUB_MIRROR",
    "HOST_IMAGE",
    "HTTP_PROXY",
    "IGNORE_CHECKS",
    "IMAGE_MIRROR",
    "KNOWN_FAILURES",
    "MANAGEMENT_KUBECONFIG",
    "MAX_CLUSTERS",
    "MAX_REPLACEMENTS",
    "MIRROR",
    "PROVIDER_SETTINGS",
    "RETRIES",
    "ROLL_VERSION",
    "RUN_EVERYTHING",
    "SERVER_IMAGE",
    "SHARED",
    "SIGNATURES",
    "SIMULATED",
    "STATE_DIR",
    "THOROUGH",
    "TARGET",
    "TIMEOUT",
    "WINDOWS_HOST_IMAGE",
    "WINDOWS_SERVER_IMAGE",
];

/// The waits check their own names. The others belong to kubetrial's own tests and benchmark.
const FAMILIES: [&str; 3] = ["WAIT_", "TEST_", "BENCH_"];

impl Variables {
    /// A warning for each name that looks like kubetrial's and is not.
    pub fn misspellings(&self) -> Vec<String> {
        let warning = |name: &String| {
            let rest = name
                .get(PREFIX.len()..)
                .filter(|_| name.to_uppercase().starts_with(PREFIX))?;
            let is_known =
                NAMES.contains(&rest) || FAMILIES.iter().any(|family| rest.starts_with(family));
            if is_known && name.starts_with(PREFIX) {
                return None;
            }
            let waits = Vec::from_iter(Wait::all().map(Wait::variable));
            let waits = waits.iter().filter_map(|wait| wait.strip_prefix(PREFIX));
            let hint = match nearest(rest, NAMES.into_iter().chain(waits)) {
                Some(near) => format!("did you mean {PREFIX}{near}?"),
                None => "docs/settings.md lists them".to_owned(),
            };
            Some(format!("{name} is not a setting of kubetrial; {hint}"))
        };
        self.all().keys().filter_map(warning).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_name_that_looks_like_ours_and_is_not_gets_a_warning() {
        let warnings = |name: &str| Variables::from_iter([(name, "2")]).misspellings().concat();
        assert!(warnings("KUBETRIAL_RETRYS").ends_with("did you mean KUBETRIAL_RETRIES?"));
        assert!(warnings("kubetrial_retries").ends_with("did you mean KUBETRIAL_RETRIES?"));
        assert!(warnings("KUBETRIAL_WAITS_JOB").ends_with("did you mean KUBETRIAL_WAIT_JOB?"));
        assert!(warnings("KUBETRIAL_ZZZ").ends_with("lists them"));
        for name in [
            "KUBETRIAL_RETRIES",
            "KUBETRIAL_WAIT_JOB",
            "RETRYS",
            "KUBETRIALé",
        ] {
            assert_eq!(warnings(name), "");
        }
    }
}
