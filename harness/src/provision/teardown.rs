//! Collects what a cluster has to tell, deletes it, and confirms in ARM that nothing is left.

use jiff::Timestamp;
use kubetrial_model::status;
use kubetrial_report::{ClusterEnd, Event};
use tokio::time::Instant;

use super::HeldCluster;
use crate::cluster::{Objects, owned_tag};
use crate::settings::Wait;
use crate::wait::Waiting;
use crate::{Error, Result, collect, ensure};

impl HeldCluster {
    /// Ends the run's hold on the cluster. After a `failure`, the machines' own logs are collected too.
    pub async fn release(self, failure: bool) {
        self.collect(failure).await;
        self.discard().await;
    }

    async fn report_crashes(&self) {
        let crashed = async { Ok(self.unreported_crashes().await) };
        if let Some(Err(error)) =
            collect::attempt(&self.context, &self.folder, "crashes", crashed).await
        {
            self.fail("crash", &error, self.context.started).await;
        }
    }

    /// Releases the cluster with no more evidence than what was streamed.
    pub async fn discard(mut self) {
        self.report_crashes().await;
        // This ends the watches, which would only fail once the cluster is being deleted.
        self.workload = None;
        let context = self.context.clone();
        let end = match &self.objects {
            _ if context.stop.target_is_lost() => ClusterEnd::Leaked,
            Some(objects) if self.created.cluster && context.settings.keep => self.keep(objects),
            Some(objects) if self.created.cluster => self.delete(objects).await,
            _ => ClusterEnd::Kept,
        };
        if end == ClusterEnd::Deleted {
            context.record.remove_cluster(&self.name);
        }
        context.bus.emit(Event::ClusterEnded {
            cluster: self.name,
            end,
        });
    }

    pub(super) async fn collect(&self, failure: bool) {
        self.progress("collecting evidence");
        let parts = collect::ClusterParts {
            folder: &self.folder,
            workload: self.workload.as_deref(),
            objects: self.objects.as_deref(),
            group: self.resource_group.as_deref(),
        };
        collect::cluster(&self.context, parts, failure).await;
    }

    fn keep(&self, objects: &Objects) -> ClusterEnd {
        let kubeconfig = objects.kubeconfig();
        self.context
            .bus
            .notice(self.context.record.keep(&self.name, kubeconfig.as_deref()));
        ClusterEnd::Kept
    }

    async fn delete(&self, objects: &Objects) -> ClusterEnd {
        let started = Timestamp::now();
        self.progress("deleting it");
        let Err(error) = self.delete_through_cluster_api(objects).await else {
            return ClusterEnd::Deleted;
        };
        self.fail("deletion", &error, started).await;
        match self.delete_group().await {
            Ok(()) => ClusterEnd::Deleted,
            Err(error) => {
                self.context.bus.emit(Event::RunFailed {
                    message: format!(
                        "cluster {} may still be billing: {error}; run `kubetrial sweep`",
                        self.name
                    ),
                });
                ClusterEnd::Leaked
            }
        }
    }

    async fn delete_through_cluster_api(&self, objects: &Objects) -> Result {
        let (timeouts, since) = (&self.context.settings.timeouts, Instant::now());
        objects.kube.delete(&objects.cluster_path).await?;
        let gone = || async {
            // The watch may not yet have shown a Cluster that was only just created.
            let cluster = match objects.cluster()? {
                Some(cluster) => Some(cluster),
                None => objects
                    .kube
                    .get(&objects.cluster_path)
                    .await?
                    .map(Into::into),
            };
            cluster.map_or(Ok(()), |cluster| {
                Err(Error::new(status::describe(&cluster)))
            })
        };
        objects
            .waiting(
                timeouts,
                Wait::DeleteCluster,
                format!("cluster {} to be deleted", objects.name),
                Some(since),
            )
            .until(gone)
            .await?;
        if self.created.namespace {
            objects
                .kube
                .delete(&format!("/api/v1/namespaces/{}", objects.namespace))
                .await?;
        }
        Waiting::new(timeouts, Wait::State, "ARM to hold nothing of the cluster")
            .until(|| self.nothing_is_left(&objects.name))
            .await
    }

    async fn nothing_is_left(&self, cluster: &str) -> Result {
        let (arm, group) = (
            self.context.arm()?,
            self.resource_group.as_deref().unwrap_or_default(),
        );
        if self.created.group {
            ensure!(
                arm.group(group).await?.is_none(),
                "resource group {group} still exists"
            );
        } else {
            let left = arm.tagged_in(group, &owned_tag(cluster)).await?;
            ensure!(left.is_empty(), "these are left: {}", left.join(", "));
        }
        Ok(())
    }

    /// The last resort. It takes a group that did not exist before and that carries this run's tag.
    async fn delete_group(&self) -> Result {
        let (arm, name) = (
            self.context.arm()?,
            self.resource_group.as_deref().unwrap_or_default(),
        );
        ensure!(
            self.created.group,
            "its resources are in the group {name}, which kubetrial did not create and will not delete"
        );
        if let Some(group) = arm.group(name).await? {
            ensure!(
                self.context.record.owns(&group),
                "resource group {name} lacks this run's tag, so kubetrial will not delete it"
            );
            self.context.bus.notice(format!("the deletion of cluster {} stalled, so its resource group {name} is deleted directly", self.name));
            arm.delete_group(name).await?;
        }
        Ok(())
    }
}
