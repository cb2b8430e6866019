//! Each bug of `docs/bugs.md` is red where it should be, for its own reason, and green elsewhere.

mod environment;
mod flexible;
pub mod out_of_tree;

use kubetrial::JsonExt;

use crate::support::{Call, Ran, files_in, kubetrial};

pub fn tests() -> Vec<libtest_mimic::Trial> {
    let mut tests = tests![
        regressions_are_red_on_1_20_1,
        second_service_is_red_on_1_21_2,
        second_service_is_green_on_1_22_4,
        instance_not_found_is_red_on_1_21_2,
        node_without_vm_breaks_only_standalone_vms_on_1_29_4,
        without_faults_only_the_ipv6_delete_is_red_on_1_29_4,
        scale_set_without_ipv6_is_red,
        patch_loop_is_red,
        overprovisioning_is_red,
        stale_reference_is_red_in_both_orders,
    ];
    tests.extend(environment::tests());
    tests.extend(flexible::tests());
    tests.extend(out_of_tree::tests());
    tests
}

/// A strict run of the tests whose whole names match `pattern`.
fn strict(flags: &str, pattern: &str) -> Call {
    kubetrial(&format!("run --strict {flags}")).env("GINKGO_FOCUS", format!("^({pattern})$"))
}

#[track_caller]
fn is_red(ran: &Ran, test: &str, error: &str, finding: &str, blame: &str) -> kubetrial::Value {
    let result = ran.test(test);
    assert_eq!(result["status"], "failed", "{result:#}");
    assert!(
        result.text("/message").unwrap().contains(error),
        "{result:#}"
    );
    assert_eq!(
        (
            result.text("/findings/0/id"),
            result.text("/findings/0/blame")
        ),
        (Some(finding), Some(blame)),
        "{result:#}"
    );
    result["findings"][0].clone()
}

#[track_caller]
fn is_green(ran: &Ran, test: &str) {
    let result = ran.test(test);
    assert_eq!(
        (result.text("/status"), result.items("/findings")),
        (Some("passed"), &[][..]),
        "{result:#}"
    );
}

const REGRESSIONS: &str = "vmss::(lb::(static_address|ha_ports|local_tcp_probe)|pools::autoscaled_capacity)|vmss-dual-stack::lb::internal_ipv6";

fn regressions_are_red_on_1_20_1() {
    let ran = strict("--kubernetes-version 1.20.1 --test-threads 1", REGRESSIONS)
        .run()
        .exits(101);
    is_red(
        &ran,
        "lb::static_address",
        "was deleted",
        "user-ip-deleted",
        "cloud-provider",
    );
    is_red(
        &ran,
        "lb::ha_ports",
        "RulesUseSameBackendPort",
        "duplicate-load-balancing-rule",
        "cloud-provider",
    );
    is_red(
        &ran,
        "lb::local_tcp_probe",
        "ProbeRequestPath",
        "tcp-probe-with-path",
        "cloud-provider",
    );
    is_red(
        &ran,
        "pools::autoscaled_capacity",
        "set it back",
        "capacity-overwritten",
        "cloud-provider",
    );
    is_red(
        &ran,
        "lb::internal_ipv6",
        "internal load balancers does not support IPv6",
        "internal-ipv6-unsupported",
        "cloud-provider",
    );
}

fn second_service_is_red_on_1_21_2() {
    let ran = strict(
        "--kubernetes-version 1.21.2",
        "standalone-vms::lb::second_service",
    )
    .run()
    .exits(101)
    .says("not a vmss instance");
    let finding = is_red(
        &ran,
        "lb::second_service",
        "not a vmss instance",
        "standalone-nic-in-pool",
        "cloud-provider",
    );
    assert!(!finding.items("/evidence").is_empty(), "{finding:#}");
    let log = files_in(&ran.artifacts())
        .into_iter()
        .find(|file| file.ends_with("kube-controller-manager.log"))
        .unwrap();
    assert!(
        std::fs::read_to_string(log)
            .unwrap()
            .contains("not a vmss instance")
    );
    // The same cause is found offline, from the artifacts alone.
    let explained = kubetrial("explain --json")
        .arg(ran.artifacts())
        .run()
        .exits(0);
    assert_eq!(
        serde_json::from_str::<kubetrial::Value>(&explained.stdout).unwrap()["findings"][0]["id"],
        finding["id"]
    );
}

