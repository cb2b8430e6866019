//! How the lab's processes live and die.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use kubetrial_lab::{Lab, Options};
use kubetrial_model::json::JsonExt;
use kubetrial_model::kube_state::has_condition;
use rustix::process::{Pid, Signal, getpgid, kill_process};
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};

use crate::cluster::{Cluster, eventually};
use crate::kubernetes::Kube;

/// Makes the test binary hold a lab in the folder that it names.
pub const HOLD: &str = "KUBETRIAL_TEST_HOLD";

#[derive(Debug)]
pub struct Running {
    pid: Pid,
    command: String,
}

impl Running {
    fn file(&self, name: &str) -> PathBuf {
        format!("/proc/{}/{name}", self.pid.as_raw_nonzero()).into()
    }
}

pub fn folder_of(environment: &BTreeMap<String, String>) -> Result<PathBuf> {
    let file = Path::new(&environment["KUBETRIAL_CA_FILE"]);
    Ok(file.parent().context("it has no folder")?.to_owned())
}

/// The processes of the lab that has `folder`.
pub fn running_in(folder: &Path) -> Vec<Running> {
    let folder = folder.display().to_string();
    let ours = |entry: fs::DirEntry| {
        let cwd = fs::read_link(entry.path().join("cwd")).ok()?;
        cwd.to_str()?.starts_with(&folder).then_some(Running {
            pid: Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?,
            command: fs::read_to_string(entry.path().join("cmdline")).ok()?,
        })
    };
    let all = fs::read_dir("/proc").into_iter().flatten().flatten();
    all.filter_map(ours).collect()
}

/// The address, as /proc writes it, of each TCP port on which those processes listen.
pub fn listening_in(folder: &Path) -> Result<Vec<String>> {
    let mut open = HashSet::new();
    for process in running_in(folder) {
        let descriptors = fs::read_dir(process.file("fd"))?.flatten();
        open.extend(descriptors.filter_map(|entry| fs::read_link(entry.path()).ok()));
    }
    let tables = ["tcp", "tcp6"].map(|table| fs::read_to_string(format!("/proc/net/{table}")));
    let tables: String = tables.into_iter().flatten().collect();
    let mut sockets = BTreeMap::new();
    for line in tables.lines() {
        if let [_, local, _, "0A", _, _, _, _, _, inode, ..] =
            line.split_whitespace().collect::<Vec<_>>()[..]
            && open.contains(Path::new(&format!("socket:[{inode}]")))
        {
            sockets.insert(
                inode,
                local.split(':').next().unwrap_or_default().to_owned(),
            );
        }
    }
    Ok(sockets.into_values().collect())
}

fn signal(folder: &Path, command: &str, signal: Signal) -> Result<()> {
    let running = running_in(folder);
    let process = running
        .iter()
        .find(|process| process.command.contains(command));
    Ok(kill_process(
        process.context("it is not running")?.pid,
        signal,
    )?)
}

/// The new pod must look as if nothing had crashed.
async fn delete_and_await_replacement(workload: &Kube, prefix: &str) -> Result<()> {
    let old = workload.pod("kube-system", prefix).await?;
    let path = format!("/api/v1/namespaces/kube-system/pods/{}", old.name());
    workload.call("DELETE", &path, &Value::Null).await?;
    let status = eventually(|| async {
        let new = workload.get(&path).await?;
        ensure!(new["metadata"]["uid"] != old["metadata"]["uid"], "{new}");
        ensure!(has_condition(&new, "Ready"), "{new}");
        Ok(new["status"]["containerStatuses"][0].clone())
    });
    let status = status.await?;
    let has_died = status.pointer("/lastState/terminated").is_some();
    ensure!(status["restartCount"] == 0 && !has_died, "{status}");
    Ok(())
}

pub async fn crashes_are_reported() -> Result<()> {
    let cluster = Cluster::create("vmss", Options::default()).await?;
    let (workload, folder) = (&cluster.workload, folder_of(&cluster.environment)?);
    cluster.unless_crashed(workload.ready_nodes(3)).await?;
    let pod = workload.pod("kube-system", "kube-scheduler-").await?;
    let log = |previous| workload.log("kube-system", pod.name(), previous);
    ensure!(log(true).await.is_err());

    // The first restart is at once, and the second waits out a back-off.
    for state in ["running", "waiting"] {
        let last_words = eventually(|| async {
            let line = log(false).await?.lines().last().map(str::to_owned);
            line.context("it has logged nothing")
        });
        let last_words = last_words.await?;
        signal(&folder, "kube-scheduler", Signal::KILL)?;
        eventually(|| async {
            let pod = workload.pod("kube-system", pod.name()).await?;
            let status = &pod["status"]["containerStatuses"][0];
            ensure!(status["restartCount"] == 1 && status["state"][state].is_object());
            let death = &status["lastState"]["terminated"];
            ensure!(death["exitCode"] == 137, "{status}");
            ensure!(
                death
                    .text("/message")
                    .is_some_and(|text| text.contains(&last_words))
            );
            Ok(())
        })
        .await?;
        ensure!(log(true).await?.contains(&last_words));
    }

    // The first deletion ends the back-off, and the second a running process.
    let mut pids = HashSet::new();
    for _ in 0..2 {
        delete_and_await_replacement(workload, "kube-scheduler-").await?;
        let mut running = running_in(&folder);
        running.retain(|process| process.command.contains("kube-scheduler"));
        ensure!(
            running.len() == 1 && pids.insert(running[0].pid),
            "{running:?}"
        );
        ensure!(
            log(true).await.is_err(),
            "the new pod has the old one's log"
        );
    }
    delete_and_await_replacement(workload, "etcd-").await?;

    signal(&folder, "--etcd-prefix=/cluster-", Signal::KILL)?;
    let crash = cluster.lab.crashed().await;
    ensure!(
        crash.starts_with("kube-apiserver of cluster sample: ended (signal: 9"),
        "{crash}"
    );
    ensure!(crash.contains("its last lines:\n"), "{crash}");
    Ok(())
}

/// Prints the lab's folder, then keeps the lab until standard input ends.
pub async fn hold(dir: PathBuf) -> Result<()> {
    let options = Options {
        dir: Some(dir),
        ..Options::default()
    };
    let lab = Lab::start(options).await?;
    println!("{}", folder_of(&lab.environment())?.display());
    tokio::io::stdin().read_to_end(&mut Vec::new()).await?;
    Ok(())
}

pub async fn none_outlives_kill_9() -> Result<()> {
    let parent = tempfile::tempdir()?;
    // Longer than the path of a socket can be.
    let dir = parent.path().join("a long name ".repeat(10));
    let mut holder = tokio::process::Command::new(std::env::current_exe()?)
        .env(HOLD, &dir)
        .env("AZURE_CLIENT_SECRET", "decoy")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .kill_on_drop(true)
        .spawn()?;
    let mut lines = BufReader::new(holder.stdout.take().context("no output")?).lines();
    let folder = PathBuf::from(lines.next_line().await?.context("the lab did not start")?);

    let running = running_in(&folder);
    ensure!(running.len() == 2, "{running:?}");
    for process in running {
        ensure!(!fs::read_to_string(process.file("environ"))?.contains("decoy"));
        ensure!(
            getpgid(Some(process.pid))? == process.pid,
            "Ctrl-C would reach {process:?}"
        );
    }
    holder.kill().await?;
    eventually(|| async {
        let left = running_in(&folder);
        ensure!(left.is_empty(), "{left:?}");
        Ok(())
    })
    .await
}
