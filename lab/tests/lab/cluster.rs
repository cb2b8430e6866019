//! A cluster from a built-in template, reached the way the harness reaches it.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use kube::config::Kubeconfig;
use kubetrial_lab::{Lab, Options};
use kubetrial_model::template;
use serde_json::{Value, json};

use crate::kubernetes::Kube;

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

pub struct Cluster {
    pub lab: Lab,
    pub environment: BTreeMap<String, String>,
    pub management: Kube,
    pub workload: Kube,
    /// The workload cluster's.
    pub kubeconfig: String,
}

impl Cluster {
    /// Returns once the cluster has a kubeconfig, which is before it has Nodes.
    pub async fn create(flavor: &str, options: Options) -> Result<Self> {
        Self::create_with(flavor, options, |_| {}).await
    }

    /// The same, after `edit` has changed each object of the template.
    pub async fn create_with(
        flavor: &str,
        options: Options,
        edit: impl Fn(&mut Value),
    ) -> Result<Self> {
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
        for mut object in template::render(&file, &text, &environment, Some(NAME))? {
            edit(&mut object);
            management.create(NAME, &object).await?;
        }

        let secrets = Api::<Secret>::namespaced(management.0.clone(), NAME);
        let kubeconfig = eventually(|| async {
            let secret = secrets.get(&format!("{NAME}-kubeconfig")).await?;
            let value = secret.data.unwrap_or_default().remove("value");
            Ok(String::from_utf8(value.context("it has no value")?.0)?)
        });
        let kubeconfig = kubeconfig.await?;
        let workload = Kube::new(Kubeconfig::from_yaml(&kubeconfig)?).await?;
        Ok(Self {
            lab,
            environment,
            management,
            workload,
            kubeconfig,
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
