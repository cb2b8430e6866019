//! The pod from which a test sends its requests.

use kubetrial_model::Os;
use kubetrial_model::json::JsonExt;
use kubetrial_model::kube_state::has_condition;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{Trial, backend};
use crate::cluster::workload::{is_control_plane, os_of};
use crate::kubernetes::Executed;
use crate::settings::Wait;
use crate::{Error, Result, ensure};

/// In the lab, this annotation sends a pod's request through the load balancer. Azure ignores it.
const BYPASS_KUBE_PROXY: &str = "kubetrial.io/bypass-kube-proxy";

impl Trial {
    /// Tries until the command has run, in a new pod if the first goes with its Node.
    pub(super) async fn run_in_client_pod(&self, command: &[String]) -> Result<Executed> {
        let kube = &self.workload().kube;
        let limit = self.0.timeouts.of(Wait::Job);
        let run = || async {
            let pod = self.client_pod().await.map_err(Error::final_verdict)?;
            let running = tokio::time::timeout(limit, kube.exec(self.namespace(), &pod, command));
            (running.await).map_err(|_| Error::new(format!("exec in pod {pod}: no answer")))?
        };
        let waiting = self.waiting(Wait::Job, "the client pod to run a command");
        waiting.needing(&kube.contact).until(run).await
    }

    /// The name of a running one.
    async fn client_pod(&self) -> Result<String> {
        let workload = self.workload();
        let running = |name: &str| {
            let pod = workload.pods.current()?.get(self.namespace(), name);
            let pod = pod.ok_or_else(|| Error::new("it does not exist"))?;
            has_not_ended(&pod)?;
            let node = pod.text("/spec/nodeName");
            let node = node.and_then(|node| workload.nodes.get("", node));
            ensure!(
                is_usable(&pod, node.as_deref()),
                "{}",
                backend::describe(&pod)
            );
            Ok(name.to_owned())
        };
        let mut current = self.0.client_pod.lock().await;
        if let Some(Ok(name)) = current.as_deref().map(running) {
            return Ok(name);
        }
        let name = format!("request-{}", crate::random_suffix());
        let image = &self.0.context.settings.options.images.client;
        let has_worker = workload.nodes.all().iter().any(|node| takes_clients(node));
        self.create_object(&pod(&name, image, has_worker)).await?;
        self.waiting(Wait::Job, format!("pod {name} to run"))
            .watching(&workload.pods)
            .about(self.subject(Instant::now(), |event| event.name == name))
            .until_seen(|| running(&name))
            .await?;
        Ok(current.insert(name).clone())
    }
}

fn has_not_ended(pod: &Value) -> Result {
    match pod.pointer("/status/containerStatuses/0/state/terminated") {
        Some(end) => Err(Error::for_good(format!(
            "its container ended; KUBETRIAL_CLIENT_IMAGE must be able to run `sleep infinity`: {end}"
        ))),
        None => Ok(()),
    }
}

fn is_usable(pod: &Value, node: Option<&Value>) -> bool {
    pod.pointer("/status/containerStatuses/0/state/running")
        .is_some()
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

fn pod(name: &str, image: &str, has_worker: bool) -> Value {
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
            "containers": [{"name": "request", "image": image, "command": ["sleep", "infinity"], "securityContext": backend::unprivileged(Os::Linux)}],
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
        let tolerations = |has_worker| pod("p", "i", has_worker).items("/spec/tolerations").len();
        assert_eq!([tolerations(true), tolerations(false)], [0, 2]);
    }

    #[test]
    fn an_image_that_cannot_sleep_ends_the_wait() {
        let pod = |state: Value| json!({"status": {"containerStatuses": [{"state": state}]}});
        assert!(has_not_ended(&pod(json!({"waiting": {}}))).is_ok());
        let error = has_not_ended(&pod(json!({"terminated": {"exitCode": 128}}))).unwrap_err();
        assert_eq!(error.kind(), crate::error::ErrorKind::FailedForGood);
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
