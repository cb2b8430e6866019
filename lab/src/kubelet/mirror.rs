//! A pod that stands for something real, so that its state and its log are found where they
//! would be in a real cluster.

use std::net::IpAddr;
use std::path::Path;
use std::sync::Arc;

use futures::{StreamExt, future::ready};
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Resource, ResourceExt};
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
    manifest: Value,
    uid: Option<String>,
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
        let api = Api::<Pod>::namespaced(server.client.clone(), pod.namespace);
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
        Ok(Self {
            uid: kube_api::create(&api, manifest.clone()).await?.uid(),
            api,
            manifest,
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
    pub async fn tie_to(&mut self, node: &Node) {
        let owners = json!([node.controller_owner_ref(&())]);
        let patch = json!({"metadata": {"ownerReferences": owners}});
        kube_api::patch(&self.api, &self.name.1, patch).await;
        self.manifest["metadata"]["ownerReferences"] = owners;
    }

    /// Resolves when someone deletes the pod.
    pub fn deleted(&self) -> impl Future<Output = ()> + Send + use<> {
        let (api, name, uid) = (self.api.clone(), self.name.1.clone(), self.uid.clone());
        let is_gone = move |pod: Pod| pod.uid() != uid || pod.meta().deletion_timestamp.is_some();
        async move {
            let states = watcher::watch_object(api, &name).default_backoff();
            let is_deleted = |state: watcher::Result<Option<Pod>>| {
                ready(state.is_ok_and(|pod| pod.is_none_or(&is_gone)))
            };
            if !states.any(is_deleted).await {
                std::future::pending().await
            }
        }
    }

    /// Makes a deleted pod again, with a new uid and no restarts, as its owner would. Says whether
    /// it did: a pod that went with its Node or its namespace stays away.
    pub async fn replace(&mut self) -> bool {
        let replacement = async {
            let nodes = Api::<Node>::all(self.api.clone().into_client());
            let node = self.manifest["spec"]["nodeName"]
                .as_str()
                .unwrap_or_default();
            kube_api::persist(|| nodes.get_metadata(node)).await?;
            kube_api::delete_now(&self.api, &self.name.1, self.uid.clone()).await?;
            let pod = kube_api::create(&self.api, self.manifest.clone()).await?;
            anyhow::ensure!(pod.uid() != self.uid, "a finalizer holds it");
            anyhow::Ok(pod)
        };
        match replacement.await {
            Ok(pod) => (self.uid, self.restarts, self.last_exit) = (pod.uid(), None, None),
            Err(error) => {
                tracing::debug!("pod {} was not replaced: {error:#}", self.name.1);
                return false;
            }
        }
        true
    }

    async fn run(&mut self, run: Run) {
        if self.restarts.is_none() {
            self.logs.remove(&self.name);
        }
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
