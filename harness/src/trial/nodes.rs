//! Pools and their Nodes.

use std::collections::{BTreeMap, BTreeSet};

use http::Method;
use kubetrial_model::json::JsonExt;
use kubetrial_model::kube_state::{has_condition, machine_of};
use kubetrial_model::topology::{MAX_REPLICAS, Pool, PoolKind};
use kubetrial_model::{ArmId, ArmState};
use serde_json::json;
use tokio::time::Instant;

use super::{Service, Trial, Undo};
use crate::cluster::{Objects, Provider};
use crate::collect::Boots;
use crate::settings::Wait;
use crate::{Error, Result, ensure};

/// With this annotation, Cluster API follows a scale set's capacity instead of setting it.
const MANAGED_BY: &str = "cluster.x-k8s.io/replicas-managed-by";

impl Trial {
    /// Scales a pool through Cluster API and waits for its Nodes. It is scaled back afterwards.
    pub async fn scale(&self, pool: &str, replicas: u32) -> Result {
        self.step(format!("scale pool {pool} to {replicas}"));
        self.prepare_to_scale(pool, replicas)?;
        self.set_replicas(pool, replicas).await
    }

    /// Sets a scale set's capacity in ARM, as an autoscaler does, and does not wait for its Nodes.
    pub async fn autoscale(&self, pool: &str, capacity: u32) -> Result {
        self.step(format!(
            "set the capacity of pool {pool} to {capacity} in ARM"
        ));
        let ((arm, _), objects) = (self.azure()?, self.objects()?);
        let (object, path) = objects.pool(PoolKind::ScaleSet, pool)?;
        let instance = object
            .text("/spec/providerIDList/0")
            .and_then(ArmId::from_provider_id);
        let scale_set = instance
            .and_then(|instance| instance.parent())
            .ok_or_else(|| {
                Error::new(format!(
                    "pool {pool} has no instance by which to find its scale set"
                ))
            })?;
        self.prepare_to_scale(pool, capacity)?;
        let known = instances_of(&*self.arm().await?, &scale_set);
        self.0.ledger.lock().undo.push(Undo::Autoscale {
            scale_set: scale_set.clone(),
            known,
        });
        objects
            .kube
            .merge(
                &path,
                &json!({"metadata": {"annotations": {MANAGED_BY: "kubetrial"}}}),
            )
            .await?;
        self.expect_replicas(pool, capacity);
        arm.write(
            Method::PATCH,
            arm.url_of(&scale_set),
            Some(&json!({"sku": {"capacity": capacity}})),
        )
        .await
        .map(drop)
    }

    /// Deletes the instances that are not `known` and get no Node within the grace period. CAPZ
    /// renews a scale set's join token only when it adds an instance itself, so an autoscaler's
    /// may never join, and CAPZ would not remove it either.
    pub(super) async fn remove_unjoined(&self, scale_set: &ArmId, known: &[ArmId]) -> Result {
        let nodes = &self.workload().nodes;
        let mut added = instances_of(&*self.arm().await?, scale_set);
        added.retain(|instance| !known.contains(instance));
        let unjoined = || {
            let joined: Vec<ArmId> = nodes
                .all()
                .iter()
                .filter_map(|node| machine_of(node))
                .collect();
            Vec::from_iter(added.iter().filter(|instance| !joined.contains(instance)))
        };
        let waiting = self.waiting(Wait::Grace, "the autoscaled instances to join");
        let joining = waiting.watching(nodes).until_seen(|| {
            ensure!(unjoined().is_empty(), "not all have a Node");
            Ok(())
        });
        if joining.await.is_err() {
            for instance in unjoined() {
                self.step(format!(
                    "clean up: delete {}, which has no Node",
                    instance.short()
                ));
                self.remove_resource(instance).await?;
            }
        }
        Ok(())
    }

