//! The lab through its public interface, with the real binaries.
//!
//! `KUBETRIAL_TEST_CCM` (provider binaries) and `KUBETRIAL_TEST_RELEASES`, both separated by
//! colons, repeat the load-balancer test with each.

mod arm;
mod cluster;
mod faults;
mod kubernetes;
mod load_balancer;
mod processes;

use std::env;

use kubetrial_lab::Options;
use libtest_mimic::{Arguments, Trial};

fn main() -> anyhow::Result<()> {
    if let Some(dir) = env::var_os(processes::HOLD) {
        return tokio::runtime::Runtime::new()?.block_on(processes::hold(dir.into()));
    }
    let mut trials = vec![
        trial("load_balancer", load_balancer::run(Options::default())),
        trial(
            "processes::crashes_are_reported",
            processes::crashes_are_reported(),
        ),
        trial(
            "processes::none_outlives_kill_9",
            processes::none_outlives_kill_9(),
        ),
        trial("faults::node_without_vm", faults::node_without_vm()),
        trial("faults::bootstrap_failure", faults::bootstrap_failure()),
    ];
    trials.extend(variants("KUBETRIAL_TEST_CCM", |ccm| Options {
        ccm: Some(ccm.into()),
        ..Options::default()
    }));
    trials.extend(variants("KUBETRIAL_TEST_RELEASES", |release| Options {
        kubernetes_version: Some(release.into()),
        ..Options::default()
    }));
    libtest_mimic::run(&Arguments::from_args(), trials).exit()
}

fn variants(variable: &str, options: fn(&str) -> Options) -> Vec<Trial> {
    let Ok(values) = env::var(variable) else {
        let name = format!("load_balancer::with::{variable}");
        return vec![Trial::test(name, || Err("it is not set".into())).with_ignored_flag(true)];
    };
    let with = |value| {
        let name = format!("load_balancer::with::{value}");
        trial(&name, load_balancer::run(options(value)))
    };
    values.split(':').map(with).collect()
}

fn trial(name: &str, test: impl Future<Output = anyhow::Result<()>> + Send + 'static) -> Trial {
    Trial::test(name, || {
        let outcome = tokio::runtime::Runtime::new()?.block_on(test);
        Ok(outcome.map_err(|error| format!("{error:#}"))?)
    })
}
