//! Any text, with any value for the variable `V`, is filled in or refused at one of its lines.
#![no_main]

use std::collections::BTreeMap;

use kubetrial_model::substitution::{lenient, substitute, variables};

libfuzzer_sys::fuzz_target!(|input: &str| {
    let (text, value) = input.split_once('\0').unwrap_or((input, "aßc/é.d"));
    let values = BTreeMap::from([("V".into(), value.into()), ("E".into(), String::new())]);
    variables(text);
    let filled = lenient("template", text, &values);
    match substitute("template", text, &values) {
        Ok(strict) => assert_eq!(Ok(strict), filled),
        Err(error) => assert!(error.line.is_some_and(|line| line <= text.lines().count())),
    }
});
