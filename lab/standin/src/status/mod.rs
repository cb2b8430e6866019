//! Writes the statuses that a cluster's progress calls for, each only when it changes.

mod census;
mod conditions;
mod convert;
mod derive;

use std::collections::HashMap;

use futures::future::try_join_all;
use kubetrial_model::json::JsonExt;
use serde_json::{Value, json};

use self::conditions::stamped;
use crate::context::Context;
use crate::json::Json;
use crate::kinds::Kind;
use crate::progress::Key;

#[derive(PartialEq)]
struct Update {
    key: Key,
    /// Null, or the fields of the spec that a controller owns.
    spec: Value,
    status: Value,
}

impl Update {
    /// `status` is in the form of v1beta1.
    fn new(key: Key, v1beta2: bool, status: Value) -> Self {
        Self {
            key,
            spec: Value::Null,
            status: if v1beta2 {
                convert::to_v1beta2(status)
            } else {
                status
            },
        }
    }

    fn of(kind: Kind, object: &Value, status: Value) -> Self {
        Self::new(Key::new(kind, object.name()), object.is_v1beta2(), status)
    }
}

pub async fn publish_refusal(cx: &Context, message: &str) {
    publish_with(cx, |cluster| vec![derive::refused(cluster, message)]).await;
}

pub async fn publish(cx: &Context) {
    publish_with(cx, |cluster| {
        derive::all(cluster, &cx.objects.borrow(), &cx.progress.borrow())
    })
    .await;
}

pub async fn publish_deletion(cx: &Context) {
    publish_with(cx, |cluster| {
        vec![derive::deleting(cluster, &cx.progress.borrow())]
    })
    .await;
}

async fn publish_with(cx: &Context, derive: impl Fn(&Value) -> Vec<Update>) {
    // What was derived, and that status as written, with its times.
    let mut written = HashMap::<Key, (Update, Value)>::new();
    loop {
        let changed = cx.until(|| {
            let mut updates = derive(&*cx.cluster()?);
            updates.retain(|update| {
                written
                    .get(&update.key)
                    .is_none_or(|(last, _)| last != update)
            });
            (!updates.is_empty()).then_some(updates)
        });
        let writes = changed.await.into_iter().map(|update| {
            let last = written.get(&update.key);
            async move {
                let (api, name) = (cx.api(update.key.kind), &update.key.name);
                if last.map_or(&Value::Null, |(last, _)| &last.spec) != &update.spec {
                    api.patch(name, &json!({"spec": update.spec})).await?;
                }
                let status = stamped(
                    update.status.clone(),
                    last.map_or(&Value::Null, |(_, status)| status),
                );
                api.patch_status(name, &status).await?;
                anyhow::Ok((update.key.clone(), (update, status)))
            }
        });
        match try_join_all(writes).await {
            Ok(done) => written.extend(done),
            Err(error) => {
                cx.log_error(&cx.key(), &format!("{error:#}"));
                tokio::time::sleep(std::time::Duration::from_secs(1)).await;
            }
        }
    }
}
