//! The kinds that the stand-in knows, and their schemaless definitions.

use anyhow::Context;
use futures::{StreamExt, future};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{ApiResource, Patch, PatchParams};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, ResourceExt};
use serde_json::{Value, json};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Kind {
    pub name: &'static str,
    group: &'static str,
}

const CORE: &str = "cluster.x-k8s.io";
const ADDONS: &str = "addons.cluster.x-k8s.io";
const BOOTSTRAP: &str = "bootstrap.cluster.x-k8s.io";
const CONTROL: &str = "controlplane.cluster.x-k8s.io";
const INFRASTRUCTURE: &str = "infrastructure.cluster.x-k8s.io";

const fn kind(group: &'static str, name: &'static str) -> Kind {
    Kind { name, group }
}

pub const SECRET: Kind = kind("", "Secret");
pub const EVENT: Kind = kind("", "Event");
pub const CLUSTER: Kind = kind(CORE, "Cluster");
pub const MACHINE: Kind = kind(CORE, "Machine");
pub const DEPLOYMENT: Kind = kind(CORE, "MachineDeployment");
pub const POOL: Kind = kind(CORE, "MachinePool");
pub const HEALTH_CHECK: Kind = kind(CORE, "MachineHealthCheck");
pub const CONTROL_PLANE: Kind = kind(CONTROL, "KubeadmControlPlane");
pub const KUBEADM_CONFIG: Kind = kind(BOOTSTRAP, "KubeadmConfig");
pub const KUBEADM_TEMPLATE: Kind = kind(BOOTSTRAP, "KubeadmConfigTemplate");
pub const AZURE_CLUSTER: Kind = kind(INFRASTRUCTURE, "AzureCluster");
pub const IDENTITY: Kind = kind(INFRASTRUCTURE, "AzureClusterIdentity");
pub const AZURE_MACHINE: Kind = kind(INFRASTRUCTURE, "AzureMachine");
pub const AZURE_TEMPLATE: Kind = kind(INFRASTRUCTURE, "AzureMachineTemplate");
pub const AZURE_POOL: Kind = kind(INFRASTRUCTURE, "AzureMachinePool");
pub const HELM_CHART: Kind = kind(ADDONS, "HelmChartProxy");
pub const RESOURCE_SET: Kind = kind(ADDONS, "ClusterResourceSet");

/// The custom kinds that the stand-in reads.
pub const WATCHED: [Kind; 12] = [
    CLUSTER,
    DEPLOYMENT,
    POOL,
    CONTROL_PLANE,
    KUBEADM_CONFIG,
    KUBEADM_TEMPLATE,
    AZURE_CLUSTER,
    IDENTITY,
    AZURE_TEMPLATE,
    AZURE_POOL,
    HELM_CHART,
    RESOURCE_SET,
];

/// Kinds that it only writes, or defines so that a template gets as far as its refusal.
const UNWATCHED: [Kind; 15] = [
    MACHINE,
    AZURE_MACHINE,
    HEALTH_CHECK,
    kind(CORE, "ClusterClass"),
    kind(CONTROL, "KubeadmControlPlaneTemplate"),
    kind(INFRASTRUCTURE, "AzureClusterTemplate"),
    kind(INFRASTRUCTURE, "AzureManagedCluster"),
    kind(INFRASTRUCTURE, "AzureManagedClusterTemplate"),
    kind(INFRASTRUCTURE, "AzureManagedControlPlane"),
    kind(INFRASTRUCTURE, "AzureManagedControlPlaneTemplate"),
    kind(INFRASTRUCTURE, "AzureManagedMachinePool"),
    kind(INFRASTRUCTURE, "AzureManagedMachinePoolTemplate"),
    kind(INFRASTRUCTURE, "AzureASOManagedCluster"),
    kind(INFRASTRUCTURE, "AzureASOManagedControlPlane"),
    kind(INFRASTRUCTURE, "AzureASOManagedMachinePool"),
];

impl Kind {
    pub fn resource(self) -> ApiResource {
        let version = match self {
            SECRET | EVENT => "v1",
            HELM_CHART => "v1alpha1",
            _ => "v1beta1",
        };
        ApiResource::from_gvk(&kube::core::GroupVersionKind::gvk(
            self.group, version, self.name,
        ))
    }

    pub fn api_version(self) -> String {
        self.resource().api_version
    }

    fn definition(self) -> Value {
        let ApiResource {
            version, plural, ..
        } = self.resource();
        // Older templates still hold machine templates of the version before, in the same shape.
        let older = matches!(self, AZURE_TEMPLATE | KUBEADM_TEMPLATE).then_some("v1alpha4");
        let versions = [version.as_str()].into_iter().chain(older).map(|name| {
            json!({
                "name": name,
                "served": true,
                "storage": name == version,
                "subresources": {"status": {}},
                "schema": {"openAPIV3Schema": {
                    "type": "object",
                    "x-kubernetes-preserve-unknown-fields": true,
                }},
            })
        });
        json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": format!("{plural}.{}", self.group)},
            "spec": {
                "group": self.group,
                "scope": "Namespaced",
                "names": {"kind": self.name, "plural": plural, "categories": ["cluster-api"]},
                "versions": versions.collect::<Value>(),
            },
        })
    }
}

/// Defines the Cluster API and CAPZ kinds, without schemas, and waits until they are served.
pub async fn install_crds(management: &kube::Client) -> anyhow::Result<()> {
    let api = &Api::<CustomResourceDefinition>::all(management.clone());
    let applied = WATCHED.into_iter().chain(UNWATCHED).map(|kind| async move {
        let definition = kind.definition();
        let name = crate::json::Json::name(&definition).to_owned();
        let parameters = PatchParams::apply(crate::management::MANAGER).force();
        api.patch(&name, &parameters, &Patch::Apply(definition))
            .await
            .with_context(|| format!("cannot define {name}"))?;
        anyhow::Ok(name)
    });
    let mut pending = future::try_join_all(applied).await?;
    let definitions = watcher(api.clone(), watcher::Config::default());
    let mut definitions = definitions.default_backoff().applied_objects().boxed();
    while !pending.is_empty() {
        let next = definitions.next().await;
        if let Ok(definition) = next.context("the watch on definitions ended")?
            && is_established(&definition)
        {
            pending.retain(|name| *name != definition.name_any());
        }
    }
    Ok(())
}

fn is_established(definition: &CustomResourceDefinition) -> bool {
    let conditions = definition
        .status
        .iter()
        .flat_map(|status| &status.conditions);
    conditions
        .flatten()
        .any(|condition| condition.type_ == "Established" && condition.status == "True")
}
