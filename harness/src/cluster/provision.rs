//! Brings a cluster up, or connects to one that exists.

use std::path::Path;
use std::sync::Arc;

use jiff::Timestamp;
use kubetrial_model::json::JsonExt;
use kubetrial_model::topology::{PoolKind, Topology};
use kubetrial_report::{Event, Failure};
use serde_json::json;
use tokio_util::task::AbortOnDropHandle;

use super::flavor::{Blueprint, Flavor, Source, Template, merge};
use super::workload::Workload;
use super::{Cluster, Objects, Provider, admission, status};
use crate::artifacts::Folder;
use crate::azure::GroupView;
use crate::collect::{self, Boots, Scene};
use crate::error::Kind;
use crate::kubernetes::Kube;
use crate::run::Session;
use crate::run::record::{CreatedCluster, RUN_LABEL, passes_on_tags};
use crate::settings::Wait;
use crate::subscription::{check_group_is_free, keep_tagged};
use crate::wait::Waiting;
use crate::{Error, Result, ensure};

/// All that a run holds of one cluster. It fills up as provisioning goes, so that whatever
/// exists can be collected and deleted wherever that stops.
pub(crate) struct Holding {
    pub(super) session: Arc<Session>,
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

impl Holding {
    /// Provisions a cluster. The holding must be [released](Self::release) whatever the result.
    pub async fn provision(
        session: &Arc<Session>,
        flavor: &Flavor,
    ) -> (Self, Result<Arc<Cluster>, Failure>) {
        let started = Timestamp::now();
        let (name, namespace) = session.name_cluster(flavor);
        let folder = session.artifacts.join("clusters").join(&name);
        let mut holding = Self {
            session: session.clone(),
            name,
            folder,
            resource_group: None,
            objects: None,
            workload: None,
            created: Created::default(),
        };
        let work = async {
            match &flavor.source {
                Source::Template(template) => holding.create(flavor, template, &namespace).await,
                Source::Existing(kubeconfig) => holding.borrow(flavor, kubeconfig).await,
            }
        };
        let outcome = match session.stop.unless_stopped(work).await {
            Ok(cluster) => Ok(Arc::new(cluster)),
            Err(error) if error.kind() == Kind::Interrupted => Err(Failure {
                message: error.to_string(),
                ..Failure::default()
            }),
            Err(error) => {
                holding.collect(true).await;
                Err(holding.fail("provisioning", &error, started).await)
            }
        };
        (holding, outcome)
    }

    /// Reports a failure of the cluster itself, with its evidence.
    pub(super) async fn fail(&self, stage: &str, error: &Error, started: Timestamp) -> Failure {
        let group = self
            .session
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
        let failure = collect::failure(&self.session, scene, error).await;
        self.session.bus.emit(Event::ClusterFailed {
            cluster: self.name.clone(),
            failure: failure.clone(),
        });
        failure
    }

    pub(super) fn progress(&self, message: impl Into<String>) {
        self.session.bus.emit(Event::ClusterProgress {
            cluster: self.name.clone(),
            message: message.into(),
        });
    }

    fn announce(&self, flavor: &Flavor) {
        let resource_group = self.resource_group.clone().unwrap_or_default();
        self.session.bus.emit(Event::ClusterStarted {
            cluster: self.name.clone(),
            flavor: flavor.name.clone(),
            resource_group,
        });
    }

    async fn borrow(&mut self, flavor: &Flavor, kubeconfig: &Path) -> Result<Cluster> {
        self.announce(flavor);
        let session = self.session.clone();
        let timeouts = &session.settings.timeouts;
        let workload = self
            .connect(Kube::from_file(kubeconfig, timeouts.of(Wait::Api), &session.secrets).await?);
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
        let session = self.session.clone();
        let mut blueprint =
            template.blueprint(&session.settings.variables, &self.name, namespace)?;
        self.resource_group = Some(blueprint.topology.resource_group.clone());
        self.announce(flavor);
        if !blueprint.added.is_empty() {
            session.bus.notice(format!(
                "the template of {} lacks add-ons, so kubetrial installs its own: {}",
                flavor.name,
                blueprint.added.join(", ")
            ));
        }
        let objects = Arc::new(
            Objects::watch(
                session.management()?,
                &session,
                namespace,
                &blueprint.topology.name,
                &blueprint.documents,
            )
            .await?,
        );
        self.objects = Some(objects.clone());
        if objects.kube.get(&objects.cluster_path).await?.is_some() {
            self.progress("it exists already, so it is tested as it is and left standing");
        } else {
            self.apply(&objects, &mut blueprint).await?;
        }
        let workload = self.await_machines(&objects, &blueprint.topology).await?;
        let mut topology = blueprint.topology;
        // The template shows neither their machines nor the group that holds them.
        if topology.managed || topology.from_class {
            let from_class = topology.from_class;
            topology = workload.topology(&self.name).await?;
            topology.from_class = from_class;
        }
        let cluster = self.ready(workload, topology).await?;
        self.check_images(&cluster.workload, template).await?;
        Ok(cluster)
    }

    async fn apply(&mut self, objects: &Objects, blueprint: &mut Blueprint) -> Result {
        let session = self.session.clone();
        let (arm, group) = (session.arm()?, blueprint.topology.resource_group.clone());
        admission::check_identity(&objects.kube, blueprint).await?;
        let existing = arm.group(&group).await?;
        check_group_is_free(existing.as_ref(), &objects.name)?;
        let tags = session.record.tags(existing.is_none().then_some(&group));
        blueprint.tag(&tags, arm.cloud().name);
        let label = json!({"metadata": {"labels": {RUN_LABEL: session.id}}});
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
        session.record.add_cluster(CreatedCluster {
            name: self.name.clone(),
            namespace: blueprint.namespace.clone(),
            group: group.clone(),
            group_is_new: self.created.group,
        })?;
        if self.created.group && !blueprint.documents.iter().any(passes_on_tags) {
            self.created.tagging = Some(keep_tagged(arm, &group, tags, &session.settings.timeouts));
        }
        collect::template(
            &session.management()?.folder,
            &self.name,
            &blueprint.documents,
        );
        if new_namespace {
            objects.kube.create(&namespace).await?;
        }
        let warnings = admission::apply(&objects.kube, blueprint).await?;
        session.management()?.pass_on(warnings, &session);
        Ok(())
    }

    async fn await_machines(
        &mut self,
        objects: &Objects,
        topology: &Topology,
    ) -> Result<Arc<Workload>> {
        let session = self.session.clone();
        let timeouts = &session.settings.timeouts;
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
            session: &session,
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
            .connect(Kube::from_text(&kubeconfig, timeouts.of(Wait::Api), &session.secrets).await?);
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
                session.bus.notice(error.to_string());
            }
        }
        Ok(workload)
    }

    fn connect(&mut self, kube: Kube) -> Arc<Workload> {
        self.workload
            .insert(Arc::new(Workload::connect(
                kube,
                &self.folder,
                !self.session.settings.skip_log_collection,
            )))
            .clone()
    }
}

/// The tag by which CAPZ marks what it created for a cluster.
pub(crate) fn owned_tag(cluster: &str) -> String {
    format!("sigs.k8s.io_cluster-api-provider-azure_cluster_{cluster}")
}
