//! `kubetrial explore`.

use std::fs;

use kubetrial::JsonExt;
use libtest_mimic::Trial;

use crate::support::{checkout, files_in, kubetrial};

pub fn tests() -> Vec<Trial> {
    tests![
        a_seed_fixes_the_sequences,
        the_kept_findings_are_valid_specs,
        it_refuses_clusters_that_it_cannot_replace,
        it_finds_and_shrinks_a_real_bug_that_run_replays,
        a_known_failure_is_folded_and_the_search_goes_on,
    ]
}

/// In-tree 1.21.2 cannot add a second Service to a load balancer of standalone VMs.
/// The first two sequences of this seed both begin with that.
const BUGGY: &str = "explore --flavor standalone-vms --kubernetes-version 1.21.2 --seed 7 --budget 1h --max-clusters 3";

fn a_seed_fixes_the_sequences() {
    let sequences = |seed: u32, count: u32| {
        kubetrial(&format!(
            "explore --dry-run --seed {seed} --sequences {count}"
        ))
        .run()
        .exits(0)
        .stdout
    };
    let five = sequences(1, 5);
    assert_eq!(five.matches("version: 1").count(), 5);
    assert!(sequences(1, 9).starts_with(&five));
    assert_ne!(five, sequences(2, 5));
}

fn the_kept_findings_are_valid_specs() {
    let docs = fs::read_to_string(checkout().join("docs/explore.md")).unwrap();
    for file in files_in(&checkout().join("examples/findings")) {
        kubetrial("run --list --spec")
            .arg(&file)
            .run()
            .exits(0)
            .says("::findings::");
        assert!(
            docs.contains(file.file_name().unwrap().to_str().unwrap()),
            "{file:?} is not in the docs"
        );
    }
}

fn it_refuses_clusters_that_it_cannot_replace() {
    kubetrial("explore --keep")
        .run()
        .exits(2)
        .says("cannot keep them");
    kubetrial("explore --kubeconfig mine")
        .file("mine", "{}")
        .run()
        .exits(2)
        .says("needs fresh ones");
}

fn it_finds_and_shrinks_a_real_bug_that_run_replays() {
    let ran = kubetrial(&format!("{BUGGY} --strict --sequences 2")).run();
    let ran = ran
        .exits(101)
        .says("confirmed on a fresh cluster")
        .says("2 of the sequences failed with")
        .says("steps/s");
    let results = ran.results();
    let [finding] = results.items("/tests") else {
        panic!("one finding is one test:\n{}", ran.output());
    };
    assert_eq!(finding["status"], "failed");
    assert!(
        finding
            .text("/message")
            .unwrap()
            .contains("not a vmss instance"),
        "{finding}"
    );
    let specs = files_in(&ran.artifacts().join("specs"));
    let spec = fs::read_to_string(&specs[0]).unwrap();
    assert!(
        specs.len() == 1 && spec.matches("\n- ").count() == 2 && !spec.contains("annotations"),
        "{spec}"
    );

    let replay = finding
        .text("/rerun")
        .unwrap()
        .strip_prefix("kubetrial ")
        .unwrap();
    kubetrial(replay)
        .run()
        .exits(101)
        .says("not a vmss instance");
}

fn a_known_failure_is_folded_and_the_search_goes_on() {
    let known = "version: 1\nfailures:\n  - {id: mine, summary: known, in-tree: '=1.21.2', specs: [], error: not a vmss instance}\n";
    let call = kubetrial(&format!("{BUGGY} --sequences 2"))
        .file("known.yaml", known)
        .env("KUBETRIAL_KNOWN_FAILURES", "known.yaml");
    let ran = call
        .run()
        .exits(0)
        .says("2 of the sequences failed with: the known failure mine");
    assert!(ran.results().items("/tests").is_empty());
}
