//! Typed views of the Kubernetes objects that verdicts rest on, as releases from 1.20 on serve them.

mod annotations;
mod service;

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

pub(crate) use service::ServicePort;
pub use service::{ANNOTATION_PREFIX, Senders, Service};

use crate::server::Server;
use crate::view::{self, Unreadable, or_empty};
use crate::{ArmId, Family, KubeState};

type Labels = BTreeMap<String, String>;

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metadata {
    name: String,
    #[serde(default)]
    namespace: String,
    #[serde(default, deserialize_with = "or_empty")]
    labels: Labels,
    deletion_timestamp: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
struct Status {
    #[serde(default, deserialize_with = "or_empty")]
    conditions: Vec<Condition>,
}

#[derive(Clone, Debug, Deserialize)]
struct Condition {
    #[serde(rename = "type")]
    kind: String,
    status: String,
}

impl Status {
    fn is_ready(&self) -> bool {
        let mut conditions = self.conditions.iter();
        conditions.any(|condition| condition.kind == "Ready" && condition.status == "True")
    }
}

#[derive(Clone, Debug, Deserialize)]
pub(crate) struct Node {
    metadata: Metadata,
    spec: NodeSpec,
    status: Status,
}

#[derive(Clone, Debug, Deserialize)]
struct NodeSpec {
    /// Absent until the provider has initialized the Node.
    #[serde(rename = "providerID")]
    provider_id: Option<String>,
}

impl Node {
    pub fn name(&self) -> &str {
        &self.metadata.name
    }

    /// The VM or scale-set instance that it claims to be.
    pub fn machine(&self) -> Option<ArmId> {
        ArmId::from_provider_id(self.spec.provider_id.as_ref()?)
    }

    pub fn is_ready(&self) -> bool {
        self.status.is_ready()
    }

    pub fn is_excluded(&self) -> bool {
        self.has_label("node.kubernetes.io/exclude-from-external-load-balancers")
    }

    pub fn is_control_plane(&self) -> bool {
        self.has_label("node-role.kubernetes.io/control-plane")
            || self.has_label("node-role.kubernetes.io/master")
    }

    pub fn labels(&self) -> &Labels {
        &self.metadata.labels
    }

    fn has_label(&self, name: &str) -> bool {
        self.metadata.labels.contains_key(name)
    }
}

#[derive(Clone, Debug, Deserialize)]
struct Pod {
    metadata: Metadata,
    spec: PodSpec,
    #[serde(default)]
    status: Status,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct PodSpec {
    node_name: Option<String>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct EndpointSlice {
    metadata: Metadata,
    address_type: String,
    #[serde(default, deserialize_with = "or_empty")]
    ports: Vec<SlicePort>,
    #[serde(default, deserialize_with = "or_empty")]
    endpoints: Vec<SliceEntry>,
}

#[derive(Clone, Debug, Deserialize)]
struct SlicePort {
    #[serde(default)]
    name: String,
    port: Option<u16>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct SliceEntry {
    #[serde(default)]
    conditions: Readiness,
    node_name: Option<String>,
    /// Where `v1beta1` names the Node.
    #[serde(default)]
    topology: Labels,
    target_ref: Option<Target>,
}

#[derive(Clone, Debug, Default, Deserialize)]
struct Readiness {
    /// The API defines an absent condition as ready.
    ready: Option<bool>,
}

#[derive(Clone, Debug, Deserialize)]
struct Target {
    name: Option<String>,
}

/// A ready pod behind one port of a Service.
#[derive(Clone, Debug)]
pub(crate) struct Endpoint<'a> {
    pub pod: &'a str,
    pub node: &'a str,
    /// The container's port.
    pub port: u16,
}

/// The views of one set of Services, EndpointSlices, Pods and Nodes.
#[derive(Clone, Debug, Default)]
pub struct Objects {
    pub(crate) services: Vec<Service>,
    pub(crate) nodes: Vec<Node>,
    slices: Vec<EndpointSlice>,
    pods: Vec<(Pod, Server)>,
}

impl Objects {
    /// Reads `objects`, each of which has its `kind`.
    pub fn read<'a>(objects: impl IntoIterator<Item = &'a Value>) -> Result<Self, Unreadable> {
        let mut views = Self::default();
        objects.into_iter().try_for_each(|one| views.add(one))?;
        Ok(views)
    }

    /// The views of `state`, unless one of its objects could not be read.
    pub fn of(state: &KubeState) -> Result<&Self, Unreadable> {
        state.unreadable.clone().map_or(Ok(&state.views), Err)
    }

    pub(crate) fn add(&mut self, object: &Value) -> Result<(), Unreadable> {
        #[derive(Deserialize)]
        struct Typed {
            kind: String,
        }
        match view::read::<Typed>(object)?.kind.as_str() {
            "Service" => self.services.push(Service::read(object)?),
            "Node" => self.nodes.push(view::read(object)?),
            "EndpointSlice" => self.slices.push(view::read(object)?),
            "Pod" => self.pods.push((view::read(object)?, Server::of(object))),
            _ => {}
        }
        Ok(())
    }

    /// The Services.
    pub fn services(&self) -> &[Service] {
        &self.services
    }

    /// What the pod `name` in `namespace` runs.
    pub(crate) fn server(&self, namespace: &str, name: &str) -> Option<&Server> {
        let mut pods = self.pods.iter();
        pods.find(|(pod, _)| pod.metadata.name == name && pod.metadata.namespace == namespace)
            .map(|(_, server)| server)
    }

    /// Whether `node` runs a ready pod that `service` selects, or has a ready endpoint of it.
    pub(crate) fn runs_pod_of(&self, node: &Node, service: &Service) -> bool {
        let slices = self.slices_of(service);
        let mut entries = slices.flat_map(EndpointSlice::entries_that_are_ready);
        entries.any(|entry| entry.node_name.as_deref() == Some(node.name()))
            || self.pods.iter().any(|(pod, _)| {
                pod.spec.node_name.as_deref() == Some(node.name())
                    && pod.status.is_ready()
                    && pod.metadata.deletion_timestamp.is_none()
                    && pod.metadata.namespace == service.namespace()
                    && service.selects(&pod.metadata.labels)
            })
    }

    fn slices_of<'a, 'b>(
        &'a self,
        service: &'b Service,
    ) -> impl Iterator<Item = &'a EndpointSlice> + use<'a, 'b> {
        self.slices.iter().filter(|slice| {
            let owner = slice.metadata.labels.get("kubernetes.io/service-name");
            slice.metadata.namespace == service.namespace()
                && owner.is_some_and(|owner| owner == service.name())
        })
    }

    /// The ready endpoints of `family` behind one port of `service`.
    pub(crate) fn endpoints(
        &self,
        service: &Service,
        port: &ServicePort,
        family: Family,
    ) -> Vec<Endpoint<'_>> {
        let slices = (self.slices_of(service)).filter(|it| it.address_type == family.as_str());
        let mut endpoints = Vec::new();
        for slice in slices {
            let target = slice.ports.iter().find(|target| target.name == port.name);
            let entries = slice.entries_that_are_ready();
            endpoints.extend(entries.filter_map(|entry| {
                Some(Endpoint {
                    pod: entry.target_ref.as_ref()?.name.as_ref()?,
                    node: (entry.node_name.as_ref())
                        .or_else(|| entry.topology.get("kubernetes.io/hostname"))?,
                    port: target?.port?,
                })
            }));
        }
        endpoints
    }
}

impl EndpointSlice {
    fn entries_that_are_ready(&self) -> impl Iterator<Item = &SliceEntry> {
        let entries = self.endpoints.iter();
        entries.filter(|entry| entry.conditions.ready != Some(false))
    }
}
