//! The management cluster: a mirror to read and wait on, and the few ways of writing to it.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use anyhow::Context;
use futures::stream::{self, BoxStream, StreamExt};
use kube::Api;
use kube::api::{DeleteParams, DynamicObject, ListParams, Patch, PatchParams};
use kube::runtime::{WatchStreamExt, watcher};
use kubetrial_model::json::JsonExt;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::watch;

use crate::json::{Json, merged};
use crate::kinds::{self, Kind};

pub const MANAGER: &str = "kubetrial-standin";

/// One namespace's objects, as last seen.
#[derive(Clone, Default)]
pub struct Objects(BTreeMap<Kind, BTreeMap<String, Arc<Value>>>);

impl Objects {
    pub fn get(&self, kind: Kind, name: &str) -> Option<Arc<Value>> {
        self.0.get(&kind)?.get(name).cloned()
    }

    pub fn all(&self, kind: Kind) -> impl Iterator<Item = &Arc<Value>> {
        self.0.get(&kind).into_iter().flat_map(BTreeMap::values)
    }

    fn insert(&mut self, kind: Kind, object: Arc<Value>) {
        let name = object.name().to_owned();
        self.0.entry(kind).or_default().insert(name, object);
    }
}

pub struct Management {
    client: kube::Client,
    namespaces: Mutex<HashMap<String, watch::Sender<Objects>>>,
}

impl Management {
    pub fn new(client: kube::Client) -> Self {
        Self {
            client,
            namespaces: Mutex::default(),
        }
    }

    pub fn namespace(&self, name: &str) -> watch::Sender<Objects> {
        self.namespaces
            .lock()
            .entry(name.to_owned())
            .or_default()
            .clone()
    }

    /// Keeps the mirror current while it is polled, and yields each object as it is stored.
    pub fn mirror(&self) -> BoxStream<'_, (Kind, Arc<Value>)> {
        let watches = kinds::WATCHED
            .into_iter()
            .chain([kinds::SECRET])
            .map(|kind| {
                let api = Api::<DynamicObject>::all_with(self.client.clone(), &kind.resource());
                let mut listed = Vec::new();
                watcher(api, watcher::Config::default())
                    .default_backoff()
                    .filter_map(move |event| {
                        let stored = event
                            .ok()
                            .and_then(|event| self.record(kind, event, &mut listed));
                        std::future::ready(stored.map(|object| (kind, object)))
                    })
                    .boxed()
            });
        stream::select_all(watches).boxed()
    }

    fn record(
        &self,
        kind: Kind,
        event: watcher::Event<DynamicObject>,
        listed: &mut Vec<String>,
    ) -> Option<Arc<Value>> {
        let uid = |object: &Value| object.text_or_empty("/metadata/uid").to_owned();
        match event {
            watcher::Event::Apply(object) => return self.store(kind, object),
            watcher::Event::InitApply(object) => {
                listed.extend(object.metadata.uid.clone());
                return self.store(kind, object);
            }
            watcher::Event::Delete(object) => {
                self.retain(kind, |kept| Some(uid(kept)) != object.metadata.uid);
            }
            watcher::Event::Init => listed.clear(),
            watcher::Event::InitDone => self.retain(kind, |kept| listed.contains(&uid(kept))),
        }
        None
    }

    fn store(&self, kind: Kind, mut object: DynamicObject) -> Option<Arc<Value>> {
        // Nothing converts an object, so it is of the version in which it was written.
        let writers = object.metadata.managed_fields.take().unwrap_or_default();
        let mut versions = writers.into_iter().filter_map(|writer| writer.api_version);
        if let Some(api_version) = versions.find(|version| version.ends_with("/v1beta2")) {
            object.types.get_or_insert_default().api_version = api_version;
        }
        let object = Arc::new(serde_json::to_value(object).ok()?);
        self.namespace(object.text_or_empty("/metadata/namespace"))
            .send_modify(|objects| objects.insert(kind, object.clone()));
        Some(object)
    }

    fn retain(&self, kind: Kind, keep: impl Fn(&Value) -> bool) {
        for namespace in self.namespaces.lock().values() {
            namespace.send_if_modified(|objects| {
                let objects = objects.0.entry(kind).or_default();
                let before = objects.len();
                objects.retain(|_, object| keep(object));
                objects.len() < before
            });
        }
    }

    pub fn api(&self, kind: Kind, namespace: &str) -> Writer {
        let api = Api::namespaced_with(self.client.clone(), namespace, &kind.resource());
        Writer { api, kind }
    }
}

/// Writes one kind in one namespace. Changing or deleting what is already gone succeeds.
pub struct Writer {
    api: Api<DynamicObject>,
    kind: Kind,
}

impl Writer {
    pub async fn apply(self, object: Value) -> anyhow::Result<()> {
        let typed = json!({"apiVersion": self.kind.api_version(), "kind": self.kind.name});
        let object = merged(typed, object);
        let parameters = PatchParams::apply(MANAGER).force();
        self.api
            .patch(object.name(), &parameters, &Patch::Apply(&object))
            .await
            .with_context(|| format!("failed to create {} {}", self.kind.name, object.name()))?;
        Ok(())
    }

    pub async fn patch(&self, name: &str, patch: &Value) -> anyhow::Result<()> {
        let result = self
            .api
            .patch(name, &PatchParams::default(), &Patch::Merge(patch))
            .await;
        self.unless_gone(name, result)
    }

    pub async fn patch_status(&self, name: &str, status: &Value) -> anyhow::Result<()> {
        let patch = Patch::Merge(json!({"status": status}));
        let result = self
            .api
            .patch_status(name, &PatchParams::default(), &patch)
            .await;
        self.unless_gone(name, result)
    }

    pub async fn delete(&self, name: &str) -> anyhow::Result<()> {
        self.unless_gone(name, self.api.delete(name, &DeleteParams::default()).await)
    }

    /// Asks the server, for when the mirror may lag.
    pub async fn list(&self) -> anyhow::Result<Vec<Value>> {
        let list = self.api.list(&ListParams::default()).await?;
        Ok(list
            .iter()
            .map(serde_json::to_value)
            .collect::<Result<_, _>>()?)
    }

    /// Adds or removes the finalizer that Cluster API keeps on this kind.
    pub async fn hold(&self, name: &str, held: bool) -> anyhow::Result<()> {
        let ours = format!("{}.cluster.x-k8s.io", self.kind.name.to_lowercase());
        while let Some(object) = self.api.get_opt(name).await? {
            let metadata = object.metadata;
            let mut finalizers = metadata.finalizers.unwrap_or_default();
            if finalizers.contains(&ours) == held || (held && metadata.deletion_timestamp.is_some())
            {
                break;
            }
            finalizers.retain(|finalizer| *finalizer != ours);
            finalizers.extend(held.then(|| ours.clone()));
            let patch = Patch::Merge(json!({"metadata": {
                "finalizers": finalizers,
                "resourceVersion": metadata.resource_version,
            }}));
            match self.api.patch(name, &PatchParams::default(), &patch).await {
                Err(kube::Error::Api(status)) if status.is_conflict() => {}
                result => return self.unless_gone(name, result),
            }
        }
        Ok(())
    }

    fn unless_gone<T>(&self, name: &str, result: kube::Result<T>) -> anyhow::Result<()> {
        match result {
            Err(kube::Error::Api(status)) if status.is_not_found() => Ok(()),
            other => other
                .map(drop)
                .with_context(|| format!("failed to write {} {name}", self.kind.name)),
        }
    }
}
