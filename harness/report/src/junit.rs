//! The JUnit report, as Prow's Spyglass reads it.

use std::io;
use std::time::Duration;

use kubetrial_diagnosis::Finding;
use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestRerun, TestSuite};

use crate::{Results, Status, TestResult};

pub(crate) fn render(results: &Results) -> io::Result<String> {
    let mut suite = TestSuite::new("e2e");
    suite.set_time(duration(results.duration_s));
    suite.add_property(("target", results.target.as_str()));
    suite.add_property(("provider", results.providers.join(", ").as_str()));
    suite.add_property((
        "simulated",
        results.simulated.as_deref().unwrap_or("nothing"),
    ));
    suite.add_test_cases(results.tests.iter().map(case));
    for cluster in &results.clusters {
        for failure in &cluster.failures {
            let status = explained(
                TestCaseStatus::non_success(NonSuccessKind::Error),
                "",
                &failure.message,
                &failure.findings,
            );
            suite.add_test_case(TestCase::new(
                format!("{}::cluster", cluster.flavor),
                status,
            ));
        }
    }
    for error in &results.errors {
        suite.add_test_case(TestCase::new(
            "run",
            explained(
                TestCaseStatus::non_success(NonSuccessKind::Error),
                "",
                error,
                &[],
            ),
        ));
    }
    let mut report = Report::new("kubetrial");
    report
        .set_time(duration(results.duration_s))
        .add_test_suite(suite);
    let xml = report.to_string().map_err(io::Error::other)?;
    // quick-junit drops colour codes and control characters, but XML forbids these two as well.
    Ok(xml.replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}"))
}

fn case(test: &TestResult) -> TestCase {
    let explain = |status, label| {
        explained(
            status,
            label,
            test.message.as_deref().unwrap_or_default(),
            &test.findings,
        )
    };
    let mut status = match test.status {
        Status::Passed | Status::Flaky => TestCaseStatus::success(),
        Status::Failed => explain(TestCaseStatus::non_success(NonSuccessKind::Failure), ""),
        Status::Blocked => explain(
            TestCaseStatus::non_success(NonSuccessKind::Error),
            "blocked: ",
        ),
        Status::KnownFailure => explain(TestCaseStatus::skipped(), "known-failure: "),
        Status::Skipped => explain(TestCaseStatus::skipped(), ""),
    };
    if matches!(test.status, Status::Flaky | Status::Failed) {
        let earlier = test
            .attempts
            .iter()
            .take(test.attempts.len().saturating_sub(1));
        for failure in earlier.filter_map(|attempt| attempt.failure.as_ref()) {
            let mut rerun = TestRerun::new(NonSuccessKind::Failure);
            rerun
                .set_message(headline(&failure.message, &failure.findings))
                .set_description(failure.message.as_str());
            status.add_rerun(rerun);
        }
    }
    let mut case = TestCase::new(test.name.as_str(), status);
    case.set_classname(test.name.split("::").next().unwrap_or_default())
        .set_time(duration(test.duration_s));
    if test.status != Status::Passed {
        let steps = test.attempts.iter().flat_map(|attempt| &attempt.steps);
        let log: String = steps
            .map(|step| format!("{:.3} {}\n", step.time, step.text))
            .collect();
        case.set_system_out(format!("{log}rerun: {}\n", test.rerun));
    }
    case
}

/// Spyglass shows the message and the body, so both lead with the finding.
fn explained(
    mut status: TestCaseStatus,
    label: &str,
    message: &str,
    findings: &[Finding],
) -> TestCaseStatus {
    let cause = findings
        .first()
        .map(|finding| format!("{finding}\n\n"))
        .unwrap_or_default();
    status
        .set_message(format!("{label}{}", headline(message, findings)))
        .set_description(format!("{cause}{message}"));
    status
}

fn headline<'a>(message: &'a str, findings: &'a [Finding]) -> &'a str {
    findings.first().map_or_else(
        || message.lines().next().unwrap_or_default(),
        |finding| &finding.summary,
    )
}

fn duration(seconds: f64) -> Duration {
    Duration::try_from_secs_f64(seconds).unwrap_or_default()
}
