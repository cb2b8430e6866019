//! The ConfigMap that `kubeadm init` leaves. KubeadmControlPlane counts as initialized only with
//! it, and updates it before an upgrade.

use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, Client};
use kubetrial_model::version::{self, Version};
use kubetrial_model::yaml;
use serde_json::{Value, json};

use crate::kube_api;

const NAME: &str = "kubeadm-config";
const KEY: &str = "ClusterConfiguration";

pub async fn upload(client: &Client, configuration: &Value) -> anyhow::Result<()> {
    let map = json!({"metadata": {"name": NAME}, "data": {KEY: yaml::to_string(configuration)?}});
    kube_api::create(&api(client), map).await.map(drop)
}

/// The release that it names now.
pub async fn release(client: &Client) -> Option<Version> {
    let api = api(client);
    let map = kube_api::persist(|| api.get(NAME)).await.ok()?;
    let configuration: Value = yaml::parse(KEY, map.data?.get(KEY)?).ok()?;
    version::parse(configuration["kubernetesVersion"].as_str()?)
}

fn api(client: &Client) -> Api<ConfigMap> {
    Api::namespaced(client.clone(), "kube-system")
}
