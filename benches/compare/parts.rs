//! The rows that time one part of a run, or its growth.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use kubetrial::json;

use crate::measure::{Cost, cost, cpu_seconds, medians, quantile};
use crate::specs::program;
use crate::support::{Call, Lab, files_in, kubetrial};
use crate::table::{figure, row};

const MEGABYTE: usize = 1_000_000;

/// A run on the lab's cluster without Azure credentials, so that it does nothing in ARM.
fn on_cluster_alone(lab: &Lab, spec: &str) -> Call {
    program(&format!("bench::{spec} --kubeconfig"))
        .arg(&lab.exports["KUBECONFIG"])
        .env("KUBECONFIG", &lab.exports["KUBECONFIG"])
}

fn kubectl(lab: &Lab, line: &str) -> Call {
    Call::of("kubectl", &format!("--cache-dir cache {line}"))
        .env("KUBECONFIG", &lab.exports["KUBECONFIG"])
}

pub fn latency(_: usize) {
    let lab = Lab::up("--flavor vmss");
    let output = on_cluster_alone(&lab, "latency").run().exits(0).stdout;
    let pairs: Vec<(&str, &str)> = output
        .lines()
        .filter_map(|line| line.strip_prefix("latency ")?.split_once(' '))
        .collect();
    let slow = |side: fn(&(&str, &str)) -> f64| quantile(0.95, pairs.iter().map(side)) * 1000.0;
    let (ours, theirs) = (
        slow(|pair| pair.0.parse().unwrap()),
        slow(|pair| pair.1.parse().unwrap()),
    );
    row(
        "From a Service's change to the spec going on, 95th percentile",
        (ours, theirs),
        "ms",
        "`kubectl wait`",
        "at most 1",
    );
    row(
        "The same",
        (ours, 9500.0),
        "ms",
        "a 10 s poll (calculated)",
        "",
    );
}

pub fn collecting(repeats: usize) {
    let lab = Lab::up("--flavor vmss");
    let pod = json!({"metadata": {"labels": {"app": "many"}}, "spec": {"containers": [{"name": "server", "image": "agnhost", "args": ["netexec"]}]}});
    let spec =
        json!({"replicas": 200, "selector": {"matchLabels": {"app": "many"}}, "template": pod});
    let deployment = json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "many", "namespace": "kube-system"}, "spec": spec});
    kubectl(&lab, "create -f many.json")
        .file("many.json", deployment.to_string())
        .run()
        .exits(0);
    kubectl(&lab, "rollout status -n kube-system deployment/many")
        .run()
        .exits(0);
    let times = medians(repeats, || {
        let both = [
            on_cluster_alone(&lab, "nothing"),
            kubectl(&lab, "cluster-info dump --output-directory artifacts"),
        ]
        .map(cost);
        both.map(|Cost { seconds, ran, .. }| {
            assert!(
                files_in(&ran.artifacts())
                    .iter()
                    .filter(|file| file.ends_with("server.log") || file.ends_with("logs.txt"))
                    .count()
                    >= 200
            );
            seconds
        })
    });
    row(
        "Collecting logs and objects of 200 pods, start to exit",
        times.into(),
        "s",
        "`kubectl cluster-info dump`",
        "at most 0.33",
    );
}

/// The real provider's log of a few specs, one of which fails.
fn controller_log() -> Vec<u8> {
    let ran = kubetrial("run --flavor vmss-dual-stack")
        .env(
            "GINKGO_FOCUS",
            "lb::(external|internal|second|several|udp|many)",
        )
        .run()
        .exits(0);
    fs::read(named(&ran.artifacts(), "kube-controller-manager.log")).unwrap()
}

fn named(folder: &Path, name: &str) -> PathBuf {
    files_in(folder)
        .into_iter()
        .filter(|file| file.ends_with(name))
        .max_by_key(|file| file.metadata().unwrap().len())
        .unwrap()
}

