//! Runs a test's commands in the cluster: by exec in one pod or, where that fails, each as a pod.

use std::sync::Arc;
use std::time::Duration;

use kubetrial_model::Os;
use kubetrial_model::json::JsonExt;
use kubetrial_model::kube_state::has_condition;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{Trial, backend};
use crate::cluster::workload::{is_control_plane, os_of};
use crate::kubernetes::{Executed, Kind};
use crate::settings::Wait;
use crate::{Error, Result, ensure};

/// In the lab, this annotation sends a pod's request through the load balancer. Azure ignores it.
const BYPASS_KUBE_PROXY: &str = "kubetrial.io/bypass-kube-proxy";

const NO_EXEC: &str = "an exec in a client pod failed, so that test sends each request from a pod of \
    its own, which is slower; exec needs the right to pods/exec, WebSockets to the API server, and \
    `sleep` in KUBETRIAL_CLIENT_IMAGE";

/// Well beyond the time that a request is given.
const LONGEST_EXEC: Duration = Duration::from_secs(60);

const STATE: &str = "/status/containerStatuses/0/state";

/// How a test runs its commands.
#[derive(Default)]
pub(super) enum Client {
    #[default]
    Unstarted,
    ExecIn(String),
    PodForEach,
}

impl Trial {
    pub(super) async fn run_in_cluster(&self, command: &[String]) -> Result<Executed> {
        if let Some(pod) = self.client_pod().await? {
            let running = self.workload().kube.exec(self.namespace(), &pod, command);
            match tokio::time::timeout(LONGEST_EXEC, running).await {
                Ok(Ok(executed)) => return Ok(executed),
                Ok(Err(error)) => tracing::debug!("{error}"),
                Err(_) => tracing::debug!("exec in pod {pod} got no answer"),
            }
            self.give_up_exec(&mut *self.0.client.lock().await);
        }
        self.run_as_pod(command).await
    }

    /// The name of one that runs. It is a new one if the last went with its Node.
    async fn client_pod(&self) -> Result<Option<String>> {
        let workload = self.workload();
        let runs = |pod: &Value| {
            let node = pod.text("/spec/nodeName");
            let node = node.and_then(|node| workload.nodes.get("", node));
            is_usable(pod, node.as_deref())
        };
        let mut client = self.0.client.lock().await;
        let known = match &*client {
            Client::PodForEach => return Ok(None),
            Client::ExecIn(name) => workload.pods.get(self.namespace(), name),
            Client::Unstarted => None,
        };
        let pod = match known.filter(|pod| runs(pod)) {
            Some(pod) => pod,
            None => {
                let forever = ["sleep".to_owned(), "infinity".to_owned()];
                self.start_pod(&forever, "run", runs).await?
            }
        };
        if has_ended(&pod) {
            self.give_up_exec(&mut client);
            return Ok(None);
        }
        *client = Client::ExecIn(pod.name().to_owned());
        Ok(Some(pod.name().to_owned()))
    }

    fn give_up_exec(&self, client: &mut Client) {
        *client = Client::PodForEach;
        self.0.context.bus.notice(NO_EXEC);
    }

    async fn run_as_pod(&self, command: &[String]) -> Result<Executed> {
        let pod = self.start_pod(command, "finish", |_| false).await?;
        let (name, status) = (pod.name(), &pod["status"]);
        let code = pod.number(&format!("{STATE}/terminated/exitCode"));
        let code = code.ok_or_else(|| Error::new(format!("pod {name} failed: {status}")))?;
        let path = Kind::core("Pod").path(self.namespace(), name);
        let output = self.workload().kube.text(&format!("{path}/log")).await?;
        Ok(Executed { code, output })
    }

