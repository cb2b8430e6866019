//! The console's last lines: each failure, and an account of all that did not plainly pass.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::Path;

use kubetrial_diagnosis::Finding;
use kubetrial_report::{Results, Status, TestResult};

pub(super) fn recap(results: &Results, artifacts: &Path) -> String {
    let providers = if results.providers.is_empty() {
        "none ran".into()
    } else {
        results.providers.join(", ")
    };
    format!(
        "{}{}\n{}target: {}; provider: {providers}\nartifacts: {}\n",
        failures(results),
        breakdowns(results),
        sum(results),
        results.target,
        artifacts.display()
    )
}

fn failures(results: &Results) -> String {
    let mut text = String::new();
    let mut explain = |title: &str, message: &str, findings: &[Finding], footer: &str| {
        let cause = findings
            .first()
            .map(|finding| format!("{}\n\n", finding.to_string().trim_end()))
            .unwrap_or_default();
        let _ = write!(text, "\n---- {title} ----\n{cause}{message}\n{footer}");
    };
    for cluster in &results.clusters {
        for failure in &cluster.failures {
            let title = format!("cluster {}", cluster.name);
            explain(&title, &failure.message, &failure.findings, "");
        }
    }
    for test in with_status(results, Status::Failed) {
        let message = test.message.as_deref().unwrap_or_default();
        let rerun = format!("rerun: {}\n", test.rerun);
        explain(&test.name, message, &test.findings, &rerun);
    }
    for error in &results.errors {
        explain("the run", error, &[], "");
    }
    text
}

fn breakdowns(results: &Results) -> String {
    let bugs = results.tests.iter().filter_map(TestResult::known_bug);
    let bugs = bugs.map(|bug| (bug.id.clone(), bug.to_string()));
    let skips = with_status(results, Status::Skipped).map(|test| {
        let reason = test.message.as_deref().unwrap_or_default();
        // A provider lacks many features, each of which only a few tests need.
        match reason.split_once(", which the provider ") {
            Some((_, rest)) => format!("needs a feature that the provider {rest}"),
            None => reason.lines().next().unwrap_or_default().to_owned(),
        }
    });
    // A skipped check reads "what: why".
    let checks = results.tests.iter().flat_map(TestResult::skipped_checks);
    let checks = checks.map(|check| {
        let why = check.split_once(": ").map_or(check, |(_, why)| why);
        (why.to_owned(), check.to_owned())
    });
    let tests = results.tests.iter();
    let checked_in_part = match tests.filter(|it| !it.skipped_checks().is_empty()).count() {
        1 => "1 test".to_owned(),
        count => format!("{count} tests"),
    };
    [
        breakdown("known failures, by bug", bugs),
        breakdown(
            "skipped tests, by reason",
            skips.map(|reason| (reason.clone(), reason)),
        ),
        breakdown(
            &format!("checks skipped in {checked_in_part}, by reason, with one of each"),
            checks,
        ),
    ]
    .concat()
}

/// Counts the `items`, each a key and its words, the commonest first. A key shows its first words.
fn breakdown(title: &str, items: impl Iterator<Item = (String, String)>) -> String {
    let mut groups = BTreeMap::<String, (usize, String)>::new();
    for (key, words) in items {
        groups.entry(key).or_insert((0, words)).0 += 1;
    }
    let mut rows = Vec::from_iter(groups.into_values());
    rows.sort_by_key(|(count, _)| std::cmp::Reverse(*count));
    let mut text = match rows.iter().map(|(count, _)| count).sum::<usize>() {
        0 => return String::new(),
        total => format!("\n{title} ({total}):\n"),
    };
    for (count, words) in rows {
        let _ = writeln!(text, "{count:>5}  {words}");
    }
    text
}

/// What stands behind each of libtest's three counts, where that is not plain.
fn sum(results: &Results) -> String {
    let counts = [
        ("passed", Status::Passed, Status::Flaky),
        ("failed", Status::Failed, Status::Blocked),
        ("ignored", Status::Skipped, Status::KnownFailure),
    ];
    let mut text = String::new();
    for (word, plain, other) in counts {
        let (plains, others) = (results.count(plain), results.count(other));
        if others > 0 {
            let total = plains + others;
            let _ = writeln!(text, "{total} {word} = {plains} {plain} + {others} {other}");
        }
    }
    text
}

fn with_status(results: &Results, status: Status) -> impl Iterator<Item = &TestResult> {
    (results.tests.iter()).filter(move |test| test.status == status)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_count_is_accounted_for() {
        let test = |status: &str, message: &str, checks: &[&str]| {
            let attempt = json!({"skipped_checks": checks});
            json!({"name": "t", "status": status, "message": message, "duration_s": 0,
                "findings": [], "rerun": "", "attempts": [attempt, attempt]})
        };
        let tests = [
            test("passed", "", &["TCP to a: no pod", "TCP to b: no pod"]),
            test("flaky", "", &["a request to 2001:db8::1: no route"]),
            test("known-failure", "leak: it leaks\nan error", &[]),
            test("known-failure", "stuck: it hangs\nan error", &[]),
            test("known-failure", "stuck: it hangs\nanother error", &[]),
            test("skipped", "needs A, which the provider (v1) lacks", &[]),
            test("skipped", "needs B, which the provider (v1) lacks", &[]),
        ];
        let results = serde_json::from_value(json!({"target": "lab", "tests": tests})).unwrap();
        assert_eq!(
            recap(&results, Path::new("here")),
            "
known failures, by bug (3):
    2  stuck: it hangs
    1  leak: it leaks

skipped tests, by reason (2):
    2  needs a feature that the provider (v1) lacks

checks skipped in 2 tests, by reason, with one of each (3):
    2  TCP to a: no pod
    1  a request to 2001:db8::1: no route

2 passed = 1 passed + 1 flaky
5 ignored = 2 skipped + 3 known-failure
target: lab; provider: none ran
artifacts: here
"
        );
    }
}
