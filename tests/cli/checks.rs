//! The checks that every spec gets: they blame no provider that did right, and pass nothing unseen.

use std::path::{Path, PathBuf};

use kubetrial::{JsonExt, Value};
use libtest_mimic::Trial;

use crate::bugs::out_of_tree::provider_binary;
use crate::support::{Call, Lab, NOWHERE, Ran, checkout, kubetrial, test};

pub fn tests() -> Vec<Trial> {
    let mut tests = tests![
        a_misspelt_setting_is_refused_with_the_nearest_key,
        a_setting_beyond_the_checks_blocks_the_spec,
        what_a_spec_creates_or_asks_for_is_not_blamed_on_the_provider,
        each_dns_tag_that_outlives_its_service_is_a_cause,
        a_request_that_cannot_be_sent_proves_nothing,
        unseen_settings_and_requests_from_pods_are_reported,
    ];
    let binary = provider_binary("v1.34.3");
    let on_v1_34 = |name: &str, body: fn(&Path)| {
        let (name, binary) = (format!("{}::{name}", module_path!()), binary.clone());
        let is_absent = binary.is_none();
        test(&name, move || body(&binary.unwrap())).with_ignored_flag(is_absent)
    };
    tests.extend([
        on_v1_34("annotations_of_v1_34_are_judged", annotations_are_judged),
        on_v1_34("a_lost_deny_rule_is_named", a_lost_deny_rule_is_named),
        on_v1_34("several_load_balancers", several_load_balancers),
        on_v1_34("the_shared_probe", the_shared_probe),
    ]);
    tests
}

fn input(name: &str) -> PathBuf {
    checkout().join(format!("tests/cli/checks/{name}.yaml"))
}

fn run(flags: &str, specs: &[&str]) -> Call {
    let call = kubetrial(&format!("run {flags}"));
    (specs.iter()).fold(call, |call, name| call.arg("--spec").arg(input(name)))
}

fn skipped_checks(ran: &Ran, test: &str) -> String {
    ran.test(test)["attempts"][0]["skipped_checks"].to_string()
}

