//! A lab, used as a person would use it: through its management cluster and ARM's REST API.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use kube::api::{Api, ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams};
use kube::config::Kubeconfig;
use kubetrial_lab::{Lab, Options};
use serde_json::{Value, json};

const PATIENCE: Duration = Duration::from_secs(300);

pub struct Bench {
    pub client: kube::Client,
    pub variables: BTreeMap<String, String>,
    lab: Lab,
}

/// A cluster, in a namespace of the same name.
pub struct Cluster<'a> {
    pub bench: &'a Bench,
    pub name: String,
}

pub async fn connect(kubeconfig: Kubeconfig) -> Result<kube::Client> {
    Ok(
        kube::Config::from_custom_kubeconfig(kubeconfig, &Default::default())
            .await?
            .try_into()?,
    )
}

pub fn resource(api_version: &str, kind: &str) -> ApiResource {
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind))
}

pub fn resource_of_kind(kind: &str) -> ApiResource {
    let api_version = match kind {
        "Secret" | "Event" => "v1",
        "KubeadmControlPlane" => "controlplane.cluster.x-k8s.io/v1beta1",
        _ if kind.starts_with("Kubeadm") => "bootstrap.cluster.x-k8s.io/v1beta1",
        _ if kind.starts_with("Azure") => "infrastructure.cluster.x-k8s.io/v1beta1",
        _ => "cluster.x-k8s.io/v1beta1",
    };
    resource(api_version, kind)
}

/// Polls until `done` accepts what `look` sees. A timeout shows the last sight.
pub async fn eventually<T: std::fmt::Debug>(
    look: impl AsyncFn() -> Result<T>,
    done: impl Fn(&T) -> bool,
) -> Result<T> {
    let start = tokio::time::Instant::now();
    loop {
        let seen = look().await?;
        if done(&seen) {
            return Ok(seen);
        }
        anyhow::ensure!(start.elapsed() < PATIENCE, "timed out; last saw {seen:?}");
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}

impl Bench {
    pub async fn start(options: Options) -> Result<Self> {
        let lab = Lab::start(options).await?;
        let mut variables = lab.environment();
        variables.insert("AZURE_SSH_PUBLIC_KEY".into(), "ssh-rsa AAAA".into());
        variables.insert("AZURE_SSH_PUBLIC_KEY_B64".into(), "c3NoLXJzYSBBQUFB".into());
        let kubeconfig = Kubeconfig::read_from(&variables["KUBETRIAL_MANAGEMENT_KUBECONFIG"])?;
        Ok(Self {
            client: connect(kubeconfig).await?,
            variables,
            lab,
        })
    }

    pub async fn stop(self) {
        self.lab.stop().await;
    }

    pub fn cluster(&self, name: &str) -> Cluster<'_> {
        Cluster {
            bench: self,
            name: name.into(),
        }
    }
}

impl Cluster<'_> {
    pub fn render(&self, template: &Path, settings: &[(&str, &str)]) -> Result<Vec<Value>> {
        let mut variables = self.bench.variables.clone();
        let own = [("CLUSTER_NAME", &*self.name), ("NAMESPACE", &*self.name)];
        variables.extend(
            own.iter()
                .chain(settings)
                .map(|(key, value)| (key.to_string(), value.to_string())),
        );
        let text = std::fs::read_to_string(template)?;
        let file = template.to_string_lossy();
        Ok(kubetrial_model::template::render(
            &file,
            &text,
            &variables,
            Some(&self.name),
        )?)
    }

    /// Applies the namespace, the identity's Secret, and then `objects` in order.
    pub async fn apply(&self, objects: &[Value]) -> Result<()> {
        let namespace =
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": self.name}});
        let secret = json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": "cluster-identity-secret", "namespace": self.name},
            "stringData": {"clientSecret": self.bench.variables["AZURE_CLIENT_SECRET"]},
        });
        for object in [&namespace, &secret].into_iter().chain(objects) {
            let text = |pointer| {
                object
                    .pointer(pointer)
                    .and_then(Value::as_str)
                    .unwrap_or_default()
            };
            let (client, resource) = (
                self.bench.client.clone(),
                resource(text("/apiVersion"), text("/kind")),
            );
            let api: Api<DynamicObject> = match text("/metadata/namespace") {
                "" => Api::all_with(client, &resource),
                namespace => Api::namespaced_with(client, namespace, &resource),
            };
            let name = text("/metadata/name");
            let applied = api
                .patch(
                    name,
                    &PatchParams::apply("test").force(),
                    &Patch::Apply(object),
                )
                .await;
            applied.with_context(|| format!("{} {name}", resource.kind))?;
        }
        Ok(())
    }

    pub fn api(&self, kind: &str) -> Api<DynamicObject> {
        Api::namespaced_with(
            self.bench.client.clone(),
            &self.name,
            &resource_of_kind(kind),
        )
    }

    pub async fn list(&self, kind: &str) -> Result<Vec<Value>> {
        let objects = self.api(kind).list(&Default::default()).await?;
        Ok(objects.iter().map(|object| json!(object)).collect())
    }

    /// Waits until every group has exactly the Ready machines that it asks for.
    pub async fn ready(&self) -> Result<()> {
        let settled = |group: &Value| {
            let counts = [
                &group["status"]["replicas"],
                &group["status"]["readyReplicas"],
            ];
            counts == [&group["spec"]["replicas"]; 2]
                && group["status"]["conditions"][0]["status"] == "True"
        };
        for kind in ["KubeadmControlPlane", "MachineDeployment", "MachinePool"] {
            let look = async || {
                let groups = self
                    .list(kind)
                    .await?
                    .into_iter()
                    .filter(|group| !settled(group));
                Ok(groups
                    .map(|group| group["status"].to_string())
                    .collect::<Vec<_>>())
            };
            eventually(look, Vec::is_empty).await.context(kind)?;
        }
        Ok(())
    }

    pub async fn delete(&self) -> Result<()> {
        self.api("Cluster")
            .delete(&self.name, &Default::default())
            .await?;
        eventually(async || self.list("Cluster").await, Vec::is_empty).await?;
        Ok(())
    }
}
