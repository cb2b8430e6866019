//! The command that runs one test alone, as this run ran it.

use std::path::Path;

use kubetrial_model::redact::is_secret_variable;
use kubetrial_model::substitution;
use wildmatch::WildMatch;

use super::plan::{Batch, Plan, Test};
use crate::cluster::flavor::Source;
use crate::settings::Settings;

/// The variables that can change a verdict, beside those of the template.
const DECISIVE: [&str; 15] = [
    "CLUSTER_TOPOLOGY",
    "E2E_CONF_FILE",
    "EXP_*",
    "KUBERNETES_VERSION",
    "KUBETRIAL_*_IMAGE",
    "KUBETRIAL_ACCEPTED_SETTINGS",
    "KUBETRIAL_ANY_IMAGES",
    "KUBETRIAL_CONFIG",
    "KUBETRIAL_IGNORE_CHECKS",
    "KUBETRIAL_KNOWN_FAILURES",
    "KUBETRIAL_PROVIDER_SETTINGS",
    "KUBETRIAL_ROLL_VERSION",
    "KUBETRIAL_SIGNATURES",
    "KUBETRIAL_THOROUGH",
    "KUBETRIAL_WAIT_*",
];

/// A template's variables that tell who ran it, or name this run's cluster. A rerun has its own.
const PERSONAL: [&str; 10] = [
    "*CLIENT_ID*",
    "*SSH*",
    "AZURE_RESOURCE_GROUP",
    "AZURE_SUBSCRIPTION_ID*",
    "AZURE_TENANT_ID*",
    "BUILD_PROVENANCE",
    "CLUSTER_NAME",
    "JOB_NAME",
    "NAMESPACE",
    "TIMESTAMP",
];

impl Plan {
    /// The command that runs one test of `batch` alone.
    pub fn rerun_command(&self, batch: &Batch, test: &Test) -> String {
        let file = self.spec_files.get(&test.spec.name);
        self.rerun_command_with(batch, test, file.map(AsRef::as_ref))
    }

    /// The same for a test from the file `spec`.
    pub fn rerun_command_with(&self, batch: &Batch, test: &Test, spec: Option<&Path>) -> String {
        let (target, clusters) = (&self.settings.target, &self.settings.clusters);
        let path = |path: Option<&Path>| path.map(|path| path.display().to_string());
        let options = [
            ("--config", path(clusters.config.as_deref())),
            (
                "--management-kubeconfig",
                path(clusters.management_kubeconfig.as_deref()),
            ),
            ("--kubernetes-version", clusters.kubernetes_version.clone()),
        ];
        let waits = (clusters.waits.iter()).map(|wait| ("--wait", Some(wait.clone())));
        let mut words = [&target.flags[..], &batch.flavor.flags].concat();
        for (flag, value) in (options.into_iter().chain(waits)).chain([("--spec", path(spec))]) {
            words.extend(value.into_iter().flat_map(|value| [flag.into(), value]));
        }
        words.extend(self.args.strict.then(|| "--strict".into()));
        words.extend(self.args.perturb.map(|kind| format!("--perturb={kind}")));
        words.extend(["--exact".into(), test.name.clone()]);
        let template = match &batch.flavor.source {
            Source::Template(template) => template.text.as_str(),
            Source::Existing(_) => "",
        };
        format!(
            "{}{} {}",
            assignments(&self.settings, template),
            target.program,
            shell_words::join(words)
        )
    }
}

/// `NAME=value ` for each variable of the environment that had a say.
fn assignments(settings: &Settings, template: &str) -> String {
    let used = substitution::variables(template);
    let is_among = |patterns: &[&str], name: &str| {
        (patterns.iter()).any(|pattern| WildMatch::new(pattern).matches(name))
    };
    (settings.environment.all().iter())
        .filter(|(name, value)| settings.variables.get(name) == Some(value))
        .filter(|(name, _)| used.contains(*name) || is_among(&DECISIVE, name))
        .filter(|(name, _)| !is_among(&PERSONAL, name) && !is_secret_variable(name))
        .map(|(name, value)| format!("{name}={} ", shell_words::quote(value)))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::settings::{ClusterArgs, Target};

    #[test]
    fn only_what_had_a_say_and_is_not_the_users_own_is_repeated() {
        let environment = [
            ("AZURE_CLIENT_SECRET", "s"),
            ("AZURE_SUBSCRIPTION_ID", "1"),
            ("HOME", "/home"),
            ("KUBETRIAL_WAIT_JOB", "1s"),
            ("KUBETRIAL_WAIT_STATE", "2s"),
            ("SIZE", "very big"),
        ];
        let flags = ClusterArgs {
            waits: vec!["job=3s".into()],
            ..ClusterArgs::default()
        };
        let environment = environment.into_iter().collect();
        let settings = Settings::new(&flags, Target::default(), &environment).unwrap();
        assert_eq!(
            assignments(
                &settings,
                "${SIZE} ${AZURE_SUBSCRIPTION_ID} ${AZURE_CLIENT_SECRET} ${UNSET:=x}"
            ),
            "KUBETRIAL_WAIT_STATE=2s SIZE='very big' "
        );
    }
}