fn a_misspelt_setting_is_refused_with_the_nearest_key() {
    let call = run("lb:: --cloud-config", &[]).arg(input("misspelt-key"));
    let ran = (call.run().exits(2))
        .says("misspelt-key.yaml:1: the provider has no setting `loadBalancerSkuu`")
        .says("did you mean `loadBalancerSku`?");
    assert!(!ran.artifacts().exists());
    let stated = || run("--list", &[]).env("KUBETRIAL_PROVIDER_SETTINGS", r#"{"vmTypes": "vmss"}"#);
    stated().run().exits(2).says("did you mean `vmType`?");
    let accepted = stated().env("KUBETRIAL_ACCEPTED_SETTINGS", "other, vmTypes");
    accepted.run().exits(0);
}

fn a_setting_beyond_the_checks_blocks_the_spec() {
    let call = run(
        "--exact vmss::lb::external --cloud-config overlay.yaml",
        &[],
    );
    let overlay = "preConfiguredBackendPoolLoadBalancerTypes: all";
    let ran = (call.file("overlay.yaml", overlay).run().exits(101))
        .says("the provider setting preConfiguredBackendPoolLoadBalancerTypes");
    assert_eq!(ran.test("lb::external")["status"], "blocked");
}

fn what_a_spec_creates_or_asks_for_is_not_blamed_on_the_provider() {
    let specs = ["prefix-alone", "other-kinds", "service-tags"];
    run("--flavor vmss", &specs).run().exits(0).says("3 passed");
}

fn each_dns_tag_that_outlives_its_service_is_a_cause() {
    let specs = ["dns-tag-outlives-service", "two-labels"];
    let ran = run("--flavor vmss --wait state=2s", &specs)
        .run()
        .exits(101);
    let finding = &ran.test("dns_tag_outlives_service")["findings"][0];
    assert_eq!(finding["id"], "dns-tag-outlives-service");
    let test = ran.test("two_labels");
    let causes = test.items("/attempts/0/failure/causes");
    let names = |cause: &Value, address: &str| {
        let tag = format!("kubernetes-dns-label-service of publicIPAddresses/{address},");
        cause["check"] == "leak" && cause["message"].to_string().contains(&tag)
    };
    assert!(
        matches!(causes, [one, two] if names(one, "one") && names(two, "two") || names(one, "two") && names(two, "one")),
        "{test:#}"
    );
}

/// A run that starts its own lab takes the lab's proxy, so these two use one that is up.
fn on_cluster_of(lab: &Lab, flags: &str, specs: &[&str]) -> Call {
    let call = run(flags, specs).against(lab);
    call.arg("--kubeconfig").arg(&lab.exports["KUBECONFIG"])
}

fn a_request_that_cannot_be_sent_proves_nothing() {
    let lab = Lab::up("--flavor vmss");
    let call = || on_cluster_of(&lab, "", &["open-service-unreachable"]);
    let finding = |ran: Ran| ran.test("open_service_unreachable")["findings"][0]["id"].clone();
    let dead = call().env("KUBETRIAL_HTTP_PROXY", format!("http://{NOWHERE}"));
    let dead = dead.run().exits(101).says("the request could not be sent");
    assert_eq!(finding(dead), "request-not-sent");
    let open = call().run().exits(101).says("the backend answered");
    assert_eq!(finding(open), "sender-is-allowed");
}

fn unseen_settings_and_requests_from_pods_are_reported() {
    let lab = Lab::up("--flavor vmss");
    let call = || on_cluster_of(&lab, "", &[]).env("GINKGO_FOCUS", "lb::(in|ex)ternal$");
    let unseen = call().run().exits(0);
    assert!(skipped_checks(&unseen, "lb::external").contains("azure.json is not at hand"));
    let stated = call()
        .env("KUBETRIAL_PROVIDER_SETTINGS", "{}")
        .run()
        .exits(0);
    assert_eq!(skipped_checks(&stated, "lb::external"), "[]");
    assert!(skipped_checks(&stated, "lb::internal").contains("kube-proxy answers a pod"));
}

fn annotations_are_judged(binary: &Path) {
    let specs = [
        "port-without-rule",
        "service-tags",
        "dns-tag-outlives-service",
    ];
    let call = run("--flavor vmss", &specs).arg("--ccm").arg(binary);
    call.run().exits(0).says("3 passed");
}

fn a_lost_deny_rule_is_named(binary: &Path) {
    let call = run("--flavor vmss", &["deny-all-shared-address"]);
    let ran = call.arg("--ccm").arg(binary).run().exits(101);
    let finding = &ran.test("deny_all_shared_address")["findings"][0];
    assert_eq!(finding["id"], "deny-rule-missing");
    assert_eq!(finding["blame"], "cloud-provider");
    let explained = kubetrial("explain").arg(ran.artifacts()).run();
    assert!(
        explained.stdout.contains(
            "----\nThe cloud provider removed the security rule k8s-azure-lb_deny-all_IPv4"
        ),
        "{}",
        explained.stdout
    );
}

fn several_load_balancers(binary: &Path) {
    let under_them = |call: Call| {
        let call = call.arg("--ccm").arg(binary).env("CLUSTER_NAME", "demo");
        call.arg("--cloud-config")
            .arg(input("several-load-balancers"))
    };
    let prefixed = under_them(run("--flavor vmss", &["multi-slb-name-prefix"]));
    prefixed.run().exits(0).says("1 passed");
    // One at a time: the flavor has no pool demo-mp-1, so lb-2 has no Nodes for a second Service.
    let built_in = under_them(run("--flavor vmss --test-threads 1", &[]));
    let built_in = built_in.env("GINKGO_FOCUS", "lb::(external|internal|udp)$");
    built_in.run().exits(0).says("3 passed");
}

fn the_shared_probe(binary: &Path) {
    let call = run("--exact vmss::lb::http_probe --cloud-config", &[]).arg(input("shared-probe"));
    let ran = call.arg("--ccm").arg(binary).run().exits(0);
    let skipped = skipped_checks(&ran, "lb::http_probe");
    assert!(skipped.contains("request-path: it does not apply to the shared health probe"));
}
