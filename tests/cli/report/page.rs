//! `report.html` in a browser.

use libtest_mimic::Trial;
use serde_json::json;

use super::browser::Browser;
use super::sample::{CITED, HOSTILE, LOG, Sample};
use crate::support::kubetrial;

pub fn tests() -> Vec<Trial> {
    tests![
        a_lab_failure_leads_from_its_cause_to_the_line,
        everything_about_a_failure_is_shown_as_text,
        steps_search_and_links_lead_through_the_logs,
        filters_and_keys_lead_through_the_tests,
        five_hundred_tests_and_their_logs_make_a_small_page,
    ]
}

fn a_lab_failure_leads_from_its_cause_to_the_line() {
    let ran = kubetrial("run --flavor vmss-ipv6 --strict --exact vmss-ipv6::lb::internal")
        .run()
        .exits(101);
    let mut page = Browser::showing(&ran.artifacts().join("report.html"));
    page.shows(".cause", "cannot be deleted");
    assert!(page.is_in_view(".cause") && page.is_in_view(".command"));
    page.click(".step.failed", "delete Service web");
    page.shows(".happening.warning", "SyncLoadBalancerFailed");
    page.shows(".happening.error", "cloud-provider  DELETE loadBalancers/");
    page.shows(".line.error", "LoadBalancerInUseByVirtualMachineScaleSet");
    page.click(".evidence a", "");
    page.shows(".line.target", "LoadBalancerInUseByVirtualMachineScaleSet");
    page.assert_quiet();
}

fn everything_about_a_failure_is_shown_as_text() {
    let sample = Sample::varied();
    let mut page = Browser::showing(&sample.page());
    page.click("summary", "1 notice");
    page.click("summary", "1 controller image");
    for text in [
        "target lab",
        "in-tree 1.29.4",
        "Azure is simulated.",
        "has not finished",
        "interrupted by SIGTERM",
        "ccm:v1",
        HOSTILE,
    ] {
        page.shows("header", text);
    }
    for text in [
        "The probe asks for /wrong",
        "blame cloud-provider",
        "SomeAzureCode",
        "likely",
        "Correct the probe.",
        "az network lb show",
    ] {
        page.shows(".findings", text);
    }
    for text in [
        "an answer",
        "silence",
        "UDP, for lack of a client",
        "kubetrial run --exact f::lb::",
    ] {
        page.shows("dd", text);
    }
    assert_eq!(
        [".path .ok b", ".path .broken b"].map(|hops| page.texts(hops)),
        [vec!["Frontend", "Rule"], vec!["Probe"]]
    );
    assert_eq!(page.texts(".path .unreached").len(), 4);
    for place in ["h2", ".test .name", ".evidence", ".failure"] {
        page.shows(place, HOSTILE);
    }
    page.shows(".line", &format!("ns-10-x {HOSTILE} \\u{{202e}}"));

    let raw = page.eval("decodeURIComponent(document.querySelector('.extent a').pathname)");
    assert_eq!(raw.as_str(), sample.path().join(LOG).to_str());
    page.click(".evidence a", "javascript:");
    page.shows(".lacking", HOSTILE);
    assert_eq!(
        page.eval("[...new Set([...document.links].map(link => link.protocol))]"),
        json!(["file:"])
    );
    assert_eq!(
        page.eval("[document.scripts.length, document.images.length]"),
        json!([2, 0])
    );
    page.click(".command button", "Copy");
    assert_eq!(page.eval("getSelection().toString()"), "az network lb show");
    page.assert_quiet();

    let smuggled = "document.body.append(Object.assign(document.createElement('script'), {text: 'window.ran = true'})); 'ran' in window";
    assert_eq!(
        page.eval(smuggled),
        false,
        "the policy lets other scripts run"
    );
}

