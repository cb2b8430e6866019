//! Looks over a cluster that has come up: its provider, its images, and what is in ARM.

use std::sync::Arc;

use kubetrial_model::check::baseline::Baseline;
use kubetrial_model::json::JsonExt;
use kubetrial_model::provider_config::{self, ProviderConfig, Written};
use kubetrial_model::topology::{PoolKind, Topology};
use kubetrial_model::yaml;
use kubetrial_report::Event;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::HeldCluster;
use crate::azure::{Controls, GroupView};
use crate::cluster::flavor::Template;
use crate::cluster::workload::Workload;
use crate::cluster::{Cluster, Management, Objects, Provider, images, steering};
use crate::settings::Wait;
use crate::wait::Waiting;
use crate::{Result, ensure};

impl HeldCluster {
    /// Learns what the tests need to know of the cluster, and reports it as ready.
    pub(super) async fn ready(
        &self,
        workload: Arc<Workload>,
        topology: Topology,
    ) -> Result<Cluster> {
        let context = &self.context;
        let (mut group, mut baseline) = (None, Baseline::default());
        let controllers = workload.controllers();
        let provider = Provider::among(&controllers).unwrap_or(Provider::Hidden);
        let written_settings = self.provider_settings();
        let accepted = &context.settings.options.accepted_settings;
        let provider_config = provider.config(written_settings.as_ref(), accepted);
        let mut has_arm_controls = false;
        if let Some(arm) = &context.arm {
            if !self.created.cluster
                && let Err(error) = context.record.borrow_group(&topology.resource_group)
            {
                context.bus.notice(error.to_string());
            }
            let view = group.insert(GroupView::new(arm.group_id(&topology.resource_group)));
            let others = provider_config
                .iter()
                .flat_map(ProviderConfig::other_groups);
            others.for_each(|name| view.include(name));
            let state = view.read(arm, Instant::now()).await?;
            let group = &view.id;
            has_arm_controls = Controls { arm, group }.are_offered().await;
            ensure!(
                state.machines().next().is_some(),
                "resource group {} holds no machines in subscription {}; check AZURE_SUBSCRIPTION_ID",
                topology.resource_group,
                arm.subscription()
            );
            baseline = Baseline::of(&state);
        }
        let version = workload.kube.get("/version").await?.unwrap_or_default();
        context.bus.emit(Event::ClusterReady {
            cluster: self.name.clone(),
            provider: provider.to_string(),
            kubernetes_version: version.text("/gitVersion").unwrap_or_default().to_owned(),
            images: images::images_of(
                controllers
                    .iter()
                    .chain(&self.provisioner.management_controllers()),
            )
            .into_iter()
            .collect(),
        });
        if !self.created.cluster {
            self.crashes.forget_earlier();
        }
        Ok(Cluster {
            management: self.provisioner.management.clone(),
            crashes: self.crashes.clone(),
            name: self.name.clone(),
            folder: self.folder.clone(),
            objects: self.objects.clone(),
            provider_config: Mutex::new(provider_config),
            written_settings,
            // A user may not be allowed to look, and then cannot steer either.
            steering: steering::answer(&workload.kube).await.unwrap_or_default(),
            has_arm_controls,
            extra_nodes: workload
                .nodes
                .all()
                .len()
                .saturating_sub(topology.machines() as usize),
            topology: Mutex::new(topology),
            baseline: Mutex::new(baseline),
            borrowed: !self.created.cluster,
            stays: !self.created.cluster || context.settings.keep,
            outlives_its_services: !self.created.group || context.settings.keep,
            spoiled_by: Default::default(),
            workload,
            group,
            provider,
        })
    }

    /// The control plane's `azure.json`, under what the user says is laid over it.
    fn provider_settings(&self) -> Option<Written> {
        let mut written = self.objects.as_deref().and_then(azure_json);
        if let Some(overlay) = &self.context.settings.options.provider_settings {
            provider_config::lay_over(written.get_or_insert_default(), overlay);
        }
        written
    }

    pub(super) async fn check_images(&self, workload: &Workload, template: &Template) -> Result {
        let settings = &self.context.settings;
        if settings.options.any_images {
            return Ok(());
        }
        let required = Management::required_images(settings);
        let mut variables = settings.variables.clone();
        // CI sets this for many purposes. A tag, in contrast, must be honoured whatever the template.
        if !template.uses("IMAGE_REGISTRY") {
            variables.unset("IMAGE_REGISTRY");
        }
        let look = || {
            images::check(
                &workload.controllers(),
                &self.provisioner.management_controllers(),
                &variables,
                &required,
            )
        };
        Waiting::new(
            &settings.timeouts,
            Wait::Grace,
            "the images that were asked for",
        )
        .watching(&workload.pods)
        .until_seen(look)
        .await
    }
}

/// The `azure.json` that kubeadm writes to the control plane's machines.
fn azure_json(objects: &Objects) -> Option<Written> {
    let cluster = objects.cluster().ok()??;
    let name = cluster.text("/spec/controlPlaneRef/name")?;
    let (plane, _) = objects.pool(PoolKind::ControlPlane, name).ok()?;
    let mut files = plane.items("/spec/kubeadmConfigSpec/files").iter();
    let file = files.find(|file| file.is("/path", "/etc/kubernetes/azure.json"))?;
    let text = match file.pointer("/contentFrom/secret") {
        Some(secret) => objects.secret(secret.name(), secret.text("/key")?)?,
        None => file.text("/content")?.to_owned(),
    };
    yaml::parse("azure.json", &text).ok()
}
