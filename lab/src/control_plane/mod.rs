//! The real Kubernetes processes: how each is configured and started.

mod api_server;
mod api_server_flags;
pub mod controllers;
pub mod etcd;
pub mod flags;

use std::sync::Arc;
use std::time::Duration;

pub use self::api_server::{ApiServer, ApiServerConfig};
use crate::binaries::Binaries;
use crate::process::Launcher;

/// A server starts in a second or two, but can take a minute on an overloaded machine.
const START_TIMEOUT: Duration = Duration::from_secs(300);

/// The means to run them.
pub struct Runtime {
    pub binaries: Binaries,
    pub launcher: Arc<Launcher>,
    /// What the simulated kubelets present to API servers.
    pub kubelet_tls: Arc<rustls::ServerConfig>,
}
