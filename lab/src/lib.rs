//! kubetrial's local lab: real control planes on an emulated Azure.
//!
//! [`Lab::start`] brings up an ARM emulator and a management cluster. A template applied there
//! becomes VMs in ARM, and each VM boots: the first of a control plane into real Kubernetes
//! processes with the real Azure cloud provider, all of them into simulated nodes.
//! `docs/lab.md` says what is real and what is not.

use std::path::PathBuf;

mod error;
mod fault;

#[cfg(target_os = "linux")]
mod binaries;
#[cfg(target_os = "linux")]
mod cloud_config;
#[cfg(target_os = "linux")]
mod cluster;
#[cfg(target_os = "linux")]
mod context;
#[cfg(target_os = "linux")]
mod control_plane;
#[cfg(target_os = "linux")]
mod kube_api;
#[cfg(target_os = "linux")]
mod kubelet;
#[cfg(target_os = "linux")]
mod lab;
#[cfg(target_os = "linux")]
mod machines;
#[cfg(target_os = "linux")]
mod management;
#[cfg(target_os = "linux")]
mod network;
#[cfg(target_os = "linux")]
mod pki;
#[cfg(target_os = "linux")]
mod process;
#[cfg(target_os = "linux")]
mod proxy;
#[cfg(target_os = "linux")]
mod scratch;
#[cfg(target_os = "linux")]
mod tasks;
#[cfg(not(target_os = "linux"))]
mod unsupported;

pub use error::Error;
pub use fault::Fault;
#[cfg(target_os = "linux")]
pub use lab::Lab;
#[cfg(not(target_os = "linux"))]
pub use unsupported::Lab;

/// What a lab runs.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// `v1.29.4`, `1.29.4` or `1.29`. The default is 1.29.4, or the release nearest to `ccm`'s.
    pub kubernetes_version: Option<String>,
    /// An out-of-tree cloud-controller-manager, to run in place of the in-tree provider.
    pub ccm: Option<PathBuf>,
    /// A JSON or YAML file of settings to lay over every cluster's `azure.json`.
    pub cloud_config: Option<PathBuf>,
    /// What shall go wrong.
    pub faults: Vec<Fault>,
    /// Where the lab makes its private folder. The default is the system's temporary folder.
    pub dir: Option<PathBuf>,
}
