//! A known failure accounts for itself and for nothing else.

use super::crashes::kill_child;
use super::{KNOWN, ended, program};
use crate::support::{Call, kubetrial};

pub fn tests() -> Vec<libtest_mimic::Trial> {
    tests![
        a_leak_during_it_is_red,
        a_crash_during_its_cleanup_is_red,
        an_entry_that_would_match_nothing_or_anything_is_refused,
    ]
}

/// It fails, and its Service cannot be deleted.
const STUCK: &str = "version: 1
name: mine::stuck
steps:
  - create-service: {name: web}
  - change-object: {kind: Service, name: web, patch: {metadata: {finalizers: [example.com/never]}}}
  - expect-object: {kind: ConfigMap, name: absent, throughout: 1s}
";

fn knowing(call: Call, known: &str) -> Call {
    call.file("known.yaml", known)
        .env("KUBETRIAL_KNOWN_FAILURES", "known.yaml")
}

fn entry(specs: &str, symptom: &str) -> String {
    format!(
        "version: 1\nfailures:\n  - {{id: mine, summary: s, in-tree: '*', specs: ['{specs}'], {symptom}}}\n"
    )
}

fn a_leak_during_it_is_red() {
    let known = KNOWN.replace("own::known*", "hidden::leak");
    let ran = knowing(program("hidden::leak --wait state=2s"), &known)
        .run()
        .exits(101);
    let words = "The known failure usual does not account for this: left in ARM";
    ended(&ran.test("hidden::leak"), "failed", words);
}

fn a_crash_during_its_cleanup_is_red() {
    let call = kubetrial("run --flavor vmss --spec stuck.yaml --wait delete-service=10s");
    // Both of its own errors hold this text.
    let known = entry("mine::stuck", "error: ' after '");
    let mut running = knowing(call.file("stuck.yaml", STUCK), &known).start();
    running.await_event("clean up: delete Service");
    kill_child(running.id(), "kube-controller-manager");
    let ran = running.finish().exits(101);
    ended(
        &ran.test("mine::stuck"),
        "failed",
        "does not account for this: the controller",
    );
}

fn an_entry_that_would_match_nothing_or_anything_is_refused() {
    let list = |specs, symptom| knowing(kubetrial("run --list"), &entry(specs, symptom)).run();
    list("lb::extrnal", "error: x")
        .exits(2)
        .says("known.yaml:3: the known failure mine names `lb::extrnal`, but there is no such spec; did you mean `lb::external`?");
    list("lb::external", "error: ''")
        .exits(2)
        .says("known.yaml:3: the known failure mine would accept any failure");
    // It may be meant for a run with other YAML specs.
    list("mine::other", "error: x")
        .exits(0)
        .says("warning: known.yaml:3:");
    assert_eq!(list("lb::ext*", "code: Conflict").exits(0).stderr, "");

    let built_in = include_str!("../../../harness/data/known-failures.yaml");
    assert_eq!(
        knowing(kubetrial("run --list"), built_in)
            .run()
            .exits(0)
            .stderr,
        ""
    );
}
