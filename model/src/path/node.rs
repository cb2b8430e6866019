//! What kube-proxy does with a packet or a health probe that reaches a Node.

use serde_json::Value;

use super::Protocol;
use crate::json::JsonExt;
use crate::kube_state::{Endpoint, namespace_of, port_at};
use crate::server::Server;
use crate::{Family, KubeState};

/// kube-proxy's own health endpoint, and the port through which cloud-node-manager relays it.
const PROXY_HEALTH_PORTS: [u16; 2] = [10256, 10356];

/// One port of one Service.
#[derive(Clone, Copy)]
pub(super) struct ServicePort<'a> {
    pub service: &'a Value,
    pub port: &'a Value,
}

impl<'a> ServicePort<'a> {
    /// The first Service port of `protocol` that `wanted` accepts.
    pub fn find(
        kube: &'a KubeState,
        protocol: Protocol,
        wanted: impl Fn(&Self) -> bool,
    ) -> Option<Self> {
        kube.of_kind("Service")
            .flat_map(|service| {
                service
                    .items("/spec/ports")
                    .iter()
                    .map(move |port| Self { service, port })
            })
            .filter(|entry| entry.port.text("/protocol").unwrap_or("TCP") == protocol.as_str())
            .find(wanted)
    }

    /// The Service port behind a node port.
    pub fn at_node_port(kube: &'a KubeState, protocol: Protocol, node_port: u16) -> Option<Self> {
        Self::find(kube, protocol, |entry| {
            port_at(entry.port, "/nodePort") == Some(node_port)
        })
    }

    fn is_local(&self) -> bool {
        self.service.is("/spec/externalTrafficPolicy", "Local")
    }

    /// The endpoints to which `node` forwards, or with `None`, to which any Node does.
    pub fn endpoints(
        &self,
        kube: &'a KubeState,
        family: Family,
        node: Option<&str>,
    ) -> Vec<Endpoint<'a>> {
        let mut endpoints = kube.endpoints(self.service, self.port, family);
        if self.is_local() {
            endpoints.retain(|endpoint| node.is_none_or(|node| endpoint.node == node));
        }
        endpoints
    }
}

/// How a probe fares, apart from the Nodes' own health.
pub(super) enum Health<'a> {
    Everywhere,
    /// Only Nodes that hold one of these endpoints answer with success.
    BesideEndpoints(Vec<Endpoint<'a>>),
    Nowhere(String),
}

impl Health<'_> {
    pub fn holds_on(&self, node: &str) -> bool {
        match self {
            Self::Everywhere => true,
            Self::BesideEndpoints(endpoints) => {
                endpoints.iter().any(|endpoint| endpoint.node == node)
            }
            Self::Nowhere(_) => false,
        }
    }
}

/// A probe that fails only for want of endpoints is not itself broken: the endpoint stage says so.
pub(super) fn health<'a>(kube: &'a KubeState, probe: &Value, family: Family) -> Health<'a> {
    let port = port_at(probe, "/properties/port").unwrap_or_default();
    if PROXY_HEALTH_PORTS.contains(&port) {
        return Health::Everywhere;
    }
    let local = kube
        .of_kind("Service")
        .find(|service| port_at(service, "/spec/healthCheckNodePort") == Some(port));
    if let Some(service) = local {
        if probe.is("/properties/protocol", "Tcp") {
            return Health::Everywhere;
        }
        let ports = service.items("/spec/ports").iter();
        return Health::BesideEndpoints(
            ports
                .flat_map(|port| kube.endpoints(service, port, family))
                .collect(),
        );
    }
    let Some(target) = ServicePort::at_node_port(kube, Protocol::Tcp, port) else {
        return Health::Nowhere(format!("nothing listens on TCP port {port} of the nodes"));
    };
    let endpoints = target.endpoints(kube, family, None);
    let Some(endpoint) = endpoints.first() else {
        return Health::Everywhere;
    };
    let Some(pod) = kube.pod(namespace_of(target.service), endpoint.pod) else {
        return Health::Everywhere;
    };
    let path = probe.text("/properties/requestPath").unwrap_or("/");
    match Server::of(pod).http(endpoint.port, path) {
        None => Health::Nowhere(format!(
            "pod {} does not listen on port {}",
            endpoint.pod, endpoint.port
        )),
        Some(answer) if answer.status != 200 && !probe.is("/properties/protocol", "Tcp") => {
            Health::Nowhere(format!(
                "GET {path} on port {port} answers {}, and only 200 counts as healthy",
                answer.status
            ))
        }
        Some(_) if target.is_local() => Health::BesideEndpoints(endpoints),
        Some(_) => Health::Everywhere,
    }
}
