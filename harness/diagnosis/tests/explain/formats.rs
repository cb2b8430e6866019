use std::io::{Read, Write};

use flate2::{Compression, write::GzEncoder};
use kubetrial_diagnosis::{Blame, Signatures, explain_reader};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::json;

use crate::{autorest, azcore, diagnose, ensured, ids, sync_failed};

const CODE: &str = "WidgetIsJammed";
const MESSAGE: &str = "Widget 7 is jammed.";

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn an_unknown_code_is_reported_with_its_message_in_every_format() {
    let error = autorest(400, CODE, MESSAGE);
    let nested = json!({"code": "DeploymentFailed", "message": "See details.", "details": [
        {"code": "Conflict", "message": json!({"error": {"code": CODE, "message": MESSAGE}}).to_string()}]});
    for log in [
        sync_failed("a/web", &error),
        sync_failed("a/web", &azcore(400, CODE, MESSAGE)),
        format!(
            "E0601 10:00:05.1 1 c.go:1] \"Reconciler error\" err=<\n\t{}\n > name=\"x\"",
            azcore(400, CODE, MESSAGE).replace('\n', "\n\t")
        ),
        format!(
            "I0601 10:00:05.1 1 event.go:1] \"Event occurred\" type=\"Warning\" message={error:?}"
        ),
        json!({"ts": 1.7e12, "msg": "Reconciler error", "err": format!("{error:?}")}).to_string(),
        format!("  Warning  SyncLoadBalancerFailed  3s (x2 over 8s)  service-controller  {error}"),
        format!(
            "Service returned an error. Status=400 Code=\"{CODE}\" Message=\"{MESSAGE}\" Details=[]"
        ),
        format!("error: Code=\\“{CODE}\\” Message=\\“{MESSAGE}\\” Target=\\“x\\”"),
        format!("<failure>Code=&#34;{CODE}&#34; Message=&#34;{MESSAGE}&#34; Details=[]</failure>"),
        format!("ERROR: ({CODE}) {MESSAGE}"),
        format!("unexpected status 400 (400 Bad Request) with error: {CODE}: {MESSAGE}"),
        format!(
            r#"RawError: {{"Error":{{"Details":[{{"Code":"{CODE}","Message":"{MESSAGE}"}}],"Code":"Outer"}}}}"#
        ),
        nested.to_string(),
        format!("{nested:#}"),
    ] {
        let findings = diagnose(&log);
        assert_eq!(ids(&findings), ["azure-error"], "{log}");
        assert_eq!(
            (findings[0].code.as_deref(), findings[0].blame),
            (Some(CODE), Blame::Unknown),
            "{log}"
        );
        assert!(
            findings[0].summary.ends_with(&format!("({MESSAGE})")),
            "{}",
            findings[0]
        );
    }
}

#[test]
fn a_log_means_the_same_however_it_was_saved() {
    let log = ensured("a/other") + &sync_failed("a/web", &autorest(400, CODE, MESSAGE));
    let expected = diagnose(&log);
    assert_eq!(expected[0].evidence[0].line, 4);
    let prefixed = |before: &[u8], after: &[u8]| -> Vec<u8> {
        log.lines()
            .flat_map(|line| [before, line.as_bytes(), after, b"\n"].concat())
            .collect()
    };
    let marked = format!("\u{feff}{log}");
    for saved in [
        prefixed(b"", b"\r"),
        prefixed(b"", b" \xff\xfe"),
        prefixed(b"\x1b[1;31m", b"\x1b[0m"),
        prefixed(b"[manager] ", b""),
        prefixed(b"[pod/ccm/ccm] 2025-06-01T10:00:05.123456789Z ", b""),
        prefixed(b"\x1b[36m2025-06-01T12:00:05+02:00\x1b[0m stderr F ", b""),
        prefixed(b"Jun 01 10:00:05 host kube-controller-manager[77]: ", b""),
        prefixed(b"Jun 01 10:00:05 ", b""),
        prefixed(b"10:00:05 ", b""),
        prefixed(b"2025/06/01 10:00:05 ", b""),
        prefixed(b"ccm-1  | ", b""),
        prefixed(b"e2e job\tRun it\t2025-06-01T10:00:05.1234567Z ", b""),
        prefixed(b"    ", b""),
        log.replace('\n', "\r").into_bytes(),
        log.replace(' ', "\u{a0}").into_bytes(),
        marked.clone().into_bytes(),
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        log.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        gzip(log.as_bytes()),
        gzip(&gzip(log.as_bytes())),
    ] {
        let findings = diagnose(&saved);
        let shown = String::from_utf8_lossy(&saved);
        assert_eq!(ids(&findings), ids(&expected), "{shown}");
        assert_eq!(
            (
                &findings[0].summary,
                findings[0].count,
                findings[0].evidence[0].line
            ),
            (&expected[0].summary, 1, 4),
            "{shown}"
        );
    }
}

