//! Brings a cluster up, or connects to one that exists.

use std::path::Path;
use std::sync::Arc;

use jiff::Timestamp;
use json_patch::merge;
use kubetrial_model::json::JsonExt;
use kubetrial_model::status;
use kubetrial_model::topology::{PoolKind, Topology};
use kubetrial_report::{Event, Failure};
use serde_json::json;
use tokio_util::task::AbortOnDropHandle;

use super::tagging::{check_group_is_free, keep_tagged};
use super::{Provisioner, crashes};
use crate::artifacts::Folder;
use crate::azure::GroupView;
use crate::cluster::flavor::{Blueprint, Flavor, Source, Template};
use crate::cluster::workload::Workload;
use crate::cluster::{Cluster, Crashes, Objects, Provider, admission};
use crate::collect::{self, Boots, Scene};
use crate::context::RunContext;
use crate::context::record::{CreatedCluster, RUN_LABEL, passes_on_tags};
use crate::error::ErrorKind;
use crate::kubernetes::Kube;
use crate::settings::Wait;
use crate::wait::Waiting;
use crate::{Error, Result, ensure};

/// All that a run holds of one cluster. It fills up as provisioning goes, so that whatever
/// exists can be collected and deleted wherever that stops.
pub struct HeldCluster {
    pub(super) context: Arc<RunContext>,
    pub(super) provisioner: Arc<Provisioner>,
    pub(super) crashes: Crashes,
    pub(super) name: String,
    pub(super) folder: Folder,
    pub(super) resource_group: Option<String>,
    pub(super) objects: Option<Arc<Objects>>,
    pub(super) workload: Option<Arc<Workload>>,
    /// What this run created, and so may delete.
    pub(super) created: Created,
}

#[derive(Default)]
pub(super) struct Created {
    pub namespace: bool,
    pub cluster: bool,
    pub group: bool,
    /// Tags the group, where the template cannot.
    tagging: Option<AbortOnDropHandle<()>>,
}

impl HeldCluster {
    /// Provisions a cluster. The [`HeldCluster`] must be [released](Self::release) whatever the result.
    pub async fn provision(
        provisioner: &Arc<Provisioner>,
        flavor: &Flavor,
    ) -> (Self, Result<Arc<Cluster>, Failure>) {
        let (context, started) = (&provisioner.context, Timestamp::now());
        let (name, namespace) = provisioner.name_cluster(flavor);
        let folder = context.artifacts.join("clusters").join(&name);
        let mut held = Self {
            context: context.clone(),
            provisioner: provisioner.clone(),
            crashes: Crashes::default(),
            name,
            folder,
            resource_group: None,
            objects: None,
            workload: None,
            created: Created::default(),
        };
        let work = async {
            match &flavor.source {
                Source::Template(template) => held.create(flavor, template, &namespace).await,
                Source::Existing(kubeconfig) => held.borrow(flavor, kubeconfig).await,
            }
        };
        let outcome = match context.stop.unless_stopped(work).await {
            Ok(cluster) => Ok(Arc::new(cluster)),
            Err(error) if error.kind() == ErrorKind::Interrupted => Err(Failure {
                message: error.to_string(),
                ..Failure::default()
            }),
            Err(error) => {
                held.collect(true).await;
                Err(held.fail("provisioning", &error, started).await)
            }
        };
        (held, outcome)
    }

    /// Reports a failure of the cluster itself, with its evidence.
    pub(super) async fn fail(&self, stage: &str, error: &Error, started: Timestamp) -> Failure {
        let group = self
            .context
            .arm
            .as_ref()
            .zip(self.resource_group.as_ref())
            .map(|(arm, group)| GroupView::new(arm.group_id(group)));
        let workload = self.workload.as_deref();
        let scene = Scene {
            cluster: &self.name,
            folder: self.folder.join("failures").join(stage),
            workload,
            group: group.as_ref(),
            namespace: None,
            started,
        };
        let failure = collect::failure(&self.context, scene, error).await;
        self.context.bus.emit(Event::ClusterFailed {
            cluster: self.name.clone(),
            failure: failure.clone(),
        });
        failure
    }

