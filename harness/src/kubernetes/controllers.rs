//! Which pods of a workload cluster are its controllers.

use kubetrial_model::json::JsonExt;
use serde_json::Value;

/// The pods in `kube-system` whose crash fails a test, by a part of their names.
const CONTROLLERS: [&str; 5] = [
    "controller-manager",
    "kube-scheduler",
    "kube-apiserver",
    "etcd-",
    "cloud-node-manager",
];

pub fn is_controller(pod: &Value) -> bool {
    CONTROLLERS.iter().any(|name| pod.name().contains(name))
}
