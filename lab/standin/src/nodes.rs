//! The workload cluster's Nodes.

use std::collections::HashSet;
use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::api::core::v1 as core;
use kube::api::DeleteParams;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::runtime::watcher::{self, Event};
use kube::{Api, ResourceExt};

use crate::context::Context;
use crate::progress::{Member, Node};

/// No event says that an API server has started to listen.
const REDIAL: Duration = Duration::from_millis(150);

pub struct Nodes(Api<core::Node>);

impl Nodes {
    pub async fn connect(kubeconfig: &str) -> anyhow::Result<Self> {
        let kubeconfig = Kubeconfig::from_yaml(kubeconfig)?;
        let mut config =
            kube::Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await?;
        config.default_retry = false;
        Ok(Self(Api::all(config.try_into()?)))
    }

    /// Keeps the cluster's progress up to date with its Nodes.
    pub async fn follow(&self, cx: &Context) {
        cx.until(|| cx.progress.borrow().control_plane_started.then_some(()))
            .await;
        let mut events = watcher::watcher(self.0.clone(), watcher::Config::default()).boxed();
        let mut listed = Vec::new();
        while let Some(event) = events.next().await {
            match event {
                Err(_) => tokio::time::sleep(REDIAL).await,
                Ok(Event::Init) => listed.clear(),
                Ok(Event::InitApply(node)) => listed.extend(summary(&node)),
                Ok(Event::InitDone) => cx.progress.send_modify(|progress| {
                    progress.control_plane_initialized = true;
                    progress.nodes = listed.drain(..).collect();
                }),
                Ok(Event::Apply(node)) => {
                    if let Some((id, node)) = summary(&node) {
                        cx.progress.send_if_modified(|progress| {
                            progress.nodes.insert(id, node.clone()) != Some(node)
                        });
                    }
                }
                Ok(Event::Delete(node)) => cx.progress.send_modify(|progress| {
                    progress
                        .nodes
                        .retain(|_, known| known.name != node.name_any());
                }),
            }
        }
    }

    /// Deletes the Node of a machine that no longer exists, and the pods that a drain would have evicted.
    pub async fn retire(&self, cx: &Context, member: &Member) -> anyhow::Result<()> {
        if !cx.progress.borrow().control_plane_initialized {
            return Ok(());
        }
        // The watch may not have delivered a Node that joined a moment ago.
        let mut remaining = HashSet::new();
        for node in self.0.list(&Default::default()).await? {
            if summary(&node).is_some_and(|(id, _)| id.eq_ignore_ascii_case(&member.provider_id)) {
                unless_gone(self.0.delete(&node.name_any(), &Default::default()).await)?;
            } else {
                remaining.insert(node.name_any());
            }
        }
        // The cloud provider may have deleted the Node first, so its pods are known by having none.
        let client = self.0.clone().into_client();
        for pod in Api::<core::Pod>::all(client.clone())
            .list(&Default::default())
            .await?
        {
            let node = pod.spec.as_ref().and_then(|spec| spec.node_name.as_ref());
            if node.is_some_and(|node| !remaining.contains(node)) {
                let pods = Api::<core::Pod>::namespaced(
                    client.clone(),
                    &pod.namespace().unwrap_or_default(),
                );
                unless_gone(
                    pods.delete(&pod.name_any(), &DeleteParams::default().grace_period(0))
                        .await,
                )?;
            }
        }
        Ok(())
    }
}

fn unless_gone<T>(deleted: kube::Result<T>) -> kube::Result<()> {
    match deleted {
        Err(kube::Error::Api(status)) if status.is_not_found() => Ok(()),
        other => other.map(drop),
    }
}

fn summary(node: &core::Node) -> Option<(String, Node)> {
    let id = node.spec.as_ref()?.provider_id.as_ref()?.to_lowercase();
    let mut conditions = node
        .status
        .iter()
        .flat_map(|status| &status.conditions)
        .flatten();
    let ready =
        conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True");
    Some((
        id,
        Node {
            name: node.name_any(),
            ready,
        },
    ))
}
