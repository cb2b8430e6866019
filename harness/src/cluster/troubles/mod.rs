//! Watches the objects whose controllers talk to Azure, make bootstrap data or install add-ons, for a failure that ends a wait.

mod abandoned;
mod complaints;
mod ledger;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use futures::future::try_join_all;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::time::Instant;

pub(super) use self::abandoned::Abandoned;
use self::complaints::Work;
use self::ledger::{Interest, Ledger};
use crate::Result;
use crate::kubernetes::{EventLog, Kind, Kube, Mirror, Occurrence, Selection};
use crate::wait::{News, Obstacle, Witness, news, quoted};

/// By API group. A management cluster may lack any of them.
const WATCHED: [(&str, &[&str]); 6] = [
    (
        "infrastructure.cluster.x-k8s.io",
        &[
            "AzureCluster",
            "AzureMachine",
            "AzureMachinePool",
            "AzureMachinePoolMachine",
            "AzureManagedControlPlane",
            "AzureManagedMachinePool",
        ],
    ),
    (
        "addons.cluster.x-k8s.io",
        &["HelmChartProxy", "HelmReleaseProxy"],
    ),
    ("bootstrap.cluster.x-k8s.io", &["KubeadmConfig"]),
    ("resources.azure.com", &["ResourceGroup"]),
    (
        "network.azure.com",
        &[
            "VirtualNetwork",
            "VirtualNetworksSubnet",
            "NatGateway",
            "BastionHost",
            "PrivateEndpoint",
        ],
    ),
    (
        "containerservice.azure.com",
        &["ManagedCluster", "ManagedClustersAgentPool"],
    ),
];

/// What a wait is part of, which decides the failures that end it.
#[derive(Clone, Copy)]
pub(super) enum Stage {
    Provisioning,
    Change,
    Deletion,
}

pub struct Troubles {
    namespace: String,
    cluster: String,
    events: EventLog,
    abandoned: Abandoned,
    mirrors: Vec<(Kind, Mirror)>,
    ledger: Arc<Mutex<Ledger>>,
}

impl Troubles {
    pub(super) async fn watch(
        kube: &Kube,
        namespace: &str,
        cluster: &str,
        events: EventLog,
        abandoned: Abandoned,
    ) -> Result<Self> {
        let kinds = try_join_all(WATCHED.map(|(group, names)| kube.served(group, names))).await?;
        let ledger = Arc::<Mutex<Ledger>>::default();
        let mirrors = kinds.into_iter().flatten().map(|kind| {
            let (ledger, labels) = (ledger.clone(), "");
            let observer = move |object: &Value| ledger.lock().observe(object, Instant::now());
            let selection = Selection { namespace, labels };
            (
                kind.clone(),
                Mirror::observed(kube, kind, selection, observer),
            )
        });
        Ok(Self {
            namespace: namespace.to_owned(),
            cluster: cluster.to_owned(),
            mirrors: mirrors.collect(),
            events,
            abandoned,
            ledger,
        })
    }

    pub fn kinds(&self) -> impl Iterator<Item = &Kind> {
        self.mirrors.iter().map(|(kind, _)| kind)
    }

    /// For a wait that begins now, and to which errors from before `since` are history.
    pub(super) fn witness(&self, stage: Stage, since: Instant) -> impl Witness {
        Inquiry {
            troubles: self,
            work: match stage {
                Stage::Provisioning => &[Work::Resources, Work::AddOns],
                Stage::Change => &[Work::Resources],
                Stage::Deletion => &[Work::Deletion],
            },
            since,
            began: Instant::now(),
        }
    }

    fn objects(&self) -> impl Iterator<Item = Arc<Value>> {
        let all = self.mirrors.iter().flat_map(|(_, mirror)| mirror.all());
        all.filter(|object| super::objects::belongs_to(object, &self.cluster))
    }

    fn events(&self) -> Vec<Occurrence> {
        self.events.about(&self.namespace, complaints::is_telling)
    }
}

struct Inquiry<'a> {
    troubles: &'a Troubles,
    work: &'static [Work],
    since: Instant,
    began: Instant,
}

impl Witness for Inquiry<'_> {
    fn news(&self) -> Vec<News> {
        let mirrors = self.troubles.mirrors.iter().map(|(_, mirror)| mirror);
        mirrors
            .chain([&self.troubles.events.mirror])
            .map(|mirror| news(mirror.changes()))
            .chain([news(self.troubles.abandoned.changes())])
            .collect()
    }

    fn obstacle(&self, grace: Duration) -> Option<Obstacle> {
        let interest = Interest {
            work: self.work,
            since: self.since,
            began: self.began,
            grace,
        };
        let (objects, events): (Vec<_>, _) =
            (self.troubles.objects().collect(), self.troubles.events());
        let ledger = self.troubles.ledger.lock();
        objects
            .iter()
            .filter_map(|object| {
                ledger.obstacle(
                    object,
                    &events,
                    self.troubles.abandoned.of(object),
                    interest,
                )
            })
            .min_by_key(|obstacle| obstacle.due)
    }

    fn account(&self) -> String {
        let mut lines = Vec::new();
        for object in self.troubles.objects() {
            lines.extend(complaints::remarks(&object).map(|remark| remark.replace('\n', "\\n")));
        }
        let conditions = if lines.is_empty() {
            String::new()
        } else {
            format!("conditions:\n  {}\n", lines.join("\n  "))
        };
        conditions
            + &quoted(&complaints::latest_of_each(
                self.troubles.events(),
                self.since,
            ))
    }
}
