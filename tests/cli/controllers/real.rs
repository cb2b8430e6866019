//! The real Cluster API, CAPZ and Azure Service Operator, from the folder in `KUBETRIAL_TEST_CONTROLLERS`.

use std::path::PathBuf;

use kubetrial::JsonExt;

use crate::support::{Call, Lab, Ran, checkout, files_in, kubetrial, only_if, shared};

/// A folder of three builds of CAPZ, each with one bug and named after it.
const BUGGY_BUILDS: &str = "KUBETRIAL_TEST_CAPZ_BUGS";
const CONTROLLERS: &str = "KUBETRIAL_TEST_CONTROLLERS";

pub fn tests() -> Vec<libtest_mimic::Trial> {
    let has = |name| std::env::var_os(name).is_some();
    let mut tests = only_if(
        has(CONTROLLERS),
        tests![
            every_flavor_passes_its_basic_specs,
            the_whole_catalogue_passes_on_vmss,
            capz_specs_pass_on_standalone_vms_and_a_class,
            the_azure_target_passes_with_its_own_waits,
            a_misspelt_field_or_value_is_refused_by_name,
        ],
    );
    tests.extend(only_if(
        has(CONTROLLERS) && shared().is_some(),
        tests![capz_s_own_templates_run_or_are_told_what_they_lack],
    ));
    tests.extend(only_if(
        has(CONTROLLERS) && has(BUGGY_BUILDS),
        tests![
            capz_without_ipv6_is_red,
            capz_that_overprovisions_is_red,
            capz_that_rewrites_a_windows_scale_set_is_red,
        ],
    ));
    tests
}

fn folder(variable: &str) -> PathBuf {
    checkout().join(std::env::var_os(variable).unwrap())
}

fn run(flags: &str) -> Call {
    kubetrial(&format!("run {flags} --controllers")).arg(folder(CONTROLLERS))
}

#[track_caller]
fn passed(ran: &Ran, tests: &[&str]) {
    for test in tests {
        let result = ran.test(test);
        assert_eq!(result["status"], "passed", "{result:#}");
    }
}

/// With the specs that catch the three bugs below.
fn every_flavor_passes_its_basic_specs() {
    let specs = "::(lb::(ex|in)ternal(_windows)?(_ipv6)?|nodes::.*|pools::settle)$";
    let ran = run("").env("GINKGO_FOCUS", specs).run().exits(0);
    passed(
        &ran,
        &[
            "vmss::lb::internal",
            "vmss-ipv6::lb::external",
            "vmss-dual-stack::nodes::address_families",
            "windows-pool::lb::external_windows",
            "windows-pool::nodes::match_instances",
            "windows-pool::pools::settle",
            "standalone-vms::lb::external",
        ],
    );
    let files = files_in(&ran.artifacts().join("clusters/bootstrap"));
    for part in [
        "logs/capi-system/capi-controller-manager/",
        "logs/capz-system/capz-controller-manager/",
        "logs/capz-system/azureserviceoperator-controller-manager/",
        "/VirtualNetworksSubnet/",
        "/AzureMachinePoolMachine/",
    ] {
        let is_it = |file: &PathBuf| {
            file.to_string_lossy().contains(part) && file.metadata().unwrap().len() > 0
        };
        assert!(files.iter().any(is_it), "no {part} in {files:#?}");
    }
}

fn the_whole_catalogue_passes_on_vmss() {
    passed(
        &run("--flavor vmss").run().exits(0),
        &[
            "capz::control_plane_grows_and_shrinks",
            "capz::roll_machine_pool",
            "capz::security_rules",
            "pools::scale_out_and_in",
        ],
    );
}

fn capz_specs_pass_on_standalone_vms_and_a_class() {
    let specs = "^(standalone-vms::capz::(roll|unhealthy)|clusterclass::)";
    passed(
        &run("").env("GINKGO_FOCUS", specs).run().exits(0),
        &[
            "capz::roll_machine_deployment",
            "capz::unhealthy_machine",
            "capz::cluster_class",
        ],
    );
}

