use kubetrial_diagnosis::{Blame, Signatures, explain};
use serde_json::json;

use crate::run::{FAILURE, PROVIDER_LOG, Run};
use crate::{autorest, azcore, ids, sync_failed};

const CAPZ_LOG: &str = "clusters/bootstrap/logs/capz-system/capz/pod/manager.log";

fn unattributed(time: &str, code: &str) -> String {
    format!(
        "E0601 {time}.000001 1 backoff.go:9] LoadBalancerClient.CreateOrUpdate(wren) failed: {}\n",
        autorest(400, code, "No.")
    )
}

#[test]
fn a_neighbours_error_is_never_a_tests_finding() {
    let neighbour = unattributed("10:00:05", "SubnetIsFull")
        + &sync_failed("t-10/web", &autorest(400, "SubnetIsFull", "No."));
    let earlier = unattributed("09:59:00", "ScopeLocked");
    let run = Run::failed(json!({})).with(PROVIDER_LOG, &format!("{earlier}{neighbour}"));
    assert_eq!(run.findings(), []);
    let run = run.with(
        PROVIDER_LOG,
        &(neighbour.clone() + &unattributed("10:00:30", "ScopeLocked")),
    );
    assert_eq!(ids(&run.findings()), ["resource-locked"]);
    let run = run.with(
        PROVIDER_LOG,
        &(neighbour + &sync_failed("t-1/web", "not a vmss instance")),
    );
    assert_eq!(ids(&run.findings()), ["not-a-vmss-instance"]);
}

#[test]
fn a_cluster_gets_only_its_own_errors_from_the_management_cluster() {
    let entry = |cluster: &str, code| {
        format!(
            "2025-06-01T10:00:05Z E0601 10:00:05.1 1 c.go:9] namespace=\"{cluster}\" {}\n",
            azcore(200, code, "No.")
        )
    };
    let run = Run::failed(json!({"namespace": null}))
        .with(
            CAPZ_LOG,
            &(entry("wren-ipv6", "AllocationFailed")
                + &entry("wren", "VMExtensionProvisioningError")),
        )
        .with(
            "clusters/wren/machines/vm/boot.log",
            "[   41.2] cloud-init[9]: error execution phase preflight: no\n",
        );
    assert_eq!(
        ids(&run.findings()),
        ["bootstrap-failed", "bootstrap-command-failed"]
    );
}

#[test]
fn each_check_has_a_finding() {
    for (check, message, id, blame) in [
        (
            "node-address-family",
            "n0 has no IPv6 address",
            "node-address-family",
            Blame::Capz,
        ),
        (
            "scale-set-settles",
            "9 writes",
            "scale-set-patch-loop",
            Blame::Capz,
        ),
        (
            "nodes-match-instances",
            "4 for 2",
            "nodes-without-instances",
            Blame::Capz,
        ),
        (
            "provider-id",
            "n0",
            "wrong-provider-id",
            Blame::CloudProvider,
        ),
        ("leak", "a probe", "leak", Blame::CloudProvider),
        (
            "foreign-change",
            "a rule changed",
            "foreign-change",
            Blame::CloudProvider,
        ),
        (
            "foreign-change",
            "public IP mine was deleted",
            "user-ip-deleted",
            Blame::CloudProvider,
        ),
        (
            "foreign-change",
            "capacity fell to 2",
            "capacity-overwritten",
            Blame::CloudProvider,
        ),
        ("failed-state", "mp-0", "failed-state", Blame::Azure),
        (
            "controller-crash",
            "cloud-controller-manager-x",
            "controller-crash",
            Blame::CloudProvider,
        ),
        (
            "controller-crash",
            "capz-controller-manager-x",
            "capz-crash",
            Blame::Capz,
        ),
        ("wiring", "no rule", "wiring", Blame::CloudProvider),
        (
            "pool-membership",
            "n0",
            "pool-membership",
            Blame::CloudProvider,
        ),
        ("resync", "a write", "resync", Blame::CloudProvider),
        ("unreachable", "no answer", "unreachable", Blame::Unknown),
        ("image-mismatch", "v1", "image-mismatch", Blame::Config),
        ("unsupported", "AKS", "unsupported", Blame::Config),
    ] {
        let findings = Run::failed(json!({"check": check, "message": message})).findings();
        assert_eq!((ids(&findings), findings[0].blame), (vec![id], blame));
        assert!(findings[0].summary.contains(message));
    }
}

