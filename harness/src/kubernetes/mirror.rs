//! A local copy of one kind of object, kept current by a watch that outlives its connections.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use kube::Api;
use kube::api::DynamicObject;
use kube::runtime::watcher;
use kubetrial_model::json::JsonExt;
use kubetrial_model::kube_state::namespace_of;
use serde_json::Value;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use super::{Contact, Kind, Kube};
use crate::http::pauses;
use crate::{Error, Result};

/// Which objects of a kind to mirror. Empty fields select all.
#[derive(Clone, Copy, Default)]
pub struct Selection<'a> {
    pub namespace: &'a str,
    pub labels: &'a str,
}

type Key = (String, String);

#[derive(Default)]
pub struct Contents {
    objects: BTreeMap<Key, Arc<Value>>,
    listed: bool,
    /// Why the copy may be out of date.
    trouble: Option<String>,
}

/// The watch ends when the last clone is dropped.
#[derive(Clone)]
pub struct Mirror {
    pub contact: Contact,
    contents: watch::Receiver<Contents>,
    _watch: Arc<AbortOnDropHandle<()>>,
}

impl Mirror {
    pub fn start(kube: &Kube, kind: Kind, selection: Selection) -> Self {
        Self::observed(kube, kind, selection, |_| {})
    }

    /// Also shows `observer` each version of each object, before any waiter sees it.
    pub fn observed(
        kube: &Kube,
        kind: Kind,
        selection: Selection,
        observer: impl FnMut(&Value) + Send + 'static,
    ) -> Self {
        let api = match selection.namespace {
            "" => Api::all_with(kube.client.clone(), &kind.resource),
            namespace => Api::namespaced_with(kube.client.clone(), namespace, &kind.resource),
        };
        let config = watcher::Config {
            label_selector: Some(selection.labels.to_owned()).filter(|labels| !labels.is_empty()),
            ..watcher::Config::default()
        };
        let (sender, contents) = watch::channel(Contents::default());
        let task = tokio::spawn(follow(api, config, kind, sender, observer));
        Self {
            contact: kube.contact.clone(),
            contents,
            _watch: Arc::new(AbortOnDropHandle::new(task)),
        }
    }

    /// Resolves on every change from now on.
    pub fn changes(&self) -> watch::Receiver<Contents> {
        let mut changes = self.contents.clone();
        changes.mark_unchanged();
        changes
    }

    /// Fails until the first list has arrived, and while listing again fails.
    pub fn current(&self) -> Result<&Self> {
        let contents = self.contents.borrow();
        match &contents.trouble {
            Some(trouble) => Err(Error::new(format!("cannot watch the cluster: {trouble}"))),
            None if contents.listed => Ok(self),
            None => Err(Error::new("the API server has not answered yet")),
        }
    }

    pub fn get(&self, namespace: &str, name: &str) -> Option<Arc<Value>> {
        self.contents
            .borrow()
            .objects
            .get(&(namespace.to_owned(), name.to_owned()))
            .cloned()
    }

    pub fn all(&self) -> Vec<Arc<Value>> {
        self.contents.borrow().objects.values().cloned().collect()
    }

    pub fn within(&self, namespace: &str) -> Vec<Arc<Value>> {
        let contents = self.contents.borrow();
        let from = contents
            .objects
            .range((namespace.to_owned(), String::new())..);
        from.take_while(|((found, _), _)| found == namespace)
            .map(|(_, object)| object.clone())
            .collect()
    }
}

/// Never resolves without a watch, or once that has ended.
pub async fn changed(watch: Option<&mut watch::Receiver<Contents>>) {
    if let Some(watch) = watch
        && watch.changed().await.is_ok()
    {
        return;
    }
    std::future::pending().await
}

async fn follow(
    api: Api<DynamicObject>,
    config: watcher::Config,
    kind: Kind,
    sender: watch::Sender<Contents>,
    mut observer: impl FnMut(&Value),
) {
    let fresh_pauses = || pauses(Duration::from_millis(50), Duration::from_secs(5));
    let mut backoff = fresh_pauses();
    let mut relisted = BTreeSet::new();
    let mut events = watcher(api, config).boxed();
    let convert = |DynamicObject {
                       mut metadata,
                       mut data,
                       ..
                   }: DynamicObject| {
        metadata.managed_fields = None;
        if let Some(fields) = data.as_object_mut() {
            fields.shift_insert(
                0,
                "metadata".into(),
                serde_json::to_value(metadata).unwrap_or_default(),
            );
        }
        let object = kind.tidy(data);
        (
            (namespace_of(&object).to_owned(), object.name().to_owned()),
            Arc::new(object),
        )
    };
    while let Some(event) = events.next().await {
        match event {
            Ok(watcher::Event::Init) => relisted.clear(),
            Ok(watcher::Event::InitApply(object)) => {
                let (key, object) = convert(object);
                observer(&object);
                relisted.insert(key.clone());
                sender.send_modify(|contents| drop(contents.objects.insert(key, object)));
            }
            Ok(watcher::Event::InitDone) => {
                backoff = fresh_pauses();
                sender.send_modify(|contents| {
                    contents.objects.retain(|key, _| relisted.contains(key));
                    (contents.listed, contents.trouble) = (true, None);
                });
            }
            Ok(watcher::Event::Apply(object)) => {
                backoff = fresh_pauses();
                let (key, object) = convert(object);
                observer(&object);
                sender.send_modify(|contents| drop(contents.objects.insert(key, object)));
            }
            Ok(watcher::Event::Delete(object)) => {
                sender.send_modify(|contents| drop(contents.objects.remove(&convert(object).0)))
            }
            Err(cause) => {
                tracing::debug!(kind = kind.name, "the watch broke: {cause}");
                // A resumed watch is silent until something changes, so nothing would clear its error.
                if matches!(cause, watcher::Error::InitialListFailed(_)) {
                    sender.send_modify(|contents| {
                        contents.trouble = Some(crate::error::with_causes(&cause))
                    });
                }
                tokio::time::sleep(backoff.next().unwrap_or_default()).await;
            }
        }
    }
}
