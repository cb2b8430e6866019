//! What follows every spec without its asking: cleanup, and the checks that hold for all.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::future::join_all;
use kubetrial_model::json::JsonExt;
use kubetrial_model::topology::PoolKind;
use kubetrial_model::{ArmId, ArmState};
use serde_json::Value;

use super::Trial;
use crate::settings::Wait;
use crate::wait::changed;
use crate::{Error, Result};

/// How to take back one thing that a spec did.
#[derive(Clone)]
pub(super) enum Undo {
    Delete(String),
    Patch { path: String, patch: Value },
    Recreate(Value),
    DeleteResource(ArmId),
    Scale { pool: String, replicas: u32 },
    Roll { pool: String, release: String },
    // By its path in the management cluster.
    DeleteHealthCheck(String),
    // Security rules of the AzureCluster, by name.
    CapzRules(Vec<String>),
    // `known` are the instances that the scale set had before.
    Autoscale { scale_set: ArmId, known: Vec<ArmId> },
}

impl Undo {
    pub fn moves_nodes(&self) -> bool {
        matches!(
            self,
            Self::Scale { .. } | Self::Roll { .. } | Self::DeleteHealthCheck(_)
        ) || matches!(self, Self::Recreate(object) if object.is("/kind", "Node"))
    }
}

/// How often each controller's container has died, and its last words.
pub(crate) type Deaths = BTreeMap<String, (i64, String)>;

impl Trial {
    /// Deletes the Services, checks what must hold after any spec, and takes back the rest, newest
    /// first. It goes on past errors and returns the first; with any, the cluster is spoiled.
    pub(crate) async fn clean_up(&self) -> Result {
        let mut outcome = self.delete_services().await;
        if outcome.is_ok() {
            outcome = self.check_invariants().await;
        }
        let undo = self.0.ledger.lock().undo.clone();
        for step in undo.iter().rev() {
            // On a cluster that is about to be deleted, only what it would leave behind matters.
            let matters =
                outcome.is_ok() || self.0.cluster.stays || matches!(step, Undo::DeleteResource(_));
            if matters {
                outcome = outcome.and(self.undo(step).await);
            }
            self.0.ledger.lock().undo.pop();
        }
        if undo.iter().any(Undo::moves_nodes) {
            self.workload().forget_vanished_nodes();
        }
        outcome
    }

    async fn delete_services(&self) -> Result {
        let names: Vec<String> = self.0.ledger.lock().services.keys().cloned().collect();
        if !names.is_empty() {
            self.step(format!("clean up: delete Service {}", names.join(", ")));
        }
        join_all(names.iter().map(|name| self.remove_service(name)))
            .await
            .into_iter()
            .try_for_each(|removed| removed.map(drop))
    }

    async fn undo(&self, undo: &Undo) -> Result {
        let kube = &self.workload().kube;
        match undo {
            Undo::Delete(path) => kube.delete(path).await,
            Undo::Patch { path, patch } if kube.get(path).await?.is_some() => {
                kube.merge(path, patch).await.map(drop)
            }
            Undo::Patch { .. } => Ok(()),
            Undo::Recreate(object) => kube.create(object).await,
            Undo::DeleteResource(id) => self.remove_resource(id).await,
            Undo::Autoscale { scale_set, known } => self.remove_unjoined(scale_set, known).await,
            Undo::Scale { pool, replicas } => {
                self.step(format!("clean up: scale pool {pool} back to {replicas}"));
                self.set_replicas(pool, *replicas).await
            }
            Undo::Roll { pool, release } => self.set_release(pool, release).await,
            Undo::DeleteHealthCheck(path) => self.objects()?.kube.delete(path).await,
            Undo::CapzRules(names) => self.replace_capz_rules(names, &[]).await,
        }
    }

    /// Nothing of the deleted Services is left, nothing foreign has changed, nothing has failed.
    pub(crate) async fn check_invariants(&self) -> Result {
        if !self.can_check_in_arm("leaks and foreign changes") {
            return Ok(());
        }
        self.step("check for leaks, foreign changes and failed resources");
        let owners = self.0.ledger.lock().deleted_services.clone();
        let holding = || async {
            let arm = self.arm().await?;
            self.nothing_foreign_changed(&arm)?;
            self.nothing_left(&arm, &owners)?;
            self.no_balancer_is_abandoned(&arm)?;
            nothing_has_failed(&arm)
        };
        self.waiting(Wait::State, "ARM to be as the spec found it")
            .until(holding)
            .await
    }

