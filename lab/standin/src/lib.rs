//! A stand-in for Cluster API, its kubeadm providers and CAPZ.
//!
//! It turns a template's objects into Azure resources, named and shaped as CAPZ would, and reports
//! back in Cluster API's statuses. It talks only to Kubernetes API servers and to ARM's
//! REST API, so the real controllers can take its place.

mod arm;
mod bootstrap;
mod cloud_config;
mod cluster;
mod compute;
mod context;
mod crds;
mod group;
mod identity;
mod image;
mod json;
mod kinds;
mod kubeadm;
mod limits;
mod machines;
mod management;
mod names;
mod network;
mod nodes;
mod pki;
mod pools;
mod progress;
mod report;
#[cfg(test)]
mod shape_tests;
mod sizes;
mod status;
mod teardown;
mod warnings;

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context as _;
use futures::StreamExt;
use tokio::task::JoinSet;
use url::Url;

use crate::context::{Context, Shared};
pub use crate::crds::install_crds;
use crate::json::Json;

/// Where the stand-in works, and as whom.
pub struct Config {
    /// The management cluster, with [`install_crds`] done.
    pub management: kube::Client,
    /// ARM's endpoint.
    pub resource_manager: Url,
    /// The host that issues tokens.
    pub authority: Url,
    /// The only certificate authority trusted for those two.
    pub ca_pem: String,
    /// The tenant of the stand-in's own identity.
    pub tenant: String,
    /// The stand-in's own identity, used where an `AzureClusterIdentity` has no secret.
    pub client_id: String,
    /// That identity's secret.
    pub client_secret: String,
    /// An HTTP CONNECT proxy that reaches workload API servers. Kubeconfigs name it.
    pub proxy: Url,
    /// The file that klog-style lines are appended to.
    pub log: PathBuf,
    /// Bugs to imitate.
    pub faults: Vec<Fault>,
}

/// A bug that CAPZ once had.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// Scale sets get no IPv6 ipConfiguration, whatever the network has.
    VmssNoIpv6,
    /// Each pass makes a new admin password, so Windows scale sets are patched forever.
    VmssPatchLoop,
    /// Windows scale sets are overprovisioned, and the spares' Nodes are left behind.
    VmssOverprovision,
}

/// Provisions and deletes the management cluster's Clusters until dropped.
///
/// A cluster's troubles go to its conditions, its Events and the log; only a failure of the
/// stand-in itself ends this future. It keeps its state in memory and cannot resume another's work.
pub async fn run(config: Config) -> anyhow::Result<()> {
    let shared = Arc::new(Shared::new(config)?);
    let mut changes = shared.management.mirror();
    let mut seen = HashSet::new();
    let mut clusters = JoinSet::new();
    loop {
        tokio::select! {
            Some((kind, object)) = changes.next() => {
                if kind == kinds::CLUSTER && seen.insert(object.text_or_empty("/metadata/uid").to_owned()) {
                    clusters.spawn(cluster::manage(Context::new(shared.clone(), &object)));
                }
            }
            Some(ended) = clusters.join_next() => ended.context("a cluster's controller crashed")?,
            else => anyhow::bail!("the watches on the management cluster ended"),
        }
    }
}
