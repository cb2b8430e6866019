//! Keeps fresh clusters coming, since most failures spoil one.

use std::collections::BTreeMap;
use std::sync::Arc;

use kubetrial_model::json::JsonExt;
use tokio::sync::{Mutex, OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::time::Instant;
use tokio_util::task::TaskTracker;

use kubetrial_harness::cluster::Cluster;
use kubetrial_harness::cluster::flavor::Flavor;
use kubetrial_harness::context::RunContext;
use kubetrial_harness::provision::{HeldCluster, Provisioner};

/// The most clusters that stand ready or are on their way, whatever `--max-clusters` allows.
const AHEAD: usize = 2;

/// How many there are of each type of resource, and of each backend pool's members.
type Outline = BTreeMap<String, usize>;

/// A cluster that must be [given back](Supply::give_back).
pub(super) struct Lease {
    pub cluster: Arc<Cluster>,
    pub is_used: bool,
    /// Only then is all its evidence worth collecting.
    pub shows_a_finding: bool,
    at_first: Option<Outline>,
    held: HeldCluster,
    _place: OwnedSemaphorePermit,
}

pub(super) struct Supply {
    ready: Mutex<mpsc::Receiver<Option<Lease>>>,
    places: Arc<Semaphore>,
    tasks: TaskTracker,
}

impl Supply {
    pub fn start(provisioner: &Arc<Provisioner>, flavor: &Flavor) -> Self {
        let (sender, ready) = mpsc::channel(AHEAD);
        let (places, tasks) = (
            Arc::new(Semaphore::new(provisioner.context.settings.max_clusters)),
            TaskTracker::new(),
        );
        let (provisioner, flavor, free, spawner) = (
            provisioner.clone(),
            flavor.clone(),
            places.clone(),
            tasks.clone(),
        );
        tasks.spawn(async move {
            while let Ok(slot) = sender.clone().reserve_owned().await
                && let Ok(place) = free.clone().acquire_owned().await
                && provisioner.context.stop.reason().is_none()
            {
                let (provisioner, flavor) = (provisioner.clone(), flavor.clone());
                spawner.spawn(async move {
                    drop(slot.send(provision(&provisioner, &flavor, place).await))
                });
            }
        });
        Self {
            ready: Mutex::new(ready),
            places,
            tasks,
        }
    }

    /// Nothing if the run is stopping, or a cluster did not come up, which is on the record by then.
    pub async fn fresh(&self) -> Option<Lease> {
        self.ready.lock().await.recv().await.flatten()
    }

    pub fn give_back(&self, lease: Lease) {
        self.tasks.spawn(async move {
            let Lease {
                cluster,
                held,
                _place,
                shows_a_finding,
                ..
            } = lease;
            drop(cluster);
            if shows_a_finding {
                held.release(false).await
            } else {
                held.discard().await
            }
        });
    }

    pub fn stop_provisioning(&self) {
        self.places.close();
    }

    /// Waits until every cluster that is not leased out is gone.
    pub async fn close(&self) {
        let mut ready = self.ready.lock().await;
        ready.close();
        while let Some(lease) = ready.recv().await {
            lease.into_iter().for_each(|lease| self.give_back(lease));
        }
        self.tasks.close();
        self.tasks.wait().await;
    }
}

impl Lease {
    /// Whether ARM shows no trace of what ran on it. The provider's memory may hold some all the same.
    pub async fn is_clean(&self, context: &RunContext) -> bool {
        self.cluster.spoiled_by.get().is_none()
            && self.at_first.is_some()
            && outline(context, &self.cluster).await == self.at_first
    }
}

async fn provision(
    provisioner: &Arc<Provisioner>,
    flavor: &Flavor,
    place: OwnedSemaphorePermit,
) -> Option<Lease> {
    match HeldCluster::provision(provisioner, flavor).await {
        (held, Ok(cluster)) => Some(Lease {
            at_first: outline(&provisioner.context, &cluster).await,
            is_used: false,
            shows_a_finding: false,
            cluster,
            held,
            _place: place,
        }),
        (held, Err(_)) => {
            held.release(false).await;
            None
        }
    }
}

async fn outline(context: &RunContext, cluster: &Cluster) -> Option<Outline> {
    let arm = cluster
        .group
        .as_ref()?
        .read(context.arm.as_ref()?, Instant::now())
        .await
        .ok()?;
    let mut outline = Outline::new();
    for (id, resource) in arm.resources() {
        *outline.entry(id.kind()).or_default() += 1;
        let pools = resource
            .items("/properties/backendAddressPools")
            .iter()
            .filter_map(|pool| pool.arm_id("/id"));
        outline
            .extend(pools.map(|pool| (pool.short().to_lowercase(), arm.pool_members(&pool).len())));
    }
    Some(outline)
}
