//! Specs that restart the provider and fail its calls, `--perturb`, and the record of calls.

use std::fs;

use kubetrial::{ArmCall, JsonExt};
use libtest_mimic::Trial;

use crate::support::{Call, Ran, checkout, files_in, kubetrial};

pub fn tests() -> Vec<Trial> {
    tests![
        the_example_passes_and_its_calls_are_recorded,
        each_expectation_can_fail,
        a_crash_is_tried_at_each_write,
        what_could_lead_the_provider_out_of_the_lab_is_refused,
        a_fault_that_makes_no_sense_is_located,
    ]
}

fn with_spec(call: Call, name: &str, steps: &[&str]) -> Call {
    let (file, steps) = (format!("{name}.yaml"), steps.join("\n  - "));
    let spec = format!("version: 1\nname: {name}\nsteps:\n  - {steps}\n");
    call.arg("--spec").arg(&file).file(&file, spec)
}

fn calls(ran: &Ran) -> Vec<ArmCall> {
    let mut files = files_in(&ran.artifacts());
    // A failure's folder repeats some of its cluster's calls.
    files.retain(|file| {
        file.ends_with("arm-calls.jsonl") && !file.iter().any(|part| part == "failures")
    });
    let text = String::from_iter(files.iter().map(|file| fs::read_to_string(file).unwrap()));
    Vec::from_iter(text.lines().map(|line| serde_json::from_str(line).unwrap()))
}

fn the_example_passes_and_its_calls_are_recorded() {
    let call = kubetrial("run --flavor vmss --spec");
    let ran = call
        .arg(checkout().join("examples/specs/faults.yaml"))
        .run();
    let ran = ran
        .exits(0)
        .says("1 passed")
        .says("KUBETRIAL_THOROUGH=true");
    let calls = calls(&ran);
    let hung = calls.iter().find(|call| call.injected).unwrap();
    assert_eq!((hung.caller.as_str(), hung.status), ("cloud-provider", 0));
    assert_eq!(hung.test.as_deref(), Some("vmss::guide::faults"));
    for caller in ["cloud-provider", "capz", "kubetrial"] {
        let is_its_read = |call: &ArmCall| call.caller == caller && call.is_read();
        assert!(calls.iter().any(is_its_read), "{caller}");
    }
}

fn each_expectation_can_fail() {
    let ranged = "create-service: {name: web, source-ranges: [203.0.113.0/24]}";
    let cases: [(&str, &[&str], &str); 5] = [
        (
            "accepted",
            &["create-service: {name: web, refused: true}"],
            "the provider accepted it",
        ),
        (
            "stranger",
            &[ranged, "expect-reachable: {name: web, from: 192.0.2.9}"],
            "would stop at the security group",
        ),
        (
            "friend",
            &[ranged, "expect-unreachable: {name: web, from: 203.0.113.9}"],
            "lets 203.0.113.9 in",
        ),
        (
            "endpoint",
            &["configure-provider: {resourceManagerEndpoint: 'https://127.0.0.1:1'}"],
            "resourceManagerEndpoint",
        ),
        // The in-tree provider keeps a probe's old path.
        (
            "history",
            &[
                "create-service: {name: web, annotations: {azure-load-balancer-health-probe-protocol: Http, azure-load-balancer-health-probe-request-path: /hostname}}",
                "change-service: {name: web, annotations: {azure-load-balancer-health-probe-request-path: null}}",
            ],
            "when it is created directly",
        ),
    ];
    let call = kubetrial("run --flavor vmss --wait reachable=1s").env("KUBETRIAL_THOROUGH", "true");
    let call = (cases.iter()).fold(call, |call, (name, steps, _)| with_spec(call, name, steps));
    let ran = call.run().exits(101);
    for (name, _, words) in cases {
        let test = ran.test(&format!("yaml::{name}"));
        let message = test.text("/message").unwrap_or_default();
        assert!(message.contains(words), "{name}: {}", ran.output());
    }
}

fn a_crash_is_tried_at_each_write() {
    let call = kubetrial("run --flavor vmss --perturb crash");
    let ran = with_spec(
        call,
        "plain",
        &["create-service: {name: web, internal: true}"],
    );
    let ran = ran.run().exits(101);
    let is_write = |call: &&ArmCall| {
        let is_plain = call.test.as_deref() == Some("vmss::yaml::plain");
        is_plain && call.caller == "cloud-provider" && !call.is_read()
    };
    let writes = calls(&ran).iter().filter(is_write).count();
    assert_eq!(ran.results().items("/tests").len(), writes + 1);
    assert_eq!(ran.test("plain::crash_at_1")["status"], "passed");
    // Killed after the last instance left the pool, the in-tree provider never finds the scale set again.
    let stuck = ran.test("plain::crash_at_6");
    assert_eq!(stuck["findings"][0]["id"], "pool-held-by-scale-set");
    let events = fs::read_to_string(ran.artifacts().join("events.jsonl")).unwrap();
    assert!(events.contains("kill the provider just after its PUT loadBalancers/"));
}

fn what_could_lead_the_provider_out_of_the_lab_is_refused() {
    for (flags, words) in [
        (
            "--ccm-arg=--kubeconfig=other",
            "the flag --kubeconfig=other",
        ),
        (
            "--ccm-arg=-cloud_config=other",
            "the flag -cloud_config=other",
        ),
        ("--ccm-arg=4", "write each with its value"),
        ("--ccm-env https_proxy=", "the variable https_proxy"),
        ("--ccm-env VERBOSE", "NAME=VALUE"),
    ] {
        let call = kubetrial(&format!("run --flavor vmss --ccm mine {flags}"));
        call.file("mine", "").run().exits(2).says(words);
    }
}

fn a_fault_that_makes_no_sense_is_located() {
    let step = "inject-fault: {name: a, method: PUT, resource: '*', effect: lag}";
    let ran = with_spec(kubetrial("run"), "odd", &[step]).run();
    ran.exits(2).says("odd.yaml:4: only a GET can lag");
    let ran = with_spec(kubetrial("run"), "odd", &["await-fault: b"]).run();
    ran.exits(2).says("odd.yaml:4:");
}