    pub(super) fn progress(&self, message: impl Into<String>) {
        self.context.bus.emit(Event::ClusterProgress {
            cluster: self.name.clone(),
            message: message.into(),
        });
    }

    fn announce(&self, flavor: &Flavor) {
        let resource_group = self.resource_group.clone().unwrap_or_default();
        self.context.bus.emit(Event::ClusterStarted {
            cluster: self.name.clone(),
            flavor: flavor.name.clone(),
            resource_group,
        });
    }

    async fn borrow(&mut self, flavor: &Flavor, kubeconfig: &Path) -> Result<Cluster> {
        self.announce(flavor);
        let context = self.context.clone();
        let timeouts = &context.settings.timeouts;
        let workload = self
            .connect(Kube::from_file(kubeconfig, timeouts.of(Wait::Api), &context.secrets).await?);
        let waiting = Waiting::new(timeouts, Wait::Api, "a Ready Node")
            .watching(&workload.nodes)
            .watching(&workload.pods);
        waiting
            .until_seen(|| workload.pods.current().and(workload.has_ready_nodes(1)))
            .await?;
        workload.forget_vanished_nodes();
        let topology = workload.topology(&self.name).await?;
        ensure!(
            !topology.resource_group.is_empty(),
            "no Node has an Azure providerID; is this a cluster on Azure?"
        );
        self.resource_group = Some(topology.resource_group.clone());
        self.ready(workload, topology).await
    }

    async fn create(
        &mut self,
        flavor: &Flavor,
        template: &Template,
        namespace: &str,
    ) -> Result<Cluster> {
        let context = self.context.clone();
        let mut blueprint =
            template.blueprint(&context.settings.variables, &self.name, namespace)?;
        self.resource_group = Some(blueprint.topology.resource_group.clone());
        self.announce(flavor);
        if !blueprint.added.is_empty() {
            context.bus.notice(format!(
                "the template of {} lacks add-ons, so kubetrial installs its own: {}",
                flavor.name,
                blueprint.added.join(", ")
            ));
        }
        let objects = Arc::new(
            Objects::watch(
                self.provisioner.management()?,
                &context,
                namespace,
                &blueprint.topology.name,
                &blueprint.documents,
            )
            .await?,
        );
        self.objects = Some(objects.clone());
        let exists = objects.kube.get(&objects.cluster_path).await?.is_some();
        if exists {
            self.progress("it exists already, so it is tested as it is and left standing");
        } else {
            self.apply(&objects, &mut blueprint).await?;
        }
        let crashes = self.crashes.clone();
        let workload = tokio::select! {
            workload = self.await_machines(&objects, &blueprint.topology) => workload?,
            crash = crashes::first_of_provider(&crashes), if !exists => return Err(crash),
        };
        let mut topology = blueprint.topology;
        // The template shows neither their machines nor the group that holds them.
        if topology.managed || topology.from_class {
            let from_class = topology.from_class;
            topology = workload.topology(&self.name).await?;
            topology.from_class = from_class;
        }
        let cluster = self.ready(workload, topology).await?;
        self.check_images(&cluster.workload, template).await?;
        if !exists {
            crashes::none_of_provider(&crashes).await?;
        }
        Ok(cluster)
    }

