//! A workload cluster's API server stops answering under a run.

use kubetrial::JsonExt;
use rustix::process::{Pid, Signal, kill_process};

use crate::support::{Lab, children_of, files_in, kubetrial};

pub fn tests() -> Vec<libtest_mimic::Trial> {
    tests![the_run_ends_with_that_cause]
}

const SPEC: &str = "
version: 1
name: waits
steps:
  - create-service: {name: web}
  - expect-object: {kind: ConfigMap, name: absent}
";

fn api_servers(lab: &Lab) -> Vec<u32> {
    let children = children_of(lab.process().id()).into_iter();
    let servers = children.filter(|(_, program)| program.ends_with("kube-apiserver"));
    servers.map(|(id, _)| id).collect()
}

fn the_run_ends_with_that_cause() {
    let lab = Lab::up("");
    let management = api_servers(&lab);
    // If anything waited out its own timeout, the run's would come first.
    let waits =
        ["state", "delete-service", "evidence", "job"].map(|name| format!("--wait {name}=1h"));
    let line = format!(
        "run --target azure --spec s.yaml --timeout 5m --wait api=15s {}",
        waits.join(" ")
    );
    let mut running = kubetrial(&line)
        .against(&lab)
        .env("WORKER_MACHINE_COUNT", "1")
        .file("s.yaml", SPEC)
        .start();
    running.await_event("ConfigMap");
    let workload = api_servers(&lab)
        .into_iter()
        .find(|id| !management.contains(id));
    let workload = Pid::from_raw(workload.unwrap().try_into().unwrap()).unwrap();
    // The lab would restart a killed server. A stopped one hangs, as one behind a load balancer does.
    kill_process(workload, Signal::STOP).unwrap();
    running.await_event("deleting it");
    kill_process(workload, Signal::CONT).unwrap();

    let ran = running.finish().exits(101);
    let test = ran.test("waits");
    let message = test.text("/message").unwrap_or_default();
    let first_line = message.lines().next().unwrap_or_default();
    assert!(
        first_line.starts_with("s.yaml:6: step 2, expect-object: the API server at https://"),
        "{}",
        ran.output()
    );
    assert!(first_line.contains("has not answered since 2"), "{message}");
    assert!(!message.contains("last seen"), "{message}");
    assert_eq!(ran.results()["errors"], kubetrial::json!([]));
    let files = files_in(&ran.artifacts());
    assert!(
        files.iter().any(|file| file.ends_with("kubelet.log")),
        "no host logs"
    );
    assert_eq!(lab.groups(), [""; 0]);
}
