//! Trouble that is no bug of the provider is either weathered or blamed on its cause.

use kubetrial::JsonExt;

use super::{is_green, is_red, strict};

pub fn tests() -> Vec<libtest_mimic::Trial> {
    tests![
        throttled_and_slow_calls_pass_without_a_finding,
        quota_and_secret_are_blamed,
        failed_bootstrap_blocks_the_tests_with_its_cause,
    ]
}

fn throttled_and_slow_calls_pass_without_a_finding() {
    is_green(
        &strict(
            "--fault throttling --fault slow-operations",
            "vmss::lb::external",
        )
        .run()
        .exits(0),
        "lb::external",
    );
}

fn quota_and_secret_are_blamed() {
    let ran = strict("--fault quota-exhausted", "vmss::lb::external")
        .run()
        .exits(101);
    is_red(
        &ran,
        "lb::external",
        "PublicIPCountLimitReached",
        "public-ip-quota",
        "quota",
    );
    let ran = strict("--fault expired-secret", "vmss::lb::external")
        .run()
        .exits(101);
    is_red(
        &ran,
        "lb::external",
        "AADSTS7000222",
        "expired-client-secret",
        "config",
    );
}

fn failed_bootstrap_blocks_the_tests_with_its_cause() {
    let ran = strict("--fault bootstrap-failure", "vmss::lb::external")
        .run()
        .exits(101);
    let result = ran.test("lb::external");
    assert_eq!(
        (result.text("/status"), result.text("/findings/0/id")),
        (Some("blocked"), Some("bootstrap-command-failed")),
        "{result:#}"
    );
    assert_eq!(ran.results()["clusters"][0]["end"], "deleted");
}
