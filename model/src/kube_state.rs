//! A snapshot of the Kubernetes objects that decide where a packet goes.

use std::net::IpAddr;

use serde_json::Value;

use crate::json::JsonExt;
use crate::{ArmId, Family};

/// Services, EndpointSlices, Pods and Nodes as JSON, each with its `kind`.
#[derive(Clone, Debug, Default)]
pub struct KubeState {
    objects: Vec<Value>,
}

/// A ready pod behind one port of a Service.
#[derive(Clone, Debug)]
pub(crate) struct Endpoint<'a> {
    pub pod: &'a str,
    pub node: &'a str,
    /// The container's port.
    pub port: u16,
}

impl KubeState {
    /// Wraps `objects`.
    pub fn new(objects: Vec<Value>) -> Self {
        Self { objects }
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

    /// The ready endpoints of `family` behind `port`, an entry of the Service's `spec.ports`.
    pub(crate) fn endpoints(
        &self,
        service: &Value,
        port: &Value,
        family: Family,
    ) -> Vec<Endpoint<'_>> {
        let slices = self.of_kind("EndpointSlice").filter(|slice| {
            namespace_of(slice) == namespace_of(service)
                && slice.is("/addressType", family.as_str())
                && slice.text("/metadata/labels/kubernetes.io~1service-name")
                    == Some(service.name())
        });
        let mut endpoints = Vec::new();
        for slice in slices {
            let target = slice
                .items("/ports")
                .iter()
                .find(|target| target.name() == port.name());
            let Some(port) = target.and_then(|target| port_at(target, "/port")) else {
                continue;
            };
            for endpoint in slice.items("/endpoints") {
                // The API defines an absent condition as ready.
                let ready = endpoint.pointer("/conditions/ready") != Some(&Value::Bool(false));
                let node = endpoint
                    .text("/nodeName")
                    .or_else(|| endpoint.text("/topology/kubernetes.io~1hostname"));
                if let (true, Some(pod), Some(node)) =
                    (ready, endpoint.text("/targetRef/name"), node)
                {
                    endpoints.push(Endpoint { pod, node, port });
                }
            }
        }
        endpoints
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

pub(crate) fn port_at(value: &Value, pointer: &str) -> Option<u16> {
    value.number(pointer)?.try_into().ok()
}
