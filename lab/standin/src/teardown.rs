//! Deleting a cluster: first Azure, then the objects that a garbage collector would remove.

use std::sync::Arc;

use futures::future::{join, try_join_all};
use kubetrial_model::json::JsonExt;
use serde_json::{Value, json};

use crate::cluster::infrastructure;
use crate::context::{CLUSTER_LABEL, Context};
use crate::group::{self, Group};
use crate::json::Json;
use crate::network::Cloud;
use crate::{kinds, status};

pub async fn delete(cx: &Context, cluster: &Value, cloud: Option<&Cloud>) {
    let (key, api) = (cx.key(), cx.api(kinds::CLUSTER));
    cx.log_info(&key, "Reconciling Cluster delete");
    cx.in_flight.landed().await;
    cx.progress
        .send_modify(|progress| progress.problems.clear());
    let work = async {
        let deleting = json!({"phase": "Deleting"});
        let azure = async {
            if let Some(cloud) = cloud {
                cx.persist(&infrastructure(cluster), || cloud.delete())
                    .await;
            }
        };
        join(
            cx.persist(&key, || api.patch_status(&cx.name, &deleting)),
            azure,
        )
        .await;
        cx.persist(&key, || delete_objects(cx, cluster)).await;
        cx.persist(&key, || api.hold(&cx.name, false)).await;
    };
    tokio::select! {
        () = work => cx.log_info(&key, "Cluster deleted"),
        () = status::publish_deletion(cx) => {}
    }
}

/// Lists from the server, since the mirror may not have the newest objects yet.
async fn delete_objects(cx: &Context, cluster: &Value) -> anyhow::Result<()> {
    let groups = group::KINDS.map(|kind| async move {
        let api = cx.api(kind);
        for object in api.list().await? {
            let group = Group::new(kind, Arc::new(object));
            if group.belongs_to(cluster) {
                delete_parts(cx, &group).await?;
                api.delete(&group.key.name).await?;
                api.hold(&group.key.name, false).await?;
            }
        }
        anyhow::Ok(())
    });
    let dependents = [
        kinds::MACHINE,
        kinds::AZURE_MACHINE,
        kinds::HEALTH_CHECK,
        kinds::SECRET,
    ]
    .map(|kind| async move {
        let api = cx.api(kind);
        for object in api.list().await? {
            let owners = [
                &object["metadata"]["labels"][CLUSTER_LABEL],
                &object["spec"]["clusterName"],
            ];
            if owners.iter().any(|owner| **owner == *cx.name) {
                api.delete(object.name()).await?;
            }
        }
        anyhow::Ok(())
    });
    tokio::try_join!(try_join_all(groups), try_join_all(dependents))?;
    let key = infrastructure(cluster);
    if cluster.text_or_empty("/spec/infrastructureRef/kind") == key.kind.name {
        cx.api(key.kind).delete(&key.name).await?;
    }
    Ok(())
}

/// Deletes the objects that a group refers to.
pub async fn delete_parts(cx: &Context, group: &Group) -> anyhow::Result<()> {
    for key in [group.infrastructure(), group.kubeadm()] {
        if key != group.key && !key.name.is_empty() {
            cx.api(key.kind).delete(&key.name).await?;
        }
    }
    Ok(())
}
