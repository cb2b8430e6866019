//! Finding one's way through `report.html`: searches, links, keys, reloads and a phone.

use libtest_mimic::Trial;
use serde_json::json;

use super::browser::Browser;
use super::sample::{LOG, Sample};

pub fn tests() -> Vec<Trial> {
    tests![
        choosing_a_step_keeps_the_log_that_was_searched,
        a_search_finds_lines_from_before_the_test,
        a_link_to_what_the_run_lacks_says_so,
        tab_leads_from_the_list_to_the_detail_and_on_to_the_logs,
        no_width_cuts_a_row_short_or_breaks_a_word,
        a_reload_keeps_the_searches_the_filter_and_the_theme,
    ]
}

const OPEN_LOG: &str = ".logs .chip[aria-current=true]";

fn choosing_a_step_keeps_the_log_that_was_searched() {
    let sample = Sample::with_two_logs();
    let mut page = Browser::showing(&sample.page());
    page.type_in("fneedle");
    page.shows(OPEN_LOG, "busy");
    page.click(".step.failed", "reach it");
    page.shows(OPEN_LOG, "busy");
    page.shows(".line", "a needle");
    page.shows(".when", "before this step");
    page.assert_quiet();
}

fn a_search_finds_lines_from_before_the_test() {
    let sample = Sample::with_two_logs();
    let mut page = Browser::showing(&sample.page());
    page.type_in("fat startup");
    page.shows(".line", "trouble at startup");
    page.shows(".when", "before this test");

    // Nothing else of this log lies in the test's time.
    page.load("");
    page.type_in("flong ago");
    page.shows(".lines", "the tabs show which logs do");
    page.click(".logs .chip", "early1");
    page.shows(".line", "trouble long ago");
    page.assert_quiet();
}

fn a_link_to_what_the_run_lacks_says_so() {
    let sample = Sample::varied();
    let mut page = Browser::showing(&sample.page());
    assert!(page.texts(".lacking").is_empty());
    page.load("#test=f::other");
    page.shows(".lacking", "no test or cluster “f::other”");
    assert!(page.texts("h2, .test[aria-current=true]").is_empty());
    page.click(".test", "f::passes");
    assert!(page.texts(".lacking").is_empty());

    let log = LOG.replace('#', "%23");
    for (rest, notice) in [
        ("attempt=9", "no attempt 9"),
        ("step=-1", "no step -1"),
        ("file=clusters/gone.log&line=3", "no file clusters/gone.log"),
        (&format!("file={log}&line=999"), "has no line 999"),
    ] {
        page.load(&format!("#test=f::known&{rest}"));
        page.shows(".lacking", notice);
        assert!(page.is_in_view(".lacking"));
        assert!(page.texts("a[href$='gone.log'], .absent").is_empty());
    }
}

fn tab_leads_from_the_list_to_the_detail_and_on_to_the_logs() {
    let sample = Sample::varied();
    let mut page = Browser::showing(&sample.page());
    let is_in = |page: &mut Browser, selector: &str| {
        page.eval(&format!("!!document.activeElement.closest({selector:?})")) == true
    };
    page.press("/");
    page.press("Enter");
    page.press("Tab");
    assert!(is_in(&mut page, "main"));

    page.eval("document.querySelector('.happenings').focus()");
    page.press("ArrowDown");
    assert!(is_in(&mut page, "a.happening"));
    page.press("Tab");
    assert!(is_in(&mut page, ".logs"));

    page.click(".test", "f::flaky");
    page.press("ArrowDown");
    page.shows("h2", "f::known");
    page.assert_quiet();
}

fn no_width_cuts_a_row_short_or_breaks_a_word() {
    let sample = Sample::varied();
    let mut page = Browser::showing(&sample.page());
    let those = |selector: &str, condition: &str| {
        format!(
            "[...document.querySelectorAll({selector:?})].filter(e => {condition}).map(e => e.textContent)"
        )
    };
    for width in [1280, 1000, 830, 360] {
        page.resize(width);
        let broken = those(".path li b", "e.getClientRects().length > 1");
        assert_eq!(page.eval(&broken), json!([]), "at {width}");
        let spilling = those("html, main, .path li", "e.scrollWidth > e.clientWidth");
        assert_eq!(page.eval(&spilling), json!([]), "at {width}");
    }
    let cut = "e.scrollWidth > e.clientWidth || e.scrollHeight > e.clientHeight + 1";
    assert_eq!(
        page.eval(&those(".label, .happening .text", cut)),
        json!([])
    );
}

fn a_reload_keeps_the_searches_the_filter_and_the_theme() {
    let sample = Sample::varied();
    let mut page = Browser::showing(&sample.page());
    let state = |page: &mut Browser| {
        let theme = page.eval("getComputedStyle(document.body).backgroundColor");
        let fields = page.eval("[...document.querySelectorAll('[type=search]')].map(e => e.value)");
        (
            theme,
            fields,
            page.texts(".test .name, .line, [aria-pressed=true]"),
        )
    };
    let fresh = state(&mut page);
    page.click("#theme", "");
    page.click("button.chip", "failed");
    page.click("button.chip", "passed");
    page.type_in("/probe");
    page.press("Enter");
    page.type_in("fnoise 3");
    let chosen = state(&mut page);
    assert!(chosen.0 != fresh.0 && chosen.1 == json!(["probe", "noise 3"]));
    page.reload();
    assert_eq!(state(&mut page), chosen);
}
