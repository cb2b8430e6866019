//! `kubetrial matrix`.

use crate::support::kubetrial;

pub fn tests() -> Vec<libtest_mimic::Trial> {
    tests![shows_last_red_and_first_green, listing_starts_nothing]
}

fn shows_last_red_and_first_green() {
    let ran =
        kubetrial("matrix --kubernetes-version 1.22.4,v1.29 --exact vmss::lb::local_tcp_probe")
            .run()
            .exits(0);
    let (table, causes) = ran.stdout.split_once("\n\n").unwrap();
    assert!(
        causes.starts_with("[1] ") && causes.contains("probe") && causes.lines().count() == 1,
        "{causes}"
    );
    let rows: Vec<Vec<&str>> = table
        .lines()
        .map(|line| {
            line.split("  ")
                .map(str::trim)
                .filter(|cell| !cell.is_empty())
                .collect()
        })
        .collect();
    assert_eq!(
        rows,
        [
            ["test", "1.22.4", "1.29.4", "last red", "first green"],
            [
                "vmss::lb::local_tcp_probe",
                "RED [1]",
                "green",
                "1.22.4",
                "1.29.4"
            ]
        ]
    );
}

fn listing_starts_nothing() {
    let line = "matrix --kubernetes-version 1.22.4,1.29 --list --exact vmss::lb::external";
    let ran = kubetrial(line).run().exits(0);
    let ran = ran.says("vmss::lb::external: test");
    assert!(!ran.artifacts().exists());
}
