//! Two runs, side by side.

use std::path::{Path, PathBuf};

use kubetrial_report::Comparison;
use serde_json::{Value, json};

use crate::runs::{run, write};

fn call(method: &str, resource: &str, changes: Value) -> Value {
    let url = format!("/subscriptions/s/resourceGroups/g/providers/Microsoft.Network/{resource}");
    json!({"time": "2026-01-01T00:00:00Z", "caller": "cloud-provider", "method": method, "url": url,
        "status": 200, "test": "f::a", "changes": changes})
}

fn reads(count: usize) -> Vec<Value> {
    vec![call("GET", "loadBalancers/lb", Value::Null); count]
}

fn with_calls(dir: &Path, number: u32, calls: &[Value]) -> PathBuf {
    let dir = run(dir, number, &[("f::a", "passed")]);
    let lines: String = calls.iter().map(|call| format!("{call}\n")).collect();
    write(
        &dir.join(format!("clusters/kt-{number}x/arm-calls.jsonl")),
        &lines,
    );
    dir
}

fn of_calls(a: &[Value], b: &[Value]) -> Comparison {
    let temp = tempfile::tempdir().unwrap();
    let (a, b) = (with_calls(temp.path(), 1, a), with_calls(temp.path(), 2, b));
    Comparison::of(&a, &b).unwrap()
}

#[test]
fn verdicts_and_causes_differ_and_names_do_not() {
    let temp = tempfile::tempdir().unwrap();
    let of_a = [
        ("f::same", "Lost"),
        ("f::cause", "Lost"),
        ("f::red", "passed"),
        ("f::gone", "passed"),
    ];
    let of_b = [
        ("f::same", "Lost"),
        ("f::cause", "Stuck"),
        ("f::red", "<b>|@you"),
    ];
    let (a, b) = (run(temp.path(), 1, &of_a), run(temp.path(), 2, &of_b));
    let comparison = Comparison::of(&a, &b).unwrap();
    let json = json!(comparison);
    let tests = json["differences"].as_array().unwrap().iter();
    assert_eq!(
        Vec::from_iter(tests.map(|it| it["test"].as_str().unwrap())),
        ["f::red", "f::cause", "f::gone"]
    );
    let text = comparison.text();
    for words in [
        "f::red\n  A  passed\n  B  failed, wiring: <b>",
        "f::gone\n  A  passed\n  B  not in this run\n",
        "A has no arm-calls.jsonl",
        "3 differences; 1 test is alike.",
    ] {
        assert!(text.contains(words), "{text}");
    }
    let markdown = comparison.markdown();
    assert!(
        markdown.contains("wiring: \\<b\\>\\|@\u{200b}you"),
        "{markdown}"
    );
}

#[test]
fn calls_differ_by_their_kind_or_by_far_in_their_number() {
    let rewrite = |resource| vec![call("PUT", resource, json!([]))];
    let comparison = of_calls(
        &[rewrite("publicIPAddresses/one"), reads(5)].concat(),
        &[rewrite("networkSecurityGroups/two"), reads(15)].concat(),
    );
    let text = comparison.text();
    for row in [
        "1     0  cloud-provider rewrites a public IP unchanged",
        "0     1  cloud-provider rewrites a security group unchanged",
        "5    15  cloud-provider reads a load balancer",
    ] {
        assert!(text.contains(row), "{text}");
    }
    let row = "| cloud-provider reads a load balancer | 5 | 15 |";
    assert!(comparison.markdown().contains(row));

    let mut own = call("DELETE", "loadBalancers/lb", Value::Null);
    own["caller"] = "kubetrial".into();
    let alike = of_calls(
        &[rewrite("publicIPAddresses/one"), reads(5), vec![own]].concat(),
        &[rewrite("publicipaddresses/two"), reads(14)].concat(),
    );
    assert!(alike.text().contains("No difference"), "{}", alike.text());
}

#[test]
fn a_call_that_only_moves_between_neighbours_is_no_difference() {
    let temp = tempfile::tempdir().unwrap();
    let of_test = |number: u32, test: &str, method: &str| {
        let dir = run(
            temp.path(),
            number,
            &[("f::a", "passed"), ("f::b", "passed")],
        );
        let mut call = call(method, "loadBalancers/lb", Value::Null);
        call["test"] = test.into();
        let file = format!("clusters/kt-{number}x/arm-calls.jsonl");
        write(&dir.join(file), &call.to_string());
        dir
    };
    let first = of_test(1, "f::a", "DELETE");
    let text = |other: PathBuf| Comparison::of(&first, &other).unwrap().text();
    assert!(text(of_test(2, "f::b", "DELETE")).contains("No difference"));
    assert!(text(of_test(3, "f::b", "PUT")).contains("2 differences"));
}

#[test]
fn a_run_on_azure_is_compared_by_what_the_activity_log_has() {
    let write = |changes| vec![call("PUT", "loadBalancers/lb", changes)];
    let text = of_calls(&[write(json!([])), reads(50)].concat(), &write(Value::Null)).text();
    assert!(
        text.contains("B has only the activity log") && text.contains("No difference"),
        "{text}"
    );
}

#[test]
fn a_damaged_record_is_named() {
    let temp = tempfile::tempdir().unwrap();
    let dir = with_calls(temp.path(), 1, &[json!(7), reads(1).remove(0)]);
    let error = Comparison::of(&dir, &dir).unwrap_err().to_string();
    assert!(error.contains("arm-calls.jsonl:1:"), "{error}");
}
