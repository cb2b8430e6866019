//! Which Nodes and backends a load balancer is due to reach.

use kubetrial_harness::cluster::workload::is_control_plane;
use kubetrial_model::json::JsonExt;
use kubetrial_model::kube_state::has_condition;
use serde_json::Value;

pub const EXCLUDE_LABEL: &str = "node.kubernetes.io/exclude-from-external-load-balancers";

/// A backend that has no pod is between one that was evicted and one that may find no Node.
pub(super) fn can_answer(backend: &str, pods: &[Value], nodes: &[Value]) -> bool {
    let is_served = |pod: &Value| {
        let mut serving = nodes.iter().filter(|node| takes_traffic(node));
        serving.any(|node| pod.is("/spec/nodeName", node.name()))
    };
    let own = pods
        .iter()
        .filter(|pod| pod.is("/metadata/labels/app", backend));
    own.clone().next().is_some() && own.clone().all(is_served)
}

pub(super) fn takes_traffic(node: &Value) -> bool {
    has_condition(node, "Ready")
        && !is_control_plane(node)
        && node["metadata"]["labels"].get(EXCLUDE_LABEL).is_none()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_backend_answers_only_from_a_pod_on_a_serving_node() {
        let ready = json!({"conditions": [{"type": "Ready", "status": "True"}]});
        let nodes = [json!({"metadata": {"name": "a"}, "status": ready})];
        let pod = |app: &str, node: &str| json!({"metadata": {"labels": {"app": app}}, "spec": {"nodeName": node}});
        assert!(can_answer("web", &[pod("web", "a")], &nodes));
        assert!(!can_answer("web", &[pod("web", "gone")], &nodes));
        assert!(!can_answer("web", &[pod("other", "a")], &nodes));
    }
}
