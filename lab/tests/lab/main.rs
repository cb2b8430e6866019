//! The lab through its public interface, with the real binaries.
//!
//! `KUBETRIAL_TEST_CCM` (provider binaries) and `KUBETRIAL_TEST_RELEASES`, both separated by
//! colons, repeat the load-balancer test with each, and the first also those of exec, port-forward and power.

mod arm;
mod cluster;
mod control_plane;
mod etcd;
mod exec;
mod faults;
mod kubectl;
mod kubernetes;
mod load_balancer;
mod node_manager;
mod nodes;
mod pause;
mod port_forward;
mod power;
mod processes;

use std::env;

use kubetrial_lab::Options;
use libtest_mimic::{Arguments, Trial};

const CCM: &str = "KUBETRIAL_TEST_CCM";
const CNM: &str = "KUBETRIAL_TEST_CNM";
const RELEASES: &str = "KUBETRIAL_TEST_RELEASES";

fn main() -> anyhow::Result<()> {
    if let Some(dir) = env::var_os(processes::HOLD) {
        return tokio::runtime::Runtime::new()?.block_on(processes::hold(dir.into()));
    }
    if let Some(dir) = env::var_os(pause::HOLD) {
        return tokio::runtime::Runtime::new()?.block_on(pause::hold(dir.into()));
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
        trial("pause", pause::everything_recovers()),
        trial("exec", exec::run(Options::default())).with_ignored_flag(!kubectl::is_installed()),
        trial("power", power::run(Options::default())),
        trial("nodes", nodes::run()),
        trial("control_plane", control_plane::run(Options::default())),
        trial("port_forward", port_forward::run(Options::default()))
            .with_ignored_flag(!kubectl::is_installed()),
        trial("faults::node_without_vm", faults::node_without_vm()),
        trial("faults::bootstrap_failure", faults::bootstrap_failure()),
    ];
    let with_ccm = |ccm: &str| Options {
        ccm: Some(ccm.into()),
        ..Options::default()
    };
    let with_release = |release: &str| Options {
        kubernetes_version: Some(release.into()),
        ..Options::default()
    };
    trials.extend(variants("load_balancer", CCM, with_ccm, load_balancer::run));
    trials.extend(variants(
        "load_balancer",
        RELEASES,
        with_release,
        load_balancer::run,
    ));
    trials.extend(variants("port_forward", CCM, with_ccm, port_forward::run));
    trials.extend(variants("exec", CCM, with_ccm, exec::run));
    trials.extend(variants("power", CCM, with_ccm, power::run));
    // The node manager needs nothing of the provider's other half.
    let with_cnm = |cnm: &str| Options {
        cnm: Some(cnm.into()),
        ..Options::default()
    };
    trials.extend(variants("node_manager", CNM, with_cnm, node_manager::run));
    libtest_mimic::run(&Arguments::from_args(), trials).exit()
}

fn variants<F>(
    name: &str,
    variable: &str,
    options: fn(&str) -> Options,
    test: fn(Options) -> F,
) -> Vec<Trial>
where
    F: Future<Output = anyhow::Result<()>> + Send + 'static,
{
    let Ok(values) = env::var(variable) else {
        let name = format!("{name}::with::{variable}");
        return vec![Trial::test(name, || Err("it is not set".into())).with_ignored_flag(true)];
    };
    let with = |value| trial(&format!("{name}::with::{value}"), test(options(value)));
    values.split(':').map(with).collect()
}

fn trial(name: &str, test: impl Future<Output = anyhow::Result<()>> + Send + 'static) -> Trial {
    Trial::test(name, || {
        let outcome = tokio::runtime::Runtime::new()?.block_on(test);
        Ok(outcome.map_err(|error| format!("{error:#}"))?)
    })
}
