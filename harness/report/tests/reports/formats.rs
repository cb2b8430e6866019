//! Files of format 1 open whole.

use std::fs;

use kubetrial_report::{EVENTS_FILE, RESULTS_FILE, Record, Results};
use serde_json::{Value, json};

use crate::{failed_run, fixture};

/// Formats may gain fields, and lose none.
#[track_caller]
fn assert_keeps(new: &Value, old: &Value, at: &str) {
    match old {
        Value::Object(fields) => fields
            .iter()
            .for_each(|(key, old)| assert_keeps(&new[key], old, &format!("{at}/{key}"))),
        Value::Array(items) => {
            assert_eq!(new.as_array().map(Vec::len), Some(items.len()), "{at}");
            items
                .iter()
                .enumerate()
                .for_each(|(index, old)| assert_keeps(&new[index], old, &format!("{at}/{index}")));
        }
        _ => assert_eq!(new, old, "{at}"),
    }
}

#[test]
fn every_event_of_format_1_is_read_whole() {
    for line in fs::read_to_string(fixture().join(EVENTS_FILE))
        .unwrap()
        .lines()
    {
        let record: Record = serde_json::from_str(line).unwrap();
        assert_keeps(&json!(record), &serde_json::from_str(line).unwrap(), "");
    }
}

#[test]
fn either_file_of_format_1_gives_the_whole_run() {
    let text = fs::read(fixture().join(RESULTS_FILE)).unwrap();
    let written: Value = serde_json::from_slice(&text).unwrap();
    assert_keeps(&json!(failed_run()), &written, "");

    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join(RESULTS_FILE), text).unwrap();
    assert_keeps(&json!(Results::load(dir.path()).unwrap()), &written, "");
}
