//! The system's kubectl, as a client of a workload cluster.

use std::net::SocketAddr;
use std::process::{Output, Stdio};

use anyhow::{Context, Result};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout, Command};

use crate::cluster::Cluster;

pub fn is_installed() -> bool {
    let path = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&path).any(|folder| folder.join("kubectl").is_file())
}

pub struct Kubectl {
    home: TempDir,
}

/// A running `kubectl port-forward`.
pub struct Forward {
    pub address: SocketAddr,
    child: Child,
    /// kubectl would die of a closed pipe.
    _output: Lines<BufReader<ChildStdout>>,
}

impl Kubectl {
    pub fn of(cluster: &Cluster) -> Result<Self> {
        let home = tempfile::tempdir()?;
        std::fs::write(home.path().join("config"), &cluster.kubeconfig)?;
        Ok(Self { home })
    }

    fn command(&self) -> Command {
        let mut command = Command::new("kubectl");
        command
            .env("HOME", self.home.path())
            .env("KUBECONFIG", self.home.path().join("config"))
            .kill_on_drop(true);
        command
    }

    /// Runs a shell script in a pod of the namespace `default`.
    pub async fn exec(&self, pod: &str, script: &str) -> Result<Output> {
        let args = ["exec", "--stdin", pod, "--", "/bin/sh", "-x", "-c", script];
        let mut command = self.command();
        Ok(command.args(args).stdin(Stdio::null()).output().await?)
    }

    /// Fails with kubectl's words if it cannot forward.
    pub async fn forward(&self, pod: &str, port: u16) -> Result<Forward> {
        let mut child = self
            .command()
            .args([
                "port-forward",
                "--address=127.0.0.1",
                "--namespace=kube-system",
                pod,
            ])
            .arg(format!(":{port}"))
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()?;
        let mut output = BufReader::new(child.stdout.take().context("no output")?).lines();
        let Some(line) = output.next_line().await? else {
            anyhow::bail!(last_words(child).await?);
        };
        // Forwarding from 127.0.0.1:40000 -> 2379
        let address = line.split(' ').nth(2).unwrap_or_default().parse()?;
        Ok(Forward {
            address,
            child,
            _output: output,
        })
    }
}

impl Forward {
    /// Waits until kubectl gives up.
    pub async fn failure(self) -> Result<String> {
        last_words(self.child).await
    }
}

async fn last_words(child: Child) -> Result<String> {
    Ok(String::from_utf8(child.wait_with_output().await?.stderr)?)
}