    fn nothing_foreign_changed(&self, arm: &ArmState) -> Result {
        let mut changes = self.0.cluster.baseline.lock().changes(arm);
        changes.extend(self.0.ledger.lock().resources.changes(arm));
        let topology = self.topology();
        let wanted: u32 = topology
            .pools
            .iter()
            .filter(|pool| matches!(pool.kind, PoolKind::ScaleSet | PoolKind::FlexibleScaleSet))
            .map(|pool| pool.replicas)
            .sum();
        let capacity: i64 = arm
            .of_kind("virtualMachineScaleSets")
            .filter_map(|scale_set| scale_set.number("/sku/capacity"))
            .sum();
        // Somebody else's cluster may have an autoscaler, and a shared group other scale sets.
        if capacity < wanted.into() && !self.0.cluster.borrowed {
            changes.push(format!(
                "the capacity of the scale sets went from {wanted} to {capacity}"
            ));
        }
        if changes.is_empty() {
            return Ok(());
        }
        Err(Error::for_good(format!(
            "what belongs to no Service has changed: {}",
            changes.join("; ")
        ))
        .check("foreign-change"))
    }

    fn no_balancer_is_abandoned(&self, arm: &ArmState) -> Result {
        let empty = arm.of_kind("loadBalancers").filter(|balancer| {
            balancer
                .items("/properties/frontendIPConfigurations")
                .is_empty()
        });
        match empty
            .filter_map(|balancer| balancer.arm_id("/id"))
            .find(|id| !self.is_foreign(id))
        {
            Some(id) => Err(Error::new(format!(
                "left in ARM without any frontend: {}",
                id.short()
            ))
            .check("leak")),
            None => Ok(()),
        }
    }

    pub(crate) fn deaths(&self) -> Deaths {
        let pods = self
            .workload()
            .controllers()
            .into_iter()
            .filter(|pod| !is_leaving(pod, |node| self.workload().nodes.get("", node)))
            .chain(self.0.session.management_controllers());
        let mut deaths = Deaths::new();
        for pod in pods {
            for status in pod.items("/status/containerStatuses") {
                let last = status
                    .pointer("/state/terminated")
                    .or_else(|| status.pointer("/lastState/terminated"));
                let is_down = last.is_some() && status.pointer("/state/running").is_none();
                let words = last.map(|end| {
                    format!(
                        "exit code {}\n{}",
                        end["exitCode"],
                        end.text("/message").unwrap_or_default()
                    )
                });
                // A pod that is being deleted ends without having crashed.
                if pod.text("/metadata/deletionTimestamp").is_none() {
                    let count = status.number("/restartCount").unwrap_or(0) + i64::from(is_down);
                    deaths.insert(
                        format!("{}/{}", pod.name(), status.name()),
                        (count, words.unwrap_or_default()),
                    );
                }
            }
        }
        deaths
    }

    /// Resolves as soon as a controller has died more often than `before` says.
    pub(crate) async fn crash_since(&self, before: &Deaths) -> Error {
        let mut workload = self.workload().pods.changes();
        let mut management = self
            .0
            .session
            .management()
            .ok()
            .map(|management| management.pods.changes());
        loop {
            let crashed = self.deaths().into_iter().find(|(name, (count, _))| {
                *count > before.get(name).map_or(0, |(count, _)| *count)
            });
            if let Some((name, (_, words))) = crashed {
                return Error::new(format!(
                    "the controller {name} crashed with {}",
                    words.trim_end()
                ))
                .check("controller-crash");
            }
            tokio::select! {
                () = changed(Some(&mut workload)) => {}
                () = changed(management.as_mut()) => {}
            }
        }
    }
}

fn nothing_has_failed(arm: &ArmState) -> Result {
    let failed = arm
        .resources()
        .filter(|(_, resource)| resource.is("/properties/provisioningState", "Failed"));
    let failed: Vec<&str> = failed.map(|(id, _)| id.short()).collect();
    if failed.is_empty() {
        Ok(())
    } else {
        Err(Error::new(format!("in the state Failed: {}", failed.join(", "))).check("failed-state"))
    }
}

/// When a control-plane machine is removed, its etcd exits as a matter of course, and its API server with it.
fn is_leaving(pod: &Value, node: impl Fn(&str) -> Option<Arc<Value>>) -> bool {
    let needs_member = pod.name().starts_with("etcd-") || pod.name().starts_with("kube-apiserver-");
    let host = pod.text("/spec/nodeName").filter(|_| needs_member);
    host.is_some_and(|host| node(host).is_none_or(|node| node.flag("/spec/unschedulable")))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_needs_the_etcd_of_a_drained_machine_may_die() {
        let may_die = |name: &str, cordoned: Option<bool>| {
            let pod = json!({"metadata": {"name": name}, "spec": {"nodeName": "cp"}});
            is_leaving(&pod, |_| {
                cordoned.map(|is| Arc::new(json!({"spec": {"unschedulable": is}})))
            })
        };
        assert!(may_die("etcd-cp", Some(true)) && may_die("kube-apiserver-cp", None));
        assert!(!may_die("etcd-cp", Some(false)));
        assert!(!may_die("cloud-controller-manager-cp", Some(true)));
    }
}
