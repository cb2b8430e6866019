//! The real cloud-node-manager on each machine, where `--cnm` gives one. It initialises the Node.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use k8s_openapi::api::core::v1::Node;
use serde_json::json;

use super::replicas::{NAMESPACE, pod_name};
use crate::control_plane::controllers::Component;
use crate::control_plane::{ApiServer, Runtime};
use crate::kubelet::{Host, MirrorPod, Mirrored, Supervisor};
use crate::process::Launcher;
use crate::tasks::Tasks;

pub struct NodeManagers {
    /// What all of them have in common.
    component: Component,
    launcher: Arc<Launcher>,
    folder: PathBuf,
    tasks: Tasks,
}

impl NodeManagers {
    pub fn new(component: Component, runtime: &Runtime, folder: &Path, tasks: &Tasks) -> Self {
        Self {
            component,
            launcher: runtime.launcher.clone(),
            folder: folder.to_owned(),
            tasks: tasks.clone(),
        }
    }

    /// Starts the one for `node`. It runs until `host` is gone.
    pub async fn start(&self, server: &ApiServer, host: &Host, node: &Node) -> anyhow::Result<()> {
        let Component { name, image, .. } = &self.component;
        let mut program = self.component.program.clone();
        program.args.push(format!("--node-name={}", host.name));
        // It looks up its machine's zone by the kernel's host name, whatever --node-name says.
        program.host_name = Some(host.name.clone());
        let pod_name = pod_name(name, host);
        let shown = Mirrored {
            namespace: NAMESPACE,
            name: pod_name.clone(),
            labels: json!({"k8s-app": name}),
            container: name,
            image: image.clone(),
            command: [vec![name.to_string()], program.args.clone()].concat(),
        };
        let mut pod = MirrorPod::create(server, host, shown).await?;
        pod.tie_to(node).await;
        let log = Supervisor::first_log(&self.folder, &pod_name);
        let process = self.launcher.start(&program, &log).await?;
        let supervisor = Supervisor {
            pod,
            launcher: self.launcher.clone(),
            name: pod_name,
            program,
            folder: self.folder.clone(),
            tasks: self.tasks.child(),
        };
        let (off, ends_its_log) = (host.off.clone(), supervisor.tasks.stop.clone().drop_guard());
        self.tasks.spawn(*name, async move {
            let _ends_its_log = ends_its_log;
            let ended = off.run_until_cancelled(supervisor.run(process)).await;
            ended.unwrap_or(Ok(()))
        });
        Ok(())
    }
}
