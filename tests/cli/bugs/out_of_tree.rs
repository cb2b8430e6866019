//! The same on out-of-tree providers, where their binaries are at hand.

use std::path::PathBuf;

use libtest_mimic::Trial;

use super::{is_green, is_red, strict};
use crate::support::{Call, kubetrial, test};

pub fn tests() -> Vec<Trial> {
    let on = |release: &str, name: &str, body: fn(PathBuf)| {
        let binary = provider_binary(release);
        let (name, absent) = (
            format!("{}::{name}_on_{release}", module_path!()),
            binary.is_none(),
        );
        test(&name, move || body(binary.unwrap())).with_ignored_flag(absent)
    };
    vec![
        on("v1.34.3", "catalogue_is_green", catalogue_is_green),
        on(
            "v1.34.3",
            "node_without_vm_and_node_ip_pools_are_green",
            node_without_vm_and_node_ip_pools_are_green,
        ),
        on("v1.1.13", "node_without_vm_is_red", node_without_vm_is_red),
    ]
}

/// The binary in `KUBETRIAL_TEST_CCM`, a list like `PATH`, that says it is `release`.
pub fn provider_binary(release: &str) -> Option<PathBuf> {
    std::env::split_paths(&std::env::var_os("KUBETRIAL_TEST_CCM")?).find(|binary| {
        Call::of(binary, "--version")
            .run()
            .output()
            .contains(release)
    })
}

fn catalogue_is_green(binary: PathBuf) {
    let ran = kubetrial("run --ccm").arg(binary).run().exits(0);
    [
        "vmss-ipv6::lb::internal",
        "vmss-dual-stack::lb::internal_ipv6",
        "lb::both_families",
        "standalone-vms::lb::second_service",
    ]
    .iter()
    .for_each(|name| is_green(&ran, name));
}

fn node_without_vm_and_node_ip_pools_are_green(binary: PathBuf) {
    strict(
        "--fault node-without-vm --ccm",
        "(vmss|standalone-vms)::lb::(ex|in)ternal",
    )
    .arg(&binary)
    // Under --strict, the known failure stale-scale-set-etag would fail one of two Services made at once.
    .env("KUBETRIAL_THOROUGH", "false")
    .run()
    .exits(0)
    .says("4 passed");
    let node_ip = strict(
        "--cloud-config overlay.yaml --ccm",
        "vmss::(lb::(ex|in)ternal|pools::scale_out_and_in)",
    );
    node_ip
        .arg(binary)
        .file(
            "overlay.yaml",
            "loadBalancerBackendPoolConfigurationType: nodeIP",
        )
        .run()
        .exits(0)
        .says("3 passed");
}

fn node_without_vm_is_red(binary: PathBuf) {
    let ran = strict(
        "--fault node-without-vm --ccm",
        "standalone-vms::lb::external",
    )
    .arg(binary)
    .run()
    .exits(101);
    is_red(
        &ran,
        "lb::external",
        "failed to execute getAgentPoolScaleSets: not a vmss instance",
        "node-without-vm",
        "cloud-provider",
    );
}
