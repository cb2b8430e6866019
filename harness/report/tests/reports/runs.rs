//! Writes the artifacts of small made-up runs.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

pub const SHARED_LOG: &str = "clusters/bootstrap/logs/capz-system/capz/pod/manager.log";

/// A finding that names things of run `number`, and cites its management cluster's log.
fn finding(number: u32, cause: &str) -> Value {
    let summary = format!(
        "{cause} at 10:0{number}:00 UTC: 203.0.113.{number} on kt-{number}x-control-plane-bcdf{} (timed out after {number}s waiting for it last seen: a{number:031}-TCP-80 in ns-{number}x events: 2026-01-01T00:00:00Z Normal {})",
        ["g", "h", "j", "k"][number as usize % 4],
        ["Ensuring", "Ensured"][number as usize % 2],
    );
    json!({"id": "wiring", "blame": "unknown", "code": null, "summary": summary,
        "evidence": [{"file": SHARED_LOG, "line": 1, "text": ""}]})
}

/// Run `number`, in a folder below `parent`. Each test is a name and `passed`, `skipped`, `not reached` or a cause.
pub fn run(parent: &Path, number: u32, tests: &[(&str, &str)]) -> PathBuf {
    let (dir, cluster) = (
        parent.join(format!("run-{number}")),
        format!("kt-{number}x"),
    );
    let test = |(name, outcome): &(&str, &str)| {
        if *outcome == "not reached" {
            return json!({"name": name, "status": "blocked", "duration_s": 0, "findings": [], "rerun": "",
                "message": "the run ended before this test did", "attempts": []});
        }
        let (status, findings) = match *outcome {
            "passed" | "skipped" => (*outcome, vec![]),
            cause => ("failed", vec![finding(number, cause)]),
        };
        json!({"name": name, "status": status, "duration_s": 1, "message": null, "findings": findings, "rerun": "",
            "attempts": [{"cluster": cluster, "namespace": format!("ns-{number}x")}]})
    };
    let results = json!({"schema": 1, "run": format!("r{number}"), "target": "lab", "finished": true,
        "started": format!("2026-01-{number:02}T00:00:00Z"), "providers": ["v1"],
        "clusters": [{"name": cluster, "flavor": "f"}], "tests": Vec::from_iter(tests.iter().map(test))});
    write(&dir.join("results.json"), &results.to_string());
    write(&dir.join(SHARED_LOG), &format!("log of run {number}\n"));
    write(&dir.join("clusters").join(cluster).join("events.log"), "");
    dir
}

pub fn write(path: &Path, text: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text).unwrap();
}
