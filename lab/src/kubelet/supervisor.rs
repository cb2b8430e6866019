//! Runs a controller as a kubelet runs a container.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;

use super::MirrorPod;
use crate::process::{Exit, Launcher, Process, Program};
use crate::tasks::Tasks;

/// A kubelet restarts a container at once the first time, then waits ever longer.
const FIRST_BACKOFF: Duration = Duration::from_secs(10);
const LONGEST_BACKOFF: Duration = Duration::from_secs(300);
/// A container that has run this long is forgiven its earlier crashes.
const FORGIVEN: Duration = Duration::from_secs(600);

/// Where the lives of a process are seen.
pub trait Witness {
    /// A life began, and writes to `log` until `ended`.
    fn starts(&mut self, log: &Path, ended: CancellationToken) -> impl Future<Output = ()> + Send;

    fn dies(&mut self, exit: Exit, backs_off: bool) -> impl Future<Output = ()> + Send;

    /// Resolves when the pod was deleted, and a new one waits for the process to start again.
    fn is_replaced(&mut self) -> impl Future<Output = ()> + Send;
}

impl Witness for MirrorPod {
    async fn starts(&mut self, log: &Path, ended: CancellationToken) {
        self.started(log, ended).await;
    }

    async fn dies(&mut self, exit: Exit, backs_off: bool) {
        self.died(exit);
        if backs_off {
            self.backing_off().await;
        }
    }

    async fn is_replaced(&mut self) {
        self.deleted().await;
        if !self.replace().await {
            std::future::pending().await
        }
    }
}

pub struct Supervisor<W> {
    pub pod: W,
    pub launcher: Arc<Launcher>,
    pub name: String,
    pub program: Program,
    /// Gets a log for each life.
    pub folder: PathBuf,
    pub tasks: Tasks,
}

impl Supervisor<MirrorPod> {
    /// The log of the process that [`Supervisor::run`] is given.
    pub fn first_log(folder: &Path, name: &str) -> PathBuf {
        log_path(folder, name, 0)
    }
}

impl<W: Witness> Supervisor<W> {
    /// Restarts `process` whenever it dies, and whenever its pod is deleted.
    pub async fn run(mut self, mut process: Process) -> anyhow::Result<()> {
        let (mut life, mut backoff) = (0, Duration::ZERO);
        let log = |life| log_path(&self.folder, &self.name, life);
        loop {
            let (started, ended) = (Instant::now(), self.tasks.stop.child_token());
            self.pod.starts(&log(life), ended.clone()).await;
            let exit = tokio::select! {
                exit = process.exited() => Some(exit?),
                () = self.pod.is_replaced() => None,
            };
            process.kill().await?;
            ended.cancel();
            if started.elapsed() > FORGIVEN {
                backoff = Duration::ZERO;
            }
            let mut replaced = exit.is_none();
            if let Some(exit) = exit {
                self.pod.dies(exit, !backoff.is_zero()).await;
                replaced = (tokio::time::timeout(backoff, self.pod.is_replaced()).await).is_ok();
            }
            backoff = match replaced {
                true => Duration::ZERO,
                false => (backoff * 2).clamp(FIRST_BACKOFF, LONGEST_BACKOFF),
            };
            life += 1;
            process = self.launcher.start(&self.program, &log(life)).await?;
        }
    }
}

fn log_path(folder: &Path, name: &str, life: u32) -> PathBuf {
    folder.join(format!("{name}.{life}.log"))
}