    /// Has CAPZ go over a scale set's pool once more with nothing to change, and waits until it has.
    pub async fn resync_pool(&self, pool: &str) -> Result {
        let (management, since) = (self.0.cluster.management.as_ref(), Instant::now());
        let objects = match (management, self.objects()) {
            (Some(management), Ok(objects)) if !management.is_stand_in().await => objects,
            _ => {
                self.skip_check(
                    "a pass of CAPZ with nothing to change: no real CAPZ is at hand".into(),
                );
                return Ok(());
            }
        };
        let (object, _) = objects.pool(PoolKind::ScaleSet, pool)?;
        let reference = &object["spec"]["template"]["spec"]["infrastructureRef"];
        let (machines, path) = objects.follow(reference).await?;
        if !machines.is("/kind", "AzureMachinePool") {
            return Ok(());
        }
        // The change starts a pass, and CAPZ fills the field in again as the pass ends.
        let forget = json!({"status": {"provisioningState": null}});
        objects
            .kube
            .merge(&format!("{path}/status"), &forget)
            .await?;
        let passed = || async {
            let machines = objects.kube.get(&path).await?.unwrap_or_default();
            let state = machines.text("/status/provisioningState");
            ensure!(state.is_some(), "its status has no provisioningState yet");
            Ok(())
        };
        let what = format!("CAPZ to go over pool {pool}");
        let waiting = objects.waiting(&self.0.timeouts, Wait::ArmOperation, what, Some(since));
        waiting.polling().until(passed).await
    }

    /// Expects Nodes, machines in ARM and the pools' replicas to match one to one, by name too, and
    /// no Node to have come and gone unbidden since provisioning.
    pub async fn expect_nodes_match(&self) -> Result {
        let matching = || async {
            self.nodes_match(&*self.arm().await?)
                .map_err(|error| error.check("nodes-match-instances"))
        };
        self.eventually("Nodes, machines and replicas to match", matching)
            .await
    }

    /// Expects the Service's backend pools to hold every Ready worker, and no machine whose Node
    /// is excluded from load balancers or deleted.
    pub async fn expect_pools_match(&self, service: &Service) -> Result {
        let matching = || self.pools_match(&service.name);
        self.eventually(
            &format!(
                "the backend pools of Service {} to match the Nodes",
                service.name
            ),
            matching,
        )
        .await
    }

    fn nodes_match(&self, arm: &ArmState) -> Result {
        let (workload, topology) = (self.workload(), self.topology());
        let nodes = workload.nodes.current()?.all();
        let machines: BTreeMap<ArmId, &str> = arm
            .machines()
            .filter_map(|machine| {
                Some((
                    machine.arm_id("/id")?,
                    machine.text("/properties/osProfile/computerName")?,
                ))
            })
            .collect();
        let mut claimed = BTreeSet::new();
        for node in &nodes {
            let (name, machine) = (node.name(), machine_of(node));
            let Some((id, computer)) = machine.and_then(|machine| machines.get_key_value(&machine))
            else {
                return Err(Error::new(format!(
                    "Node {name} has no machine in ARM; there are {} Nodes for {} machines",
                    nodes.len(),
                    machines.len()
                )));
            };
            ensure!(
                computer.eq_ignore_ascii_case(name),
                "Node {name} stands for {}, whose computer name is {computer}",
                id.short()
            );
            ensure!(claimed.insert(id), "two Nodes stand for {}", id.short());
            ensure!(has_condition(node, "Ready"), "Node {name} is not Ready");
        }
        // Other machines may share the group, but not a scale set.
        let scale_set_of = |id: &ArmId| {
            let flexible = || arm.get(id)?.arm_id("/properties/virtualMachineScaleSet/id");
            id.parent().or_else(flexible)
        };
        let scale_sets: BTreeSet<ArmId> =
            claimed.iter().filter_map(|id| scale_set_of(id)).collect();
        let mut instances = (machines.keys())
            .filter(|id| scale_set_of(id).is_some_and(|scale_set| scale_sets.contains(&scale_set)));
        if let Some(idle) = instances.find(|id| !claimed.contains(id)) {
            return Err(Error::new(format!("instance {} has no Node", idle.short())));
        }
        ensure!(
            nodes.len() == topology.machines() as usize,
            "there are {} Nodes, and the pools ask for {}",
            nodes.len(),
            topology.machines()
        );
        let vanished = workload.vanished_nodes();
        if !vanished.is_empty() && !self.0.ledger.lock().undo.iter().any(Undo::moves_nodes) {
            return Err(Error::for_good(format!(
                "the Nodes {} joined and vanished again, though no pool was scaled",
                vanished.join(", ")
            )));
        }
        Ok(())
    }

    /// The in-tree provider takes a Flexible scale set for a Uniform one, and panics at its first Service.
    pub(super) fn provider_knows_the_pools(&self) -> Result {
        let is_flexible = |pool: &Pool| pool.kind == PoolKind::FlexibleScaleSet;
        if matches!(self.0.cluster.provider, Provider::InTree(_))
            && self.topology().workers().any(is_flexible)
        {
            return Err(Error::blocked(
                "the in-tree provider does not know Flexible scale sets; in the lab, name an out-of-tree one with --ccm",
            ));
        }
        Ok(())
    }

