//! The releases of Cluster API and its providers that are used where the user names none.
//!
//! They are the set that CAPZ's own suite tests this release of CAPZ with.

/// Cluster API: the core, and the kubeadm bootstrap and control-plane providers.
pub const CLUSTER_API: &str = "v1.13.4";

/// Cluster API Provider Azure.
pub const CAPZ: &str = "v1.26.0";

/// The add-on provider for Helm.
pub const HELM_ADDON: &str = "v0.6.2";

/// The cloud provider's Helm chart, as the built-in add-on names it.
pub const PROVIDER_CHART: &str = "1.36.0";

/// The minor releases of Kubernetes 1 for which that chart knows the provider's images.
pub const PROVIDER_CHART_MINORS: std::ops::RangeInclusive<u64> = 21..=36;

/// The minor release of Kubernetes 1 that a subscription gets.
pub const KUBERNETES_MINOR: u64 = 35;
