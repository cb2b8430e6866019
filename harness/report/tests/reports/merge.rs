//! Shards, and histories of runs.

use std::fs;

use kubetrial_report::{Results, Status, merge};

use crate::runs::{run, write};

#[test]
fn shards_become_one_run_whose_evidence_is_each_shards_own() {
    let temp = tempfile::tempdir().unwrap();
    let (dir, out) = (temp.path(), temp.path().join("out"));
    let first = run(dir, 1, &[("f::a", "Lost"), ("f::b", "passed")]);
    let shards = [run(dir, 2, &[("g::a", "Stuck")]), first.clone(), first];
    assert_eq!(merge(&shards, &out).unwrap().failure_rates(), "");

    let merged = Results::load(&out).unwrap();
    assert_eq!(merged.merged_from, ["r1", "r2"]);
    assert_eq!((merged.tests.len(), merged.clusters.len()), (3, 2));
    assert!(merged.finished && merged.is_red());
    for (test, log) in [("f::a", "log of run 1\n"), ("g::a", "log of run 2\n")] {
        let cited = &merged.test(test).unwrap().findings[0].evidence[0].file;
        assert_eq!(fs::read_to_string(out.join(cited)).unwrap(), log);
    }
}

#[test]
fn a_history_counts_each_cause_whatever_names_a_run_gave_it() {
    let temp = tempfile::tempdir().unwrap();
    let outcomes = ["Stuck", "Lost", "skipped", "not reached", "Lost", "passed"];
    let runs = (1..).zip(outcomes).map(|(number, outcome)| {
        run(
            temp.path(),
            number,
            &[("f::a", outcome), ("f::b", "passed")],
        )
    });
    let merged = merge(&Vec::from_iter(runs), &temp.path().join("out")).unwrap();
    let rest = "at <time> UTC: <address> on <cluster>-control-plane-<id> (<service>-TCP-80 in <namespace>)";
    assert_eq!(
        merged.failure_rates(),
        format!(
            "f::a failed in 3 of 4 runs (75%)\n    2  wiring: Lost {rest}\n    1  wiring: Stuck {rest}\ntests that passed in every run: 1\n"
        )
    );
    assert_eq!(
        (merged.count(Status::Passed), merged.clusters.len()),
        (2, 1)
    );
}

#[test]
fn only_an_earlier_merge_is_replaced() {
    let temp = tempfile::tempdir().unwrap();
    let (dir, out) = (temp.path(), temp.path().join("out"));
    let runs = [1, 2].map(|number| run(dir, number, &[("f::a", "passed")]));
    merge(&runs[..1], &out).unwrap();
    merge(&runs, &out).unwrap();
    assert!(!out.join("clusters/kt-1x").exists() && out.join("clusters/kt-2x").exists());

    write(&dir.join("mine/clusters/notes"), "");
    for taken in [runs[0].clone(), dir.join("mine")] {
        let refusal = merge(&runs, &taken).unwrap_err().to_string();
        assert!(refusal.contains("name an empty folder"), "{refusal}");
        assert!(taken.join("clusters").exists());
    }
}

#[test]
fn shards_with_one_cluster_name_are_refused() {
    let temp = tempfile::tempdir().unwrap();
    let dir = temp.path();
    let shards = [(1, "f::a"), (2, "g::a")].map(|(n, test)| run(dir, n, &[(test, "passed")]));
    let second = shards[1].join("results.json");
    write(
        &second,
        &fs::read_to_string(&second)
            .unwrap()
            .replace("kt-2x", "kt-1x"),
    );
    let refusal = merge(&shards, &dir.join("out")).unwrap_err().to_string();
    assert!(refusal.contains("both called kt-1x"), "{refusal}");
}