#[test]
fn a_short_line_is_not_the_month_of_the_next() {
    let error = sync_failed("a/web", &autorest(400, CODE, MESSAGE));
    let findings = diagnose(format!("{error}OK\n 01 10:00:05 done\n"));
    assert_eq!(ids(&findings), ["azure-error"]);
}

#[test]
fn an_archive_is_not_taken_for_a_healthy_log() {
    let error =
        explain_reader("logs.zip", &b"PK\x03\x04...."[..], &Signatures::built_in()).unwrap_err();
    assert!(error.to_string().contains("zip archive; unpack it first"));
}

#[test]
fn long_lines_and_endless_codes_are_bounded() {
    let mut log = format!(
        "error Code=\"{CODE}\" {} Code=\"Skipped\"\n",
        "x".repeat(700_000)
    );
    log.extend((0..500).map(|n| format!("error Code=\"Odd{n}\"\n")));
    let findings = diagnose(log);
    assert_eq!(findings.len(), 50);
    assert!(findings[0].evidence[0].text.len() <= 600);
    assert_eq!(
        (findings[1].code.as_deref(), findings[1].evidence[0].line),
        (Some("Odd0"), 2)
    );
}

#[test]
fn a_log_cannot_drive_the_terminal() {
    let shown = diagnose(sync_failed("a/web", "odd \x1b]0;title\x07 \u{202e} text"))[0].to_string();
    assert!(
        shown.contains("a guess") && shown.contains("title"),
        "{shown}"
    );
    assert!(!shown.contains(['\x1b', '\x07', '\u{202e}']));
}

proptest! {
    #![proptest_config(Config { cases: 48, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    /// The reader's buffer holds 256 KiB.
    #[test]
    fn entries_survive_buffer_and_read_borders(before_border in 0..1400usize, split in 0..600usize) {
        let entries = sync_failed("a/web", &azcore(400, CODE, MESSAGE)).repeat(2);
        let mut expected = diagnose(&entries);
        let length = (256 << 10) - before_border;
        let padding = format!("{}\n", "x".repeat(999)).repeat(length / 1000) + &"\n".repeat(length % 1000);
        for evidence in &mut expected[0].evidence {
            evidence.line += padding.lines().count() as u64;
        }
        let (first, second) = entries.as_bytes().split_at(split);
        let log = padding.as_bytes().chain(first).chain(second);
        prop_assert_eq!(explain_reader("log", log, &Signatures::built_in()).unwrap().findings, expected);
    }

    #[test]
    fn noise_neither_hides_an_error_nor_moves_its_line(noise in "(error|Code=|Message=|AADSTS1234|\\[|\\]|\x1b\\[|\\\\|\"|\\{|“|é|\n|\t| |2025-06-01T10:|not a vmss instance){0,40}") {
        let log = format!("{noise}\n{}", sync_failed("a/web", &autorest(400, CODE, MESSAGE)));
        let findings = diagnose(&log);
        let found = findings.iter().find(|finding| finding.code.as_deref() == Some(CODE)).unwrap();
        prop_assert!(log.lines().nth(found.evidence[0].line as usize - 1).unwrap().contains(CODE));
    }
}
