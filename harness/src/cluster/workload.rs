//! A connection to a workload cluster, with the watches that all its tests share.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use kubetrial_model::call::Claim;
use kubetrial_model::json::JsonExt;
use kubetrial_model::kube_state::{has_condition, machine_of, namespace_of};
use kubetrial_model::topology::{Pool, PoolKind, Topology};
use kubetrial_model::{Family, Os};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::Crashes;
use crate::artifacts::Folder;
use crate::kubernetes::{EventLog, Kind, Kube, LogStreams, Mirror, Selection, is_controller};
use crate::{Result, ensure};

/// Where the control plane, the provider and the CNI run.
const LOGGED_NAMESPACES: [&str; 3] = ["kube-system", "calico-system", "tigera-operator"];

pub struct Workload {
    pub kube: Kube,
    pub nodes: Mirror,
    pub services: Mirror,
    pub pods: Mirror,
    pub events: EventLog,
    pub logs: LogStreams,
    /// The attempts that ran on it, by their namespaces.
    pub claims: Mutex<BTreeMap<String, Claim>>,
    history: Arc<Mutex<History>>,
}

/// The Nodes that have existed since a point in time.
struct History {
    /// `None` reaches back as far as the cluster's events do.
    since: Option<Instant>,
    names: BTreeSet<String>,
}

impl Workload {
    pub fn connect(kube: Kube, folder: &Folder, collect_logs: bool, crashes: &Crashes) -> Self {
        let history = Arc::new(Mutex::new(History {
            since: None,
            names: BTreeSet::new(),
        }));
        let seen = history.clone();
        let nodes = Mirror::observed(
            &kube,
            Kind::core("Node"),
            Selection::default(),
            move |node| {
                seen.lock().names.insert(node.name().to_owned());
            },
        );
        let observer = crashes.of_workload(&kube, &nodes);
        let pods = Mirror::observed(&kube, Kind::core("Pod"), Selection::default(), observer);
        let log_folder = folder.clone();
        let logs = LogStreams::start(
            &kube,
            &pods,
            if collect_logs {
                &LOGGED_NAMESPACES[..]
            } else {
                &[]
            },
            None,
            move |pod| log_folder.join(namespace_of(pod)).join(pod.name()),
        );
        let services = Mirror::start(&kube, Kind::core("Service"), Selection::default());
        Self {
            events: EventLog::start(&kube, "", folder.create("events.log")),
            kube,
            nodes,
            services,
            pods,
            logs,
            claims: Mutex::default(),
            history,
        }
    }

    pub fn controllers(&self) -> Vec<Arc<Value>> {
        let mut pods = self.pods.within("kube-system");
        pods.retain(|pod| is_controller(pod));
        pods
    }

    /// The Nodes that joined and are gone again. Events tell of those from before the watch began.
    pub fn vanished_nodes(&self) -> Vec<String> {
        let history = self.history.lock();
        let registered = self.events.about("", |event| {
            event.kind == "Node" && event.reason == "RegisteredNode" && history.since.is_none()
        });
        let all: BTreeSet<String> = history
            .names
            .iter()
            .cloned()
            .chain(registered.into_iter().map(|event| event.name))
            .collect();
        all.into_iter()
            .filter(|name| self.nodes.get("", name).is_none())
            .collect()
    }

    /// Starts the Nodes' history anew, after they were changed on purpose.
    pub fn forget_vanished_nodes(&self) {
        let names = self
            .nodes
            .all()
            .iter()
            .map(|node| node.name().to_owned())
            .collect();
        *self.history.lock() = History {
            since: Some(Instant::now()),
            names,
        };
    }

    /// Succeeds when `wanted` Nodes can take pods.
    pub fn has_ready_nodes(&self, wanted: u32) -> Result {
        let (ready, unready): (Vec<_>, Vec<_>) = self
            .nodes
            .current()?
            .all()
            .into_iter()
            .partition(|node| takes_pods(node));
        let unready: Vec<&str> = unready.iter().map(|node| node.name()).take(10).collect();
        ensure!(
            ready.len() >= wanted as usize,
            "{} of {wanted} Nodes are Ready and initialized; not so: {unready:?}",
            ready.len()
        );
        Ok(())
    }

    /// The shape of a cluster whose template is not at hand, from its Nodes and its API server.
    pub async fn topology(&self, name: &str) -> Result<Topology> {
        let nodes = self.nodes.all();
        let mut pools: Vec<Pool> = Vec::new();
        for node in &nodes {
            let scale_set = machine_of(node).and_then(|machine| machine.parent());
            let os = os_of(node);
            let (kind, name) = match &scale_set {
                _ if is_control_plane(node) => (PoolKind::ControlPlane, "control-plane".to_owned()),
                Some(scale_set) => (PoolKind::ScaleSet, scale_set.name().to_owned()),
                None => (PoolKind::StandaloneVms, format!("{os}-vms")),
            };
            match pools.iter_mut().find(|pool| pool.name == name) {
                Some(pool) => pool.replicas += 1,
                None => pools.push(Pool::new(name, kind, os, 1)),
            }
        }
        let machine = nodes.iter().find_map(|node| machine_of(node));
        let location = nodes
            .iter()
            .find_map(|node| node.text("/metadata/labels/topology.kubernetes.io~1region"))
            .map(str::to_owned);
        let resource_group = machine
            .map(|machine| machine.group().to_owned())
            .unwrap_or_default();
        let mut topology = Topology::default();
        (topology.name, topology.resource_group) = (name.to_owned(), resource_group);
        (topology.location, topology.pools) = (location, pools);
        topology.families = self.service_families().await?;
        Ok(topology)
    }

    /// Nodes may have both families where Services have one, so only the API server can tell.
    async fn service_families(&self) -> Result<Vec<Family>> {
        let spec = json!({"ipFamilyPolicy": "PreferDualStack", "ports": [{"port": 80}]});
        let service = json!({"apiVersion": "v1", "kind": "Service", "metadata": {"generateName": "kubetrial-"}, "spec": spec});
        let answer = self.kube.dry_run("default", &service).await?;
        let families: Vec<Family> =
            serde_json::from_value(answer["spec"]["ipFamilies"].clone()).unwrap_or_default();
        Ok(if families.is_empty() {
            vec![Family::V4]
        } else {
            families
        })
    }
}

pub fn os_of(node: &Value) -> Os {
    Os::named(
        node.text("/metadata/labels/kubernetes.io~1os")
            .unwrap_or_default(),
    )
}

pub fn is_control_plane(node: &Value) -> bool {
    ["control-plane", "master"].iter().any(|role| {
        node.text(&format!("/metadata/labels/node-role.kubernetes.io~1{role}"))
            .is_some()
    })
}

fn takes_pods(node: &Value) -> bool {
    let is_starting = |taint: &Value| {
        taint.is("/key", "node.cloudprovider.kubernetes.io/uninitialized")
            || taint.is("/key", "node.kubernetes.io/not-ready")
    };
    has_condition(node, "Ready") && !node.items("/spec/taints").iter().any(is_starting)
}
