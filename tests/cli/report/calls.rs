//! The calls to ARM in `report.html`.

use libtest_mimic::Trial;

use super::browser::Browser;
use super::sample::{HOSTILE, Sample};
use crate::support::{checkout, kubetrial};

pub fn tests() -> Vec<Trial> {
    tests![
        the_first_screen_says_who_removed_the_rule_and_a_click_shows_the_diff,
        reads_and_other_tests_calls_are_hidden_until_asked_for,
    ]
}

fn the_first_screen_says_who_removed_the_rule_and_a_click_shows_the_diff() {
    let ran = kubetrial("run --flavor vmss --spec")
        .arg(checkout().join("examples/specs/wiped-security-rule.yaml"))
        .run()
        .exits(101);
    let mut page = Browser::showing(&ran.artifacts().join("report.html"));
    assert!(page.is_in_view(".cause") && page.is_in_view(".write"));
    let cause = page.texts(".cause").remove(0);
    page.click(".write", "");
    assert!(page.is_in_view(".call.target del"));
    assert_eq!(page.texts(".call.target .caller"), ["kubetrial"]);
    page.shows(".call.target del", r#""destinationPortRange": "80""#);
    assert!(page.texts(".call.target ins").is_empty());

    let [time, path] =
        [".call.target time", ".call.target .where"].map(|it| page.texts(it).remove(0));
    let rule = path.split(['[', ']']).nth(1).unwrap();
    let deed = format!(
        "kubetrial's own step removed the security rule {rule} at {}",
        &time[..8]
    );
    assert!(cause.starts_with(&deed), "{cause}");
    page.assert_quiet();
}

fn reads_and_other_tests_calls_are_hidden_until_asked_for() {
    let sample = Sample::with_calls();
    let mut page = Browser::showing(&sample.page());
    let calls = |page: &mut Browser| page.texts(".call .text");
    let own = [
        "PUT loadBalancers/lb 200  ~probes[p].port  +tags.note",
        "PUT publicIPAddresses/ip 200  changed nothing",
        "PUT loadBalancers/lb 412 PreconditionFailed",
    ];
    assert_eq!(calls(&mut page), own);
    page.click(".happening", "cloud-provider  PUT loadBalancers/lb  200");
    assert_eq!(
        page.texts(".call.target :is(del, ins)")[..2],
        ["− 80", "+ 81"]
    );
    page.shows("ins", &HOSTILE[..14]);
    page.click(".call summary", "412");
    page.shows(".refusal", "PreconditionFailed: the etag is stale");
    page.shows(".particulars", r#""location": "here""#);

    page.click(".arm label", "1 of other tests");
    page.click(".arm label", "1 read");
    assert_eq!(
        calls(&mut page)[3..],
        [
            "DELETE loadBalancers/theirs 200",
            "GET loadBalancers/lb 200"
        ]
    );
    page.click(".step", "create it");
    assert_eq!(calls(&mut page), own[..2]);
    page.assert_quiet();
}
