//! A plain client of an API server.

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::api::core::v1::Pod;
use kube::api::{ApiResource, GroupVersionKind, LogParams};
use kube::config::Kubeconfig;
use kube::{Api, Client};
use kubetrial_model::json::JsonExt;
use kubetrial_model::kube_state::has_condition;
use serde_json::{Value, json};

use crate::cluster::eventually;

pub struct Kube(pub Client);

impl Kube {
    pub async fn new(kubeconfig: Kubeconfig) -> Result<Self> {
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

    /// Runs a command in a Job whose requests cross the load balancer, and returns its exit code and log.
    pub async fn run(&self, command: &[&str]) -> Result<(i64, String)> {
        let bypass = json!({"kubetrial.io/bypass-kube-proxy": "true"});
        let job = json!({
            "apiVersion": "batch/v1",
            "kind": "Job",
            "metadata": {"generateName": "client-"},
            "spec": {"backoffLimit": 0, "template": {"metadata": {"annotations": bypass}, "spec": {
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
