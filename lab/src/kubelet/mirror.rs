//! A pod that stands for something real, so that its state and its log are found where they
//! would be in a real cluster.

use std::net::IpAddr;
use std::path::Path;
use std::sync::Arc;

use k8s_openapi::api::core::v1::{Node, Pod};
use kube::{Api, Resource};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::logs::{Logs, Output, PodName, Run};
use super::status::{self, State};
use super::{Excerpt, Host, MIRROR_ANNOTATION};
use crate::control_plane::ApiServer;
use crate::kube_api;
use crate::process::Exit;

pub struct MirrorPod {
    api: Api<Pod>,
    logs: Logs,
    name: PodName,
    container: String,
    image: String,
    address: Option<IpAddr>,
    restarts: Option<u32>,
    last_exit: Option<State>,
}

/// The pod to show.
pub struct Mirrored<'a> {
    pub namespace: &'a str,
    pub name: String,
    pub labels: Value,
    pub container: &'a str,
    pub image: String,
    pub command: Vec<String>,
}

impl MirrorPod {
    pub async fn create(
        server: &ApiServer,
        host: &Host,
        pod: Mirrored<'_>,
    ) -> anyhow::Result<Self> {
        let api = Api::namespaced(server.client.clone(), pod.namespace);
        let manifest = json!({
            "metadata": {
                "name": pod.name,
                "labels": pod.labels,
                "annotations": {MIRROR_ANNOTATION: "lab"},
            },
            "spec": {
                "nodeName": host.name,
                "hostNetwork": true,
                "tolerations": [{"operator": "Exists"}],
                "containers": [{"name": pod.container, "image": pod.image, "command": pod.command}],
            },
        });
        kube_api::create(&api, manifest).await?;
        Ok(Self {
            api,
            logs: server.logs.clone(),
            name: (pod.namespace.to_owned(), pod.name),
            container: pod.container.to_owned(),
            image: pod.image,
            address: host.addresses.first().copied(),
            restarts: None,
            last_exit: None,
        })
    }

    /// Shows that the container started, or started again, and writes to `log` until `ended`.
    pub async fn started(&mut self, log: &Path, ended: CancellationToken) {
        self.run(Run::new(Output::File(log.to_owned()), ended))
            .await;
    }

    /// The same, for a container that has only a part of a log.
    pub async fn started_with(&mut self, log: Arc<Excerpt>, ended: CancellationToken) {
        self.run(Run::new(Output::Excerpt(log), ended)).await;
    }

    /// Makes `node` the pod's owner, so that they are deleted together.
    pub async fn tie_to(&self, node: &Node) {
        let patch = json!({"metadata": {"ownerReferences": [node.controller_owner_ref(&())]}});
        kube_api::patch(&self.api, &self.name.1, patch).await;
    }

    async fn run(&mut self, run: Run) {
        self.logs.start(&self.name, &self.container, run);
        self.restarts = Some(self.restarts.map_or(0, |before| before + 1));
        self.show(State::running()).await;
    }

    /// Notes how the container died, for the next state to show.
    pub fn died(&mut self, exit: Exit) {
        self.last_exit = Some(State::Terminated {
            code: exit.code(),
            message: exit.last_lines,
        });
    }

    pub async fn backing_off(&self) {
        self.logs.back_off(&self.name, &self.container);
        let reason = "CrashLoopBackOff";
        self.show(State::Waiting { reason }).await;
    }

    async fn show(&self, state: State) {
        let mut container = status::container(&self.container, &self.image, &state);
        container["restartCount"] = self.restarts.unwrap_or_default().into();
        if let Some(exit) = &self.last_exit {
            container["lastState"] = exit.to_json();
        }
        let address = self.address.as_ref();
        let status = status::pod("Running", address, self.address.as_slice(), &[container]);
        kube_api::patch_status(&self.api, &self.name.1, json!({"status": status})).await;
    }
}
