//! `--target azure`, `doctor` and `sweep`, against `lab up` with the settings that it exports.

mod azure_cli;
mod doctor;
mod evidence;
mod killed_guest;
mod kind;
mod prow;
mod sweep;
mod upstream;

use kubetrial::JsonExt;
use libtest_mimic::Trial;

use crate::support::{Lab, Ran, kubetrial};

pub fn tests() -> Vec<Trial> {
    let modules = [
        azure_cli::tests,
        doctor::tests,
        evidence::tests,
        killed_guest::tests,
        kind::tests,
        prow::tests,
        sweep::tests,
        upstream::tests,
    ];
    let nested = modules.into_iter().flat_map(|tests| tests());
    tests![the_exports_are_all_that_a_run_needs]
        .into_iter()
        .chain(nested)
        .collect()
}

fn the_exports_are_all_that_a_run_needs() {
    let lab = Lab::up("");
    let ran = kubetrial("run --target azure").against(&lab).run().exits(0);
    let ran = ran.says("1 cluster with 3 VMs and 6 cores in");
    assert_eq!(
        statuses(&ran),
        ["vmss::lb::external passed", "vmss::lb::internal passed"]
    );
    assert_eq!(lab.groups(), [""; 0]);
    assert_eq!(records(&lab), 0);

    let cluster = evidence::cluster_folder(&ran);
    let activity = evidence::read(&cluster, "azure-activity-logs", ".log").concat();
    let entries: Vec<kubetrial::Value> = activity
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    assert!(entries[0].is(
        "/operationName/value",
        "Microsoft.Resources/subscriptions/resourceGroups/write"
    ));
    assert!(activity.contains("Microsoft.Network/loadBalancers/delete"));
    for (folder, machines) in [("machines", 1), ("machine-pools", 2)] {
        let views = evidence::read(&cluster, folder, "instance-view.json");
        assert_eq!(
            views
                .iter()
                .filter(|view| view.contains("PowerState/running"))
                .count(),
            machines
        );
        let boots = evidence::read(&cluster, folder, "boot.log");
        assert_eq!(boots.iter().filter(|log| !log.is_empty()).count(), machines);
    }
    assert_eq!(
        evidence::read(&cluster, "", "kubelet.log"),
        [""; 0],
        "host logs are for failures"
    );
    assert_eq!(evidence::read(&cluster, "", ".missing.txt"), [""; 0]);
}

/// `<name> <status>` of each test, sorted.
fn statuses(ran: &Ran) -> Vec<String> {
    let results = ran.results();
    let tests = results.items("/tests").iter();
    let mut lines: Vec<String> = tests
        .map(|test| format!("{} {}", test.name(), test.text("/status").unwrap()))
        .collect();
    lines.sort();
    lines
}

/// How many runs have a record in the lab's state folder.
fn records(lab: &Lab) -> usize {
    std::fs::read_dir(format!("{}/runs", lab.exports["KUBETRIAL_STATE_DIR"]))
        .map_or(0, Iterator::count)
}

/// The `vmss` flavor with the first `old` replaced.
fn vmss_with(old: &str, new: &str) -> String {
    let flavor = include_str!("../../../templates/cluster-template-vmss.yaml");
    assert!(flavor.contains(old));
    flavor.replacen(old, new, 1)
}
