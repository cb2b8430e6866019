//! The kinds that the stand-in knows.

use kube::api::ApiResource;
use kube::core::GroupVersionKind;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Kind {
    pub name: &'static str,
    pub group: &'static str,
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
pub const UNWATCHED: [Kind; 17] = [
    MACHINE,
    AZURE_MACHINE,
    HEALTH_CHECK,
    kind(CORE, "ClusterClass"),
    kind(BOOTSTRAP, "K0sWorkerConfigTemplate"),
    kind(CONTROL, "K0sControlPlane"),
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
        ApiResource::from_gvk(&GroupVersionKind::gvk(self.group, version, self.name))
    }

    /// Cluster API's own kinds have it. CAPZ's and the Helm add-on's do not.
    pub fn has_v1beta2(self) -> bool {
        matches!(self.group, CORE | BOOTSTRAP | CONTROL) || self == RESOURCE_SET
    }

    pub fn api_version(self) -> String {
        self.resource().api_version
    }
}
