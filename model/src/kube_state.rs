//! A snapshot of the Kubernetes objects that decide where a packet goes.

use std::net::IpAddr;

use serde_json::Value;

use crate::json::JsonExt;
use crate::kube::Objects;
use crate::{ArmId, Unreadable};

/// Services, EndpointSlices, Pods and Nodes as JSON, each with its `kind`.
#[derive(Clone, Debug, Default)]
pub struct KubeState {
    objects: Vec<Value>,
    /// Of the objects that could be read.
    pub(crate) views: Objects,
    /// The first that could not.
    pub(crate) unreadable: Option<Unreadable>,
}

impl KubeState {
    /// Wraps `objects`.
    pub fn new(objects: Vec<Value>) -> Self {
        let mut state = Self::default();
        for object in &objects {
            if let Err(problem) = state.views.add(object) {
                state.unreadable.get_or_insert(problem);
            }
        }
        Self { objects, ..state }
    }

    /// The objects of one kind.
    pub fn of_kind<'a>(&'a self, kind: &'a str) -> impl Iterator<Item = &'a Value> {
        self.objects
            .iter()
            .filter(move |object| object.text("/kind") == Some(kind))
    }

    /// The pod `name` in `namespace`.
    pub fn pod(&self, namespace: &str, name: &str) -> Option<&Value> {
        self.of_kind("Pod")
            .find(|pod| pod.name() == name && namespace_of(pod) == namespace)
    }
}

/// An object's namespace.
pub fn namespace_of(object: &Value) -> &str {
    object.text("/metadata/namespace").unwrap_or_default()
}

/// Whether an object's condition `kind` is `True`.
pub fn has_condition(object: &Value, kind: &str) -> bool {
    object
        .items("/status/conditions")
        .iter()
        .any(|entry| entry.is("/type", kind) && entry.is("/status", "True"))
}

/// The VM or scale-set instance that a Node claims to be.
pub fn machine_of(node: &Value) -> Option<ArmId> {
    ArmId::from_provider_id(node.text("/spec/providerID")?)
}

/// The load-balancer addresses in a Service's status.
pub fn ingress_of(service: &Value) -> Vec<IpAddr> {
    let entries = service.items("/status/loadBalancer/ingress").iter();
    entries
        .filter_map(|entry| entry.text("/ip")?.parse().ok())
        .collect()
}
