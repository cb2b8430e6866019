//! Kept clusters, and what `sweep` may and may not delete.

use std::os::unix::fs::PermissionsExt;

use kubetrial::{JsonExt, json};
use libtest_mimic::Trial;
use rustix::process::Signal;

use super::{evidence, records, statuses, vmss_with};
use crate::support::{Call, Lab, Ran, checkout, kube_get, kubetrial, wait_for};

pub fn tests() -> Vec<Trial> {
    tests![
        a_kept_cluster_is_reused_and_then_swept,
        only_what_a_dead_or_expired_run_created_is_swept
    ]
}

/// It fails when the wait `state` is over.
const FAILING_SPEC: &str =
    "version: 1\nname: fails\nsteps: [{expect-object: {kind: ConfigMap, name: absent}}]";

fn a_kept_cluster_is_reused_and_then_swept() {
    let lab = Lab::up("");
    // As with a ClusterClass, CAPZ gets no tags from this template.
    let template = vmss_with(
        "  subscriptionID:",
        "  additionalTags: null\n  subscriptionID:",
    );
    let keep =
        kubetrial("run --target azure --template t.yaml --keep nodes::provider_ids").against(&lab);
    let kept = keep
        .file("t.yaml", template)
        .env("WORKER_MACHINE_COUNT", "1")
        .run()
        .exits(0)
        .says("It expires at 20");
    let printed = |label: &str| {
        let line = kept
            .stderr
            .lines()
            .find_map(|line| line.split_once(label))
            .unwrap()
            .1;
        line.trim().strip_prefix("kubetrial ").unwrap().to_owned()
    };
    let (reuse, delete) = (printed("reuse it:"), printed("delete it:"));
    let kubeconfig = std::path::PathBuf::from(shell_words::split(&reuse).unwrap().pop().unwrap());
    assert!(kubeconfig.starts_with(&lab.exports["KUBETRIAL_STATE_DIR"]));
    assert_eq!(
        kubeconfig.metadata().unwrap().permissions().mode() & 0o777,
        0o600
    );
    let group = format!("/resourcegroups/{}", lab.groups()[0]);
    let tags = lab
        .arm("GET", &format!("{group}?api-version=2021-04-01"), None)
        .1["tags"]
        .clone();
    assert_eq!(tags["kubetrial-run"], kept.results()["run"]);
    let resources = || {
        lab.arm(
            "GET",
            &format!(
                "{group}/providers/Microsoft.Network/publicIPAddresses?api-version=2023-09-01"
            ),
            None,
        )
        .1
    };
    let before = resources();

    let selection = "^existing::(lb::external|pools::excluded_node)$";
    let borrow = || {
        kubetrial(&reuse)
            .against(&lab)
            .env("GINKGO_FOCUS", selection)
    };
    let expected = [
        "existing::lb::external passed",
        "existing::pools::excluded_node skipped",
    ];
    let with = borrow().run().exits(0);
    let without = borrow()
        .env("AZURE_SUBSCRIPTION_ID", "")
        .env("AZURE_CLIENT_SECRET", "")
        .run()
        .exits(0);
    let skips_arm = |ran: &Ran| {
        ran.test("lb::external")
            .to_string()
            .contains("no Azure credentials")
    };
    assert_eq!((skips_arm(&with), skips_arm(&without)), (false, true));
    assert_eq!([statuses(&with), statuses(&without)], [expected; 2]);
    assert_eq!(resources(), before);

    // While a run tests the cluster, not even --run deletes it.
    let failing = |within| {
        kubetrial(&format!("{reuse} --spec s.yaml --wait state={within}"))
            .against(&lab)
            .file("s.yaml", FAILING_SPEC)
    };
    let mut live = failing("10m").start();
    live.await_event("cluster-ready");
    kubetrial(&delete)
        .against(&lab)
        .run()
        .exits(101)
        .says("a live run is using its cluster");
    live.signal(Signal::INT);
    live.finish().exits(101);

    let failed = failing("1ms").run().exits(101);
    assert_eq!(
        evidence::read(&evidence::cluster_folder(&failed), "", "/kubelet.log").len(),
        2
    );
    let pods = kube_get(&kubeconfig, "/api/v1/namespaces/kube-system/pods");
    let pods = Vec::from_iter(pods.items("/items").iter().map(JsonExt::name)).join(" ");
    assert!(
        pods.contains("kube-apiserver") && !pods.contains("host-logs"),
        "{pods}"
    );

    kubetrial("sweep --yes")
        .against(&lab)
        .run()
        .exits(0)
        .says("kept until")
        .says("nothing to sweep");
    assert_eq!(lab.groups().len(), 1);
    kubetrial(&delete).against(&lab).run().exits(0);
    assert_eq!((lab.groups().len(), records(&lab)), (0, 0));
}

fn only_what_a_dead_or_expired_run_created_is_swept() {
    let lab = Lab::up("");
    let tags = |run, group, expires| json!({"kubetrial-run": run, "kubetrial-group": group, "kubetrial-expires": expires});
    let (past, future) = ("2020-01-01T00:00:00Z", "2999-01-01T00:00:00Z");
    lab.create_group("expired", tags("old", "expired", past));
    lab.create_group("copied", tags("old", "expired", past));
    lab.create_group("elsewhere", tags("new", "elsewhere", future));
    lab.create_group("foreign", json!({}));
    let sweep = |flags: &str| kubetrial(&format!("sweep {flags}")).against(&lab).run();
    let groups = || {
        let mut names = lab.groups();
        names.sort();
        names.join(" ")
    };
    sweep("")
        .exits(0)
        .says("resource group expired")
        .says("add --yes");
    assert_eq!(groups(), "copied elsewhere expired foreign");
    sweep("--yes --run new")
        .exits(101)
        .says("may be running on another machine");
    sweep("--yes --run typo").exits(2);

    // If the script did not give way to kubetrial, the run would outlive the kill.
    let script = checkout().join("scripts/ci-e2e.sh");
    let run = Call::of(script, "--spec s.yaml")
        .env("E2E_ARGS", "--wait state=10m")
        .env("KUBETRIAL", env!("CARGO_BIN_EXE_kubetrial"))
        .against(&lab)
        .file("s.yaml", FAILING_SPEC);
    let running = run
        .env("CLUSTER_NAME", "held")
        .env("WORKER_MACHINE_COUNT", "1")
        .start();
    wait_for("the run's group", || {
        groups().contains("held").then_some(())
    });
    sweep("--yes").exits(0).says("still running");
    assert_eq!(groups(), "copied elsewhere foreign held");

    running.signal(Signal::KILL);
    running.finish();
    let other = kubetrial("sweep --yes").against(&lab).env(
        "AZURE_RESOURCE_MANAGER_ENDPOINT",
        lab.exports["AZURE_RESOURCE_MANAGER_ENDPOINT"].clone() + "other",
    );
    other
        .env(
            "AZURE_RESOURCE_MANAGER_AUDIENCE",
            &lab.exports["AZURE_RESOURCE_MANAGER_ENDPOINT"],
        )
        .run()
        .exits(0)
        .says("sweep with those settings");
    assert_eq!(records(&lab), 1);
    sweep("--yes")
        .exits(0)
        .says(": dead")
        .says("deleting Cluster held/held");
    assert_eq!(
        (groups().as_str(), records(&lab)),
        ("copied elsewhere foreign", 0)
    );
}
