//! Reads the status of Cluster API objects, in v1beta1 and in v1beta2.

use kubetrial_model::json::JsonExt;
use kubetrial_model::kube_state::has_condition;
use serde_json::Value;

pub(super) fn infrastructure_ready(cluster: &Value) -> bool {
    cluster.flag("/status/infrastructureReady")
        || cluster.flag("/status/initialization/infrastructureProvisioned")
}

pub(super) fn control_plane_initialized(cluster: &Value) -> bool {
    cluster.flag("/status/controlPlaneReady")
        || cluster.flag("/status/initialization/controlPlaneInitialized")
        || has_condition(cluster, "ControlPlaneInitialized")
}

/// Whether a control plane, MachineDeployment or MachinePool has exactly the ready machines it wants.
pub(super) fn replicas_ready(pool: &Value) -> bool {
    let wanted = pool.number("/spec/replicas").unwrap_or(1);
    // A v1beta2 MachinePool fills in the new counter only where its provider reports single machines.
    let ready = pool
        .number("/status/readyReplicas")
        .max(pool.number("/status/deprecated/v1beta1/readyReplicas"));
    ready.unwrap_or(0) == wanted
}

/// Why an object has failed for good, if it has.
pub(super) fn terminal_failure(object: &Value) -> Option<String> {
    let pointers = [
        "/status/failureMessage",
        "/status/deprecated/v1beta1/failureMessage",
        "/status/failureReason",
    ];
    let message = pointers
        .iter()
        .find_map(|pointer| object.text(pointer))
        .filter(|message| !message.is_empty())?;
    Some(format!(
        "{} {} has failed: {message}",
        object.text("/kind").unwrap_or_default(),
        object.name()
    ))
}

/// Where an object stands, in one line.
pub(super) fn describe(object: &Value) -> String {
    let mut parts = vec![
        object
            .text("/status/phase")
            .map_or("no phase yet".into(), |phase| format!("phase {phase}")),
    ];
    if let Some(wanted) = object.number("/spec/replicas") {
        parts.push(format!(
            "{} of {wanted} ready",
            object.number("/status/readyReplicas").unwrap_or(0)
        ));
    }
    // In v1beta2 many conditions are false when all is well; those carry no message.
    let unmet = object
        .items("/status/conditions")
        .iter()
        .filter(|condition| !condition.is("/status", "True"));
    parts.extend(unmet.filter_map(|condition| {
        let why = condition
            .text("/message")
            .filter(|message| !message.is_empty());
        let why = why.or_else(|| condition.text("/severity").and(condition.text("/reason")))?;
        Some(format!("not {}: {why}", condition.text("/type")?))
    }));
    format!(
        "{} {}: {}",
        object.text("/kind").unwrap_or_default(),
        object.name(),
        parts.join("; ")
    )
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn both_versions_of_the_status_are_read() {
        let old = json!({"status": {"infrastructureReady": true, "controlPlaneReady": true}});
        let new = json!({"status": {"initialization": {"infrastructureProvisioned": true, "controlPlaneInitialized": true}}});
        for cluster in [old, new] {
            assert!(
                infrastructure_ready(&cluster) && control_plane_initialized(&cluster),
                "{cluster}"
            );
        }
        let waiting = json!({"status": {"initialization": {"infrastructureProvisioned": false}}});
        assert!(!infrastructure_ready(&waiting) && !control_plane_initialized(&waiting));

        let pool = |status| json!({"spec": {"replicas": 2}, "status": status});
        assert!(replicas_ready(&pool(json!({"readyReplicas": 2}))));
        assert!(replicas_ready(&pool(
            json!({"readyReplicas": 0, "deprecated": {"v1beta1": {"readyReplicas": 2}}})
        )));
        assert!(!replicas_ready(&pool(json!({"readyReplicas": 1}))));
        assert!(
            terminal_failure(&pool(
                json!({"deprecated": {"v1beta1": {"failureMessage": "gone"}}})
            ))
            .unwrap()
            .ends_with("gone")
        );
    }
}
