//! The life of a cluster: rendered, provisioned, tested, collected, deleted.

pub(crate) mod admission;
mod baseline;
pub(crate) mod defaults;
pub(crate) mod flavor;
mod images;
mod inspect;
mod management;
mod objects;
mod provider;
mod provision;
mod teardown;
mod troubles;
pub(crate) mod workload;

use std::sync::{Arc, OnceLock};

use kubetrial_model::status;
use kubetrial_model::topology::Topology;
use parking_lot::Mutex;

pub(crate) use baseline::Baseline;
pub(crate) use management::Management;
pub(crate) use objects::Objects;
pub use provider::Feature;
pub(crate) use provider::Provider;
pub(crate) use provision::{Holding, owned_tag};
use workload::Workload;

use crate::artifacts::Folder;
use crate::azure::GroupView;
use crate::{Need, Spec};

/// A cluster that is ready for tests.
pub(crate) struct Cluster {
    pub name: String,
    pub folder: Folder,
    pub workload: Arc<Workload>,
    /// Its objects in the management cluster, unless it was handed to us by kubeconfig.
    pub objects: Option<Arc<Objects>>,
    /// Its resources, unless the run has no Azure credentials.
    pub group: Option<GroupView>,
    pub provider: Provider,
    /// A provider setting under which the load-balancer checks cannot be trusted.
    pub setting_not_understood: Option<String>,
    /// Its shape, with the replicas that each pool should have now.
    pub topology: Mutex<Topology>,
    pub baseline: Mutex<Baseline>,
    /// How many Nodes it had beyond its pools when it became ready.
    pub extra_nodes: usize,
    /// Whether it was there before the run, and so is not ours to disturb.
    pub borrowed: bool,
    /// Whether it will be there after the run.
    pub stays: bool,
    /// Whether what its Services own would survive the run, as it does in a group that is not ours.
    pub outlives_its_services: bool,
    /// The test that left it unfit for others.
    pub spoiled_by: OnceLock<String>,
}

impl Cluster {
    /// Why `spec` does not apply to this cluster.
    pub fn reason_to_skip(&self, spec: &Spec, allow_disruption: bool) -> Option<String> {
        if spec.disrupts() && self.borrowed && !allow_disruption {
            return Some(
                "it would scale or disturb the cluster; allow that with --allow-disruption".into(),
            );
        }
        let lacking = spec.needs.iter().find_map(|need| match need {
            Need::Feature(feature) if !self.provider.has(*feature) => Some(format!(
                "{feature:?}, which the provider ({}) lacks",
                self.provider
            )),
            _ => None,
        });
        spec.unmet_by(&self.topology.lock())
            .or(lacking)
            .map(|need| format!("needs {need}"))
    }
}
