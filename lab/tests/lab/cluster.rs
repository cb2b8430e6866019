//! A cluster from a built-in template, reached the way the harness reaches it.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::api::core::v1::{Pod, Secret};
use kube::api::{ApiResource, GroupVersionKind, LogParams};
use kube::config::Kubeconfig;
use kube::{Api, Client};
use kubetrial_lab::{Lab, Options};
use kubetrial_model::json::JsonExt;
use kubetrial_model::kube_state::has_condition;
use kubetrial_model::template;
use serde_json::{Value, json};

pub const NAME: &str = "sample";
const SSH_KEY: &str = "ssh-rsa AAAAB3NzaC1yc2E";

/// Repeats `check` until it passes. It gives up, with the last error, after minutes.
pub async fn eventually<T, F: Future<Output = Result<T>>>(check: impl Fn() -> F) -> Result<T> {
    let deadline = Instant::now() + Duration::from_secs(180);
    loop {
        match check().await {
            Err(_) if Instant::now() < deadline => {
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
            outcome => return outcome,
        }
    }
}

pub struct Kube(pub Client);

impl Kube {
    async fn new(kubeconfig: Kubeconfig) -> Result<Self> {
        let config = kube::Config::from_custom_kubeconfig(kubeconfig, &Default::default()).await?;
        Ok(Self(config.try_into()?))
    }

    pub async fn call(&self, method: &str, path: &str, body: &Value) -> Result<Value> {
        let format = match method {
            "PATCH" => "application/merge-patch+json",
            _ => "application/json",
        };
        let request = http::Request::builder().method(method).uri(path);
        let body = if body.is_null() {
            String::new()
        } else {
            body.to_string()
        };
        let request = request.header("content-type", format).body(body.into())?;
        Ok(self.0.request(request).await?)
    }

    pub async fn get(&self, path: &str) -> Result<Value> {
        self.call("GET", path, &Value::Null).await
    }

    pub async fn list(&self, path: &str) -> Result<Vec<Value>> {
        Ok(self.get(path).await?.items("/items").to_vec())
    }

    /// Deletes an object, and waits until it is gone.
    pub async fn delete(&self, path: &str) -> Result<()> {
        self.call("DELETE", path, &Value::Null).await?;
        self.gone(path).await
    }

    pub async fn gone(&self, path: &str) -> Result<()> {
        eventually(|| async {
            match self.get(path).await.map_err(|error| error.downcast()) {
                Err(Ok(kube::Error::Api(status))) if status.code == 404 => Ok(()),
                other => bail!("{path} is still there: {other:?}"),
            }
        })
        .await
    }

    pub async fn create(&self, namespace: &str, object: &Value) -> Result<Value> {
        let api = object.text("/apiVersion").context("no apiVersion")?;
        let kind = object.text("/kind").context("no kind")?;
        let plural = ApiResource::from_gvk(&GroupVersionKind::gvk("", "", kind)).plural;
        let root = if api == "v1" { "api" } else { "apis" };
        let path = format!("/{root}/{api}/namespaces/{namespace}/{plural}");
        (self.call("POST", &path, object).await).with_context(|| path)
    }

    pub async fn log(&self, namespace: &str, pod: &str, previous: bool) -> Result<String> {
        let params = LogParams {
            previous,
            ..Default::default()
        };
        let pods = Api::<Pod>::namespaced(self.0.clone(), namespace);
        Ok(pods.logs(pod, &params).await?)
    }

    /// The first pod in `namespace` whose name starts with `prefix`.
    pub async fn pod(&self, namespace: &str, prefix: &str) -> Result<Value> {
        let pods = self
            .list(&format!("/api/v1/namespaces/{namespace}/pods"))
            .await?;
        let pod = pods.into_iter().find(|pod| pod.name().starts_with(prefix));
        pod.with_context(|| format!("there is no pod {prefix}*"))
    }

    /// Waits until exactly `count` Nodes exist, all Ready.
    pub async fn ready_nodes(&self, count: usize) -> Result<Vec<Value>> {
        eventually(|| async {
            let nodes = self.list("/api/v1/nodes").await?;
            let ready = nodes
                .iter()
                .filter(|node| has_condition(node, "Ready"))
                .count();
            let all = nodes.len();
            ensure!(
                (ready, all) == (count, count),
                "{ready} of {all} Nodes are Ready, not {count}"
            );
            Ok(nodes)
        })
        .await
    }

    /// Runs a command in a Job, and returns its exit code and log.
    pub async fn run(&self, command: &[&str]) -> Result<(i64, String)> {
        let job = json!({
            "apiVersion": "batch/v1",
            "kind": "Job",
            "metadata": {"generateName": "client-"},
            "spec": {"backoffLimit": 0, "template": {"spec": {
                "restartPolicy": "Never",
                "containers": [{"name": "client", "image": "client", "command": command}],
            }}},
        });
        let job = self.create("default", &job).await?;
        eventually(|| async {
            let pod = self.pod("default", job.name()).await?;
            let code = pod.number("/status/containerStatuses/0/state/terminated/exitCode");
            let code = code.with_context(|| format!("the pod has not ended: {pod}"))?;
            Ok((code, self.log("default", pod.name(), false).await?))
        })
        .await
    }

    /// Creates two backends called `web`, and a public Service for them.
    pub async fn expose_backends(&self) -> Result<()> {
        let labels = json!({"app": "web"});
        let args = ["netexec", "--http-port=8080", "--udp-port=8081"];
        let deployment = json!({
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "metadata": {"name": "web"},
            "spec": {"replicas": 2, "selector": {"matchLabels": labels}, "template": {
                "metadata": {"labels": labels},
                "spec": {"containers": [{"name": "web", "image": "agnhost", "args": args}]},
            }},
        });
        let ports = json!([{"port": 80, "targetPort": 8080}]);
        let service = json!({
            "apiVersion": "v1",
            "kind": "Service",
            "metadata": {"name": "web"},
            "spec": {"type": "LoadBalancer", "selector": labels, "ports": ports},
        });
        self.create("default", &deployment).await?;
        self.create("default", &service).await?;
        Ok(())
    }
}

pub struct Cluster {
    pub lab: Lab,
    pub environment: BTreeMap<String, String>,
    pub management: Kube,
    pub workload: Kube,
}

impl Cluster {
    /// Returns once the cluster has a kubeconfig, which is before it has Nodes.
    pub async fn create(flavor: &str, options: Options) -> Result<Self> {
        let lab = Lab::start(options).await?;
        let mut environment = lab.environment();
        environment.insert("CLUSTER_NAME".into(), NAME.into());
        environment.insert("NAMESPACE".into(), NAME.into());
        environment.insert("AZURE_SSH_PUBLIC_KEY".into(), SSH_KEY.into());
        let encoded = BASE64_STANDARD.encode(SSH_KEY);
        environment.insert("AZURE_SSH_PUBLIC_KEY_B64".into(), encoded);
        let kubeconfig = Kubeconfig::read_from(&environment["KUBETRIAL_MANAGEMENT_KUBECONFIG"])?;
        let management = Kube::new(kubeconfig).await?;

        let namespace = json!({"metadata": {"name": NAME}});
        management
            .call("POST", "/api/v1/namespaces", &namespace)
            .await?;
        let secret = json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": "cluster-identity-secret"},
            "stringData": {"clientSecret": environment["AZURE_CLIENT_SECRET"]},
        });
        management.create(NAME, &secret).await?;
        let file = format!("../templates/cluster-template-{flavor}.yaml");
        let text = std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(&file))?;
        for object in template::render(&file, &text, &environment, Some(NAME))? {
            management.create(NAME, &object).await?;
        }

        let secrets = Api::<Secret>::namespaced(management.0.clone(), NAME);
        let kubeconfig = eventually(|| async {
            let secret = secrets.get(&format!("{NAME}-kubeconfig")).await?;
            let value = secret.data.unwrap_or_default().remove("value");
            Ok(String::from_utf8(value.context("it has no value")?.0)?)
        });
        let workload = Kube::new(Kubeconfig::from_yaml(&kubeconfig.await?)?).await?;
        Ok(Self {
            lab,
            environment,
            management,
            workload,
        })
    }

    /// Runs `test`, and fails at once if the lab crashes.
    pub async fn unless_crashed<T>(&self, test: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::select! {
            outcome = test => outcome,
            crash = self.lab.crashed() => bail!("{crash}"),
        }
    }
}
