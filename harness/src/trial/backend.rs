//! The pods behind a Service.

use kubetrial_model::json::JsonExt;
use kubetrial_model::kube_state::has_condition;
use kubetrial_model::{Family, Os};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::Trial;
use crate::settings::Wait;
use crate::{Error, Result};

pub(super) const HTTP_PORT: u16 = 8080;
pub(super) const UDP_PORT: u16 = 8081;

/// Without it, `netexec` runs commands, stores files and dials hosts for whoever asks.
const OVERRIDE: &str = "--http-override=";
const OWN_NAME: &str = "/hostname";

/// A Deployment of one pod that answers HTTP and UDP with its own name.
#[derive(Clone, Debug)]
pub struct Backend {
    pub(super) name: String,
    pub(super) family: Family,
}

impl Trial {
    /// Starts a backend for a spec that does not care where it runs: on Linux, unless all workers run Windows.
    pub async fn any_backend(&self, name: &str) -> Result<Backend> {
        let os = self.topology().workers().map(|pool| pool.os).min();
        self.backend(name, os.unwrap_or(Os::Linux)).await
    }

    /// Starts a backend called `name` on a node with `os`, and waits until it is ready.
    pub async fn backend(&self, name: &str, os: Os) -> Result<Backend> {
        self.step(format!("start the {os} backend {name}"));
        let images = &self.0.context.settings.options.images;
        let image = match os {
            Os::Windows => &images.windows_server,
            Os::Linux => &images.server,
        };
        self.create_object(&deployment(name, os, image)).await?;
        let backend = Backend {
            name: name.to_owned(),
            family: self.family(),
        };
        self.await_backend(name).await?;
        Ok(backend)
    }

    /// A backend gives one answer to every request. So while the probe of `service` asks for an
    /// error, as `/echo?code=503` does, that is the answer.
    pub(super) async fn answer_as_probed(&self, service: &Value) -> Result {
        let (name, wanted) = (
            service.text("/spec/selector/app").unwrap_or_default(),
            answer_for(service),
        );
        let workload = self.workload();
        let pods = || {
            let mut pods = workload.pods.within(self.namespace());
            pods.retain(|pod| pod.text("/metadata/labels/app") == Some(name));
            pods
        };
        let differs = |pod: &Value| {
            let answer = pod.text("/spec/containers/0/args/3");
            answer.is_some_and(|answer| answer.starts_with(OVERRIDE) && answer != wanted)
        };
        let before = workload.services.get(self.namespace(), service.name());
        let plain = format!("{OVERRIDE}{OWN_NAME}");
        // Another Service of the same backend may be the one that asked.
        let asks = wanted != plain || before.is_some_and(|before| answer_for(&before) != plain);
        if !asks || !pods().iter().any(|pod| differs(pod)) {
            return Ok(());
        }
        let path = workload
            .kube
            .kind("apps/v1", "Deployment")
            .await?
            .path(self.namespace(), name);
        let deployment = workload.kube.get(&path).await?.unwrap_or_default();
        let mut containers = deployment["spec"]["template"]["spec"]["containers"].clone();
        if let Some(answer) = containers.pointer_mut("/0/args/3") {
            *answer = wanted.clone().into();
        }
        let patch = json!({"spec": {"template": {"spec": {"containers": containers}}}});
        workload.kube.merge(&path, &patch).await?;
        self.waiting(
            Wait::Deployment,
            format!("backend {name} to change its answer"),
        )
        .watching(&workload.pods)
        .until_seen(|| {
            let old = pods().into_iter().find(|pod| differs(pod));
            old.map_or(Ok(()), |pod| Err(Error::new(describe(&pod))))
        })
        .await?;
        self.await_backend(name).await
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

/// The argument that decides what the backend of `service` answers.
fn answer_for(service: &Value) -> String {
    let annotations = service["metadata"]["annotations"]
        .as_object()
        .into_iter()
        .flatten();
    let error = annotations
        .filter(|(name, _)| name.ends_with("request-path"))
        .filter_map(|(_, path)| path.as_str()?.strip_prefix("/echo?"))
        .flat_map(|query| query.split('&'))
        .filter_map(|pair| pair.strip_prefix("code=")?.parse::<u16>().ok())
        .find(|code| *code != 200);
    match error {
        Some(code) => format!("{OVERRIDE}/echo?code={code}"),
        None => format!("{OVERRIDE}{OWN_NAME}"),
    }
}

/// For a container that needs no rights at all.
pub(super) fn unprivileged(os: Os) -> Value {
    match os {
        Os::Windows => json!({"windowsOptions": {"runAsUserName": "ContainerUser"}}),
        Os::Linux => json!({
            "runAsNonRoot": true, "runAsUser": 65534,
            "allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true,
            "capabilities": {"drop": ["ALL"]}, "seccompProfile": {"type": "RuntimeDefault"},
        }),
    }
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
                        "args": ["netexec", format!("--http-port={HTTP_PORT}"), format!("--udp-port={UDP_PORT}"), format!("{OVERRIDE}{OWN_NAME}")],
                        "securityContext": unprivileged(os),
                        "readinessProbe": {"tcpSocket": {"port": HTTP_PORT}, "periodSeconds": 2},
                    }],
                },
            },
        },
    })
}

#[cfg(test)]
mod tests {
    use kubetrial_model::server::Server;

    use super::*;

    #[test]
    fn a_backend_tells_its_name_whatever_it_is_asked() {
        for os in [Os::Linux, Os::Windows] {
            let mut pod = deployment("web", os, "agnhost")["spec"]["template"].take();
            pod["metadata"]["name"] = "web-1".into();
            for target in [
                "/hostname",
                "/healthz",
                "/shell",
                "/upload",
                "/dial",
                "/exit",
            ] {
                let answer = Server::of(&pod).http(HTTP_PORT, target).unwrap();
                assert_eq!(
                    (answer.status, &*answer.body),
                    (200, "web-1"),
                    "{os} {target}"
                );
            }
        }
    }

    #[test]
    fn a_probe_chooses_only_the_status_of_the_answer() {
        let answer = |path| {
            answer_for(
                &json!({"metadata": {"annotations": {"x/port_80_health-probe_request-path": path}}}),
            )
        };
        assert_eq!(
            answer("/echo?msg=x&code=503"),
            "--http-override=/echo?code=503"
        );
        for path in ["/shell?code=503", "/echo?code=200", "/healthz"] {
            assert_eq!(answer(path), "--http-override=/hostname");
        }
    }
}