    fn prepare_to_scale(&self, pool: &str, replicas: u32) -> Result {
        ensure!(
            replicas <= MAX_REPLICAS,
            "a pool has at most {MAX_REPLICAS} machines"
        );
        self.need_disruption(format!("scale pool {pool}"))?;
        let before = self.pool(pool)?;
        self.objects()?.pool(before.kind, pool)?;
        let mut ledger = self.0.ledger.lock();
        if !ledger
            .undo
            .iter()
            .any(|undo| matches!(undo, Undo::Scale { pool: scaled, .. } if scaled == pool))
        {
            ledger.undo.push(Undo::Scale {
                pool: before.name,
                replicas: before.replicas,
            });
        }
        Ok(())
    }

    pub(super) async fn set_replicas(&self, name: &str, replicas: u32) -> Result {
        let (objects, kind, since) = (self.objects()?, self.pool(name)?.kind, Instant::now());
        let (_, path) = objects.pool(kind, name)?;
        objects.kube.merge(&path, &json!({"metadata": {"annotations": {MANAGED_BY: null}}, "spec": {"replicas": replicas}})).await?;
        self.expect_replicas(name, replicas);
        let shown = || {
            let asked = objects.pool(kind, name)?.0.number("/spec/replicas");
            ensure!(
                asked == Some(replicas.into()),
                "the change has not shown yet"
            );
            Ok(())
        };
        let what = format!("pool {name} to have {replicas} Ready Nodes");
        self.await_pool(name, since, what, shown).await
    }

    /// Waits until a change to a pool is `done`, and the cluster has the Ready Nodes that it should.
    pub(super) async fn await_pool(
        &self,
        name: &str,
        since: Instant,
        what: String,
        done: impl Fn() -> Result,
    ) -> Result {
        let (objects, kind) = (self.objects()?, self.pool(name)?.kind);
        let (workload, wanted) = (self.workload(), self.topology().machines());
        let scaled = || {
            done()?;
            objects.pools_are_ready(kind)?;
            // Nodes that the spec deleted come back only in cleanup.
            let deleted = self
                .0
                .ledger
                .lock()
                .undo
                .iter()
                .filter(|undo| matches!(undo, Undo::Recreate(object) if object.is("/kind", "Node")))
                .count();
            workload.has_ready_nodes(wanted.saturating_sub(deleted as u32))?;
            let count = workload.nodes.all().len();
            ensure!(
                count <= wanted as usize + self.0.cluster.extra_nodes,
                "there are still {count} Nodes, not {wanted}"
            );
            Ok(())
        };
        let wait = match kind {
            PoolKind::ControlPlane => Wait::ControlPlane,
            PoolKind::StandaloneVms => Wait::WorkerNodes,
            _ => Wait::MachinePoolNodes,
        };
        let waiting = objects.waiting(&self.0.timeouts, wait, what, Some(since));
        let scaled = waiting.watching(&workload.nodes).until_seen(scaled);
        let boots = Boots {
            context: &self.0.context,
            group: &self.topology().resource_group,
            cluster: &objects.name,
            workload: Some(workload),
        };
        boots.unless_one_fails(scaled).await
    }

    fn expect_replicas(&self, name: &str, replicas: u32) {
        self.0
            .cluster
            .topology
            .lock()
            .pools
            .iter_mut()
            .filter(|pool| pool.name == name)
            .for_each(|pool| pool.replicas = replicas);
    }

    pub(super) fn pool(&self, name: &str) -> Result<Pool> {
        let pools = self.topology().pools;
        let names = || {
            pools
                .iter()
                .map(|pool| pool.name.as_str())
                .collect::<Vec<_>>()
                .join(", ")
        };
        pools
            .iter()
            .find(|pool| pool.name == name)
            .cloned()
            .ok_or_else(|| Error::new(format!("there is no pool {name}, only {}", names())))
    }

    pub(super) fn objects(&self) -> Result<&Objects> {
        self.0
            .cluster
            .objects
            .as_deref()
            .ok_or_else(|| Error::skip("scaling needs the cluster's management cluster"))
    }
}

fn instances_of(arm: &ArmState, scale_set: &ArmId) -> Vec<ArmId> {
    let ids = arm.machines().filter_map(|machine| machine.arm_id("/id"));
    ids.filter(|id| id.parent().as_ref() == Some(scale_set))
        .collect()
}
