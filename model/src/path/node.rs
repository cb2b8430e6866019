//! What kube-proxy does with a packet or a health probe that reaches a Node.

use super::Protocol;
use crate::Family;
use crate::arm::{Probe, ProbeProtocol};
use crate::kube::{Endpoint, Objects, Service, ServicePort};

/// kube-proxy's own health endpoint, and the port through which cloud-node-manager relays it.
pub const PROXY_HEALTH_PORTS: [u16; 2] = [10256, 10356];

/// The paths that it serves there.
const PROXY_HEALTH_PATHS: [&str; 2] = ["/healthz", "/livez"];

/// One port of one Service.
#[derive(Clone, Copy)]
pub(super) struct Target<'a> {
    pub service: &'a Service,
    pub port: &'a ServicePort,
}

impl<'a> Target<'a> {
    /// The first Service port of `protocol` that `wanted` accepts.
    pub fn find(
        kube: &'a Objects,
        protocol: Protocol,
        wanted: impl Fn(&Self) -> bool,
    ) -> Option<Self> {
        let ports_of = |service: &'a Service| {
            let ports = service.spec.ports.iter();
            ports.map(move |port| Self { service, port })
        };
        (kube.services.iter().flat_map(ports_of))
            .filter(|entry| entry.port.protocol() == Some(protocol))
            .find(wanted)
    }

    /// The Service port behind a node port.
    pub fn at_node_port(kube: &'a Objects, protocol: Protocol, node_port: u16) -> Option<Self> {
        Self::find(kube, protocol, |entry| {
            entry.port.node_port == Some(node_port)
        })
    }

    /// The endpoints to which `node` forwards, or with `None`, to which any Node does.
    pub fn endpoints(
        &self,
        kube: &'a Objects,
        family: Family,
        node: Option<&str>,
    ) -> Vec<Endpoint<'a>> {
        let mut endpoints = kube.endpoints(self.service, self.port, family);
        if self.service.is_local() {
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
pub(super) fn health<'a>(kube: &'a Objects, probe: &Probe, family: Family) -> Health<'a> {
    let (port, path) = (probe.port, probe.request_path.as_deref().unwrap_or("/"));
    let mut services = kube.services.iter();
    let local = services.find(|service| service.spec.health_check_node_port == Some(port));
    if local.is_some() || PROXY_HEALTH_PORTS.contains(&port) {
        return match (probe.protocol, local) {
            (ProbeProtocol::Tcp, _) => Health::Everywhere,
            (ProbeProtocol::Https, _) => {
                Health::Nowhere(format!("kube-proxy does not speak HTTPS on port {port}"))
            }
            (ProbeProtocol::Http, Some(service)) => Health::BesideEndpoints(
                (service.spec.ports.iter())
                    .flat_map(|port| kube.endpoints(service, port, family))
                    .collect(),
            ),
            (ProbeProtocol::Http, None) if PROXY_HEALTH_PATHS.contains(&path) => Health::Everywhere,
            (ProbeProtocol::Http, None) => {
                Health::Nowhere(format!("kube-proxy does not serve {path} on port {port}"))
            }
        };
    }
    let Some(target) = Target::at_node_port(kube, Protocol::Tcp, port) else {
        return Health::Nowhere(format!("nothing listens on TCP port {port} of the nodes"));
    };
    let endpoints = target.endpoints(kube, family, None);
    let Some(endpoint) = endpoints.first() else {
        return Health::Everywhere;
    };
    let Some(server) = kube.server(target.service.namespace(), endpoint.pod) else {
        return Health::Everywhere;
    };
    match server.http(endpoint.port, path) {
        None => Health::Nowhere(format!(
            "pod {} does not listen on port {}",
            endpoint.pod, endpoint.port
        )),
        Some(answer) if answer.status != 200 && probe.protocol != ProbeProtocol::Tcp => {
            Health::Nowhere(format!(
                "GET {path} on port {port} answers {}, and only 200 counts as healthy",
                answer.status
            ))
        }
        Some(_) if target.service.is_local() => Health::BesideEndpoints(endpoints),
        Some(_) => Health::Everywhere,
    }
}
