//! The scale set of a MachinePool.
//!
//! Its network profile is written once, because the cloud provider keeps its backend pools there.

use std::time::Duration;

use anyhow::Context as _;
use futures::future::join;
use kubetrial_model::json::JsonExt;
use parking_lot::Mutex;
use reqwest::Method;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout_at};

use crate::bootstrap::Step;
use crate::cluster::Site;
use crate::compute::{custom_data_of_scale_set, is_flexible, is_windows};
use crate::group::{Group, Recipe};
use crate::json::{Json, merged};
use crate::network::layout::Resource;
use crate::network::spec::Role;
use crate::progress::Member;
use crate::{Fault, kinds, names, teardown};

/// Azure sends no events, so a scale set is read this often while it may change on its own.
const MOVING: Duration = Duration::from_millis(400);
const SETTLED: Duration = Duration::from_secs(30);

/// Returns once the pool is deleted and its scale set is gone.
pub async fn keep(site: &Site<'_>, group: &Group) {
    let cx = site.cx;
    let subject = &group.infrastructure();
    let deleted = || cx.until(|| group.current(cx).is_none().then_some(()));
    let pool = tokio::select! {
        pool = Pool::prepare(site, group) => pool,
        () = deleted() => return,
    };
    cx.log_info(subject, "Reconciling AzureMachinePool");
    tokio::select! {
        _ = join(pool.maintain(), pool.patch_forever()) => {}
        () = deleted() => {}
    }
    cx.log_info(subject, "Handling deleted AzureMachinePool");
    cx.in_flight.landed().await;
    cx.persist(subject, || async {
        site.cloud.arm.delete(&pool.scale_set.id).await?;
        pool.publish(&[]).await?;
        teardown::delete_parts(cx, group).await
    })
    .await;
}

struct Pool<'a> {
    site: &'a Site<'a>,
    group: &'a Group,
    windows: bool,
    newest_first: bool,
    scale_set: Resource,
    recipe: Recipe,
    /// Why the last write failed. Azure says so only once, in the operation's result.
    failure: Mutex<Option<String>>,
}

fn capacity(scale_set: &Value) -> usize {
    let capacity = scale_set.at("/sku/capacity").as_u64();
    capacity
        .and_then(|capacity| capacity.try_into().ok())
        .unwrap_or_default()
}

impl<'a> Pool<'a> {
    async fn prepare(site: &'a Site<'a>, group: &'a Group) -> Self {
        let cx = site.cx;
        let prepared = site.prepare(group, Step::JoinWorker).await;
        let zones = group
            .object
            .items("/spec/failureDomains")
            .iter()
            .filter_map(Value::as_str);
        let zones = zones.map(str::to_owned).collect();
        let blueprint = prepared.blueprint(&site.cloud.layout, Role::Node, zones);
        let machine = &prepared.recipe.machine;
        let windows = is_windows(machine);
        let name = names::scale_set(&group.infrastructure().name, windows);
        Self {
            scale_set: blueprint.scale_set(&name, group.replicas(), &cx.shared.config.faults),
            newest_first: machine.text("/strategy/rollingUpdate/deletePolicy") == Some("Newest"),
            failure: Mutex::default(),
            recipe: prepared.recipe,
            site,
            group,
            windows,
        }
    }

    /// The replicas that the pool asks for, and whether Azure's capacity overrules them.
    fn wish(&self) -> (usize, bool) {
        let group = self
            .group
            .current(self.site.cx)
            .unwrap_or_else(|| self.group.clone());
        (group.replicas(), group.follows_azure())
    }

