//! Writes the statuses that a cluster's progress calls for, each only when it changes.

mod derive;

use std::collections::HashMap;

use futures::future::try_join_all;
use serde_json::{Value, json};

use self::derive::{Update, condition};
use crate::context::Context;
use crate::json::{Json, merged};
use crate::progress::{Key, Problem};
use crate::report::now;

pub fn refused(message: &str) -> Value {
    let problem = Problem {
        severity: "Error",
        reason: "Unsupported",
        message: message.to_owned(),
    };
    let status = json!({
        "phase": "Failed",
        "failureReason": "InvalidConfiguration",
        "failureMessage": message,
        "conditions": [condition("Ready", Some(&problem))],
    });
    stamped(&status, &Value::Null)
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
                    &update.status,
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

/// Dates each condition from when its status last changed.
fn stamped(status: &Value, before: &Value) -> Value {
    let conditions = status.items("/conditions").iter().map(|condition| {
        let same =
            |old: &&Value| old["type"] == condition["type"] && old["status"] == condition["status"];
        let since = before.items("/conditions").iter().find(same);
        let since = since.map_or_else(now, |old| old.text("/lastTransitionTime").to_owned());
        merged(condition.clone(), json!({"lastTransitionTime": since}))
    });
    merged(
        status.clone(),
        json!({"conditions": conditions.collect::<Value>()}),
    )
}
