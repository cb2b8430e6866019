//! Reads the state of a cluster's resources. Concurrent waits share the reads.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures::future::try_join_all;
use kubetrial_model::arm::{KINDS, Kind};
use kubetrial_model::json::JsonExt;
use kubetrial_model::{ArmId, ArmState};
use serde_json::Value;
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::{Arm, api_version};
use crate::Result;

/// One resource group, and what its resources use in other groups.
pub struct GroupView {
    pub id: ArmId,
    /// Further groups, all of whose resources are read.
    others: parking_lot::Mutex<BTreeSet<ArmId>>,
    /// The latest state, and when reading it began.
    latest: Mutex<Option<(Instant, Arc<ArmState>)>>,
}

impl GroupView {
    pub fn new(id: ArmId) -> Self {
        Self {
            id,
            others: Default::default(),
            latest: Mutex::default(),
        }
    }

    /// Reads the group `name` too from now on. One that does not exist counts as empty.
    pub fn include(&self, name: &str) {
        let id = ArmId::of_group(self.id.subscription(), name);
        if id != self.id {
            self.others.lock().insert(id);
        }
    }

    /// Stops reading a group that is gone.
    pub fn exclude(&self, group: &ArmId) {
        self.others.lock().remove(group);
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
        let with_children = |group: ArmId, kind: &'static Kind| async move {
            let path = format!("{group}/providers/{}/{}", kind.namespace, kind.name);
            let mut resources = list(path).await?;
            let below = || KINDS.iter().filter_map(|child| child.listed_in(kind));
            // The machines and NICs of a Flexible scale set are among the group's own.
            let paths: Vec<String> = (resources.iter())
                .filter(|parent| !parent.is("/properties/orchestrationMode", "Flexible"))
                .filter_map(|parent| parent.text("/id"))
                .flat_map(|id| below().map(move |segment| format!("{id}/{segment}")))
                .collect();
            let children = try_join_all(paths.into_iter().map(list)).await?;
            resources.extend(children.into_iter().flatten());
            Result::<_>::Ok(resources)
        };
        let mut groups = self.others.lock().clone();
        groups.insert(self.id.clone());
        let mut lists = Vec::new();
        for kind in KINDS.iter().filter(|kind| kind.is_top_level()) {
            lists.extend(
                groups
                    .iter()
                    .map(|group| with_children(group.clone(), kind)),
            );
        }
        let mut resources: Vec<Value> = try_join_all(lists).await?.into_iter().flatten().collect();
        // A NIC leads to a virtual network elsewhere, and that to its security groups.
        let mut visited = BTreeSet::new();
        loop {
            let elsewhere = resources
                .iter()
                .flat_map(references)
                .filter(|id| !groups.iter().any(|group| id.is_within(group)));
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
