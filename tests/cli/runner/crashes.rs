//! A crash of a controller under test is red whenever it happens.

use std::os::unix::fs::PermissionsExt;

use kubetrial::{JsonExt, json};
use rustix::process::{Pid, Signal, kill_process};

use super::{ended, program};
use crate::support::{
    Lab, Running, children_of, files_in, kube_get, kube_send, kubetrial, wait_for,
};

pub fn tests() -> Vec<libtest_mimic::Trial> {
    tests![
        it_is_reported_at_once_and_not_retried,
        a_provider_that_panics_at_its_start_fails_its_cluster,
        a_crash_as_the_last_test_ends_is_seen,
        capz_may_have_crashed_before_the_run_but_not_during_it,
        the_death_of_the_lab_ends_the_run,
    ]
}

/// It lasts long enough to be interrupted, and passes if it is not.
const WAITS: &str =
    "version: 1\nname: crash::waits\nsteps:\n  - expect-object: {kind: Node, throughout: 40s}\n";

/// Only its first life panics, so no test has to meet a crash.
const PANICS: &str = r#"#!/bin/sh
case "$1" in
  --version) echo "Kubernetes v1.34.3" ;;
  --help) echo "--cloud-config string" ;;
  *) [ -e "$0.ran" ] && exec /bin/sleep 600
     : > "$0.ran"
     printf 'panic: assignment to entry in nil map\n\ngoroutine 1 [running]:\n' >&2; exit 2 ;;
esac
"#;

/// Kills the process called `name` that `parent` started.
pub fn kill_child(parent: u32, name: &str) {
    let mut children = children_of(parent).into_iter();
    let (pid, _) = children
        .find(|(_, command)| command.contains(name))
        .unwrap();
    kill_process(
        Pid::from_raw(pid.try_into().unwrap()).unwrap(),
        Signal::KILL,
    )
    .unwrap();
}

fn waiting(flags: &str) -> Running {
    let call = kubetrial(&format!("run --flavor vmss --spec waits.yaml {flags}"));
    let mut running = call.file("waits.yaml", WAITS).start();
    running.await_event("throughout 40s");
    running
}

/// Whether a log whose name starts with `name` holds `text`.
fn is_logged(artifacts: &std::path::Path, name: &str, text: &str) -> bool {
    files_in(artifacts).iter().any(|file| {
        file.file_name()
            .unwrap()
            .to_string_lossy()
            .starts_with(name)
            && std::fs::read_to_string(file).is_ok_and(|log| log.contains(text))
    })
}

fn it_is_reported_at_once_and_not_retried() {
    let running = waiting("--retries 1");
    let artifacts = running.dir().join("artifacts");
    let has_started = || {
        is_logged(
            &artifacts,
            "kube-controller-manager.",
            "Starting service controller",
        )
    };
    // A cluster can be ready before its controller-manager has got this far.
    wait_for("the first log", || has_started().then_some(()));
    kill_child(running.id(), "kube-controller-manager");
    let ran = running
        .finish()
        .exits(101)
        .says("kube-controller-manager crashed");
    let result = ran.test("crash::waits");
    // Its last words.
    ended(&result, "failed", ".go:");
    assert_eq!(result.items("/attempts").len(), 1);
    assert_eq!(
        result["attempts"][0]["failure"]["causes"][0]["check"],
        "controller-crash"
    );
    assert!(has_started());
    assert_eq!(ran.results()["clusters"][0]["failures"], json!([]));
}

fn a_provider_that_panics_at_its_start_fails_its_cluster() {
    let keeps_panicking = PANICS.replace("exec /bin/sleep 600", "true");
    for script in [PANICS, &keeps_panicking] {
        let call = kubetrial("run --flavor vmss --ccm ./ccm nodes::labels").file("ccm", script);
        let mode = std::fs::Permissions::from_mode(0o755);
        std::fs::set_permissions(call.dir.path().join("ccm"), mode).unwrap();
        let ran = call
            .run()
            .exits(101)
            .says("cloud-controller-manager crashed with exit code 2");
        let ran = ran.says("panic: assignment to entry in nil map");
        assert!(is_logged(
            &ran.artifacts(),
            "cloud-controller-manager.",
            "goroutine 1"
        ));
    }
}

fn a_crash_as_the_last_test_ends_is_seen() {
    program("crash::at_the_end")
        .run()
        .exits(101)
        .says("kube-controller-manager crashed");
}

fn capz_may_have_crashed_before_the_run_but_not_during_it() {
    let lab = Lab::up("");
    let kubeconfig = &lab.exports["KUBETRIAL_MANAGEMENT_KUBECONFIG"];
    let pods = "/api/v1/namespaces/capz-system/pods";
    let pod = kube_get(kubeconfig, pods)["items"][0].clone();
    let restart = |count: u32| {
        let mut status = pod["status"]["containerStatuses"][0].clone();
        status["restartCount"] = count.into();
        status["lastState"] = json!({"terminated": {"exitCode": 2, "message": "panic: nil map"}});
        let patch = json!({"status": {"containerStatuses": [status]}});
        kube_send(
            "PATCH",
            kubeconfig,
            &format!("{pods}/{}/status", pod.name()),
            &patch,
        )
        .unwrap();
    };
    let run = || {
        let call = kubetrial("run --target azure --exact vmss::nodes::provider_ids");
        call.against(&lab).start()
    };
    restart(1);
    run().finish().exits(0);
    let mut running = run();
    running.await_event("cluster-started");
    restart(2);
    running
        .finish()
        .exits(101)
        .says("manager crashed with exit code 2");
}

fn the_death_of_the_lab_ends_the_run() {
    let running = waiting("");
    kill_child(running.id(), "etcd");
    running.finish().exits(101).says("the lab crashed: etcd");
}
