//! What the scheduler needs of clusters, so that it can be tested without any.

use std::sync::{Arc, OnceLock};

use kubetrial_report::Failure;

use super::attempt::{Cleanup, Outcome, attempt};
use super::known::KnownFailures;
use super::plan::{Batch, Test};
use crate::cluster::Cluster;
use crate::cluster::flavor::Flavor;
use crate::provision::{HeldCluster, Provisioner};
use crate::{Need, Spec};

pub(super) trait Clusters: Sync {
    /// What must be released, also of a cluster that did not come up.
    type Held: Send;
    type Ready: ReadyCluster;

    /// Why `spec` applies to no cluster of `batch`.
    fn reason_to_skip(&self, batch: &Batch, spec: &Spec) -> Option<&'static str>;
    fn provision(
        &self,
        flavor: &Flavor,
    ) -> impl Future<Output = (Self::Held, Result<Self::Ready, Failure>)> + Send;
    fn attempt(&self, cluster: &Self::Ready, test: &Test) -> impl Future<Output = Outcome> + Send;
    fn release(&self, held: Self::Held, any_failed: bool) -> impl Future<Output = ()> + Send;
}

pub(super) trait ReadyCluster: Send + Sync {
    /// Those of `known` that apply to it.
    fn known_failures(&self, known: &KnownFailures) -> KnownFailures;
    fn reason_to_skip(&self, spec: &Spec, spoils: bool, allow_disruption: bool) -> Option<String>;
    /// The test that left it unfit for others.
    fn spoiled_by(&self) -> &OnceLock<String>;
    /// Whether its provider is a build that may have mended a known failure.
    fn is_unreleased(&self) -> bool;
    /// Whether another like it costs no money.
    fn is_free(&self) -> bool;
}

pub(super) struct Provisioned<'a> {
    pub provisioner: &'a Arc<Provisioner>,
    /// Whether Cluster API and CAPZ are only imitated.
    pub is_stand_in: bool,
}

impl Clusters for Provisioned<'_> {
    type Held = HeldCluster;
    type Ready = Arc<Cluster>;

    fn reason_to_skip(&self, batch: &Batch, spec: &Spec) -> Option<&'static str> {
        if !spec.needs.contains(&Need::ClusterApi) {
            None
        } else if batch.topology.is_none() {
            Some("needs the management cluster that made this cluster")
        } else {
            self.is_stand_in.then_some(
                "needs the real Cluster API and CAPZ; the lab has them with --controllers real",
            )
        }
    }

    async fn provision(&self, flavor: &Flavor) -> (HeldCluster, Result<Arc<Cluster>, Failure>) {
        HeldCluster::provision(self.provisioner, flavor).await
    }

    async fn attempt(&self, cluster: &Arc<Cluster>, test: &Test) -> Outcome {
        // A task of its own lets tests use more than one core.
        let (context, cluster, test) = (
            self.provisioner.context.clone(),
            cluster.clone(),
            test.clone(),
        );
        let attempting = async move { attempt(&context, &cluster, &test, Cleanup::Thorough).await };
        let outcome = tokio::spawn(attempting).await;
        outcome.unwrap_or_else(|cause| {
            Outcome::Interrupted(format!("kubetrial itself failed: {cause}"))
        })
    }

    async fn release(&self, held: HeldCluster, any_failed: bool) {
        held.release(any_failed).await;
    }
}

impl ReadyCluster for Arc<Cluster> {
    fn known_failures(&self, known: &KnownFailures) -> KnownFailures {
        known.of(&self.provider, &self.topology.lock())
    }

    fn reason_to_skip(&self, spec: &Spec, spoils: bool, allow_disruption: bool) -> Option<String> {
        const SPOILS: &str =
            "it is known to spoil a cluster with this provider; allow that with --allow-disruption";
        let is_spared = spoils && self.borrowed && !allow_disruption;
        let reason = spec.reason_to_skip(self, allow_disruption);
        reason.or_else(|| is_spared.then(|| SPOILS.into()))
    }

    fn spoiled_by(&self) -> &OnceLock<String> {
        &self.spoiled_by
    }

    fn is_unreleased(&self) -> bool {
        self.provider.is_unreleased()
    }

    fn is_free(&self) -> bool {
        self.has_arm_controls
    }
}
