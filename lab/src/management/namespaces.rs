//! Finishes the deletion of namespaces, for which the management cluster has no controller.

use std::collections::HashSet;
use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::api::core::v1::Namespace;
use kube::api::{DeleteParams, DynamicObject, ListParams, PostParams};
use kube::discovery::{Discovery, Scope, verbs};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, ResourceExt};

use crate::tasks::Tasks;

/// The pause while a finalizer holds something in the namespace.
const RETRY: Duration = Duration::from_millis(500);

pub async fn finalize_deleted(client: Client, tasks: Tasks) -> anyhow::Result<()> {
    let watch = watcher(Api::<Namespace>::all(client.clone()), Default::default());
    let mut namespaces = watch.default_backoff().applied_objects().boxed();
    let mut seen = HashSet::new();
    while let Some(namespace) = namespaces.next().await {
        let Ok(namespace) = namespace else { continue };
        if namespace.metadata.deletion_timestamp.is_none() || !seen.insert(namespace.uid()) {
            continue;
        }
        let (client, name) = (client.clone(), namespace.name_any());
        tasks.spawn("the namespace controller", async move {
            while !matches!(finalize(&client, &name).await, Ok(true)) {
                tokio::time::sleep(RETRY).await;
            }
            Ok(())
        });
    }
    anyhow::bail!("its watch ended")
}

/// Deletes a namespace's contents and, if nothing is left, lets it go. Says whether it did.
async fn finalize(client: &Client, name: &str) -> kube::Result<bool> {
    // That group is another view of the core Events.
    let discovery = Discovery::new(client.clone()).exclude(&["events.k8s.io"]);
    let discovery = discovery.run().await?;
    let kinds = discovery
        .groups()
        .flat_map(|group| group.resources_by_stability());
    let mut empty = true;
    for (kind, abilities) in kinds.collect::<Vec<_>>() {
        if abilities.scope == Scope::Namespaced && abilities.supports_operation(verbs::LIST) {
            empty &= clear(&Api::namespaced_with(client.clone(), name, &kind)).await?;
        }
    }
    let namespaces = Api::<Namespace>::all(client.clone());
    if empty && let Some(mut namespace) = namespaces.get_opt(name).await? {
        namespace.spec = None;
        let params = PostParams::default();
        (namespaces.replace_subresource("finalize", name, &params, &namespace)).await?;
    }
    Ok(empty)
}

/// Deletes every object, and says whether they are all gone.
async fn clear(api: &Api<DynamicObject>) -> kube::Result<bool> {
    let mut gone = true;
    for object in api.list_metadata(&ListParams::default()).await? {
        let at_once = DeleteParams::background().grace_period(0);
        api.delete_opt(&object.name_any(), &at_once).await?;
        gone &= object.finalizers().is_empty();
    }
    Ok(gone)
}