    /// Returns the pod once it has reached its `goal`, or has ended.
    async fn start_pod(
        &self,
        command: &[String],
        goal: &str,
        is_reached: impl Fn(&Value) -> bool,
    ) -> Result<Arc<Value>> {
        let (name, workload) = (
            format!("request-{}", crate::random_suffix()),
            self.workload(),
        );
        let image = &self.0.context.settings.options.images.client;
        let has_worker = workload.nodes.all().iter().any(|node| takes_clients(node));
        self.create_object(&pod(&name, image, command, has_worker))
            .await?;
        let look = || {
            let pod = workload.pods.current()?.get(self.namespace(), &name);
            let pod = pod.ok_or_else(|| Error::new("it does not exist"))?;
            ensure!(
                is_reached(&pod) || has_ended(&pod),
                "{}",
                backend::describe(&pod)
            );
            Ok(pod)
        };
        self.waiting(Wait::Job, format!("pod {name} to {goal}"))
            .watching(&workload.pods)
            .watching(&workload.nodes)
            .about(self.subject(Instant::now(), |event| event.name == name))
            .until_seen(look)
            .await
    }
}

fn has_ended(pod: &Value) -> bool {
    pod.is("/status/phase", "Succeeded") || pod.is("/status/phase", "Failed")
}

fn is_usable(pod: &Value, node: Option<&Value>) -> bool {
    pod.pointer(&format!("{STATE}/running")).is_some()
        && pod.text("/metadata/deletionTimestamp").is_none()
        && node.is_some_and(|node| has_condition(node, "Ready"))
}

/// Whether `node` is a Linux worker on which a pod without tolerations can run.
fn takes_clients(node: &Value) -> bool {
    let mut taints = node.items("/spec/taints").iter();
    os_of(node) == Os::Linux
        && !is_control_plane(node)
        && has_condition(node, "Ready")
        && !node.flag("/spec/unschedulable")
        && taints.all(|taint| taint.is("/effect", "PreferNoSchedule"))
}

fn pod(name: &str, image: &str, command: &[String], has_worker: bool) -> Value {
    // The control plane is the last resort: before CAPZ 1.25 its subnet has no routes to pods.
    let roles: &[&str] = if has_worker {
        &[]
    } else {
        &["control-plane", "master"]
    };
    let tolerate =
        |role| json!({"key": format!("node-role.kubernetes.io/{role}"), "operator": "Exists"});
    json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {"name": name, "annotations": {BYPASS_KUBE_PROXY: "true"}},
        "spec": {
            "restartPolicy": "Never",
            "terminationGracePeriodSeconds": 0,
            "nodeSelector": {"kubernetes.io/os": "linux"},
            "tolerations": Vec::from_iter(roles.iter().map(tolerate)),
            "automountServiceAccountToken": false,
            "containers": [{"name": "request", "image": image, "command": command, "securityContext": backend::unprivileged(Os::Linux)}],
        },
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn node(labels: Value, spec: Value) -> Value {
        json!({"metadata": {"labels": labels}, "spec": spec, "status": {"conditions": [{"type": "Ready", "status": "True"}]}})
    }

    #[test]
    fn it_may_run_on_the_control_plane_only_where_no_worker_takes_it() {
        let linux = json!({"kubernetes.io/os": "linux"});
        assert!(takes_clients(&node(linux.clone(), json!({}))));
        for unfit in [
            node(json!({"kubernetes.io/os": "windows"}), json!({})),
            node(
                json!({"node-role.kubernetes.io/control-plane": ""}),
                json!({}),
            ),
            node(linux.clone(), json!({"unschedulable": true})),
            node(
                linux,
                json!({"taints": [{"key": "gpu", "effect": "NoSchedule"}]}),
            ),
        ] {
            assert!(!takes_clients(&unfit), "{unfit}");
        }
        let tolerations = |has_worker| {
            pod("p", "i", &[], has_worker)
                .items("/spec/tolerations")
                .len()
        };
        assert_eq!([tolerations(true), tolerations(false)], [0, 2]);
    }

    #[test]
    fn it_is_given_up_with_its_node() {
        let mut pod = json!({"status": {"containerStatuses": [{"state": {"running": {}}}]}});
        let ready = node(json!({}), json!({}));
        assert!(is_usable(&pod, Some(&ready)));
        assert!(!is_usable(&pod, Some(&json!({}))) && !is_usable(&pod, None));
        pod["metadata"]["deletionTimestamp"] = "2026-01-02T03:04:05Z".into();
        assert!(!is_usable(&pod, Some(&ready)));
    }
}
