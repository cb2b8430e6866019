//! Input that is no log, or not all of one.

use std::io::Write;

use flate2::{Compression, write::GzEncoder};
use kubetrial_diagnosis::{Signatures, explain_reader};

use crate::{autorest, idle, sync_failed};

fn said(input: impl AsRef<[u8]>) -> String {
    match explain_reader("it", input.as_ref(), &Signatures::built_in()) {
        Ok(explanation) => explanation.to_string(),
        Err(error) => format!("refused: {}", error.message),
    }
}

#[test]
fn what_is_no_log_is_called_that() {
    let binary: Vec<u8> = (0..=255).cycle().take(4000).collect();
    for (input, expected) in [
        (&b""[..], "refused: it is empty"),
        (b" \n\n", "refused: it is empty"),
        (&binary, "refused: it is not text"),
        (
            b"<!DOCTYPE html>\n<p>error: see the log</p>",
            "refused: it is a web page",
        ),
        (
            b"Dear all,\nlunch is at noon.\n",
            "No finding.\nnote: it does not look like a log",
        ),
    ] {
        assert!(said(input).starts_with(expected), "{}", said(input));
    }
    assert_eq!(said(idle(3)), "No finding.\n");
}

#[test]
fn a_log_that_is_cut_short_is_called_that_and_still_read() {
    let error = sync_failed("a/web", &autorest(400, "SubnetIsFull", "Full."));
    let log = error.clone()
        + &(0..5000)
            .map(|n| format!("I0601 10:00:05.1 1 a.go:9] step {n}\n"))
            .collect::<String>();
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(log.as_bytes()).unwrap();
    let packed = encoder.finish().unwrap();
    for (cut, why) in [
        (&packed[..packed.len() / 2], "its gzip stream breaks off"),
        (
            &log.as_bytes()[..log.len() - 4],
            "at line 5007: its last line has no end",
        ),
        (
            &error.as_bytes()[..error.len() - 6],
            "at line 5: its last entry breaks off",
        ),
    ] {
        assert!(
            said(cut).contains(why) && said(cut).contains("subnet-full"),
            "{}",
            said(cut)
        );
    }
    for whole in [&packed, log.as_bytes(), error.trim_end().as_bytes()] {
        assert!(!said(whole).contains("note:"), "{}", said(whole));
    }
}
