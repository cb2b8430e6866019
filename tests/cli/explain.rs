//! `kubetrial explain` on the folders of runs, whose event streams are composed here.

use std::fs;
use std::path::Path;

use kubetrial::{JsonExt, Value, json};
use libtest_mimic::Trial;

use crate::support::kubetrial;

pub fn tests() -> Vec<Trial> {
    tests![
        a_run_is_told_test_by_test,
        a_green_run_gets_a_few_lines,
        a_killed_run_names_the_step_under_way,
        shards_are_one_run,
        a_history_gives_failure_rates_by_cause,
        several_logs_are_read_and_an_empty_one_is_named,
    ]
}

const KNOWN: &str = "widget-bug: the provider jams widgets\nit was jammed";

/// Writes the run `id` into `root/id`. Each test is a name, a status and a message.
fn write_run(root: &Path, id: &str, tests: &[(&str, &str, &str)]) {
    let planned = tests
        .iter()
        .map(|(name, ..)| json!({"name": name, "rerun": format!("kubetrial run {name}")}));
    let mut events = vec![
        json!({"event": "run-started", "schema": 1, "run": id, "target": "lab", "tests": Vec::from_iter(planned)}),
    ];
    for &(test, status, message) in tests {
        events.push(
            json!({"event": "attempt-started", "test": test, "cluster": "c", "namespace": "n"}),
        );
        events.push(json!({"event": "step", "test": test, "text": "turn the widget"}));
        if status == "under way" {
            break;
        }
        let failure = (!message.is_empty()).then(|| json!({"message": message}));
        events.push(
            json!({"event": "attempt-ended", "test": test, "failure": failure, "arm_reads": 0}),
        );
        events.push(json!({"event": "test-ended", "test": test, "status": status, "message": message, "findings": []}));
    }
    if tests.iter().all(|(_, status, _)| *status != "under way") {
        events.push(json!({"event": "run-ended"}));
    }
    let line = |mut event: Value| {
        event["time"] = json!("2025-06-01T10:00:00Z");
        format!("{event}\n")
    };
    fs::create_dir_all(root.join(id)).unwrap();
    fs::write(
        root.join(id).join("events.jsonl"),
        String::from_iter(events.into_iter().map(line)),
    )
    .unwrap();
}

/// A run's id, and its tests.
type Run<'a> = (&'a str, &'a [(&'a str, &'a str, &'a str)]);

/// What `explain ARGUMENTS` prints, and what it prints with `--json`.
fn explained(arguments: &str, runs: &[Run]) -> (String, Value) {
    let [text, json] = ["", "--json"].map(|flag| {
        let call = kubetrial(&format!("explain {flag} {arguments}"));
        runs.iter()
            .for_each(|(id, tests)| write_run(call.dir.path(), id, tests));
        call.run().exits(0).stdout
    });
    (text, serde_json::from_str(&json).unwrap())
}

#[track_caller]
fn assert_says(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part:?} in:\n{text}");
    }
}

fn a_run_is_told_test_by_test() {
    let tests = [
        ("a", "failed", "it stayed blue"),
        ("b", "known-failure", KNOWN),
        ("c", "passed", ""),
    ];
    let (text, json) = explained("r1", &[("r1", &tests)]);
    assert_says(
        &text,
        &[
            "Run r1 is red: 1 failed, 1 passed, 1 failed as known.\n",
            "---- a ----\nit stayed blue\n",
            "kubetrial run a\n",
            "known failure widget-bug: the provider jams widgets\n  b\n",
        ],
    );
    assert_eq!(
        (
            json.items("/findings").len(),
            json.text("/findings/0/confidence")
        ),
        (1, Some("guess"))
    );
    assert_eq!(json.text("/failures/1/known_failure"), Some("widget-bug"));
}

fn a_green_run_gets_a_few_lines() {
    let names = Vec::from_iter((0..30).map(|n| format!("t{n}")));
    let tests = Vec::from_iter(
        names
            .iter()
            .map(|name| (name.as_str(), "known-failure", KNOWN)),
    );
    let (text, json) = explained("r1", &[("r1", &tests)]);
    assert_says(&text, &["Run r1 is green", "t5 and 24 more"]);
    assert_eq!(
        (text.lines().count(), json.items("/findings").len()),
        (4, 0)
    );
}

fn a_killed_run_names_the_step_under_way() {
    let (text, json) = explained("r1", &[("r1", &[("a", "under way", "")])]);
    assert_says(
        &text,
        &[
            "is red",
            "at the step: turn the widget\n  a\n",
            "r1 is cut short",
        ],
    );
    assert_eq!(json.items("/findings").len(), 1);
}

fn shards_are_one_run() {
    let runs: [(_, &[_]); 2] = [
        ("s1", &[("a", "passed", "")]),
        ("s2", &[("b", "failed", "it stayed blue")]),
    ];
    for arguments in ["s1 s2", "s1 s2 s1", "."] {
        let (text, _) = explained(arguments, &runs);
        assert_says(
            &text,
            &[
                "The run of 2 shards is red: 1 failed, 1 passed.",
                "---- b ----",
            ],
        );
    }
}

fn a_history_gives_failure_rates_by_cause() {
    let runs: [(_, &[_]); 4] = [
        (
            "r1",
            &[
                ("a", "failed", "Node n-1 stayed blue for 4s"),
                ("b", "known-failure", KNOWN),
            ],
        ),
        (
            "r2",
            &[
                ("a", "flaky", "Node n-2 stayed blue for 9s"),
                ("b", "skipped", ""),
            ],
        ),
        (
            "r3",
            &[("a", "failed", "the gadget fell off"), ("b", "blocked", "")],
        ),
        ("r4", &[("a", "passed", ""), ("b", "passed", "")]),
    ];
    let (text, json) = explained("r1 r2 r3 r4", &runs);
    assert_says(
        &text,
        &[
            "4 runs, 2 of them red.",
            "stayed blue for 9s\n   50%  2 of 4  a (3 of 4 of any cause)\n",
            "the gadget fell off\n   25%  1 of 4  a",
            "known failure widget-bug: the provider jams widgets\n   50%  1 of 2  b\n",
        ],
    );
    assert_eq!(
        json["history"][0]["tests"],
        json!([{"name": "a", "failed_in": ["r1", "r2"], "runs": 4}])
    );
}

fn several_logs_are_read_and_an_empty_one_is_named() {
    let call = kubetrial("explain a.log b.log").file("a.log", "");
    let ran = call
        .file(
            "b.log",
            "F0601 10:00:05.1 1 main.go:9] the widget is jammed\n",
        )
        .run();
    ran.exits(0)
        .says("b.log:1: F0601")
        .says("note: a.log: it is empty");
    kubetrial("explain a.log")
        .file("a.log", "")
        .run()
        .exits(2)
        .says("it is empty");
}
