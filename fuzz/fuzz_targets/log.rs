//! Any bytes, read as a log, give findings or an error.
#![no_main]

use kubetrial_diagnosis::{Signatures, classify, explain_reader};

libfuzzer_sys::fuzz_target!(|log: &[u8]| {
    classify(&String::from_utf8_lossy(log));
    let explanation = explain_reader("log", log, &Signatures::built_in()).unwrap_or_default();
    assert!(!explanation.to_string().contains('\x1b'));
    for finding in explanation.findings {
        assert!(finding.evidence.iter().all(|evidence| evidence.line > 0));
    }
});
