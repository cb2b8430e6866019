//! A Service, and what its fields and annotations ask of the provider.

use std::net::IpAddr;

use ipnet::IpNet;
use serde::Deserialize;
use serde_json::Value;

use super::Labels;
use crate::Family;
use crate::path::Protocol;
use crate::view::{self, Unreadable, or_empty, words};

/// What the names of the provider's annotations start with.
pub const ANNOTATION_PREFIX: &str = "service.beta.kubernetes.io/";

/// A Service as the API server returns it.
#[derive(Clone, Debug, Deserialize)]
pub struct Service {
    metadata: Metadata,
    pub(crate) spec: Spec,
    status: Status,
}

#[derive(Clone, Debug, Deserialize)]
struct Metadata {
    name: String,
    namespace: String,
    uid: String,
    #[serde(default, deserialize_with = "or_empty")]
    annotations: Labels,
    #[serde(default, deserialize_with = "or_empty")]
    labels: Labels,
}

words!(Policy { Cluster = "Cluster", Local = "Local" });
words!(Transport { Tcp = "TCP", Udp = "UDP", Sctp = "SCTP" });

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Spec {
    /// Headless and ExternalName Services may have none.
    #[serde(default, deserialize_with = "or_empty")]
    pub ports: Vec<ServicePort>,
    #[serde(default, deserialize_with = "or_empty")]
    selector: Labels,
    /// Empty before dual-stack Services existed.
    #[serde(default, deserialize_with = "or_empty")]
    pub ip_families: Vec<Family>,
    external_traffic_policy: Option<Policy>,
    pub health_check_node_port: Option<u16>,
    #[serde(rename = "loadBalancerIP")]
    load_balancer_ip: Option<String>,
    #[serde(default, deserialize_with = "or_empty")]
    load_balancer_source_ranges: Vec<String>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ServicePort {
    #[serde(default)]
    pub name: String,
    pub port: u16,
    protocol: Transport,
    pub node_port: Option<u16>,
    pub app_protocol: Option<String>,
}

impl ServicePort {
    /// `None` for SCTP, which the packet model lacks.
    pub fn protocol(&self) -> Option<Protocol> {
        match self.protocol {
            Transport::Tcp => Some(Protocol::Tcp),
            Transport::Udp => Some(Protocol::Udp),
            Transport::Sctp => None,
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Status {
    load_balancer: Balanced,
}

#[derive(Clone, Debug, Deserialize)]
struct Balanced {
    #[serde(default, deserialize_with = "or_empty")]
    ingress: Vec<Ingress>,
}

#[derive(Clone, Debug, Deserialize)]
struct Ingress {
    ip: Option<IpAddr>,
}

/// Who may send to a Service. With no ranges and no tags, anyone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Senders<'a> {
    pub(crate) ranges: Vec<IpNet>,
    /// Azure's service tags, such as `AzureCloud`.
    pub(crate) tags: Vec<&'a str>,
    /// Whether a deny rule must keep out the rest, even within the virtual network.
    pub needs_deny_rule: bool,
}

impl Senders<'_> {
    /// Whether the Service names its senders at all.
    pub fn are_limited(&self) -> bool {
        !self.ranges.is_empty() || !self.tags.is_empty()
    }

    /// Whether `source` is one of them.
    pub fn include(&self, source: crate::path::Source) -> bool {
        let (tag, address) = source.tag_and_address();
        !self.are_limited()
            || self.ranges.iter().any(|range| range.contains(&address))
            || self.tags.iter().any(|own| own.eq_ignore_ascii_case(tag))
    }
}

impl Service {
    /// The view of a Service's JSON.
    pub fn read(service: &Value) -> Result<Self, Unreadable> {
        view::read(service)
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.metadata.name
    }

    /// Its namespace.
    pub fn namespace(&self) -> &str {
        &self.metadata.namespace
    }

    /// `<namespace>/<name>`.
    pub fn key(&self) -> String {
        format!("{}/{}", self.namespace(), self.name())
    }

    pub(crate) fn uid(&self) -> &str {
        &self.metadata.uid
    }

    /// The addresses of its frontends, from its status.
    pub fn addresses(&self) -> impl Iterator<Item = IpAddr> {
        let entries = self.status.load_balancer.ingress.iter();
        let all = entries.filter_map(|entry| entry.ip);
        all.filter(|own| self.additional_addresses().all(|other| other != *own))
    }

    /// Those of a cross-region load balancer before it. They have no frontend in the cluster.
    pub(crate) fn additional_addresses(&self) -> impl Iterator<Item = IpAddr> {
        let listed = self.listed("azure-additional-public-ips");
        listed.filter_map(|address| address.parse().ok())
    }

    /// Whether `address` is in its status.
    pub fn has_address(&self, address: IpAddr) -> bool {
        let mut entries = self.status.load_balancer.ingress.iter();
        entries.any(|entry| entry.ip == Some(address))
    }

    pub(crate) fn labels(&self) -> &Labels {
        &self.metadata.labels
    }

    /// Its annotations that are meant for the provider, and that the checks do not know.
    pub(crate) fn unknown_annotations(&self) -> impl Iterator<Item = &str> {
        let names = self.metadata.annotations.keys();
        names
            .filter_map(|name| name.strip_prefix(ANNOTATION_PREFIX))
            .filter(|name| super::annotations::is_unknown(name))
    }

    /// The addresses that it asks for by their number.
    pub fn chosen_addresses(&self) -> impl Iterator<Item = IpAddr> {
        let families = [Family::V4, Family::V6].into_iter();
        families.filter_map(|family| self.chosen_address(family))
    }

    /// The value that its selector demands of `label`.
    pub fn selected(&self, label: &str) -> Option<&str> {
        self.spec.selector.get(label).map(String::as_str)
    }

    pub(super) fn selects(&self, labels: &Labels) -> bool {
        let mut wanted = self.spec.selector.iter();
        !self.spec.selector.is_empty() && wanted.all(|(key, value)| labels.get(key) == Some(value))
    }

    /// One of the provider's annotations, by its name without the prefix.
    pub(crate) fn annotation(&self, name: &str) -> Option<&str> {
        let annotations = &self.metadata.annotations;
        Some(
            annotations
                .get(&format!("{ANNOTATION_PREFIX}{name}"))?
                .trim(),
        )
    }

    /// The names, without the prefix, of its annotations that shape health probes.
    pub fn probe_annotations(&self) -> impl Iterator<Item = &str> {
        let names = self.metadata.annotations.keys();
        names
            .filter_map(|name| name.strip_prefix(ANNOTATION_PREFIX))
            .filter(|name| name.contains("health-probe"))
    }

    pub(crate) fn asks(&self, annotation: &str) -> bool {
        self.annotation(annotation)
            .is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }

    /// The entries of an annotation that is a list.
    pub(crate) fn listed(&self, annotation: &str) -> impl Iterator<Item = &str> + use<'_> {
        let list = self.annotation(annotation).unwrap_or_default();
        list.split(',').map(str::trim).filter(|one| !one.is_empty())
    }

    /// Whether it asks for an internal load balancer.
    pub fn is_internal(&self) -> bool {
        self.asks("azure-load-balancer-internal")
    }

    /// Whether its external traffic policy is Local.
    pub fn is_local(&self) -> bool {
        self.spec.external_traffic_policy == Some(Policy::Local)
    }

    pub(crate) fn wants_all_ports(&self) -> bool {
        self.is_internal() && self.asks("azure-load-balancer-enable-high-availability-ports")
    }

    /// An HA-ports rule takes a port whatever its annotations say.
    pub(crate) fn wants_rule_for(&self, port: &ServicePort) -> bool {
        self.wants_all_ports() || !self.asks(&format!("port_{}_no_lb_rule", port.port))
    }

    /// The TCP and UDP ports that the load balancer must take.
    pub fn balanced_ports(&self) -> impl Iterator<Item = (Protocol, u16)> {
        let ports = self.spec.ports.iter();
        ports
            .filter(|port| self.wants_rule_for(port))
            .filter_map(|port| Some((port.protocol()?, port.port)))
    }

    /// The address of `family` that it asks for.
    pub(crate) fn chosen_address(&self, family: Family) -> Option<IpAddr> {
        let annotation = format!("azure-load-balancer-{}", family.as_str().to_lowercase());
        let asked = (self.annotation(&annotation)).or(self.spec.load_balancer_ip.as_deref())?;
        asked.parse().ok().filter(|one| Family::of(*one) == family)
    }

    /// Who may send to it.
    pub fn senders(&self) -> Senders<'_> {
        let in_spec = self.spec.load_balancer_source_ranges.iter();
        let ranges: Vec<IpNet> = (in_spec.map(|range| range.trim()))
            .chain(self.listed("load-balancer-source-ranges"))
            .chain(self.listed("azure-allowed-ip-ranges"))
            .filter_map(|range| range.parse().ok())
            .collect();
        Senders {
            needs_deny_rule: !ranges.is_empty()
                && self.asks("azure-deny-all-except-load-balancer-source-ranges"),
            tags: self.listed("azure-allowed-service-tags").collect(),
            ranges,
        }
    }
}