    async fn maintain(&self) {
        let cx = self.site.cx;
        let joined = || {
            let progress = cx.progress.borrow();
            let members = progress.members(&self.group.key).iter();
            members
                .filter(|member| progress.node(member).is_some())
                .count()
        };
        loop {
            let wish = self.wish();
            let settled = cx
                .persist(&self.group.infrastructure(), || self.pass())
                .await;
            // A Node that vanishes hints that its instance was deleted behind our back.
            let mut before = joined();
            let changed = cx.until(|| {
                let lost = std::mem::replace(&mut before, joined()) > before;
                (lost || self.wish() != wish).then_some(())
            });
            let _ = tokio::time::timeout(if settled { SETTLED } else { MOVING }, changed).await;
        }
    }

    /// Brings Azure and the pool into step, and says whether they will stay so.
    async fn pass(&self) -> anyhow::Result<bool> {
        let Site { cx, cloud, .. } = self.site;
        let (replicas, follows_azure) = self.wish();
        let existing = cloud.arm.get(&self.scale_set.id).await?;
        let wanted = existing
            .as_ref()
            .filter(|_| follows_azure)
            .map_or(replicas, capacity);
        if wanted != replicas {
            let patch = json!({"spec": {"replicas": wanted}});
            cx.api(kinds::POOL)
                .patch(&self.group.key.name, &patch)
                .await?;
        }
        let written = self.resize(existing.as_ref(), wanted).await;
        match &written {
            Ok(false) => {}
            Ok(true) => *self.failure.lock() = None,
            Err(error) => *self.failure.lock() = Some(format!("{error:#}")),
        }
        // Instances of a failed write are published too: their logs hold the cause.
        let listed = async {
            let instances = self.instances().await?;
            self.publish(&instances).await?;
            anyhow::Ok(
                instances.len() == wanted && instances.iter().all(|member| member.provisioned),
            )
        };
        let listed = listed.await;
        written?;
        let sound = listed?;
        let mut failure = self.failure.lock();
        match &*failure {
            Some(failure) if !sound => anyhow::bail!("{failure}"),
            _ => *failure = None,
        }
        Ok(sound && !follows_azure)
    }

    /// Returns whether anything had to be written.
    async fn resize(&self, existing: Option<&Value>, wanted: usize) -> anyhow::Result<bool> {
        let (arm, id) = (&self.site.cloud.arm, &self.scale_set.id);
        let size = json!({"sku": {"capacity": wanted}});
        let Some(existing) = existing else {
            let body = merged(self.scale_set.body.clone(), size);
            arm.write(Method::PUT, id, &body).await?;
            return Ok(true);
        };
        if let excess @ 1.. = capacity(existing).saturating_sub(wanted) {
            let mut instances = self.instances().await?;
            if self.newest_first {
                instances.reverse();
            }
            for instance in instances
                .iter()
                .take(excess.min(instances.len().saturating_sub(wanted)))
            {
                arm.delete(&format!("{}/{}", self.machines(), instance.name))
                    .await?;
            }
            if instances.len() >= capacity(existing) {
                return Ok(true);
            }
        }
        if capacity(existing) != wanted {
            let body = merged(self.refreshed()?, size);
            arm.write(Method::PUT, id, &body).await?;
        }
        Ok(capacity(existing) != wanted)
    }

    /// The model with a new join token. Cluster API makes one every few minutes, and CAPZ writes
    /// it when it adds instances; here each such write has one.
    fn refreshed(&self) -> anyhow::Result<Value> {
        let custom_data = self
            .site
            .custom_data(self.group, Step::JoinWorker, &self.recipe)?;
        let model = merged(
            self.scale_set.body.clone(),
            custom_data_of_scale_set(&custom_data),
        );
        let kept = json!({"properties": {"virtualMachineProfile": {"networkProfile": null}}});
        Ok(merged(model, kept))
    }

    /// The collection that holds its machines. Those of a Flexible scale set are ordinary VMs.
    fn machines(&self) -> String {
        let id = self.scale_set.id.as_str();
        let holder = match id.rsplit_once("/virtualMachineScaleSets/") {
            Some((provider, _)) if is_flexible(&self.recipe.machine) => provider,
            _ => id,
        };
        format!("{holder}/virtualMachines")
    }

