//! The tags that say whose a resource group is.

use http::Method;
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;

use crate::Result;
use crate::azure::{Arm, Group};
use crate::cluster::owned_tag;
use crate::context::record::creator_of;
use crate::settings::{Timeouts, Wait};

/// For a template that gives no way to tag its group, as with a ClusterClass.
/// Tags `group` once it exists, until dropped: a controller's next write may take the tags off again.
pub fn keep_tagged(
    arm: &Arm,
    group: &str,
    tags: Value,
    timeouts: &Timeouts,
) -> AbortOnDropHandle<()> {
    let (arm, group, pause) = (arm.clone(), group.to_owned(), timeouts.of(Wait::Poll));
    AbortOnDropHandle::new(tokio::spawn(async move {
        loop {
            if let Err(error) = tag(&arm, &group, &tags).await {
                tracing::warn!("cannot tag resource group {group}: {error}");
            }
            tokio::time::sleep(pause).await;
        }
    }))
}

async fn tag(arm: &Arm, name: &str, tags: &Value) -> Result {
    let group = arm.group(name).await?;
    if group.is_some_and(|group| creator_of(&group).is_none()) {
        let id = arm.group_id(name);
        let path = format!("{id}/providers/Microsoft.Resources/tags/default");
        let change = json!({"operation": "Merge", "properties": {"tags": tags}});
        arm.write(Method::PATCH, arm.url(&path, "2021-04-01"), Some(&change))
            .await?;
    }
    Ok(())
}

/// Fails if CAPZ would take an existing `group` for that of a new `cluster`.
pub fn check_group_is_free(group: Option<&Group>, cluster: &str) -> Result {
    let owned = group.filter(|group| group.tag(&owned_tag(cluster)) == Some("owned"));
    owned.map_or(Ok(()), |group| {
        Err(crate::Error::new(format!(
            "resource group {} exists and is tagged as owned by a cluster called {cluster}, so CAPZ would delete it; choose another cluster name or group",
            group.name
        )))
    })
}
