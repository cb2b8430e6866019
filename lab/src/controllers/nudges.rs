//! Ends the controllers' fixed waits, which suit Azure's pace and would be most of a lab's time.
//!
//! A nudge changes one annotation, so that the object's controller looks at it now, as it would
//! have 20 or 30 seconds later.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures::StreamExt;
use futures::stream::{BoxStream, select_all};
use kube::api::{ApiResource, DynamicObject, Patch, PatchParams};
use kube::discovery::{self, ApiGroup};
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::{self, Event};
use kube::{Api, Client, ResourceExt};
use kubetrial_model::json::JsonExt;
use kubetrial_model::kube_state::has_condition;
use serde_json::{Value, json};

const ANNOTATION: &str = "kubetrial.io/nudged";
/// How often an object is nudged while its controller waits for something that it does not watch.
const PACE: Duration = Duration::from_secs(2);

const INFRASTRUCTURE: &str = "infrastructure.cluster.x-k8s.io";
/// CAPZ does not watch the operator's objects, though it waits for them.
const OPERATOR_KINDS: [(&str, &str); 4] = [
    ("resources.azure.com", "ResourceGroup"),
    ("network.azure.com", "VirtualNetwork"),
    ("network.azure.com", "VirtualNetworksSubnet"),
    ("network.azure.com", "NatGateway"),
];
const POLLED_KINDS: [(&str, &str); 4] = [
    (INFRASTRUCTURE, "AzureMachinePool"),
    (INFRASTRUCTURE, "AzureMachinePoolMachine"),
    ("bootstrap.cluster.x-k8s.io", "KubeadmConfig"),
    ("controlplane.cluster.x-k8s.io", "KubeadmControlPlane"),
];

/// An object, by its kind, namespace and name.
type Key = (String, String, String);

pub async fn give(client: Client) -> anyhow::Result<()> {
    let mut kinds = BTreeMap::new();
    let owner = [(INFRASTRUCTURE, "AzureCluster")];
    for (group, kind) in OPERATOR_KINDS.into_iter().chain(POLLED_KINDS).chain(owner) {
        // An old CAPZ has no operator.
        let group = discovery::group(&client, group).await.ok();
        kinds.extend(
            group
                .and_then(|group| stored_as(&group, kind))
                .map(|found| (kind, found)),
        );
    }
    let watched = kinds.values().filter(|kind| kind.kind != "AzureCluster");
    let mut changes = select_all(watched.map(|kind| changes_of(&client, kind)));
    let mut seen = Seen::default();
    let mut ticks = tokio::time::interval(PACE);
    ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    loop {
        let due: Vec<Key> = tokio::select! {
            _ = ticks.tick() => seen.waiting.iter().cloned().collect(),
            Some((key, object, gone)) = changes.next() => Vec::from_iter(seen.note(key, &object, gone)),
        };
        for (kind, namespace, name) in due {
            if let Some(kind) = kinds.get(kind.as_str()) {
                nudge(
                    Api::namespaced_with(client.clone(), &namespace, kind),
                    &name,
                )
                .await;
            }
        }
    }
}

#[derive(Default)]
struct Seen {
    /// The objects that are nudged at every [`PACE`].
    waiting: BTreeSet<Key>,
    /// The reason of each operator object's only condition, `Ready`.
    reasons: BTreeMap<Key, Value>,
}

impl Seen {
    /// Returns the AzureCluster that waits for this change, if any.
    fn note(&mut self, key: Key, object: &Value, gone: bool) -> Option<Key> {
        if !gone && is_waiting(&key.0, object) {
            self.waiting.insert(key.clone());
        } else {
            self.waiting.remove(&key);
        }
        let owner = azure_cluster_of(&key, object)?;
        if gone {
            self.reasons.remove(&key);
            return Some(owner);
        }
        let reason = &object["status"]["conditions"][0]["reason"];
        let before = self.reasons.insert(key, reason.clone());
        (before.as_ref() != Some(reason)).then_some(owner)
    }
}

