//! A lab that was paused for longer than a Node may stay silent, as by a laptop's lid.

use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use kube::config::Kubeconfig;
use kubetrial_lab::Options;
use kubetrial_model::json::JsonExt;
use kubetrial_model::kube_state::has_condition;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};

use crate::cluster::{Cluster, eventually};
use crate::kubernetes::Kube;
use crate::processes::folder_of;

/// Makes the test binary hold a cluster, in a lab in the folder that it names.
pub const HOLD: &str = "KUBETRIAL_TEST_HOLD_CLUSTER";

/// Prints the lab's folder, then keeps the cluster until standard input ends.
pub async fn hold(dir: PathBuf) -> Result<()> {
    let options = Options {
        dir: Some(dir),
        ..Options::default()
    };
    // The default of 40 s would only make the test longer.
    let impatient = |object: &mut Value| {
        let flags = "/spec/kubeadmConfigSpec/clusterConfiguration/controllerManager/extraArgs";
        if let Some(flags) = object.pointer_mut(flags) {
            flags["node-monitor-grace-period"] = "15s".into();
        }
    };
    let cluster = Cluster::create_with("vmss", options, impatient).await?;
    cluster.workload.ready_nodes(3).await?;
    println!("{}", folder_of(&cluster.environment)?.display());
    tokio::io::stdin().read_to_end(&mut Vec::new()).await?;
    Ok(())
}

pub async fn everything_recovers() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let mut holder = tokio::process::Command::new(std::env::current_exe()?)
        .env(HOLD, dir.path())
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .kill_on_drop(true)
        .spawn()?;
    let mut lines = BufReader::new(holder.stdout.take().context("no output")?).lines();
    let folder = lines.next_line().await?.context("the lab did not start")?;
    let workload = without_the_proxy(Path::new(&folder)).await?;
    workload.expose_backends().await?;
    eventually(|| all_pods_are(&workload, true)).await?;

    // The control plane runs on, so that it is certain to notice the silence.
    let pid = holder
        .id()
        .and_then(|id| Pid::from_raw(id.try_into().ok()?));
    let pid = pid.context("the lab has ended")?;
    kill_process(pid, Signal::STOP)?;
    eventually(|| all_pods_are(&workload, false)).await?;
    kill_process(pid, Signal::CONT)?;

    workload.ready_nodes(3).await?;
    eventually(|| all_pods_are(&workload, true)).await?;
    eventually(|| async {
        let service = workload.get("/api/v1/namespaces/default/services/web");
        let service = service.await?;
        let address = service.text("/status/loadBalancer/ingress/0/ip");
        let (code, log) = (workload.run(&["curl", address.context("no address")?])).await?;
        ensure!(code == 0, "{log}");
        Ok(())
    })
    .await
}

/// The lab's proxy stops with the lab, so this uses the kubeconfig of the cluster's controllers.
async fn without_the_proxy(folder: &Path) -> Result<Kube> {
    let entries = std::fs::read_dir(folder)?.flatten();
    let mut candidates = entries.map(|entry| entry.path().join("admin.conf"));
    let kubeconfig = candidates.find(|path| path.exists());
    Kube::new(Kubeconfig::read_from(kubeconfig.context("no cluster")?)?).await
}

/// Both backends and the four static pods.
async fn all_pods_are(workload: &Kube, ready: bool) -> Result<()> {
    let pods = workload.list("/api/v1/pods").await?;
    let is_so = |pod: &&Value| has_condition(pod, "Ready") == ready;
    let names: Vec<&str> = pods.iter().filter(is_so).map(JsonExt::name).collect();
    ensure!(names.len() == 6, "only {names:?} have Ready={ready}");
    Ok(())
}