fn steps_search_and_links_lead_through_the_logs() {
    let sample = Sample::varied();
    let mut page = Browser::showing(&sample.page());
    let numbers = |page: &mut Browser| page.texts(".line a").join(" ");
    assert_eq!(
        page.texts(".happening .text"),
        [
            "create it",
            "SyncFailed  Service web  trouble in ns-10-x",
            "reach it",
            "Failed  write  loadBalancers/lb  refused",
            "azure.go:7] the cause in ns-10-x",
            "azure.go:7] failed err=< in two lines > cluster=kt-1",
        ]
    );
    page.click("label", "2 from other tests");
    page.shows(".happening", "trouble in ns-40-x");
    page.click("label", "2 from other tests");

    assert_eq!(numbers(&mut page), "1 2 42 43");
    page.click(".fold", "39 lines folded");
    page.shows(".line", "noise 17");
    page.click(".step.failed", "reach it");
    assert_eq!(numbers(&mut page), "42 43");
    assert_eq!(
        page.texts(".happening .source"),
        ["step", "ARM", "log", "log"]
    );
    page.press("p");
    assert_eq!(numbers(&mut page), "1 2");
    page.press("Escape");
    page.press("f");
    page.type_in("NOISE 2");
    assert_eq!(numbers(&mut page), "20 21 22 23 24 25 26 27 28 29");
    assert_eq!(page.texts("mark")[0], "noise 2");

    page.click(".line a", "25");
    let link = page.eval("location.hash");
    page.load(link.as_str().unwrap());
    page.shows(".line.target", "noise 25");
    assert!(page.is_in_view(".line.target"));
    page.click(".evidence a", &format!("manager.log:{CITED}"));
    page.shows(".line.target.cited", "the cause");
    page.eval("new Promise(done => { onhashchange = done; history.back() })");
    page.shows(".line.target", "noise 25");
}

fn filters_and_keys_lead_through_the_tests() {
    let sample = Sample::varied();
    let mut page = Browser::showing(&sample.page());
    let listed = |page: &mut Browser| page.texts(".test .name");
    assert_eq!(
        listed(&mut page)[1..],
        [
            "cluster kt-1",
            "f::unfinished",
            "f::flaky",
            "f::known",
            "f::passes",
            "f::skips"
        ]
    );
    for name in &listed(&mut page)[1..] {
        page.press("j");
        page.shows("h2", name);
    }
    page.type_in("kkk");
    assert_eq!(
        page.texts(".attempts a"),
        ["Attempt 1, failed20.0 s", "Attempt 220.0 s"]
    );
    page.shows(".failure", "it broke");
    page.click(".attempts a", "Attempt 2");
    assert!(page.texts(".failure").is_empty());

    page.click("button.chip", "passed");
    page.click("button.chip", "skipped");
    assert_eq!(listed(&mut page), ["f::passes", "f::skips"]);
    page.type_in("/windows");
    assert_eq!(listed(&mut page), ["f::skips"]);
    page.press("Enter");
    page.shows("main", "needs Windows");

    page.load("");
    let background = "getComputedStyle(document.body).backgroundColor";
    let light = page.eval(background);
    page.call(
        "Emulation.setEmulatedMedia",
        json!({"features": [{"name": "prefers-color-scheme", "value": "dark"}]}),
    );
    assert_ne!(page.eval(background), light);
    page.click("#theme", "");
    assert_eq!(page.eval(background), light);
    page.assert_quiet();
}

fn five_hundred_tests_and_their_logs_make_a_small_page() {
    let sample = Sample::large();
    let path = sample.page();
    let bytes = path.metadata().unwrap().len();
    assert!(bytes < 8 << 20, "{bytes}");
    let mut page = Browser::showing(&path);
    assert_eq!(
        (
            page.texts(".test.failed").len(),
            page.texts(".test.passed").len()
        ),
        (250, 250)
    );
    let elements = page.eval("document.querySelectorAll('*').length");
    assert!(elements.as_u64().unwrap() < 4000, "{elements}");

    page.type_in("/t498");
    page.press("Enter");
    page.shows(".cause", "cause 498");
    page.shows(".gap", "only in the raw file");
    page.shows(
        ".extent",
        "of its 200,000 lines, cut to keep the page small",
    );
    page.click(".evidence a", "");
    page.shows(".line.target", "line 300 of f::t498");
    page.assert_quiet();
}