fn the_azure_target_passes_with_its_own_waits() {
    let mut lab = Lab::up(&format!(
        "--controllers '{}'",
        folder(CONTROLLERS).display()
    ));
    lab.exports
        .retain(|name, _| !name.starts_with("KUBETRIAL_WAIT_"));
    let ran = kubetrial("run --target azure").against(&lab).run().exits(0);
    passed(&ran, &["vmss::lb::external", "vmss::lb::internal"]);
    assert_eq!(lab.groups(), [""; 0]);
    for file in files_in(&ran.artifacts()) {
        let text = String::from_utf8_lossy(&std::fs::read(&file).unwrap()).into_owned();
        assert!(
            !text.contains(&lab.exports["AZURE_CLIENT_SECRET"]),
            "{file:?}"
        );
    }
}

fn a_misspelt_field_or_value_is_refused_by_name() {
    let vmss = include_str!("../../../templates/cluster-template-vmss.yaml");
    let pool = "spec:\n  location: ${AZURE_LOCATION}\n";
    let policy = format!("{pool}  strategy: {{rollingUpdate: {{deletePolicy: Oldst}}}}\n");
    assert!(vmss.contains(pool));
    let ran = run("--template size.yaml --template policy.yaml nodes::provider_ids")
        .file(
            "size.yaml",
            vmss.replace("diskSizeGB: 30", "diskSizeGb: 30"),
        )
        .file("policy.yaml", vmss.replace(pool, &policy));
    let ran = ran.run().exits(101);
    for (flavor, field) in [("size", "diskSizeGb"), ("policy", "deletePolicy")] {
        let result = ran.test(&format!("{flavor}::nodes::provider_ids"));
        assert!(
            result.text("/message").unwrap().contains(field),
            "{result:#}"
        );
    }
}

fn capz_s_own_templates_run_or_are_told_what_they_lack() {
    let upstream = shared().unwrap().join("upstream/templates/main");
    let vmss = include_str!("../../../templates/cluster-template-vmss.yaml");
    let mut call = run("--template secretless.yaml")
        .file(
            "secretless.yaml",
            vmss.replace("control-plane-azure-json", "absent"),
        )
        .env("GINKGO_FOCUS", "::lb::external$");
    for name in [
        "machinepool-windows",
        "prow-dual-stack",
        "prow-machine-pool-flex",
        "private",
    ] {
        call = call
            .arg("--template")
            .arg(upstream.join(format!("cluster-template-{name}.yaml")));
    }
    let ran = call.run().exits(101);
    passed(
        &ran,
        &[
            "machinepool-windows::lb::external",
            "prow-dual-stack::lb::external",
        ],
    );
    for (flavor, finding) in [
        ("prow-machine-pool-flex", "limit-of-the-lab"),
        ("private", "limit-of-the-lab"),
        ("secretless", "bootstrap-secret-missing"),
    ] {
        let result = ran.test(&format!("{flavor}::lb::external"));
        assert_eq!(result["findings"][0]["id"], finding, "{result:#}");
    }
}

#[track_caller]
fn is_red(build: &str, test: &str, finding: &str) {
    let call = run(&format!("--exact {test}")).arg("--capz");
    let ran = call.arg(folder(BUGGY_BUILDS).join(build)).run().exits(101);
    let result = ran.test(test);
    assert_eq!(
        ["/status", "/findings/0/id", "/findings/0/blame"].map(|at| result.text(at)),
        [Some("failed"), Some(finding), Some("capz")],
        "{result:#}"
    );
}

fn capz_without_ipv6_is_red() {
    is_red(
        "no-ipv6",
        "vmss-dual-stack::nodes::address_families",
        "node-address-family",
    );
}

fn capz_that_overprovisions_is_red() {
    is_red(
        "overprovision",
        "windows-pool::nodes::match_instances",
        "nodes-without-instances",
    );
}

fn capz_that_rewrites_a_windows_scale_set_is_red() {
    is_red(
        "patch-loop",
        "windows-pool::pools::settle",
        "scale-set-patch-loop",
    );
}
