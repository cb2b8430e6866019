//! Reads the state of a cluster's resources. Concurrent waits share the reads.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures::future::{try_join, try_join_all};
use kubetrial_model::json::JsonExt;
use kubetrial_model::{ArmId, ArmState};
use serde_json::Value;
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::{Arm, api_version};
use crate::Result;

const LISTS: [&str; 7] = [
    "Microsoft.Network/loadBalancers",
    "Microsoft.Network/publicIPAddresses",
    "Microsoft.Network/networkSecurityGroups",
    "Microsoft.Network/virtualNetworks",
    "Microsoft.Network/networkInterfaces",
    "Microsoft.Compute/virtualMachines",
    "Microsoft.Compute/virtualMachineScaleSets",
];

/// One resource group, and what its resources use in other groups.
pub struct GroupView {
    pub id: ArmId,
    /// The latest state, and when reading it began.
    latest: Mutex<Option<(Instant, Arc<ArmState>)>>,
}

impl GroupView {
    pub fn new(id: ArmId) -> Self {
        Self {
            id,
            latest: Mutex::default(),
        }
    }

    /// The state, read no earlier than `since`.
    pub async fn read(&self, arm: &Arm, since: Instant) -> Result<Arc<ArmState>> {
        let mut latest = self.latest.lock().await;
        if let Some((_, state)) = latest.as_ref().filter(|(began, _)| *began >= since) {
            return Ok(state.clone());
        }
        let began = Instant::now();
        let state = Arc::new(self.fetch(arm).await?);
        *latest = Some((began, state.clone()));
        Ok(state)
    }

    async fn fetch(&self, arm: &Arm) -> Result<ArmState> {
        let list = |path: String| arm.list(arm.url(&path, api_version(&path)));
        let with_children = |kind: &'static str| async move {
            let mut resources = list(format!("{}/providers/{kind}", self.id)).await?;
            if kind.ends_with("ScaleSets") {
                // The machines and NICs of a Flexible scale set are among the group's own.
                let ids = resources
                    .iter()
                    .filter(|set| !set.is("/properties/orchestrationMode", "Flexible"))
                    .filter_map(|scale_set| scale_set.text("/id"));
                let children = ids.map(|id| {
                    try_join(
                        list(format!("{id}/virtualMachines")),
                        list(format!("{id}/networkInterfaces")),
                    )
                });
                let children = try_join_all(children).await?;
                resources.extend(
                    children
                        .into_iter()
                        .flat_map(|(instances, nics)| instances.into_iter().chain(nics)),
                );
            }
            Result::<_>::Ok(resources)
        };
        let mut resources: Vec<Value> = try_join_all(LISTS.map(with_children))
            .await?
            .into_iter()
            .flatten()
            .collect();
        // A NIC leads to a virtual network elsewhere, and that to its security groups.
        let mut visited = BTreeSet::new();
        loop {
            let elsewhere = resources
                .iter()
                .flat_map(references)
                .filter(|id| !id.is_within(&self.id));
            let wanted: Vec<ArmId> = elsewhere.filter(|id| visited.insert(id.clone())).collect();
            if wanted.is_empty() {
                return Ok(ArmState::new(resources));
            }
            resources.extend(
                try_join_all(wanted.iter().map(|id| arm.get(arm.url_of(id))))
                    .await?
                    .into_iter()
                    .flatten(),
            );
        }
    }
}

/// The resources on the packet path that `resource` refers to.
fn references(resource: &Value) -> impl Iterator<Item = ArmId> + '_ {
    let children = [
        "/properties/ipConfigurations",
        "/properties/frontendIPConfigurations",
        "/properties/subnets",
    ];
    let holders = children
        .into_iter()
        .flat_map(|pointer| resource.items(pointer))
        .chain([resource]);
    let pointers = [
        "/properties/subnet/id",
        "/properties/publicIPAddress/id",
        "/properties/networkSecurityGroup/id",
    ];
    holders
        .flat_map(move |holder| pointers.map(|pointer| holder.arm_id(pointer)))
        .flatten()
        .map(|id| id.parent().unwrap_or(id))
}
