//! Looks over a cluster that has come up: its provider, its images, and what is in ARM.

use std::sync::Arc;

use json_patch::merge;
use kubetrial_model::json::JsonExt;
use kubetrial_model::topology::Topology;
use kubetrial_report::Event;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::time::Instant;

use super::HeldCluster;
use crate::azure::GroupView;
use crate::cluster::flavor::Template;
use crate::cluster::workload::Workload;
use crate::cluster::{Baseline, Cluster, Management, Provider, images, provider};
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
        if let Some(arm) = &context.arm {
            if !self.created.cluster
                && let Err(error) = context.record.borrow_group(&topology.resource_group)
            {
                context.bus.notice(error.to_string());
            }
            let state = group
                .insert(GroupView::new(arm.group_id(&topology.resource_group)))
                .read(arm, Instant::now())
                .await?;
            ensure!(
                state.machines().next().is_some(),
                "resource group {} holds no machines in subscription {}; check AZURE_SUBSCRIPTION_ID",
                topology.resource_group,
                arm.subscription()
            );
            baseline = Baseline::of(&state);
        }
        let version = workload.kube.get("/version").await?.unwrap_or_default();
        let controllers = workload.controllers();
        let provider = Provider::among(&controllers).unwrap_or(Provider::Hidden);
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
            setting_not_understood: provider::setting_not_understood(&self.provider_settings()),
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
    fn provider_settings(&self) -> Value {
        let parse = |text: &str| serde_json::from_str::<Value>(text).ok();
        let written = self.objects.as_ref().and_then(|objects| {
            objects.secret(
                &format!("{}-control-plane-azure-json", objects.name),
                "control-plane-azure.json",
            )
        });
        let mut settings = written.as_deref().and_then(parse).unwrap_or_default();
        if let Some(overlay) = &self.context.settings.options.provider_settings {
            merge(&mut settings, &overlay.clone().into());
        }
        settings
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
