//! A cluster: its template, its objects in the management cluster, and the connection to it.

pub mod admission;
mod crashes;
pub mod defaults;
pub mod flavor;
pub mod images;
mod management;
pub mod names;
mod objects;
pub mod provider;
pub mod steering;
mod troubles;
pub mod workload;

use std::sync::{Arc, OnceLock};

use kubetrial_model::check::baseline::Baseline;
use kubetrial_model::provider_config::{ProviderConfig, Written};
use kubetrial_model::steering::Answer;
use kubetrial_model::topology::Topology;
use parking_lot::Mutex;

pub use crashes::{Crash, Crashes};
pub use management::Management;
pub use objects::Objects;
pub use provider::Feature;
pub use provider::Provider;
use workload::Workload;

use crate::artifacts::Folder;
use crate::azure::GroupView;

/// A cluster that is ready for tests.
pub struct Cluster {
    pub name: String,
    pub folder: Folder,
    pub workload: Arc<Workload>,
    /// Absent if it was handed to us by kubeconfig.
    pub management: Option<Arc<Management>>,
    /// The deaths of its own controllers.
    pub crashes: Crashes,
    /// Its objects in the management cluster, unless it was handed to us by kubeconfig.
    pub objects: Option<Arc<Objects>>,
    /// Its resources, unless the run has no Azure credentials.
    pub group: Option<GroupView>,
    pub provider: Provider,
    /// The provider's settings, or why the checks cannot judge Services under them.
    pub provider_config: Mutex<Result<ProviderConfig, String>>,
    /// Its `azure.json` as no spec has changed it, if that is at hand.
    pub written_settings: Option<Written>,
    /// What a lab offers for its provider.
    pub steering: Option<Answer>,
    /// Whether its ARM records every call and takes faults.
    pub has_arm_controls: bool,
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
    /// Whether specs can restart its provider, change its settings and fail its calls.
    pub fn can_be_steered(&self) -> bool {
        self.steering.is_some() && self.has_arm_controls
    }
}

/// The tag by which CAPZ marks what it created for a cluster.
pub fn owned_tag(cluster: &str) -> String {
    format!("sigs.k8s.io_cluster-api-provider-azure_cluster_{cluster}")
}
