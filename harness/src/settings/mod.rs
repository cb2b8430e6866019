//! Settings come from flags, then the environment, then the config file, then the target's defaults.

mod args;
pub mod config_file;
mod names;
mod options;
mod timeouts;
mod variables;

use std::path::PathBuf;
use std::time::Duration;

pub use args::{ClusterArgs, Perturbation, Shard, TestArgs};
use config_file::ConfigFile;
pub use options::{Images, Options};
pub use timeouts::parse_duration;
pub use timeouts::{Timeouts, Wait, spelled};
pub use variables::Variables;
pub use variables::parse_switch;

use crate::error::UsageError;

/// What the command line knows of where the tests run. The harness only reports the name.
#[derive(Clone, Debug, Default)]
pub struct Target {
    /// The name in reports.
    pub name: String,
    /// The command that starts a run, for commands that rerun a test.
    pub program: String,
    /// The flags that choose the target there.
    pub flags: Vec<String>,
    /// Variables that anything else overrides.
    pub defaults: Variables,
    /// Variables that override anything else.
    pub overrides: Variables,
}

/// The settings of a run.
#[derive(Clone, Debug)]
pub struct Settings {
    pub target: Target,
    pub clusters: ClusterArgs,
    pub config: ConfigFile,
    /// For templates, Azure's credentials, and the programs that a run starts.
    pub variables: Variables,
    /// The variables that the run was started with.
    pub environment: Variables,
    pub options: Options,
    pub timeouts: Timeouts,
    pub artifacts: Option<PathBuf>,
    pub keep: bool,
    pub skip_log_collection: bool,
    pub max_clusters: usize,
    /// How many fresh clusters a flavor may get, after its first is spoiled.
    pub max_replacements: u32,
    /// How long after its creation a cluster may be swept.
    pub lifetime: Duration,
}

impl Settings {
    /// Reads and checks the settings.
    pub fn new(
        clusters: &ClusterArgs,
        target: Target,
        environment: &Variables,
    ) -> Result<Self, UsageError> {
        let config_path = clusters
            .config
            .clone()
            .or_else(|| environment.path("KUBETRIAL_CONFIG"))
            .or_else(|| environment.path("E2E_CONF_FILE"));
        let config = config_path
            .map(|path| ConfigFile::read(&path, environment))
            .transpose()?
            .unwrap_or_default();
        let variables = target
            .defaults
            .clone()
            .under(&config.variables())
            .under(environment)
            .under(&flags(clusters)?)
            .under(&target.overrides);
        let max_clusters = clusters
            .max_clusters
            .or(variables.count("KUBETRIAL_MAX_CLUSTERS")?)
            .unwrap_or(2);
        if max_clusters == 0 {
            return Err(UsageError::new(
                "--max-clusters and KUBETRIAL_MAX_CLUSTERS must be at least 1",
            ));
        }
        Ok(Self {
            timeouts: Timeouts::read(&variables)?,
            options: Options::read(&variables)?,
            artifacts: clusters
                .artifacts
                .clone()
                .or_else(|| variables.path("ARTIFACTS")),
            keep: clusters.keep || variables.flag("SKIP_CLEANUP")?,
            skip_log_collection: variables.flag("SKIP_LOG_COLLECTION")?,
            max_clusters: max_clusters as usize,
            max_replacements: variables.count("KUBETRIAL_MAX_REPLACEMENTS")?.unwrap_or(1),
            lifetime: variables
                .parsed("KUBETRIAL_CLUSTER_LIFETIME", parse_duration)?
                .unwrap_or(Duration::from_secs(6 * 3600)),
            clusters: clusters.clone(),
            environment: environment.clone(),
            target,
            config,
            variables,
        })
    }

    /// The flags that chose the clusters.
    pub fn clusters(&self) -> &ClusterArgs {
        &self.clusters
    }

    /// Every variable, after all the layers.
    pub fn variables(&self) -> &Variables {
        &self.variables
    }

    /// Lays over the settings what became known only once the target was running, such as its endpoints.
    pub fn override_with(&mut self, variables: &Variables) -> Result<(), UsageError> {
        self.variables = std::mem::take(&mut self.variables).under(variables);
        self.options = Options::read(&self.variables)?;
        Ok(())
    }

    /// The timeouts of one spec.
    pub fn timeouts_of(&self, spec: &str) -> Timeouts {
        self.timeouts.with(self.config.intervals_of(spec))
    }
}

