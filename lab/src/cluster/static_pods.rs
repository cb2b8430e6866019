//! The control plane's processes, run and shown as a kubelet runs and shows static pods.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::json;

use crate::control_plane::controllers::{Component, image};
use crate::control_plane::{ApiServer, Runtime, etcd};
use crate::kubelet::{Host, MirrorPod, Mirrored};
use crate::process::{Launcher, Process, Program};
use crate::tasks::Tasks;

/// A kubelet restarts a container at once the first time, then waits ever longer.
const FIRST_BACKOFF: Duration = Duration::from_secs(10);
const LONGEST_BACKOFF: Duration = Duration::from_secs(300);
/// A container that has run this long is forgiven its earlier crashes.
const FORGIVEN: Duration = Duration::from_secs(600);

pub struct StaticPods<'a> {
    pub runtime: &'a Runtime,
    pub server: &'a ApiServer,
    pub host: &'a Host,
    pub folder: &'a Path,
    pub tasks: &'a Tasks,
}

impl StaticPods<'_> {
    /// Shows etcd and the API server. Their death is the lab's, so they are never restarted.
    pub async fn show_servers(&self) -> anyhow::Result<()> {
        let binaries = &self.runtime.binaries;
        let etcd = Component {
            name: "etcd",
            image: image("etcd", &binaries.etcd_release.to_string()),
            program: etcd::program(self.runtime),
        };
        let api_server = Component {
            name: "kube-apiserver",
            image: image("kube-apiserver", &format!("v{}", binaries.release)),
            program: self.server.program.clone(),
        };
        let etcd_log = etcd::log(self.runtime);
        for (component, log) in [(etcd, &etcd_log), (api_server, &self.server.log)] {
            let mut pod = self.create(&component).await?;
            pod.started(log, self.tasks.stop.child_token()).await;
        }
        Ok(())
    }

    /// Starts `component`, and restarts it whenever it dies.
    pub async fn run(&self, component: Component) -> anyhow::Result<()> {
        let launcher = self.runtime.launcher.clone();
        let log = log_path(self.folder, component.name, 0);
        let process = launcher.start(&component.program, &log).await?;
        let supervisor = Supervisor {
            pod: self.create(&component).await?,
            launcher,
            name: component.name,
            program: component.program,
            folder: self.folder.to_owned(),
            tasks: self.tasks.clone(),
        };
        self.tasks.spawn(component.name, supervisor.run(process));
        Ok(())
    }

    async fn create(&self, component: &Component) -> anyhow::Result<MirrorPod> {
        let name = component.name;
        let args = component.program.args.iter().cloned();
        let pod = Mirrored {
            namespace: "kube-system",
            name: format!("{name}-{}", self.host.name),
            labels: json!({"component": name, "tier": "control-plane"}),
            container: name,
            image: component.image.clone(),
            command: [name.to_owned()].into_iter().chain(args).collect(),
        };
        MirrorPod::create(self.server, self.host, pod).await
    }
}

struct Supervisor {
    pod: MirrorPod,
    launcher: Arc<Launcher>,
    name: &'static str,
    program: Program,
    folder: PathBuf,
    tasks: Tasks,
}

impl Supervisor {
    async fn run(mut self, mut process: Process) -> anyhow::Result<()> {
        let (mut life, mut backoff) = (0, Duration::ZERO);
        let log = |life| log_path(&self.folder, self.name, life);
        loop {
            let (started, ended) = (Instant::now(), self.tasks.stop.child_token());
            self.pod.started(&log(life), ended.clone()).await;
            self.pod.died(process.exited().await?);
            ended.cancel();
            if started.elapsed() > FORGIVEN {
                backoff = Duration::ZERO;
            }
            if !backoff.is_zero() {
                self.pod.backing_off().await;
                tokio::time::sleep(backoff).await;
            }
            backoff = (backoff * 2).clamp(FIRST_BACKOFF, LONGEST_BACKOFF);
            life += 1;
            process = self.launcher.start(&self.program, &log(life)).await?;
        }
    }
}

fn log_path(folder: &Path, name: &str, life: u32) -> PathBuf {
    folder.join(format!("{name}.{life}.log"))
}
