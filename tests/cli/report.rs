//! `kubetrial report`, and the page that it makes.

mod browser;
mod calls;
mod navigation;
mod page;
mod sample;
mod verdicts;

use std::fs;

use libtest_mimic::Trial;

use crate::support::{kubetrial, only_if};
use sample::Sample;

pub fn tests() -> Vec<Trial> {
    let mut tests = tests![
        it_rebuilds_every_report_of_a_killed_run,
        it_finds_the_latest_run,
        it_merges_the_shards_that_a_glob_names,
        bad_input_is_named
    ];
    for in_browser in [
        page::tests,
        navigation::tests,
        verdicts::tests,
        calls::tests,
    ] {
        tests.extend(only_if(browser::chromium().is_some(), in_browser()));
    }
    tests
}

fn it_rebuilds_every_report_of_a_killed_run() {
    let sample = Sample::varied();
    let read = |name| fs::read_to_string(sample.path().join(name)).unwrap();
    assert_eq!(sample.page(), sample.path().join("report.html"));
    assert!(read("results.json").contains(r#""finished": false"#));
    assert!(read("junit.e2e.xml").contains("The probe asks for"));
    let page = read("report.html");
    assert!(page.contains("late in ns-10-x"));

    for name in ["events.jsonl", "report.html"] {
        fs::remove_file(sample.path().join(name)).unwrap();
    }
    sample.page();
    assert!(
        read("report.html") == page,
        "results.json gives another page"
    );
}

fn it_finds_the_latest_run() {
    let sample = Sample::varied();
    kubetrial("report")
        .env("ARTIFACTS", sample.path())
        .run()
        .exits(0)
        .says(sample.path().to_str().unwrap());

    let call = kubetrial("report --no-open").env("ARTIFACTS", "");
    fs::create_dir(call.dir.path().join("artifacts")).unwrap();
    std::os::unix::fs::symlink(sample.path(), call.dir.path().join("artifacts/latest")).unwrap();
    assert_eq!(call.run().exits(0).stdout, "artifacts/latest/report.html\n");
}

fn it_merges_the_shards_that_a_glob_names() {
    let (shards, out) = (
        [Sample::varied(), Sample::daily(1, "it broke")],
        tempfile::tempdir().unwrap(),
    );
    let merge = |more: &[&std::path::Path]| {
        let call = kubetrial("report README.md --out").file("README.md", "");
        let paths = [&[out.path(), shards[0].path(), shards[1].path()], more].concat();
        paths.iter().fold(call, |call, path| call.arg(path)).run()
    };
    let ran = merge(&[]).exits(0).says("README.md is not a run's folder");
    assert_eq!(
        out.path().join("report.html").to_str(),
        Some(ran.stdout.trim_end())
    );
    merge(&[out.path()]).exits(0);
    let read = |name| fs::read_to_string(out.path().join(name)).unwrap();
    assert!(read("junit.e2e.xml").contains("f::a") && read("junit.e2e.xml").contains("f::flaky"));
    assert!(read("report.html").contains("late in ns-10-x"));
    let ran = merge(&["lost-shard".as_ref()]).exits(2);
    ran.says("lost-shard: there is no such folder");
}

fn bad_input_is_named() {
    kubetrial("report nowhere")
        .run()
        .exits(2)
        .says("nowhere: there is no such folder");
    kubetrial("report a.log")
        .file("a.log", "")
        .run()
        .exits(2)
        .says("a.log: it is not a folder");
    kubetrial("report .")
        .run()
        .exits(2)
        .says("neither events.jsonl nor results.json");
    for (file, content, complaint) in [
        ("events.jsonl", "", "it holds no run"),
        ("events.jsonl", "what\nis this\n", "events.jsonl:1:"),
        ("results.json", "{}", "it holds no run"),
        (
            "results.json",
            "{\n\"schema\": 1,\n\"tests\": 7}",
            "results.json:3:",
        ),
        (
            "results.json",
            r#"{"schema": 2, "tests": 7}"#,
            "format 2 needs a newer kubetrial",
        ),
    ] {
        let ran = kubetrial("report .")
            .file(file, content)
            .run()
            .exits(2)
            .says(complaint);
        assert_eq!(
            fs::read_to_string(ran.dir.path().join(file)).unwrap(),
            content
        );
    }
}