/// The kind in its newest version, which needs no conversion.
fn stored_as(group: &ApiGroup, kind: &str) -> Option<ApiResource> {
    let mut versions: Vec<&str> = group.versions().collect();
    versions.sort_unstable();
    let newest_first = versions.into_iter().rev();
    let mut resources = newest_first.flat_map(|version| group.versioned_resources(version));
    resources.find_map(|(resource, _)| (resource.kind == kind).then_some(resource))
}

/// Each object as it changes, and whether it is gone.
fn changes_of(client: &Client, kind: &ApiResource) -> BoxStream<'static, (Key, Value, bool)> {
    let (api, kind) = (
        Api::<DynamicObject>::all_with(client.clone(), kind),
        kind.kind.clone(),
    );
    let events = watcher::watcher(api, Default::default()).default_backoff();
    let change = move |event| {
        let (object, gone): (DynamicObject, _) = match event {
            Ok(Event::Apply(object) | Event::InitApply(object)) => (object, false),
            Ok(Event::Delete(object)) => (object, true),
            _ => return None,
        };
        let key = (kind.clone(), object.namespace()?, object.name_any());
        Some((key, serde_json::to_value(object).ok()?, gone))
    };
    let changes = events.filter_map(move |event| std::future::ready(change(event)));
    changes.boxed()
}

fn azure_cluster_of((kind, namespace, _): &Key, object: &Value) -> Option<Key> {
    OPERATOR_KINDS.iter().find(|(_, known)| known == kind)?;
    let mut owners = object.items("/metadata/ownerReferences").iter();
    let owner = owners.find(|owner| owner.is("/kind", "AzureCluster"))?;
    Some((
        "AzureCluster".into(),
        namespace.clone(),
        owner.name().into(),
    ))
}

fn is_waiting(kind: &str, object: &Value) -> bool {
    let deleting = object.text("/metadata/deletionTimestamp").is_some();
    match kind {
        "AzureMachinePool" => deleting,
        "AzureMachinePoolMachine" => deleting || !object.flag("/status/ready"),
        "KubeadmConfig" => !deleting && object.text("/status/dataSecretName").is_none(),
        "KubeadmControlPlane" => {
            deleting
                || ["ScalingUp", "ScalingDown"]
                    .iter()
                    .any(|it| has_condition(object, it))
        }
        _ => false,
    }
}

async fn nudge(api: Api<DynamicObject>, name: &str) {
    let now = jiff::Timestamp::now().to_string();
    let patch = Patch::Merge(json!({"metadata": {"annotations": {ANNOTATION: now}}}));
    if let Err(error) = api.patch(name, &PatchParams::default(), &patch).await {
        tracing::debug!("{name} was not nudged: {error}");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(kind: &str) -> Key {
        (kind.into(), "demo".into(), "one".into())
    }

    #[test]
    fn an_azure_cluster_is_nudged_once_for_each_change_of_an_operator_object() {
        let mut seen = Seen::default();
        let mut note = |reason: &str, gone| {
            let owners = json!([{"kind": "AzureCluster", "name": "one"}]);
            let object = json!({"metadata": {"ownerReferences": owners}, "status": {"conditions": [{"reason": reason}]}});
            seen.note(key("NatGateway"), &object, gone)
        };
        assert_eq!(note("Reconciling", false), Some(key("AzureCluster")));
        assert_eq!(note("Reconciling", false), None);
        assert_eq!(note("Succeeded", false), Some(key("AzureCluster")));
        assert_eq!(note("Succeeded", true), Some(key("AzureCluster")));
    }

    #[test]
    fn a_pool_is_nudged_only_while_it_is_being_deleted() {
        let mut seen = Seen::default();
        let deleting = json!({"metadata": {"deletionTimestamp": "2026-01-02T00:00:00Z"}});
        for (object, gone, waiting) in [
            (&json!({}), false, 0),
            (&deleting, false, 1),
            (&deleting, true, 0),
        ] {
            seen.note(key("AzureMachinePool"), object, gone);
            assert_eq!(seen.waiting.len(), waiting);
        }
    }
}