fn grow(path: &Path, sample: &[u8], megabytes: usize) {
    let mut file = File::options()
        .create(true)
        .append(true)
        .open(path)
        .unwrap();
    for _ in 0..megabytes * MEGABYTE / sample.len() {
        file.write_all(sample).unwrap();
    }
    file.sync_all().unwrap();
}

pub fn explaining(repeats: usize) {
    let log = tempfile::NamedTempFile::new().unwrap();
    grow(log.path(), &controller_log(), 1000);
    let [ours, grep, memory] = medians(repeats, || {
        let explained = cost(kubetrial("explain").arg(log.path()));
        explained
            .ran
            .says("LoadBalancerInUseByVirtualMachineScaleSet");
        [
            explained.seconds,
            cost(Call::of("grep", "-c -i error").arg(log.path())).seconds,
            explained.megabytes,
        ]
    });
    row(
        "`explain` on a 1 GB controller log",
        (ours, grep),
        "s",
        "`grep -c -i error`",
        "at most 2",
    );
    figure("Its memory", &format!("{memory:.0} MB"), "under 100 MB");
}

/// The CPU seconds of the harness and of the lab's own process, without the real control planes.
fn own_cpu(lab: &Lab, call: Call) -> [f64; 2] {
    let before = cpu_seconds(lab.process().id());
    [
        cost(call.against(lab)).cpu_seconds,
        cpu_seconds(lab.process().id()) - before,
    ]
}

fn growth(repeats: usize, (large, small): (&str, &str), measure: impl Fn(&str) -> [f64; 2]) {
    let [harness, lab, small_harness, small_lab] = medians(repeats, || {
        let count = |size: &str| measure(size.split(' ').next().unwrap());
        [count(large), count(small)].concat().try_into().unwrap()
    });
    row(
        &format!("The harness's CPU time for {large}"),
        (harness, small_harness),
        "s",
        small,
        "at most 12",
    );
    row("The lab's own", (lab, small_lab), "s", small, "at most 12");
}

pub fn more_nodes(repeats: usize) {
    let lab = Lab::up("");
    let run = |count: &str| {
        kubetrial("run --target azure --exact vmss::lb::external")
            .env("WORKER_MACHINE_COUNT", count)
    };
    growth(repeats, ("500 nodes", "50 nodes"), |count| {
        own_cpu(&lab, run(count))
    });
}

pub fn more_services(repeats: usize) {
    let lab = Lab::up("--flavor vmss");
    let run = |count: &str| {
        program("bench::services --wait service=30m --wait delete-service=30m --kubeconfig")
            .arg(&lab.exports["KUBECONFIG"])
            .env("SERVICES", count)
    };
    growth(repeats, ("100 Services", "10 Services"), |count| {
        own_cpu(&lab, run(count))
    });
}

pub fn more_logs(repeats: usize) {
    // The lab stamps a line with the time in its header, and a kubelet's times never run backwards.
    let sample = String::from_utf8_lossy(&controller_log()).replace('\n', "\n ");
    let (sample, lab) = (
        format!(" {sample}\n").into_bytes(),
        Lab::up("--flavor vmss"),
    );
    let collect_after_adding = |megabytes| {
        grow(
            &named(lab.process().dir(), "kube-scheduler.0.log"),
            &sample,
            megabytes,
        );
        medians(repeats, || {
            let collected = cost(on_cluster_alone(&lab, "nothing"));
            assert!(
                named(&collected.ran.artifacts(), "kube-scheduler.log")
                    .metadata()
                    .unwrap()
                    .len() as usize
                    > megabytes * MEGABYTE * 9 / 10
            );
            [collected.cpu_seconds, collected.megabytes]
        })
    };
    let ([small_cpu, small_memory], [cpu, memory]) =
        (collect_after_adding(100), collect_after_adding(900));
    row(
        "The harness's CPU time for 1 GB of streamed logs",
        (cpu, small_cpu),
        "s",
        "100 MB",
        "at most 12",
    );
    row(
        "Its memory for the same",
        (memory, small_memory),
        "MB",
        "100 MB",
        "flat",
    );
}
