//! What `report.html` shows of tests that neither plainly passed nor plainly failed.

use libtest_mimic::Trial;

use super::browser::Browser;
use super::sample::Sample;
use crate::support::kubetrial;

pub fn tests() -> Vec<Trial> {
    tests![
        tests_that_skipped_a_check_are_counted_marked_and_found,
        a_known_failure_is_headed_by_its_bug,
        a_failed_bootstrap_shows_its_machine_and_boot_log,
        a_boot_log_is_shown_whichever_finding_cites_it,
        a_killed_run_shows_what_was_under_way,
        a_run_that_timed_out_marks_the_step_and_not_the_cleanup,
        a_history_shows_how_often_a_test_failed,
    ]
}

fn tests_that_skipped_a_check_are_counted_marked_and_found() {
    let sample = Sample::varied();
    let mut page = Browser::showing(&sample.page());
    page.shows(".test.passed", "1 check skipped");
    page.click("button.chip", "skipped a check4");
    let filtered = page.texts(".test .name");
    assert_eq!(filtered[1..], ["f::flaky", "f::known", "f::passes"]);
    page.click("button.chip", "skipped a check");
    page.type_in("/lack of a client");
    assert_eq!(page.texts(".test .name"), filtered);
}

fn a_known_failure_is_headed_by_its_bug() {
    let sample = Sample::varied();
    let mut page = Browser::showing(&sample.page());
    page.click(".test", "f::known");
    assert_eq!(page.texts(".cause"), ["a changed probe is ignored"]);
    assert_eq!(
        page.texts(".bug"),
        ["The known failure stale-probe. ARM does not match (it has /old)"]
    );
    page.shows(".test.known-failure", "a changed probe is ignored");
}

fn a_failed_bootstrap_shows_its_machine_and_boot_log() {
    let ran = kubetrial("run --fault bootstrap-failure --exact vmss::lb::external")
        .run()
        .exits(101);
    let mut page = Browser::showing(&ran.artifacts().join("report.html"));
    page.shows(".machines a", "-mp-0000000");
    page.shows(".machines pre", "container runtime is not running");
    assert!(page.is_in_view(".machines pre"));
    page.click(".test.blocked", "vmss::lb::external");
    page.click("main .banner a", "cluster kt-");
    page.shows("h2", "cluster kt-");
    page.click(".machines a", "");
    page.shows(".line.target", "error execution phase");
    page.assert_quiet();
}

fn a_boot_log_is_shown_whichever_finding_cites_it() {
    let sample = Sample::with_failed_boot();
    let mut page = Browser::showing(&sample.page());
    page.shows(".machines a", "vm-7");
    page.shows(".machines pre", "for lack of a runtime");
}

fn a_killed_run_shows_what_was_under_way() {
    let sample = Sample::stopped(false);
    let mut page = Browser::showing(&sample.page());
    assert_eq!(
        page.texts(".test"),
        [
            "f::stuck≥ 40.0 sstopped at: reach it",
            "cluster kt-1≥ 50.0 s",
            "f::waits"
        ]
    );
    page.shows("h2", "interrupted");
    assert_eq!(
        page.texts(".step.stuck"),
        ["Stopped here: reach it≥ 30.0 s"]
    );
    page.shows("button.chip", "not started1");
    page.click("header .not-deleted a", "kt-1");
    page.shows("main .banner", "This cluster was not deleted");

    let results = kubetrial_report::Results::load(sample.path()).unwrap();
    assert_eq!(results.tests[1].duration_s.to_string(), "10");
}

fn a_run_that_timed_out_marks_the_step_and_not_the_cleanup() {
    let sample = Sample::stopped(true);
    let mut page = Browser::showing(&sample.page());
    page.shows("h2", "interrupted");
    assert_eq!(page.texts(".step.stuck"), ["Stopped here: reach it40.0 s"]);
    page.shows(".test.not-started", "f::waits");
    page.shows(".test.not-deleted", "cluster kt-1");
}

fn a_history_shows_how_often_a_test_failed() {
    let runs = ["it broke", "", "it broke", "it hung", ""];
    let samples = Vec::from_iter(
        (1..)
            .zip(runs)
            .map(|(day, error)| Sample::daily(day, error)),
    );
    let call = (samples.iter()).fold(kubetrial("report"), |call, run| call.arg(run.path()));
    let ran = call.run().exits(0);
    let ran = ran.says("f::a failed in 3 of 5 runs (60%)\n    2  error: it broke\n");
    let mut page = Browser::showing(&ran.artifacts().join("merged/report.html"));
    page.shows("header", "merged from 5 runs");
    page.shows(".test.passed", "failed in 3 of 5 runs");
    page.click(".history summary", "2 × error: it broke");
    page.shows(".history", "day1, day3");
    page.assert_quiet();
}