#[test]
fn a_tests_own_error_outranks_a_symptom() {
    let event = "2025-06-01T10:00:05Z  Warning  SyncLoadBalancerFailed  Service/t-1/web  x2  RawError: {\\n \"code\": \"ScopeLocked\"}\n";
    let run = Run::failed(json!({"check": "leak"})).with(&format!("{FAILURE}/events.log"), event);
    assert_eq!(ids(&run.findings()), ["resource-locked", "leak"]);
    assert_eq!(
        explain(run.path(), &Signatures::built_in())
            .unwrap()
            .findings,
        run.findings()
    );
}

#[test]
fn a_run_that_passed_has_no_finding_whatever_its_logs_say() {
    let results = |status| json!({"schema": 1, "tests": [{"status": status}]}).to_string();
    let run = Run::empty()
        .with(PROVIDER_LOG, &unattributed("10:00:05", "ScopeLocked"))
        .with("results.json", &results("passed"));
    assert_eq!(
        explain(run.path(), &Signatures::built_in())
            .unwrap()
            .findings,
        []
    );
    let run = run.with("results.json", &results("failed"));
    assert_eq!(
        ids(&explain(run.path(), &Signatures::built_in())
            .unwrap()
            .findings),
        ["resource-locked"]
    );
}

#[test]
fn capz_artifacts_are_read_whole() {
    let run = Run::empty();
    assert!(
        explain(run.path(), &Signatures::built_in())
            .unwrap_err()
            .message
            .contains("no readable log")
    );
    let machine = "kind: AzureMachine\nspec:\n  script: echo error Code=Decoy\nstatus:\n  failureMessage: 'it results in exceeding\n    approved quota'\n";
    let run = run
        .with(
            "artifacts/clusters/bootstrap/resources/ns/AzureMachine/vm.yaml",
            machine,
        )
        .with("artifacts/repository/notes.txt", "error Code=Decoy")
        .with(
            &format!("artifacts/{PROVIDER_LOG}"),
            &sync_failed("default/web", "not a vmss instance"),
        );
    let findings = explain(run.path(), &Signatures::built_in())
        .unwrap()
        .findings;
    assert_eq!(ids(&findings), ["core-quota", "not-a-vmss-instance"]);
    assert_eq!(
        findings[1].evidence[0].file,
        format!("artifacts/{PROVIDER_LOG}")
    );
}

#[test]
fn a_failure_that_nothing_explains_is_quoted() {
    let run = Run::failed(json!({"message": "the widget stayed blue"}));
    let findings = explain(run.path(), &Signatures::built_in())
        .unwrap()
        .findings;
    assert_eq!(
        (ids(&findings), findings[0].summary.as_str()),
        (vec!["unexplained"], "the widget stayed blue")
    );
}

#[test]
fn an_error_that_healed_or_is_routine_is_not_a_tests_finding() {
    let stale = autorest(412, "PreconditionFailed", "Etag differs.");
    let log = sync_failed("t-1/web", &format!("CreateOrUpdateVMSS: {stale}"))
        + &crate::ensured("t-1/web")
        + "E0601 10:00:30.1 1 kubelet.go:9] not ready: NetworkPluginNotReady\n";
    assert_eq!(
        Run::failed(json!({})).with(PROVIDER_LOG, &log).findings(),
        []
    );
}

#[test]
fn a_jobs_failed_test_is_quoted_and_a_green_job_has_no_guess() {
    let junit = |body: &str| {
        format!("<testsuite>\n<testcase name=\"a\">\n{body}\n</testcase>\n</testsuite>\n")
    };
    let stray = "E0601 10:00:05.1 1 sidecar.go:9] the widget is jammed\n";
    let run = Run::empty()
        .with("pods/sidecar.log", stray)
        .with("cut.log", "E0601 10:00:05.1 1 a.go:9] body: {\n");
    let run = run.with(
        "junit.xml",
        &junit(r#"<failure message="No pool came up" type="failed">x</failure>"#),
    );
    let explanation = explain(run.path(), &Signatures::built_in()).unwrap();
    assert_eq!(ids(&explanation.findings), ["failed-test"]);
    assert_eq!(
        explanation.findings[0].summary,
        "A test failed (No pool came up)"
    );
    assert!(
        explanation.notes[0].starts_with("cut.log seems cut short"),
        "{explanation}"
    );
    let run = run.with("junit.xml", &junit(""));
    assert_eq!(
        explain(run.path(), &Signatures::built_in())
            .unwrap()
            .findings,
        []
    );
}
