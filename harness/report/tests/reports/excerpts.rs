//! Which lines of the logs go into `report.html`.

use std::fs;
use std::path::Path;

use kubetrial_report::{HTML_FILE, Results, Status, write_reports};
use serde_json::Value;

use crate::failed_run;

/// Lines from before the fixture's failed attempt, and from within it.
const BEFORE: &str = "1225 09:42:30.000000 1 a.go:1] before";
const DURING: &str = "1225 09:43:00.000000 1 a.go:1] during";

/// What the page holds of the only file in `dir`.
fn embedded(dir: &Path, results: &Results) -> Value {
    write_reports(dir, results).unwrap();
    let page = fs::read_to_string(dir.join(HTML_FILE)).unwrap();
    let (_, rest) = page.split_once(r#"id="data">"#).unwrap();
    serde_json::from_str::<Value>(rest.split_once("</script>").unwrap().0).unwrap()["files"][0]
        .clone()
}

fn of_log(results: &Results, log: impl AsRef<[u8]>) -> Value {
    let dir = tempfile::tempdir().unwrap();
    let folder = dir.path().join("clusters").join(&results.clusters[0].name);
    fs::create_dir_all(&folder).unwrap();
    fs::write(folder.join("a.log"), log).unwrap();
    embedded(dir.path(), results)
}

fn numbers(file: &Value) -> Vec<u64> {
    file["lines"]
        .as_array()
        .unwrap()
        .iter()
        .map(|line| line[0].as_u64().unwrap())
        .collect()
}

fn green_run() -> Results {
    let mut results = failed_run();
    (
        results.tests[0].status,
        results.tests[0].attempts[0].failure,
    ) = (Status::Passed, None);
    results
}

#[test]
fn errors_and_the_time_of_a_failure_are_kept_once_the_run_has_finished() {
    let log = format!("I{BEFORE}\nE{BEFORE}\nI{DURING}\n\tcontinued");
    assert_eq!(numbers(&of_log(&failed_run(), &log)), [2, 3, 4]);
    assert_eq!(numbers(&of_log(&green_run(), &log)), [2]);
    let linked = of_log(
        &Results {
            finished: false,
            ..failed_run()
        },
        &log,
    );
    assert_eq!(
        (&linked["read"], &linked["bytes"]),
        (&0.into(), &log.len().into())
    );
}

#[test]
fn a_cluster_that_failed_keeps_the_lines_of_its_life() {
    let mut results = green_run();
    results.clusters[0].failures.push(Default::default());
    assert_eq!(
        numbers(&of_log(
            &results,
            format!("boot\nI{BEFORE}\nI1225 11:00:00.000000 later\n")
        )),
        [1, 2]
    );
}

#[test]
fn a_huge_or_binary_line_is_cut_and_counts_as_one() {
    let log = [
        format!("I{DURING} {}\n", "é".repeat(1 << 20)).as_bytes(),
        b"\xff\0\r\n",
        b"last",
    ]
    .concat();
    let file = of_log(&failed_run(), log);
    assert_eq!(numbers(&file), [1, 2, 3]);
    let text = file["lines"][0][3].as_str().unwrap();
    assert!(text.len() < 2100 && text.ends_with("see the raw file]"));
    assert_eq!(file["lines"][2][3], "last");
}

#[test]
fn only_a_failure_has_a_large_log_read_to_its_end() {
    let log = format!("I{BEFORE} {:10000}\n", "").repeat(2000) + "E" + DURING;
    let (red, green) = (of_log(&failed_run(), &log), of_log(&green_run(), &log));
    assert_eq!((numbers(&red), &red["unread"]), (vec![2001], &false.into()));
    assert_eq!((numbers(&green), &green["unread"]), (vec![], &true.into()));
}

#[cfg(unix)]
#[test]
fn nothing_from_outside_the_folder_gets_in() {
    let outer = tempfile::tempdir().unwrap();
    let dir = outer.path().join("run");
    fs::create_dir_all(dir.join("clusters")).unwrap();
    fs::write(outer.path().join("private.log"), format!("E{DURING}")).unwrap();
    std::os::unix::fs::symlink("../../private.log", dir.join("clusters/link.log")).unwrap();
    let mut results = failed_run();
    let evidence = &mut results.tests[0].findings[0].evidence[0];
    (evidence.file, evidence.line) = ("../private.log".into(), 1);
    assert_eq!(embedded(&dir, &results), Value::Null);
}
