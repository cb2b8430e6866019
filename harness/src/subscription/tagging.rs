//! Tags a new resource group where the template gives no way to, as with a ClusterClass.

use http::Method;
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;

use crate::Result;
use crate::azure::Arm;
use crate::run::record::creator_of;
use crate::settings::{Timeouts, Wait};

/// Tags `group` once it exists, until dropped: a controller's next write may take the tags off again.
pub(crate) fn keep_tagged(
    arm: &Arm,
    group: &str,
    tags: Value,
    timeouts: &Timeouts,
) -> AbortOnDropHandle<()> {
    let (arm, group, pause) = (
        arm.counting_anew(),
        group.to_owned(),
        timeouts.of(Wait::Poll),
    );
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
