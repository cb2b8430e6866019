//! CAPZ's own templates and config, unchanged. `scripts/upstream-templates` runs all the templates.

use std::fs;

use libtest_mimic::Trial;

use super::statuses;
use crate::support::{Lab, kubetrial, only_if, shared};

pub fn tests() -> Vec<Trial> {
    let tests = tests![
        templates_run_or_are_refused_by_name,
        the_config_of_the_capz_suite_lends_its_flavors
    ];
    only_if(shared().is_some(), tests)
}

fn templates_run_or_are_refused_by_name() {
    let (lab, templates) = (Lab::up(""), shared().unwrap().join("upstream/templates"));
    let run = |name: &str| {
        kubetrial("run --target azure --template")
            .arg(templates.join(name))
            .against(&lab)
            .run()
    };
    let plain = run("v1.7.6/cluster-template.yaml")
        .exits(0)
        .says("so kubetrial installs its own: Calico");
    assert_eq!(
        statuses(&plain),
        [
            "default::lb::external passed",
            "default::lb::internal passed"
        ]
    );
    run("main/cluster-template-aks.yaml")
        .exits(101)
        .says("cannot stand in for AKS");
    assert_eq!(lab.groups(), [""; 0]);
}

fn the_config_of_the_capz_suite_lends_its_flavors() {
    let (lab, upstream) = (Lab::up(""), shared().unwrap().join("upstream"));
    // The config finds its flavors below $PWD, which is CAPZ's checkout.
    let checkout = tempfile::tempdir().unwrap();
    fs::create_dir_all(checkout.path().join("templates/test")).unwrap();
    std::os::unix::fs::symlink(
        upstream.join("templates/main"),
        checkout.path().join("templates/test/ci"),
    )
    .unwrap();
    let call = kubetrial("run --target azure --flavor machine-pool --config")
        .arg(upstream.join("azure-dev.yaml"));
    let ran = call
        .against(&lab)
        .env("PWD", checkout.path())
        .run()
        .exits(0);
    assert_eq!(
        statuses(&ran),
        [
            "machine-pool::lb::external passed",
            "machine-pool::lb::internal passed"
        ]
    );
}
