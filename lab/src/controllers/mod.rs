//! The real Cluster API, CAPZ and Azure Service Operator, run from their components files.

mod admission;
mod collector;
mod components;
mod install;
mod manager;
mod nudges;
mod operator_crds;
mod webhooks;

use std::path::PathBuf;
use std::sync::Arc;

use futures::future::try_join_all;
use kubetrial_arm_emulator::Emulator;

pub use self::components::Components;
use self::manager::Manager;
use self::webhooks::Webhooks;
use crate::control_plane::Runtime;
use crate::management::Management;
use crate::network::Network;
use crate::pki::Authority;
use crate::proxy::Tunnels;
use crate::tasks::Tasks;

/// Where the controllers look for Azure. The lab's proxy leads these names to the emulator.
pub const AZURE_HOSTS: [&str; 2] = ["management.azure.com", "login.microsoftonline.com"];

/// The socket, in the management cluster's folder, through which its API server calls webhooks.
pub const WEBHOOK_SOCKET: &str = "webhooks.sock";

/// What the controllers run on.
pub struct Site<'a> {
    pub runtime: &'a Runtime,
    pub management: &'a Management,
    /// Signs the webhooks' certificate.
    pub authority: &'a Authority,
    /// Holds the certificate of `authority`, the only one that the controllers trust.
    pub ca_file: PathBuf,
    pub emulator: &'a Emulator,
    pub tunnels: Tunnels,
    pub network: Arc<Network>,
    pub tasks: &'a Tasks,
}

/// Returns once every controller is ready.
pub async fn start(components: Components, site: Site<'_>) -> anyhow::Result<()> {
    let (client, tasks) = (&site.management.server.client, site.tasks);
    let prepare = |deployment| Manager::prepare(deployment, &site);
    let managers = try_join_all(components.deployments.iter().map(prepare)).await?;
    let webhooks = Webhooks::serve(&managers, &site)?;
    install::all(&components, &webhooks, client).await?;
    try_join_all(managers.into_iter().map(|manager| manager.run(&site))).await?;
    collector::start(&site).await?;
    tasks.spawn("the nudges", nudges::give(client.clone()));
    Ok(())
}
