//! Reads the status of Cluster API objects, in v1beta1 and in v1beta2.

use serde_json::Value;

use crate::json::JsonExt;
use crate::kube_state::has_condition;

/// Whether a Cluster's network and API endpoint exist.
pub fn infrastructure_ready(cluster: &Value) -> bool {
    cluster.flag("/status/infrastructureReady")
        || cluster.flag("/status/initialization/infrastructureProvisioned")
}

/// Whether a Cluster's API server has answered.
pub fn control_plane_initialized(cluster: &Value) -> bool {
    cluster.flag("/status/controlPlaneReady")
        || cluster.flag("/status/initialization/controlPlaneInitialized")
        || has_condition(cluster, "ControlPlaneInitialized")
}

/// Whether a control plane, MachineDeployment or MachinePool has exactly the ready machines it wants.
pub fn replicas_ready(pool: &Value) -> bool {
    let wanted = pool.number("/spec/replicas").unwrap_or(1);
    // A v1beta2 MachinePool fills in the new counter only where its provider reports single machines.
    let ready = pool
        .number("/status/readyReplicas")
        .max(pool.number("/status/deprecated/v1beta1/readyReplicas"));
    ready.unwrap_or(0) == wanted && !is_unavailable(pool)
}

/// A control plane counts its machines as ready though it cannot reach their etcd. Old releases
/// of Cluster API lack the condition that tells.
fn is_unavailable(pool: &Value) -> bool {
    pool.is("/kind", "KubeadmControlPlane")
        && unmet(pool).any(|condition| condition.is("/type", "Available"))
}

/// A v1beta1 object carries the conditions of v1beta2 too, of which only `Available` adds anything.
fn unmet(object: &Value) -> impl Iterator<Item = &Value> {
    let newer = object.items("/status/v1beta2/conditions").iter();
    let conditions = object.items("/status/conditions").iter();
    conditions
        .chain(newer.filter(|condition| condition.is("/type", "Available")))
        .filter(|condition| !condition.is("/status", "True"))
}

/// Why an object has failed for good, if it has.
pub fn terminal_failure(object: &Value) -> Option<String> {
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
pub fn describe(object: &Value) -> String {
    let phase = object.text("/status/phase");
    let mut parts = Vec::from_iter(phase.map(|phase| format!("phase {phase}")));
    if let Some(wanted) = object.number("/spec/replicas") {
        parts.push(format!(
            "{} of {wanted} ready",
            object.number("/status/readyReplicas").unwrap_or(0)
        ));
    }
    // In v1beta2 many conditions are false when all is well; those carry no message.
    parts.extend(unmet(object).filter_map(|condition| {
        let why = condition
            .text("/message")
            .filter(|message| !message.is_empty());
        let why = why.or_else(|| condition.text("/severity").and(condition.text("/reason")))?;
        Some(format!(
            "not {}: {}",
            condition.text("/type")?,
            why.replace('\n', " ")
        ))
    }));
    if parts.is_empty() {
        parts.push("no status yet".into());
    }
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
    fn a_control_plane_is_ready_only_if_nothing_says_that_it_is_unavailable() {
        let available = |status| json!([{"type": "Available", "status": status, "message": "etcd cannot be reached"}]);
        let plane = |mut status: Value| {
            status["readyReplicas"] = 1.into();
            json!({"kind": "KubeadmControlPlane", "metadata": {"name": "cp"}, "spec": {"replicas": 1}, "status": status})
        };
        assert!(replicas_ready(&plane(json!({}))));
        for (status, ready) in [("True", true), ("False", false), ("Unknown", false)] {
            let old = plane(
                json!({"conditions": available("True"), "v1beta2": {"conditions": available(status)}}),
            );
            let new = plane(json!({"conditions": available(status)}));
            assert_eq!(
                [replicas_ready(&old), replicas_ready(&new)],
                [ready; 2],
                "{status}"
            );
        }
        assert_eq!(
            describe(&plane(
                json!({"v1beta2": {"conditions": available("False")}})
            )),
            "KubeadmControlPlane cp: 1 of 1 ready; not Available: etcd cannot be reached"
        );
    }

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
