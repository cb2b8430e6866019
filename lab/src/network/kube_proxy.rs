//! kube-proxy's shortcut: a node answers its own pods' packets for any address of a Service, so
//! they meet no load balancer and no security group.

use std::net::{IpAddr, SocketAddr};

use ipnet::IpNet;
use kubetrial_model::json::JsonExt;
use kubetrial_model::path::Protocol;
use serde_json::Value;

use super::Failure;

/// The port of a Service that a packet is addressed to.
pub struct Target<'a> {
    service: &'a Value,
    port: &'a Value,
    destination: IpAddr,
}

/// A ready pod, and the port of its container.
#[derive(Debug, PartialEq)]
pub struct Endpoint<'a> {
    pub namespace: &'a str,
    pub pod: &'a str,
    pub port: u16,
}

impl<'a> Target<'a> {
    /// `None` if kube-proxy has no rule for the packet, which then leaves the node.
    pub fn among(services: &'a [Value], to: SocketAddr, protocol: Protocol) -> Option<Self> {
        let destination = to.ip();
        services.iter().find_map(|service| {
            let ingress = (service.items("/status/loadBalancer/ingress").iter())
                .filter(|entry| !entry.is("/ipMode", "Proxy"))
                .filter_map(|entry| entry.text("/ip"));
            let mut own = ingress.chain(service.texts("/spec/clusterIPs"));
            own.find(|address| address.parse() == Ok(destination))?;
            let port = service.items("/spec/ports").iter().find(|port| {
                port.number("/port") == Some(to.port().into())
                    && port.is("/protocol", protocol.as_str())
            })?;
            Some(Self {
                service,
                port,
                destination,
            })
        })
    }

    /// The traffic policy Local does not apply, since the packet comes from inside the cluster.
    pub fn endpoint(&self, source: IpAddr, slices: &'a [Value]) -> Result<Endpoint<'a>, Failure> {
        if !self.admits(source) {
            return Err(Failure::TimedOut);
        }
        let family = if source.is_ipv4() { "IPv4" } else { "IPv6" };
        let namespace = self.service.text("/metadata/namespace").unwrap_or_default();
        let mut own = slices.iter().filter(|slice| {
            let owner = slice.text("/metadata/labels/kubernetes.io~1service-name");
            slice.is("/metadata/namespace", namespace)
                && slice.is("/addressType", family)
                && owner == Some(self.service.name())
        });
        let found = own.find_map(|slice| {
            let mut ports = slice.items("/ports").iter();
            let port = ports.find(|port| port.name() == self.port.name())?;
            let mut endpoints = slice.items("/endpoints").iter();
            let ready = endpoints.find(|endpoint| endpoint["conditions"]["ready"] != false)?;
            Some(Endpoint {
                namespace,
                pod: ready.text("/targetRef/name")?,
                port: port.number("/port")?.try_into().ok()?,
            })
        });
        found.ok_or(Failure::Refused)
    }

    /// kube-proxy enforces the field `loadBalancerSourceRanges` on a load balancer's addresses. It
    /// does not know the annotations that mean the same to the provider.
    fn admits(&self, source: IpAddr) -> bool {
        let cluster_ips = self.service.texts("/spec/clusterIPs");
        if (cluster_ips.iter()).any(|address| address.parse() == Ok(self.destination)) {
            return true;
        }
        let listed = self.service.texts("/spec/loadBalancerSourceRanges");
        let ranges: Vec<IpNet> = (listed.iter())
            .filter_map(|range| range.trim().parse().ok())
            .filter(|range: &IpNet| range.addr().is_ipv4() == source.is_ipv4())
            .collect();
        ranges.is_empty() || ranges.iter().any(|range| range.contains(&source))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_packet_is_answered_dropped_refused_or_passed_on() {
        let services = [json!({
            "metadata": {"namespace": "shop", "name": "web"},
            "spec": {
                "clusterIPs": ["10.96.0.9"],
                "loadBalancerSourceRanges": ["192.168.1.0/24"],
                "ports": [{"name": "http", "port": 80, "protocol": "TCP"}],
            },
            "status": {"loadBalancer": {"ingress": [
                {"ip": "192.0.2.1"}, {"ip": "2001:db8::1"}, {"ip": "192.0.2.2", "ipMode": "Proxy"},
            ]}},
        })];
        let slices = [json!({
            "metadata": {"namespace": "shop", "labels": {"kubernetes.io/service-name": "web"}},
            "addressType": "IPv4",
            "ports": [{"name": "other", "port": 1}, {"name": "http", "port": 8080}],
            "endpoints": [
                {"conditions": {"ready": false}, "targetRef": {"name": "starting"}},
                {"conditions": {"ready": true}, "targetRef": {"name": "ready"}},
            ],
        })];
        let answered = || Some(Ok(("ready", 8080)));
        for (source, to, protocol, expected) in [
            ("192.168.1.5", "192.0.2.1:80", Protocol::Tcp, answered()),
            ("192.168.2.5", "10.96.0.9:80", Protocol::Tcp, answered()),
            (
                "192.168.2.5",
                "192.0.2.1:80",
                Protocol::Tcp,
                Some(Err(Failure::TimedOut)),
            ),
            (
                "fd00::5",
                "[2001:db8::1]:80",
                Protocol::Tcp,
                Some(Err(Failure::Refused)),
            ),
            ("192.168.1.5", "192.0.2.1:81", Protocol::Tcp, None),
            ("192.168.1.5", "192.0.2.1:80", Protocol::Udp, None),
            ("192.168.1.5", "192.0.2.2:80", Protocol::Tcp, None),
        ] {
            let target = Target::among(&services, to.parse().unwrap(), protocol);
            let reached = target.map(|target| {
                let endpoint = target.endpoint(source.parse().unwrap(), &slices)?;
                Ok((endpoint.pod, endpoint.port))
            });
            assert_eq!(reached, expected, "{source} to {to}");
        }
    }
}
