//! The pods behind a Service.

use kubetrial_model::json::JsonExt;
use kubetrial_model::kube_state::has_condition;
use kubetrial_model::{Family, Os};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::Trial;
use crate::settings::Wait;
use crate::{Error, Result};

/// Kubernetes' own test server, which is built for Linux and for Windows.
const SERVER_IMAGE: &str = "registry.k8s.io/e2e-test-images/agnhost:2.53";

pub(super) const HTTP_PORT: u16 = 8080;
pub(super) const UDP_PORT: u16 = 8081;

/// A Deployment of one pod that answers HTTP and UDP with its own name.
#[derive(Clone, Debug)]
pub struct Backend {
    pub(super) name: String,
    pub(super) family: Family,
}

impl Trial {
    /// Starts a backend called `name` on a node with `os`, and waits until it is ready.
    pub async fn backend(&self, name: &str, os: Os) -> Result<Backend> {
        self.step(format!("start the {os} backend {name}"));
        let variable = if os == Os::Windows {
            "KUBETRIAL_WINDOWS_SERVER_IMAGE"
        } else {
            "KUBETRIAL_SERVER_IMAGE"
        };
        let image = self
            .0
            .session
            .settings
            .variables
            .get(variable)
            .unwrap_or(SERVER_IMAGE);
        self.create_object(&deployment(name, os, image)).await?;
        let backend = Backend {
            name: name.to_owned(),
            family: self.family(),
        };
        self.await_backend(name).await?;
        Ok(backend)
    }

    pub(super) async fn await_backend(&self, name: &str) -> Result {
        let workload = self.workload();
        let serves = |pod: &Value| {
            let node = pod
                .text("/spec/nodeName")
                .and_then(|node| workload.nodes.get("", node));
            has_condition(pod, "Ready")
                && pod.text("/metadata/deletionTimestamp").is_none()
                && node.is_some()
        };
        let ready = || {
            let mut pods = workload.pods.current()?.within(self.namespace());
            pods.retain(|pod| pod.text("/metadata/labels/app") == Some(name));
            match pods.last() {
                _ if pods.iter().any(|pod| serves(pod)) => Ok(()),
                Some(pod) => Err(Error::new(describe(pod))),
                None => Err(Error::new("it has no pod")),
            }
        };
        let subject = self.subject(Instant::now(), |event| {
            event.kind != "Service" && event.name.starts_with(name)
        });
        self.waiting(Wait::Deployment, format!("backend {name} to be ready"))
            .watching(&workload.pods)
            .about(subject)
            .until_seen(ready)
            .await
    }
}

/// Where a pod stands, in one line.
pub(super) fn describe(pod: &Value) -> String {
    let waiting = pod
        .items("/status/containerStatuses")
        .iter()
        .find_map(|status| status.pointer("/state/waiting"));
    let unmet = pod
        .items("/status/conditions")
        .iter()
        .find(|condition| !condition.is("/status", "True"));
    let why = waiting
        .or(unmet)
        .and_then(|state| state.text("/message").or_else(|| state.text("/reason")));
    format!(
        "pod {} is {}{}",
        pod.name(),
        pod.text("/status/phase").unwrap_or("new"),
        why.map(|why| format!(": {why}")).unwrap_or_default()
    )
}

fn deployment(name: &str, os: Os, image: &str) -> Value {
    json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name},
        "spec": {
            "replicas": 1,
            "selector": {"matchLabels": {"app": name}},
            "template": {
                "metadata": {"labels": {"app": name}},
                "spec": {
                    "nodeSelector": {"kubernetes.io/os": os},
                    "tolerations": [{"key": "os", "operator": "Equal", "value": os}],
                    "automountServiceAccountToken": false,
                    "terminationGracePeriodSeconds": 1,
                    "containers": [{
                        "name": "server", "image": image,
                        "args": ["netexec", format!("--http-port={HTTP_PORT}"), format!("--udp-port={UDP_PORT}")],
                        "readinessProbe": {"httpGet": {"path": "/healthz", "port": HTTP_PORT}, "periodSeconds": 2},
                    }],
                },
            },
        },
    })
}