/// The flags that stand for variables.
fn flags(clusters: &ClusterArgs) -> Result<Variables, UsageError> {
    let mut variables = Variables::default();
    if let Some(version) = &clusters.kubernetes_version {
        variables.set("KUBERNETES_VERSION", version);
    }
    if let Some(path) = &clusters.management_kubeconfig {
        variables.set("KUBETRIAL_MANAGEMENT_KUBECONFIG", path.display());
    }
    for setting in &clusters.waits {
        let refuse = |cause: String| UsageError::new(format!("--wait {setting}: {cause}"));
        let (name, duration) = setting
            .split_once('=')
            .ok_or_else(|| refuse("write NAME=DURATION, as in service=5m".into()))?;
        parse_duration(duration).map_err(refuse)?;
        variables.set(&Wait::named(name).map_err(refuse)?.variable(), duration);
    }
    Ok(variables)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(
        config: &str,
        environment: &[(&str, &str)],
        waits: &[&str],
    ) -> Result<Settings, UsageError> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, config).unwrap();
        let args = ClusterArgs {
            config: Some(file.path().into()),
            waits: waits.iter().map(|wait| (*wait).into()).collect(),
            ..ClusterArgs::default()
        };
        Settings::new(
            &args,
            Target::default(),
            &environment.iter().copied().collect(),
        )
    }

    #[test]
    fn flags_beat_the_environment_which_beats_the_file() {
        let config = "variables: {A: file, B: file, V: 1.30, SKIP_CLEANUP: True}\nintervals:\n  default/wait-job: [1s, 1s]\n  default/wait-service: [1s]\n  azure-lb/wait-service: [4s]\n  \
                      default/wait-cluster: [1s]\n  default/wait-state: [1s]\n  default/wait-gpu-nodes: [1s]\n  lb::internal/wait-state: [5s]\n";
        let settings = read(
            config,
            &[
                ("A", ""),
                ("KUBETRIAL_WAIT_JOB", "2s"),
                ("KUBETRIAL_WAIT_CLUSTER", "2s"),
            ],
            &["cluster=3s"],
        )
        .unwrap();
        let seconds = [Wait::State, Wait::Job, Wait::Cluster, Wait::Service]
            .map(|wait| settings.timeouts.of(wait).as_secs());
        assert_eq!(seconds, [1, 2, 3, 4]);
        assert_eq!(
            settings
                .timeouts_of("lb::internal")
                .of(Wait::State)
                .as_secs(),
            5
        );
        assert_eq!(
            ["A", "B", "V"].map(|name| settings.variables.get(name)),
            [None, Some("file"), Some("1.30")]
        );
        assert!(settings.keep);
    }

    #[test]
    fn empty_sections_and_a_quoted_version_are_read() {
        let config = "version: '1'\nimages:\nproviders:\n  - name: azure\n    type: InfrastructureProvider\n    files:\n\
                      variables:\n  # A: b\nintervals:\n";
        let settings = read(config, &[], &[]).unwrap();
        assert_eq!(settings.config.providers[0].value.name, "azure");
        assert!(settings.variables.all().is_empty());
    }

    #[test]
    fn a_bad_variable_is_located_in_the_file_that_set_it() {
        let error = |config, environment| read(config, environment, &[]).unwrap_err().0;
        let switch = "variables:\n  UNSET:\n  SKIP_CLEANUP: maybe\n";
        let located = error(switch, &[]);
        assert!(
            located.ends_with(":3: SKIP_CLEANUP: `maybe` is neither true nor false"),
            "{located}"
        );
        assert_eq!(
            error(switch, &[("SKIP_CLEANUP", "perhaps")]),
            "SKIP_CLEANUP: `perhaps` is neither true nor false"
        );
        let wait = error("variables:\n  KUBETRIAL_WAIT_JOB: 5\n", &[]);
        assert!(
            wait.contains(":2: KUBETRIAL_WAIT_JOB: `5` is not"),
            "{wait}"
        );
    }

    #[test]
    fn mistakes_are_located_and_named() {
        let error = |config, environment, waits| read(config, environment, waits).unwrap_err().0;
        let typo = error(
            "intervals:\n  default/wait-job: [1s]\n  default/wait-servce: [1s]\n",
            &[],
            &[],
        );
        assert!(
            typo.contains(":3:") && typo.contains("did you mean `service`"),
            "{typo}"
        );
        assert!(error("version: 2\n", &[], &[]).contains("format version 1"));
        assert!(
            error("", &[("KUBETRIAL_WAIT_JOB", "5")], &[])
                .starts_with("KUBETRIAL_WAIT_JOB: `5` is not a duration")
        );
        assert!(error("", &[("SKIP_CLEANUP", "maybe")], &[]).contains("neither true nor false"));
        assert!(error("", &[], &["jb=1s"]).contains("the waits are"));
    }
}