    async fn apply(&mut self, objects: &Objects, blueprint: &mut Blueprint) -> Result {
        let context = self.context.clone();
        let (arm, group) = (context.arm()?, blueprint.topology.resource_group.clone());
        admission::check_identity(&objects.kube, blueprint).await?;
        let existing = arm.group(&group).await?;
        check_group_is_free(existing.as_ref(), &objects.name)?;
        let tags = context.record.tags(existing.is_none().then_some(&group));
        blueprint.tag(&tags, arm.cloud().name);
        let label = json!({"metadata": {"labels": {RUN_LABEL: context.id}}});
        let mut namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": blueprint.namespace}});
        let clusters = blueprint.documents.iter_mut();
        let clusters = clusters.filter(|document| document.is("/kind", "Cluster"));
        for object in clusters.chain([&mut namespace]) {
            merge(object, &label);
        }
        let new_namespace = objects
            .kube
            .get(&format!("/api/v1/namespaces/{}", blueprint.namespace))
            .await?
            .is_none();
        self.created = Created {
            namespace: new_namespace,
            cluster: true,
            group: existing.is_none(),
            tagging: None,
        };
        context.record.add_cluster(CreatedCluster {
            name: self.name.clone(),
            namespace: blueprint.namespace.clone(),
            group: group.clone(),
            group_is_new: self.created.group,
        })?;
        if self.created.group && !blueprint.documents.iter().any(passes_on_tags) {
            self.created.tagging = Some(keep_tagged(arm, &group, tags, &context.settings.timeouts));
        }
        collect::template(
            &self.provisioner.management()?.folder,
            &self.name,
            &blueprint.documents,
        );
        if new_namespace {
            objects.kube.create(&namespace).await?;
        }
        let warnings = admission::apply(&objects.kube, blueprint).await?;
        self.provisioner.management()?.pass_on(warnings, &context);
        Ok(())
    }

    async fn await_machines(
        &mut self,
        objects: &Objects,
        topology: &Topology,
    ) -> Result<Arc<Workload>> {
        let context = self.context.clone();
        let timeouts = &context.settings.timeouts;
        let waiting = |wait, what: &str| {
            objects.waiting(
                timeouts,
                wait,
                format!("{what} of cluster {}", objects.name),
                None,
            )
        };
        waiting(Wait::Cluster, "the infrastructure")
            .until_seen(|| objects.cluster_is(status::infrastructure_ready))
            .await?;
        self.progress("its infrastructure is ready");
        let kubeconfig = || {
            objects
                .kubeconfig()
                .ok_or_else(|| Error::new("its kubeconfig Secret does not exist"))
        };
        let mut boots = Boots {
            context: &context,
            group: &topology.resource_group,
            cluster: &objects.name,
            workload: None,
        };
        let initialized = waiting(Wait::ControlPlane, "the control plane").until_seen(|| {
            objects
                .cluster_is(status::control_plane_initialized)
                .and_then(|()| kubeconfig())
        });
        let kubeconfig = boots.unless_one_fails(initialized).await?;
        let workload = self
            .connect(Kube::from_text(&kubeconfig, timeouts.of(Wait::Api), &context.secrets).await?);
        self.progress("its control plane is up");
        boots.workload = Some(&workload);
        for (wait, what, kind) in [
            (
                Wait::ControlPlane,
                "the control plane's machines",
                PoolKind::ControlPlane,
            ),
            (
                Wait::WorkerNodes,
                "the MachineDeployments",
                PoolKind::StandaloneVms,
            ),
            (
                Wait::MachinePoolNodes,
                "the MachinePools",
                PoolKind::ScaleSet,
            ),
        ] {
            let ready = waiting(wait, what).until_seen(|| objects.pools_are_ready(kind));
            boots.unless_one_fails(ready).await?;
        }
        let wanted = if topology.from_class {
            objects.machines()?
        } else {
            topology.machines()
        };
        let joined = waiting(Wait::NodesReady, "the Nodes")
            .watching(&workload.nodes)
            .until_seen(|| workload.has_ready_nodes(wanted));
        boots.unless_one_fails(joined).await?;
        if !topology.managed {
            let found = || {
                Provider::among(&workload.controllers())
                    .ok_or_else(|| Error::new("no such pod in kube-system"))
            };
            if let Err(error) = waiting(Wait::Controllers, "the cloud provider's pod")
                .watching(&workload.pods)
                .until_seen(found)
                .await
            {
                context.bus.notice(error.to_string());
            }
        }
        Ok(workload)
    }

    fn connect(&mut self, kube: Kube) -> Arc<Workload> {
        self.workload
            .insert(Arc::new(Workload::connect(
                kube,
                &self.folder,
                !self.context.settings.skip_log_collection,
                &self.crashes,
            )))
            .clone()
    }
}