fn second_service_is_green_on_1_22_4() {
    is_green(
        &strict(
            "--kubernetes-version 1.22.4",
            "standalone-vms::lb::second_service",
        )
        .run()
        .exits(0),
        "lb::second_service",
    );
}

fn instance_not_found_is_red_on_1_21_2() {
    let ran = strict(
        "--kubernetes-version 1.21.2 --fault node-without-vm",
        "vmss::lb::external",
    )
    .run()
    .exits(101);
    is_red(
        &ran,
        "lb::external",
        "instance not found",
        "node-without-vm",
        "cloud-provider",
    );
}

fn node_without_vm_breaks_only_standalone_vms_on_1_29_4() {
    let ran = strict(
        "--fault node-without-vm",
        "(vmss|standalone-vms)::lb::external",
    )
    .run()
    .exits(101);
    let finding = is_red(
        &ran,
        "standalone-vms::lb::external",
        "not a vmss instance",
        "node-without-vm",
        "cloud-provider",
    );
    assert!(
        finding.text("/summary").unwrap().contains("-x7k2p"),
        "it should name the Node: {finding:#}"
    );
    is_green(&ran, "vmss::lb::external");
}

fn without_faults_only_the_ipv6_delete_is_red_on_1_29_4() {
    let others = "vmss::lb::delete_.*_first|vmss-dual-stack::nodes::address_families|windows-pool::(pools::settle|nodes::match_instances)";
    let ran = strict("", &format!("{REGRESSIONS}|{others}"))
        .run()
        .exits(101);
    // It gets as far as the deletion, so the creation that 1.20.1 refused has passed.
    let finding = is_red(
        &ran,
        "lb::internal_ipv6",
        "to be deleted",
        "ipv6-pool-not-detached",
        "cloud-provider",
    );
    assert_eq!(finding["code"], "LoadBalancerInUseByVirtualMachineScaleSet");
    assert!(
        finding.text("/summary").unwrap().contains("ipConfigv6"),
        "{finding:#}"
    );
    let results = ran.results();
    let green: Vec<&str> = results
        .items("/tests")
        .iter()
        .map(JsonExt::name)
        .filter(|name| !name.ends_with("internal_ipv6"))
        .collect();
    assert_eq!(green.len(), 9);
    green.iter().for_each(|name| is_green(&ran, name));
}

fn scale_set_without_ipv6_is_red() {
    let ran = strict(
        "--fault vmss-no-ipv6",
        "vmss-dual-stack::nodes::address_families",
    )
    .run()
    .exits(101);
    is_red(
        &ran,
        "nodes::address_families",
        "has no IPv6 ipConfiguration",
        "node-address-family",
        "capz",
    );
}

fn patch_loop_is_red() {
    let ran = strict("--fault vmss-patch-loop", "windows-pool::pools::settle")
        .run()
        .exits(101);
    is_red(
        &ran,
        "pools::settle",
        "scale set win-p-win",
        "scale-set-patch-loop",
        "capz",
    );
}

fn overprovisioning_is_red() {
    let ran = strict(
        "--fault vmss-overprovision",
        "windows-pool::nodes::match_instances",
    )
    .run()
    .exits(101);
    is_red(
        &ran,
        "nodes::match_instances",
        "win-p-win",
        "nodes-without-instances",
        "capz",
    );
}

fn stale_reference_is_red_in_both_orders() {
    let ran = strict("--fault stale-lb-reference", "vmss::lb::delete_.*_first")
        .run()
        .exits(101);
    for test in ["lb::delete_public_first", "lb::delete_internal_first"] {
        is_red(
            &ran,
            test,
            "NotFound",
            "stale-load-balancer-reference",
            "azure",
        );
    }
}
