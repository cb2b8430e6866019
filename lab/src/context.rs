//! What all clusters of a lab share.

use std::path::PathBuf;
use std::sync::Arc;

use kubetrial_arm_emulator::{Emulator, Principal};
use parking_lot::Mutex;

use crate::Fault;
use crate::cloud_config::Settings;
use crate::control_plane::Runtime;
use crate::management::Notices;
use crate::network::Network;
use crate::provider_extras::Extras;

pub struct Context {
    pub runtime: Runtime,
    pub emulator: Emulator,
    pub network: Arc<Network>,
    pub notices: Notices,
    pub faults: Vec<Fault>,
    pub provider: ProviderAccess,
}

/// How a cloud provider reaches the emulator.
pub struct ProviderAccess {
    /// Each cluster's provider signs in as a copy of it with an id of its own.
    pub principal: Principal,
    /// For cloud-node-manager. On Azure that needs no secret, so this never expires.
    pub node_principal: Principal,
    /// The endpoints, in the form of an Azure Stack environment.
    pub environment_file: PathBuf,
    pub ca_file: PathBuf,
    /// The user's `--cloud-config`.
    pub overlay: Settings,
    pub extras: Extras,
    /// Until the first cluster takes it: where to write the script with which the user runs its provider.
    pub by_hand: Mutex<Option<PathBuf>>,
}
