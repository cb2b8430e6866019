//! kubetrial's local lab: real control planes on an emulated Azure.
//!
//! [`Lab::start`] brings up an ARM emulator and a management cluster. A template applied there
//! becomes VMs in ARM, and each VM boots: the first of a control plane into real Kubernetes
//! processes with the real Azure cloud provider, all of them into simulated nodes.
//! `docs/lab.md` says what is real and what is not.

use std::collections::BTreeMap;
use std::path::PathBuf;

mod error;
mod fault;

/// The modules that need Linux. Their files are in this folder, and `use linux::*` below makes
/// them `crate::<name>`.
#[cfg(target_os = "linux")]
#[path = "."]
mod linux {
    pub mod binaries;
    pub mod cloud_config;
    pub mod cluster;
    pub mod context;
    pub mod control_plane;
    pub mod controllers;
    pub mod kube_api;
    pub mod kubelet;
    pub mod lab;
    pub mod machines;
    pub mod management;
    pub mod network;
    pub mod pki;
    pub mod process;
    pub mod provider_extras;
    pub mod proxy;
    pub mod scratch;
    pub mod tasks;
}
#[cfg(not(target_os = "linux"))]
mod unsupported;

pub use error::Error;
pub use fault::Fault;
#[cfg(target_os = "linux")]
pub use linux::lab::Lab;
#[cfg(target_os = "linux")]
use linux::*;
#[cfg(not(target_os = "linux"))]
pub use unsupported::Lab;

/// The controllers of a lab's management cluster.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Controllers {
    /// The lab's imitation of Cluster API and CAPZ.
    #[default]
    StandIn,
    /// The pinned releases of the real ones.
    Real,
    /// A folder of components files, with an executable for each of their Deployments.
    Folder(PathBuf),
}

/// What a lab runs.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// `v1.29.4`, `1.29.4` or `1.29`. The default is 1.29.4, or the release nearest to `ccm`'s.
    pub kubernetes_version: Option<String>,
    /// An out-of-tree cloud-controller-manager, to run in place of the in-tree provider: a file, an
    /// image, or a release such as `v1.34.3`.
    pub ccm: Option<PathBuf>,
    /// An earlier build of it, from which specs can upgrade.
    pub upgrade_from: Option<PathBuf>,
    /// Flags for `ccm`, after the lab's own.
    pub ccm_args: Vec<String>,
    /// Variables for `ccm`.
    pub ccm_env: Vec<(String, String)>,
    /// The first cluster's `ccm` is not started. A script that runs it is written here.
    pub ccm_script: Option<PathBuf>,
    /// The provider's cloud-node-manager, to initialise each Node in place of the lab.
    pub cnm: Option<PathBuf>,
    /// What turns a template into machines.
    pub controllers: Controllers,
    /// A build of CAPZ, as a file or an image, to run in place of that one of the real `controllers`.
    pub capz: Option<PathBuf>,
    /// For the real `controllers`: the variables of their components files, such as `EXP_EDGEZONE`.
    pub feature_gates: BTreeMap<String, String>,
    /// A JSON or YAML file of settings to lay over every cluster's `azure.json`.
    pub cloud_config: Option<PathBuf>,
    /// What shall go wrong.
    pub faults: Vec<Fault>,
    /// Where the lab makes its private folder. The default is the system's temporary folder.
    pub dir: Option<PathBuf>,
}
