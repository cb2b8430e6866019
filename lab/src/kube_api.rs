//! Writes to a Kubernetes API server, on behalf of the simulated parts.

use std::fmt::Debug;
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use kube::api::{DeleteParams, Patch, PatchParams, PostParams, Preconditions};
use kube::{Api, Resource};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

/// A kind of object with a Rust type.
pub trait Object: Resource + Clone + Debug + Serialize + DeserializeOwned {}

impl<K: Resource + Clone + Debug + Serialize + DeserializeOwned> Object for K {}

/// The time, as objects carry it.
pub fn now() -> String {
    format!("{:.0}", jiff::Timestamp::now())
}

/// Repeats `call` through the timeouts and dropped connections of an overloaded machine.
pub async fn persist<T, F>(call: impl FnMut() -> F) -> kube::Result<T>
where
    F: Future<Output = kube::Result<T>>,
{
    let backoff = ExponentialBuilder::new()
        .with_min_delay(Duration::from_millis(50))
        .with_max_delay(Duration::from_secs(2))
        .with_max_times(30);
    let transient = |error: &kube::Error| match error {
        kube::Error::Api(status) => status.code >= 500 || status.code == 429,
        _ => true,
    };
    call.retry(backoff).when(transient).await
}

/// Creates `object`, or gets the one that already has its name.
pub async fn create<K: Object>(api: &Api<K>, object: Value) -> anyhow::Result<K> {
    let object: K = serde_json::from_value(object)?;
    let params = PostParams::default();
    match persist(|| api.create(&params, &object)).await {
        Err(kube::Error::Api(status)) if status.code == 409 => {
            let name = object.meta().name.as_deref().unwrap_or_default();
            Ok(persist(|| api.get(name)).await?)
        }
        created => Ok(created?),
    }
}

/// Deletes the object with this `uid`, without a grace period.
pub async fn delete_now<K: Object>(
    api: &Api<K>,
    name: &str,
    uid: Option<String>,
) -> anyhow::Result<()> {
    let params = (DeleteParams::default().grace_period(0)).preconditions(Preconditions {
        uid,
        resource_version: None,
    });
    match persist(|| api.delete(name, &params)).await {
        // It is gone already, or another object has its name.
        Ok(_) | Err(kube::Error::Api(_)) => Ok(()),
        Err(error) => Err(error.into()),
    }
}

/// Merges `patch` into an object. The object may be gone or replaced, so a refusal is only logged,
/// as a kubelet would do.
pub async fn patch<K: Object>(api: &Api<K>, name: &str, patch: Value) {
    let (params, patch) = (PatchParams::default(), Patch::Merge(patch));
    if let Err(error) = persist(|| api.patch_metadata(name, &params, &patch)).await {
        tracing::debug!("{name} was not updated: {error}");
    }
}

/// The same for its status.
pub async fn patch_status<K: Object>(api: &Api<K>, name: &str, patch: Value) {
    send_status(api, name, Patch::Merge(patch)).await;
}

/// Sets some conditions of a built-in kind, and leaves those of other types alone.
pub async fn set_conditions<K: Object>(api: &Api<K>, name: &str, conditions: Value) {
    let patch = json!({"status": {"conditions": conditions}});
    send_status(api, name, Patch::Strategic(patch)).await;
}

async fn send_status<K: Object>(api: &Api<K>, name: &str, patch: Patch<Value>) {
    let params = PatchParams::default();
    if let Err(error) = persist(|| api.patch_status(name, &params, &patch)).await {
        tracing::debug!("the status of {name} was not updated: {error}");
    }
}
