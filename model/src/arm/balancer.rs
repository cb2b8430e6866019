//! Load balancers and what stands before them.

use std::net::IpAddr;

use serde::Deserialize;

use super::{Link, Resource};
use crate::path::Protocol;
use crate::view::{or_empty, words};

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct LoadBalancer {
    #[serde(rename = "frontendIPConfigurations")]
    pub frontends: Vec<Resource<FrontendConfiguration>>,
    #[serde(rename = "loadBalancingRules")]
    pub rules: Vec<Resource<Rule>>,
    pub probes: Vec<Resource<Probe>>,
    #[serde(rename = "backendAddressPools")]
    pub pools: Vec<Resource<Pool>>,
}

#[derive(Clone, Debug, Deserialize)]
pub(crate) struct FrontendConfiguration {
    #[serde(rename = "publicIPAddress")]
    pub public_ip: Option<Link>,
    #[serde(rename = "privateIPAddress")]
    pub private_address: Option<IpAddr>,
    pub subnet: Option<Link>,
}

words!(RuleProtocol { Tcp = "Tcp", Udp = "Udp", All = "All" });

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Rule {
    #[serde(rename = "frontendIPConfiguration")]
    pub frontend: Link,
    pub protocol: RuleProtocol,
    pub frontend_port: u16,
    pub backend_port: u16,
    #[serde(rename = "enableFloatingIP")]
    pub has_floating_ip: bool,
    pub idle_timeout_in_minutes: Option<u32>,
    pub enable_tcp_reset: Option<bool>,
    #[serde(rename = "backendAddressPool")]
    pub pool: Option<Link>,
    pub probe: Option<Link>,
}

impl Rule {
    /// Whether it is an HA-ports rule.
    pub fn takes_all_ports(&self) -> bool {
        self.protocol == RuleProtocol::All && self.frontend_port == 0
    }

    pub fn takes(&self, protocol: Protocol, port: u16) -> bool {
        let own = match protocol {
            Protocol::Tcp => RuleProtocol::Tcp,
            Protocol::Udp => RuleProtocol::Udp,
        };
        self.takes_all_ports() || (self.protocol == own && self.frontend_port == port)
    }
}

words!(ProbeProtocol { Tcp = "Tcp", Http = "Http", Https = "Https" });

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Probe {
    pub protocol: ProbeProtocol,
    pub port: u16,
    pub request_path: Option<String>,
    pub interval_in_seconds: Option<u32>,
    pub number_of_probes: Option<u32>,
    pub probe_threshold: Option<u32>,
}

#[derive(Clone, Debug, Deserialize)]
pub(crate) struct Pool {
    #[serde(rename = "loadBalancerBackendAddresses")]
    #[serde(default, deserialize_with = "or_empty")]
    entries: Vec<PoolEntry>,
    #[serde(rename = "virtualNetwork")]
    network: Option<Link>,
}

#[derive(Clone, Debug, Deserialize)]
struct PoolEntry {
    properties: Addressed,
}

#[derive(Clone, Debug, Deserialize)]
struct Addressed {
    /// Absent where the entry stands for a NIC.
    #[serde(rename = "ipAddress")]
    address: Option<IpAddr>,
    #[serde(rename = "virtualNetwork")]
    network: Option<Link>,
    subnet: Option<Link>,
}

impl Pool {
    /// An address that neither it nor the pool places in a virtual network, so that it means nothing.
    pub fn address_without_network(&self) -> Option<IpAddr> {
        let entries = self.entries.iter().map(|entry| &entry.properties);
        let mut adrift = entries.filter(|it| it.network.is_none() && it.subnet.is_none());
        adrift.find_map(|entry| entry.address.filter(|_| self.network.is_none()))
    }

    /// The members that it lists by address.
    pub fn addresses(&self) -> impl Iterator<Item = IpAddr> {
        let entries = self.entries.iter();
        entries.filter_map(|entry| entry.properties.address)
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct PublicIp {
    /// A dynamic one has none while it is unused.
    #[serde(rename = "ipAddress")]
    pub address: Option<IpAddr>,
    dns_settings: Option<DnsSettings>,
    #[serde(rename = "publicIPPrefix")]
    pub prefix: Option<Link>,
    #[serde(default, deserialize_with = "or_empty")]
    pub ip_tags: Vec<IpTag>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct IpTag {
    ip_tag_type: String,
    tag: String,
}

impl IpTag {
    pub fn is(&self, kind: &str, tag: &str) -> bool {
        self.ip_tag_type.eq_ignore_ascii_case(kind) && self.tag.eq_ignore_ascii_case(tag)
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct DnsSettings {
    domain_name_label: Option<String>,
}

impl PublicIp {
    pub fn dns_label(&self) -> Option<&str> {
        self.dns_settings.as_ref()?.domain_name_label.as_deref()
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct PrivateLinkService {
    #[serde(rename = "loadBalancerFrontendIpConfigurations")]
    #[serde(default, deserialize_with = "or_empty")]
    pub frontends: Vec<Link>,
    #[serde(default, deserialize_with = "or_empty")]
    pub ip_configurations: Vec<Resource<FrontendConfiguration>>,
    #[serde(rename = "enableProxyProtocol")]
    #[serde(default, deserialize_with = "or_empty")]
    pub has_proxy_protocol: bool,
    #[serde(default, deserialize_with = "or_empty")]
    pub fqdns: Vec<String>,
    #[serde(default, deserialize_with = "or_empty")]
    pub visibility: Audience,
    #[serde(default, deserialize_with = "or_empty")]
    pub auto_approval: Audience,
}

#[derive(Clone, Debug, Default, Deserialize)]
pub(crate) struct Audience {
    #[serde(default, deserialize_with = "or_empty")]
    pub subscriptions: Vec<String>,
}

/// A frontend, with its load balancer and its address.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Listener<'a> {
    pub balancer: &'a Resource<LoadBalancer>,
    pub frontend: &'a Resource<FrontendConfiguration>,
    pub public_ip: Option<&'a Resource<PublicIp>>,
}

impl<'a> Listener<'a> {
    pub fn address(&self) -> Option<IpAddr> {
        self.public_ip
            .map_or(self.frontend.private_address, |ip| ip.address)
    }

    pub fn is_public(&self) -> bool {
        self.frontend.public_ip.is_some()
    }

    pub fn rules(&self) -> impl Iterator<Item = &'a Resource<Rule>> + use<'a> {
        let frontend = &self.frontend.id;
        let rules = self.balancer.rules.iter();
        rules.filter(move |rule| rule.frontend.id == *frontend)
    }

    /// The rule that takes `port`: its own, or an HA-ports rule.
    pub fn rule_for(&self, protocol: Protocol, port: u16) -> Option<&'a Resource<Rule>> {
        self.rules().find(|rule| rule.takes(protocol, port))
    }

    pub fn probe_of(&self, rule: &Rule) -> Option<&'a Resource<Probe>> {
        let wanted = &rule.probe.as_ref()?.id;
        self.balancer
            .probes
            .iter()
            .find(|probe| probe.id == *wanted)
    }
}
