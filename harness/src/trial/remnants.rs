//! Keeps on the run's record what a spec has not yet taken back, for `sweep` after a killed run.

use kubetrial_model::json::JsonExt;
use serde_json::Value;

use super::{Trial, Undo};
use crate::context::record::{RUN_LABEL, Remnant};

impl Trial {
    pub(super) fn put_on_record(&self, undo: &Undo) {
        let (context, kube) = (&self.0.context, &self.workload().kube);
        let written = self
            .remnant(undo)
            .map(|remnant| context.record.add_remnant(remnant, kube));
        if let Some(Err(error)) = written {
            context.bus.notice(error.to_string());
        }
    }

    pub(super) fn take_off_record(&self, undo: &Undo) {
        // A Service that could not be deleted keeps its namespace from going.
        let is_stuck = matches!(undo, Undo::Delete(path) if path.ends_with(self.namespace()))
            && !self.0.ledger.lock().services.is_empty();
        if let Some(remnant) = self.remnant(undo).filter(|_| !is_stuck) {
            self.0.context.record.remove_remnant(&remnant);
        }
    }

    /// `object`, with the run's label where `sweep` would need that as proof.
    pub(super) fn labelled(&self, path: &str, object: &Value) -> Value {
        let mut object = object.clone();
        if self.0.cluster.borrowed && !self.is_own(path) {
            let label = serde_json::json!({"metadata": {"labels": {RUN_LABEL: self.0.context.id}}});
            json_patch::merge(&mut object, &label);
        }
        object
    }

    fn remnant(&self, undo: &Undo) -> Option<Remnant> {
        let what = match undo {
            Undo::DeleteResource(id) => {
                return Some(Remnant::Resource {
                    id: id.to_string(),
                    namespace: self.namespace().to_owned(),
                });
            }
            // These go with their cluster or their namespace.
            _ if !self.0.cluster.borrowed => return None,
            Undo::Delete(path) if self.is_own(path) => return None,
            Undo::Delete(path) => return Some(Remnant::object(&self.workload().kube, path)),
            Undo::Patch { path, .. } if path.contains("/secrets/") => format!("{path} was patched"),
            Undo::Patch { path, patch } => {
                format!("{path} was patched; the merge patch {patch} takes that back")
            }
            Undo::Recreate(object) => {
                let kind = object.text("/kind").unwrap_or_default();
                format!("{kind} {} was deleted", object.name())
            }
            Undo::Start(machine) => format!("{machine} was deallocated"),
            Undo::Scale { pool, replicas } => {
                format!("pool {pool} was scaled; it had {replicas} replicas")
            }
            Undo::Roll { pool, release } => {
                format!("pool {pool} was rolled; it had the release {release}")
            }
            Undo::DeleteHealthCheck(path) => {
                format!("{path} was created in the management cluster")
            }
            Undo::CapzRules(names) => format!(
                "the AzureCluster got the security rules {}",
                names.join(", ")
            ),
            Undo::Autoscale { scale_set, known } => {
                format!("{scale_set} was scaled; it had {} instances", known.len())
            }
        };
        Some(Remnant::Change { what })
    }
}
