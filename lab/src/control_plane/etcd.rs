//! The one etcd of a lab. Each API server keeps its keys under a prefix of its own.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context as _;

use super::Runtime;
use crate::process::Program;
use crate::tasks::Tasks;

/// A socket in the lab's private folder. etcd insists that its name look like `host:port`.
const SOCKET: &str = "etcd.sock:0";
const PEER: &str = "unix://etcd-peer.sock:0";

pub fn url() -> String {
    format!("unix://{SOCKET}")
}

pub fn log(runtime: &Runtime) -> PathBuf {
    runtime.launcher.folder.join("etcd.log")
}

pub fn program(runtime: &Runtime) -> Program {
    let args = vec![
        "--data-dir=etcd".into(),
        format!("--listen-client-urls={}", url()),
        format!("--advertise-client-urls={}", url()),
        format!("--listen-peer-urls={PEER}"),
        format!("--initial-advertise-peer-urls={PEER}"),
        format!("--initial-cluster=default={PEER}"),
        "--unsafe-no-fsync".into(),
        // Even a lone member waits out an election before it serves.
        "--heartbeat-interval=20".into(),
        "--election-timeout=100".into(),
        "--enable-grpc-gateway=false".into(),
        "--logger=zap".into(),
        "--log-level=error".into(),
    ];
    Program::new(&runtime.binaries.etcd, args)
}

/// Returns once etcd listens, because a client that finds no socket waits a second to try again.
pub async fn start(runtime: &Runtime, tasks: &Tasks) -> anyhow::Result<()> {
    let launcher = &runtime.launcher;
    let mut process = launcher.start(&program(runtime), &log(runtime)).await?;
    let listening = async {
        while !launcher.folder.join(SOCKET).exists() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::select! {
        died = process.must_live() => return died.context("etcd"),
        waited = tokio::time::timeout(super::START_TIMEOUT, listening) => {
            waited.context("etcd did not start")?;
        }
    }
    tasks.spawn("etcd", async move { process.must_live().await });
    Ok(())
}