    /// Oldest first, each named as in that collection.
    async fn instances(&self) -> anyhow::Result<Vec<Member>> {
        let collection = self.machines();
        let listed = self.site.cloud.arm.list(&collection).await;
        let mut instances = listed.context("failed to list the scale set's instances")?;
        let name = if is_flexible(&self.recipe.machine) {
            instances
                .retain(|vm| vm.is("/properties/virtualMachineScaleSet/id", &self.scale_set.id));
            instances.sort_by_cached_key(|vm| {
                vm.text_or_empty("/properties/timeCreated")
                    .parse::<jiff::Timestamp>()
                    .ok()
            });
            "/name"
        } else {
            instances
                .sort_by_key(|instance| instance.text_or_empty("/instanceId").parse::<u64>().ok());
            "/instanceId"
        };
        let member = |instance: &Value| Member {
            name: instance.text_or_empty(name).to_owned(),
            provider_id: names::provider_id(&format!(
                "{collection}/{}",
                instance.text_or_empty(name)
            )),
            provisioned: matches!(
                instance.text_or_empty("/properties/provisioningState"),
                "Succeeded" | "Updating"
            ),
        };
        Ok(instances.iter().map(member).collect())
    }

    /// Records the instances, after deleting the Nodes of those that have gone.
    async fn publish(&self, instances: &[Member]) -> anyhow::Result<()> {
        let Site { cx, nodes, .. } = self.site;
        let key = &self.group.key;
        let known = cx.progress.borrow().members(key).to_vec();
        let leaves_nodes = self.windows && cx.has(Fault::VmssOverprovision);
        let deadline = Instant::now() + SETTLED;
        for member in &known {
            if !leaves_nodes
                && instances
                    .iter()
                    .all(|instance| instance.name != member.name)
            {
                // CAPZ learns of an autoscaler's scale-in only on a later pass, so the cloud
                // provider may be the first to delete the Node.
                if self.wish().1 {
                    let gone = || cx.progress.borrow().node(member).is_none().then_some(());
                    let _ = timeout_at(deadline, cx.until(gone)).await;
                }
                nodes.retire(cx, member).await?;
            }
        }
        cx.progress.send_if_modified(|progress| {
            progress
                .members
                .insert(key.clone(), instances.to_vec())
                .as_deref()
                != Some(instances)
        });
        Ok(())
    }

    /// [`Fault::VmssPatchLoop`]: a fresh password makes the model differ on every pass.
    async fn patch_forever(&self) {
        let Site { cx, cloud, .. } = self.site;
        if !(self.windows && cx.has(Fault::VmssPatchLoop)) {
            return;
        }
        cx.until(|| {
            cx.progress
                .borrow()
                .members
                .contains_key(&self.group.key)
                .then_some(())
        })
        .await;
        let (subject, id) = (self.group.infrastructure(), &self.scale_set.id);
        let group = &cloud.layout.spec.resource_group;
        let name = id.rsplit('/').next().unwrap_or_default();
        let not_done = format!(
            "failed to reconcile AzureMachinePool: failed to get VMSS {name} after create or \
             update: operation type PATCH on Azure resource {group}/{name} is not done"
        );
        loop {
            cx.log_info(&subject, "Reconciling AzureMachinePool");
            let profile = json!({"osProfile": {"adminPassword": names::admin_password()}});
            let patch = json!({"properties": {"virtualMachineProfile": profile}});
            let patched = async {
                let operation = cloud.arm.begin(Method::PATCH, id, &patch).await?;
                if operation.is_pending() {
                    cx.log_error(&subject, &not_done);
                }
                cloud.arm.finish(operation).await
            };
            if let Err(error) = patched.await {
                cx.log_error(
                    &subject,
                    &format!("failed to reconcile AzureMachinePool: {error:#}"),
                );
            }
            sleep(Duration::from_millis(250)).await;
        }
    }
}
