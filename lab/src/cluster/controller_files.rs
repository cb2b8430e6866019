//! The files and credentials with which a cluster's controllers start.

use std::path::Path;

use kubetrial_arm_emulator::Principal;
use serde_json::Value;
use uuid::Uuid;

use super::steering::{Line, Steering};
use crate::context::Context;
use crate::control_plane::ApiServer;
use crate::control_plane::controllers::{Component, Setup};
use crate::machines::ClusterConfiguration;
use crate::tasks::Tasks;
use crate::{cloud_config, scratch};

/// Returns the control plane's controllers, cloud-node-manager if there is one, and what steers the provider.
pub async fn write(
    lab: &Context,
    config: &ClusterConfiguration,
    server: &ApiServer,
    folder: &Path,
    tasks: &Tasks,
) -> anyhow::Result<(Vec<Component>, Option<Component>, Steering)> {
    let [kubeconfig, provider_kubeconfig] =
        ["admin.conf", "provider.conf"].map(|name| folder.join(name));
    let line = Line::to(server.address, tasks).await?;
    server.write_kubeconfig(&kubeconfig, None)?;
    server.write_kubeconfig_via(line.address, &provider_kubeconfig, None)?;
    let access = &lab.provider;
    let write_settings = |file, name: &str, model: &Principal| {
        // An id of its own tells its calls from those of other clusters.
        let principal = Principal {
            client_id: Uuid::new_v4().to_string(),
            name: Some(name.to_owned()),
            home: cloud_config::home(&config.azure_json).map(str::to_owned),
            ..model.clone()
        };
        let (settings, notices) =
            cloud_config::compose(config.azure_json.clone(), &principal, &access.overlay);
        lab.emulator.add_principal(principal);
        lab.notices.extend(notices);
        let path = folder.join(file);
        scratch::write(&path, Value::from(settings.clone()).to_string())?;
        anyhow::Ok((path, settings))
    };
    let (azure_json, settings) =
        write_settings("azure.json", Principal::PROVIDER, &access.principal)?;
    let (node_azure_json, _) = write_settings(
        "node-azure.json",
        "cloud-node-manager",
        &access.node_principal,
    )?;
    let steered = Default::default();
    let setup = Setup {
        lab,
        cluster: config,
        kubeconfig: &kubeconfig,
        provider_kubeconfig: &provider_kubeconfig,
        steered: &steered,
        azure_json: &azure_json,
        node_azure_json: &node_azure_json,
    };
    let is_offered = access.by_hand.lock().is_none();
    let (components, node_manager) = (setup.components()?, setup.node_manager());
    let steering = Steering {
        azure_json,
        settings,
        earlier_build: (lab.runtime.binaries.earlier_ccm.as_ref()).map(|ccm| ccm.path.clone()),
        steered,
        line,
        is_offered,
    };
    Ok((components, node_manager, steering))
}
