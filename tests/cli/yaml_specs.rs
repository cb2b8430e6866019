//! Specs in YAML, and the examples that the guide shows.

use std::fs;

use kubetrial::{JsonExt, json};
use libtest_mimic::Trial;

use crate::support::{Call, checkout, files_in, kubetrial};

pub fn tests() -> Vec<Trial> {
    tests![
        the_examples_pass_and_a_wrong_expectation_fails,
        each_silent_failure_names_its_hop,
        a_pod_that_is_made_again_keeps_both_logs,
        a_mistake_is_located_before_anything_starts,
        the_guide_shows_the_examples_as_they_are,
    ]
}

fn with_examples(call: Call, names: &[&str]) -> Call {
    names.iter().fold(call, |call, name| {
        call.arg("--spec")
            .arg(checkout().join(format!("examples/specs/{name}.yaml")))
    })
}

fn the_examples_pass_and_a_wrong_expectation_fails() {
    let spec = |name: &str, step: &str| {
        format!("version: 1\nname: {name}\nsteps:\n  - create-service: {{name: web}}\n  - {step}\n")
    };
    let call = kubetrial("run --flavor vmss --wait job=3m --spec port.yaml --spec open.yaml")
        .env("WORKER_MACHINE_COUNT", "3")
        .file("port.yaml", spec("port", "expect-object: {kind: Service, match: {spec: {ports: [{port: 81}]}}, throughout: 1s}"))
        .file("open.yaml", spec("open", "expect-unreachable: {name: web, throughout: 1s}"));
    let ran = with_examples(call, &["first", "tour"]).run().exits(101);
    for name in ["vmss::guide::moved_port", "vmss::guide::tour"] {
        assert_eq!(ran.test(name)["status"], "passed", "{}", ran.output());
    }
    for (name, words) in [
        ("yaml::port", r#"/spec/ports matches {"port":81}"#),
        ("yaml::port", "port.yaml:5: step 2, expect-object: "),
        ("yaml::open", "the backend answered"),
    ] {
        assert!(
            ran.test(name).text("/message").unwrap().contains(words),
            "{}",
            ran.output()
        );
    }
    assert_eq!(
        ran.test("yaml::open")["rerun"],
        "WORKER_MACHINE_COUNT=3 kubetrial run --flavor vmss --wait 'job=3m' --spec open.yaml --exact vmss::yaml::open"
    );
}

fn a_pod_that_is_made_again_keeps_both_logs() {
    let spec = |name: &str| {
        let pod = json!({
            "apiVersion": "v1", "kind": "Pod", "metadata": {"name": "twice", "namespace": "kube-system"},
            "spec": {"terminationGracePeriodSeconds": 0, "containers": [{"name": "server", "image": "agnhost"}]},
        });
        // The pod is running long before a Service that comes after it is wired.
        let steps = json!([{"create-object": pod}, {"create-service": {"name": "web"}}]);
        json!({"version": 1, "name": name, "steps": steps}).to_string()
    };
    let call = kubetrial("run --flavor vmss --test-threads 1 --spec 1.yaml --spec 2.yaml")
        .file("1.yaml", spec("first"))
        .file("2.yaml", spec("second"));
    let ran = call.run().exits(0);
    let files = files_in(&ran.artifacts());
    for log in ["twice/server.previous-0.log", "twice/server.log"] {
        assert!(files.iter().any(|file| file.ends_with(log)), "no {log}");
    }
}

fn each_silent_failure_names_its_hop() {
    let call = kubetrial("run --flavor vmss").env("KUBETRIAL_MAX_REPLACEMENTS", "2");
    let ran = with_examples(
        call,
        &[
            "failing-probe",
            "wiped-security-rule",
            "another-load-balancer",
        ],
    )
    .run()
    .exits(101);
    for (name, stage, id) in [
        ("failing_probe", "probe", "probe-fails"),
        (
            "wiped_security_rule",
            "security-group",
            "security-rule-missing",
        ),
        (
            "another_load_balancer",
            "pool",
            "nodes-behind-another-load-balancer",
        ),
    ] {
        let test = ran.test(name);
        let broken = test
            .items("/findings/0/path/hops")
            .iter()
            .find(|hop| !hop.flag("/ok"));
        assert_eq!(
            (
                test.text("/status"),
                broken.and_then(|hop| hop.text("/stage")),
                test.text("/findings/0/id")
            ),
            (Some("failed"), Some(stage), Some(id)),
            "{}",
            ran.output()
        );
    }
}

fn a_mistake_is_located_before_anything_starts() {
    let spec =
        "version: 1\nname: typo\nsteps:\n  - create-service:\n      name: web\n      prots: [80]\n";
    let ran = kubetrial("run --spec typo.yaml")
        .file("typo.yaml", spec)
        .run();
    let ran = ran
        .exits(2)
        .says("typo.yaml:6: unknown key `prots`; did you mean `ports`?");
    assert!(!ran.artifacts().exists());
}

fn the_guide_shows_the_examples_as_they_are() {
    let read = |path: &str| fs::read_to_string(checkout().join(path)).unwrap();
    let guide = read("docs/writing-specs.md");
    let blocks = |language: &str| -> Vec<&str> {
        guide
            .split("```")
            .filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n'))
            .collect()
    };
    assert_eq!(blocks("yaml"), [read("examples/specs/first.yaml")]);
    assert_eq!(blocks("toml"), [read("examples/library/Cargo.toml")]);
    assert_eq!(blocks("rust"), [read("examples/library/tests/mine.rs")]);
    assert!(blocks("rust")[0].lines().count() < 40);
}
