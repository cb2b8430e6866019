//! What the scenarios look at and do, beyond applying and deleting.

use std::path::Path;

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use kube::api::{Api, Patch};
use kube::config::Kubeconfig;
use kubetrial_model::json::JsonExt;
use reqwest::Method;
use serde_json::Value;

use crate::bench::{Bench, Cluster, connect, eventually};

pub const SCALE_SETS: &str = "providers/Microsoft.Compute/virtualMachineScaleSets";

impl Bench {
    /// Calls ARM on a path below `resourceGroups/`. What is not found reads as null.
    pub async fn arm(&self, method: Method, path: &str, body: Option<Value>) -> Result<Value> {
        let setting = |name: &str| self.variables[name].trim_end_matches('/');
        let roots =
            reqwest::Certificate::from_pem_bundle(&std::fs::read(setting("KUBETRIAL_CA_FILE"))?)?;
        let http = reqwest::Client::builder()
            .tls_certs_only(roots)
            .no_proxy()
            .build()?;
        let (authority, tenant) = (setting("AZURE_AUTHORITY_HOST"), setting("AZURE_TENANT_ID"));
        let sign_in = http
            .post(format!("{authority}/{tenant}/oauth2/token"))
            .form(&[
                ("grant_type", "client_credentials"),
                ("client_id", setting("AZURE_CLIENT_ID")),
                ("client_secret", setting("AZURE_CLIENT_SECRET")),
            ]);
        let token: Value = sign_in.send().await?.json().await?;
        let (arm, subscription) = (
            setting("AZURE_RESOURCE_MANAGER_ENDPOINT"),
            setting("AZURE_SUBSCRIPTION_ID"),
        );
        let url = format!(
            "{arm}/subscriptions/{subscription}/resourceGroups/{path}?api-version=2024-07-01"
        );
        let mut request = http
            .request(method, url)
            .bearer_auth(token.text("/access_token").context("no token")?);
        if let Some(body) = body {
            request = request.json(&body);
        }
        let response = request.send().await?;
        if response.status() == 404 {
            return Ok(Value::Null);
        }
        Ok(response.error_for_status()?.json().await?)
    }

    pub async fn read(&self, path: &str) -> Result<Value> {
        self.arm(Method::GET, path, None).await
    }
}

impl Cluster<'_> {
    pub fn flavor(&self, flavor: &str, settings: &[(&str, &str)]) -> Result<Vec<Value>> {
        let file = format!("../../templates/cluster-template-{flavor}.yaml");
        self.render(&Path::new(env!("CARGO_MANIFEST_DIR")).join(file), settings)
    }

    pub async fn patch(&self, kind: &str, name: &str, patch: Value) -> Result<()> {
        self.api(kind)
            .patch(name, &Default::default(), &Patch::Merge(patch))
            .await?;
        Ok(())
    }

    pub async fn await_object(&self, kind: &str, done: impl Fn(&Value) -> bool) -> Result<Value> {
        let objects = eventually(
            async || self.list(kind).await,
            |objects| objects.iter().any(&done),
        )
        .await?;
        objects.into_iter().find(done).context("it was there")
    }

    /// The Nodes whose names start with `prefix`, sorted.
    pub async fn nodes(&self, prefix: &str) -> Result<Vec<String>> {
        let secret = self
            .api("Secret")
            .get(&format!("{}-kubeconfig", self.name))
            .await?;
        let encoded = secret.data.text("/data/value").context("no kubeconfig")?;
        let kubeconfig =
            Kubeconfig::from_yaml(&String::from_utf8(BASE64_STANDARD.decode(encoded)?)?)?;
        let nodes = Api::<Node>::all(connect(kubeconfig).await?)
            .list(&Default::default())
            .await?;
        Ok(nodes
            .iter()
            .map(ResourceExt::name_any)
            .filter(|name| name.starts_with(prefix))
            .collect())
    }

    /// Deletes the cluster, and requires its group and its objects to go with it.
    pub async fn vanish(&self) -> Result<()> {
        self.delete().await?;
        assert_eq!(self.bench.read(&self.name).await?, Value::Null);
        let mut left = Vec::new();
        for kind in [
            "AzureCluster",
            "AzureMachine",
            "AzureMachinePool",
            "AzureMachineTemplate",
            "KubeadmConfig",
            "KubeadmConfigTemplate",
            "KubeadmControlPlane",
            "Machine",
            "MachineDeployment",
            "MachinePool",
            "Secret",
        ] {
            left.extend(
                self.list(kind)
                    .await?
                    .iter()
                    .map(|object| format!("{kind} {}", object.name())),
            );
        }
        left.retain(|object| !object.starts_with("Secret default-token"));
        assert_eq!(left, ["Secret cluster-identity-secret"]);
        Ok(())
    }
}

/// The first object of this kind, to edit before it is applied.
pub fn object<'a>(objects: &'a mut [Value], kind: &str) -> Result<&'a mut Value> {
    objects
        .iter_mut()
        .find(|object| object["kind"] == kind)
        .context("no such object")
}
