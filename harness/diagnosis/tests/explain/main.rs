//! Diagnosis through its public API. The logs here are composed in each component's format.
#![allow(clippy::unwrap_used)]

mod classify;
mod folders;
mod formats;
mod guesses;
mod inputs;
mod meanings;
mod nodes;
mod run;
mod signatures;
mod state;

use kubetrial_diagnosis::{Finding, Signatures, explain_reader};

const PROVIDERS: &str = "/subscriptions/0000/resourceGroups/wren/providers";

fn diagnose(log: impl AsRef<[u8]>) -> Vec<Finding> {
    explain_reader("log", log.as_ref(), &Signatures::built_in())
        .unwrap()
        .findings
}

fn ids(findings: &[Finding]) -> Vec<&str> {
    findings.iter().map(|finding| finding.id.as_str()).collect()
}

/// Lines in which nothing happens.
fn idle(lines: usize) -> String {
    "I0601 10:00:07.000001       1 controller.go:9] \"Reconciling\" name=\"other\"\n".repeat(lines)
}

/// The service controller's report of `error` for `service`.
fn sync_failed(service: &str, error: &str) -> String {
    format!(
        "E0601 10:00:05.000001       1 controller.go:310] error processing service {service} (will retry): failed to ensure load balancer: {error}\n"
    )
}

fn ensured(service: &str) -> String {
    format!(
        "I0601 10:00:09.000001       1 event.go:307] \"Event occurred\" object=\"{service}\" type=\"Normal\" reason=\"EnsuredLoadBalancer\"\n"
    )
}

fn autorest(status: i32, code: &str, message: &str) -> String {
    format!(
        "Retriable: false, RetryAfter: 0s, HTTPStatusCode: {status}, RawError: {{\n  \"error\": {{\n    \"code\": \"{code}\",\n    \"message\": \"{message}\",\n    \"details\": []\n  }}\n}}"
    )
}

fn azcore(status: u16, code: &str, message: &str) -> String {
    let rule = "-".repeat(80);
    format!(
        "PUT https://arm.invalid/x\n{rule}\nRESPONSE {status}: {status}\nERROR CODE: {code}\n{rule}\n{{\n  \"error\": {{\n    \"code\": \"{code}\",\n    \"message\": \"{message}\"\n  }}\n}}\n{rule}"
    )
}
