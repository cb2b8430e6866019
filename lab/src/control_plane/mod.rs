//! The real Kubernetes processes: how each is configured and started.

mod api_server;
mod api_server_flags;
mod by_hand;
pub mod controllers;
pub mod etcd;
pub mod flags;

use std::sync::Arc;
use std::time::Duration;

pub use self::api_server::{ApiServer, ApiServerConfig, bind_in};
use self::flags::{ExtraArgs, GATES};
use crate::binaries::Binaries;
use crate::process::{Launcher, Program};

/// A server starts in a second or two, but can take a minute on an overloaded machine.
pub const START_TIMEOUT: Duration = Duration::from_secs(300);

/// The means to run them.
pub struct Runtime {
    pub binaries: Binaries,
    pub launcher: Arc<Launcher>,
    /// What the simulated kubelets present to API servers.
    pub kubelet_tls: Arc<rustls::ServerConfig>,
}

impl Runtime {
    /// Takes the feature gates that this release lacks out of a template's flags, since `component`
    /// would refuse to start with them. Returns a notice for each.
    pub async fn drop_unknown_gates(
        &self,
        component: &str,
        flags: &mut ExtraArgs,
    ) -> anyhow::Result<Vec<String>> {
        let Some(gates) = flags.get_mut(GATES).filter(|gates| !gates.is_empty()) else {
            return Ok(Vec::new());
        };
        let program = Program::new(
            self.binaries.kubernetes.join(component),
            vec!["--help".into()],
        );
        let help = self.launcher.output(&program).await?;
        let (known, unknown) = flags::split_gates(gates, &help);
        let release = &self.binaries.release;
        let notice = |gate| {
            format!(
                "the template gives {component} the feature gate {gate}, which v{release} does not list; the lab leaves it out"
            )
        };
        let notices = unknown.into_iter().map(notice).collect();
        *gates = known.join(",");
        Ok(notices)
    }
}
