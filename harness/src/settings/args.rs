//! The flags of `run`, and of the commands that choose clusters as it does.

use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use super::timeouts::parse_duration;

/// Which clusters to test, and how to treat them.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Clusters")]
pub struct ClusterArgs {
    /// A built-in flavor, or one of the config file's; repeats
    #[arg(long = "flavor", value_name = "NAME")]
    pub flavors: Vec<String>,

    /// A cluster template of your own; repeats
    #[arg(long = "template", value_name = "FILE")]
    pub templates: Vec<PathBuf>,

    /// Test a cluster that exists, and leave it standing
    #[arg(long, value_name = "FILE", conflicts_with_all = ["flavors", "templates", "management_kubeconfig", "kubernetes_version"])]
    pub kubeconfig: Option<PathBuf>,

    /// With --kubeconfig, also run the specs that scale or disturb the cluster
    #[arg(long, requires = "kubeconfig")]
    pub allow_disruption: bool,

    /// Provision through this management cluster, instead of a new kind cluster
    #[arg(long, value_name = "FILE")]
    pub management_kubeconfig: Option<PathBuf>,

    /// The Kubernetes release: v1.29.4, 1.29 or stable-1.35
    #[arg(long, value_name = "V")]
    pub kubernetes_version: Option<String>,

    /// A config file, in the format of CAPZ's azure-dev.yaml
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,

    /// Set one timeout, such as service=5m; repeats
    #[arg(long = "wait", value_name = "NAME=D")]
    pub waits: Vec<String>,

    /// The most clusters that exist at once
    #[arg(long, value_name = "N")]
    pub max_clusters: Option<u32>,

    /// Do not delete the clusters afterwards
    #[arg(long)]
    pub keep: bool,

    /// Where artifacts go [default: $ARTIFACTS, else artifacts/<run>]
    #[arg(long, value_name = "DIR")]
    pub artifacts: Option<PathBuf>,
}

/// Which tests to run, and how to judge them.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Tests")]
pub struct TestArgs {
    /// The flags of Rust's test runner.
    #[command(flatten)]
    pub libtest: libtest_mimic::Arguments,

    /// Also run those whose names contain this
    #[arg(value_name = "MORE")]
    pub more_filters: Vec<String>,

    /// Run the YAML spec in this file, or those in this folder, instead of the built-in ones; repeats
    #[arg(long = "spec", value_name = "PATH")]
    pub specs: Vec<PathBuf>,

    /// Let known failures fail the run
    #[arg(long)]
    pub strict: bool,

    /// Lab only: run each spec again for each ARM write of the provider's, with this going wrong there
    #[arg(long, value_enum, value_name = "WHAT")]
    pub perturb: Option<Perturbation>,

    /// Run the I-th of N parts, counted from 1; a cluster's tests stay together
    #[arg(long, value_name = "I/N")]
    pub shard: Option<Shard>,

    /// Try a failed test up to N more times; one that then passes is flaky
    #[arg(long, value_name = "N")]
    pub retries: Option<u32>,

    /// Stop the run and clean up after this long [default: 4h for every --max-clusters flavors]
    #[arg(long, value_name = "D", value_parser = parse_duration)]
    pub timeout: Option<Duration>,
}

impl TestArgs {
    /// A test runs if it fits any of these, or if there is none.
    pub fn filters(&self) -> impl Iterator<Item = &String> {
        self.libtest.filter.iter().chain(&self.more_filters)
    }

    pub(crate) fn selects(&self, test: &str) -> bool {
        let test = libtest_mimic::Trial::test(test, || Ok(()));
        let mut libtest = self.libtest.clone();
        !libtest.is_filtered_out(&test)
            || self.more_filters.iter().any(|filter| {
                libtest.filter = Some(filter.clone());
                !libtest.is_filtered_out(&test)
            })
    }
}

/// What goes wrong at a write.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Perturbation {
    /// The provider is killed just after it
    Crash,
    /// ARM refuses it, once
    Error,
}

/// One of several parts of a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shard {
    index: usize,
    count: usize,
}

impl Shard {
    /// Whether the cluster at `position` in the plan belongs to this part.
    pub(crate) fn holds(self, position: usize) -> bool {
        position % self.count + 1 == self.index
    }
}

impl FromStr for Shard {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let numbers = text
            .split_once('/')
            .and_then(|(index, count)| Some((index.parse().ok()?, count.parse().ok()?)));
        match numbers {
            Some((index, count)) if (1..=count).contains(&index) => Ok(Self { index, count }),
            _ => Err("give I/N with I from 1 to N, such as 2/3".into()),
        }
    }
}
