//! The lab stays on loopback, keeps away from the user's Azure, and leaves no process behind.

use std::collections::HashSet;
use std::fs;

use rustix::process::Signal;

use crate::support::{Call, Lab, children_of, kubetrial, only_if, wait_for};

pub fn tests() -> Vec<libtest_mimic::Trial> {
    let has_namespaces = std::process::Command::new("unshare")
        .args(["-rn", "ip", "link", "set", "lo", "up"])
        .output()
        .is_ok_and(|output| output.status.success());
    let mut tests = tests![
        only_loopback_is_used_and_a_kill_ends_every_process,
        two_runs_at_once_do_not_collide
    ];
    tests.extend(only_if(
        has_namespaces,
        tests![offline_with_decoy_credentials],
    ));
    tests
}

fn only_loopback_is_used_and_a_kill_ends_every_process() {
    let lab = Lab::up("--flavor vmss");
    let (parent, children) = (lab.process().id(), children_of(lab.process().id()));
    assert_eq!(
        children.len(),
        5,
        "etcd, two API servers, a controller-manager and a scheduler: {children:?}"
    );

    let descriptors = children
        .iter()
        .map(|(pid, _)| *pid)
        .chain([parent])
        .flat_map(|pid| fs::read_dir(format!("/proc/{pid}/fd")).unwrap());
    let sockets: HashSet<String> = descriptors
        .filter_map(|entry| Some(fs::read_link(entry.ok()?.path()).ok()?.to_str()?.to_owned()))
        .collect();
    let tables = ["tcp", "tcp6", "udp", "udp6"]
        .map(|table| fs::read_to_string(format!("/proc/net/{table}")).unwrap_or_default())
        .concat();
    let rows = tables
        .lines()
        .map(|line| line.split_whitespace().collect::<Vec<_>>());
    let ours: Vec<Vec<&str>> = rows
        .filter(|row| sockets.contains(&format!("socket:[{}]", row[9])))
        .collect();
    assert!(ours.len() > 5, "{ours:?}");
    // The kernel writes 127.0.0.1 backwards, and no peer as zeros.
    for row in ours {
        assert!(
            row[1].starts_with("0100007F:")
                && (row[2].starts_with("0100007F:") || row[2] == "00000000:0000"),
            "{row:?}"
        );
    }

    lab.process().signal(Signal::KILL);
    let is_alive = |pid: u32| {
        fs::read_to_string(format!("/proc/{pid}/status"))
            .is_ok_and(|status| !status.contains("State:\tZ"))
    };
    wait_for("the lab's processes to end", || {
        (!children.iter().any(|(pid, _)| is_alive(*pid))).then_some(())
    });
}

fn two_runs_at_once_do_not_collide() {
    let runs = [(); 2].map(|()| kubetrial("run --exact vmss::lb::external").start());
    runs.into_iter()
        .for_each(|running| drop(running.finish().exits(0).says("1 passed")));
}

fn offline_with_decoy_credentials() {
    // This fills the cache.
    drop(Lab::up(""));
    let mut call = Call::of(
        "unshare",
        r#"-rn sh -c 'ip link set lo up && exec "$0" run --exact vmss::lb::external'"#,
    )
    .arg(env!("CARGO_BIN_EXE_kubetrial"));
    for name in [
        "SUBSCRIPTION_ID",
        "TENANT_ID",
        "CLIENT_ID",
        "CLIENT_SECRET",
        "FEDERATED_TOKEN_FILE",
        "ENVIRONMENT",
        "ENVIRONMENT_FILEPATH",
        "AUTHORITY_HOST",
        "RESOURCE_GROUP",
    ] {
        call = call.env(&format!("AZURE_{name}"), "decoy-value");
    }
    call.run().exits(0).says("1 passed");
}
