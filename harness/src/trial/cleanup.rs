//! Takes back what a spec did.

use futures::future::join_all;
use kubetrial_model::ArmId;
use kubetrial_model::json::JsonExt;
use serde_json::Value;

use super::Trial;
use crate::{Error, Result};

/// How to take back one thing that a spec did.
#[derive(Clone)]
pub(super) enum Undo {
    Delete(String),
    Patch { path: String, patch: Value },
    Recreate(Value),
    DeleteResource(ArmId),
    Start(ArmId),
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
            Self::Start(_) | Self::Scale { .. } | Self::Roll { .. } | Self::DeleteHealthCheck(_)
        ) || matches!(self, Self::Recreate(object) if object.is("/kind", "Node"))
            || matches!(self, Self::Delete(path) if path.starts_with("/api/v1/nodes/"))
    }
}

impl Trial {
    /// Deletes the Services, checks what must hold after any spec, and takes back the rest, newest
    /// first. It goes on past errors and returns them all; with any, the cluster is spoiled.
    pub(crate) async fn clean_up(&self) -> Result {
        let mut errors = Vec::from_iter(self.end_faults().await.err());
        errors.extend(self.delete_services().await);
        errors.extend(self.check_invariants().await.err());
        let undo = self.0.ledger.lock().undo.clone();
        for step in undo.iter().rev() {
            // On a cluster that is about to be deleted, only what it would leave behind matters.
            let matters = errors.is_empty()
                || self.0.cluster.stays
                || matches!(step, Undo::DeleteResource(_));
            if matters {
                let undone = self.undo(step).await;
                errors.extend(undone.map(|()| self.take_off_record(step)).err());
            }
            self.0.ledger.lock().undo.pop();
        }
        if errors.is_empty() || self.0.cluster.stays {
            errors.extend(self.release_provider().await.err());
        }
        if undo.iter().any(Undo::moves_nodes) {
            self.workload().forget_vanished_nodes();
        }
        Error::all(errors)
    }

    async fn delete_services(&self) -> Vec<Error> {
        let names: Vec<String> = self.0.ledger.lock().services.keys().cloned().collect();
        if !names.is_empty() {
            self.step(format!("clean up: delete Service {}", names.join(", ")));
        }
        // One after the other, since what a faulty provider leaves behind can depend on the order.
        let mut removals = Vec::new();
        for name in &names {
            removals.push(self.start_removing(name).await);
        }
        join_all(removals.into_iter().map(async |removal| removal?.await))
            .await
            .into_iter()
            .filter_map(Result::err)
            .collect()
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
            Undo::Start(machine) => self.start_again(machine).await,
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
}
