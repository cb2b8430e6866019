//! The JUnit report, read by a strict XML parser.

use kubetrial_report::{JUNIT_FILE, Results, Status, write_reports};
use roxmltree::{Document, Node};

use crate::failed_run;

fn xml(results: &Results) -> String {
    let dir = tempfile::tempdir().unwrap();
    write_reports(dir.path(), results).unwrap();
    std::fs::read_to_string(dir.path().join(JUNIT_FILE)).unwrap()
}

fn element<'a>(document: &'a Document, name: &str) -> Node<'a, 'a> {
    document
        .descendants()
        .find(|node| node.has_tag_name(name))
        .unwrap()
}

#[test]
fn a_failure_leads_with_its_finding() {
    let results = failed_run();
    let (test, xml) = (&results.tests[0], xml(&results));
    let document = Document::parse(&xml).unwrap();
    let (failure, summary) = (
        element(&document, "failure"),
        test.findings[0].summary.as_str(),
    );
    assert_eq!(failure.attribute("message"), Some(summary));
    let body = failure.text().unwrap();
    assert!(
        body.starts_with(summary) && body.contains("gave up after"),
        "{body}"
    );
    assert!(
        element(&document, "system-out")
            .text()
            .unwrap()
            .contains(&test.rerun)
    );
}

#[test]
fn only_red_statuses_are_red() {
    let mut results = failed_run();
    for (status, counts) in [
        (Status::Passed, "0 0"),
        (Status::Flaky, "0 0"),
        (Status::KnownFailure, "0 0"),
        (Status::Skipped, "0 0"),
        (Status::Failed, "1 0"),
        (Status::Blocked, "0 1"),
    ] {
        results.tests[0].status = status;
        let xml = xml(&results);
        let document = Document::parse(&xml).unwrap();
        let suite = element(&document, "testsuite");
        assert_eq!(
            ["failures", "errors"]
                .map(|name| suite.attribute(name).unwrap())
                .join(" "),
            counts,
            "{status}"
        );
    }
}

#[test]
fn hostile_text_stays_text() {
    let hostile = "\x1b[31m</failure>\x1b[0m]]><!--\0\x08 &amp; \"'\u{ffff}";
    let shown = "</failure>]]><!-- &amp; \"'\u{fffd}";
    let mut results = failed_run();
    results.errors.push(hostile.into());
    results.providers.push(hostile.into());
    let test = &mut results.tests[0];
    for text in [
        &mut test.name,
        &mut test.rerun,
        &mut test.findings[0].summary,
        test.message.as_mut().unwrap(),
    ] {
        *text = hostile.into();
    }
    let xml = xml(&results);
    let document = Document::parse(&xml).unwrap();
    assert_eq!(
        element(&document, "testcase").attribute("name"),
        Some(shown)
    );
    assert_eq!(
        element(&document, "failure").attribute("message"),
        Some(shown)
    );
    assert_eq!(element(&document, "error").text(), Some(shown));
}
