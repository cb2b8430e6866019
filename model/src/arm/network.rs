//! NICs, subnets and security groups.

use std::net::IpAddr;

use serde::Deserialize;

use super::{Link, Resource};
use crate::path::Protocol;
use crate::view::{or_empty, words};
use crate::{Family, IpConfiguration};

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Nic {
    ip_configurations: Vec<Resource<NicAddress>>,
    virtual_machine: Option<Link>,
    pub network_security_group: Option<Link>,
}

#[derive(Clone, Debug, Deserialize)]
struct NicAddress {
    #[serde(rename = "privateIPAddress")]
    address: Option<IpAddr>,
    #[serde(rename = "privateIPAddressVersion")]
    family: Family,
    subnet: Option<Link>,
    #[serde(rename = "loadBalancerBackendAddressPools")]
    #[serde(default, deserialize_with = "or_empty")]
    pools: Vec<Link>,
}

impl Resource<Nic> {
    pub(super) fn addresses(&self) -> impl Iterator<Item = IpConfiguration> {
        let machine = self.virtual_machine.as_ref().map(|link| &link.id);
        let entries = self.ip_configurations.iter();
        entries.map(move |entry| IpConfiguration {
            id: entry.id.clone(),
            nic: self.id.clone(),
            machine: machine.cloned().or_else(|| self.id.parent()),
            address: entry.address,
            family: entry.family,
            subnet: entry.subnet.as_ref().map(|link| link.id.clone()),
            pools: entry.pools.iter().map(|link| link.id.clone()).collect(),
        })
    }
}

#[derive(Clone, Debug, Deserialize)]
pub(crate) struct VirtualNetwork {
    pub subnets: Vec<Resource<Subnet>>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Subnet {
    pub network_security_group: Option<Link>,
}

#[derive(Clone, Debug, Deserialize)]
pub(crate) struct SecurityGroup {
    #[serde(rename = "securityRules")]
    pub rules: Vec<Resource<SecurityRule>>,
}

words!(Access { Allow = "Allow", Deny = "Deny" });
words!(Direction { Inbound = "Inbound", Outbound = "Outbound" });
words!(SecurityProtocol { Any = "*", Tcp = "Tcp", Udp = "Udp", Icmp = "Icmp", Esp = "Esp", Ah = "Ah" });

/// ARM has a singular and a plural field for each of the lists.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "WrittenRule")]
pub(crate) struct SecurityRule {
    pub priority: u32,
    pub access: Access,
    pub direction: Direction,
    protocol: SecurityProtocol,
    /// Addresses, ranges, service tags or `*`. Empty where it names application security groups.
    pub sources: Vec<String>,
    pub destinations: Vec<String>,
    /// Ports, ranges or `*`.
    pub ports: Vec<String>,
}

impl SecurityRule {
    pub fn covers(&self, protocol: Protocol, port: u16) -> bool {
        let own = match protocol {
            Protocol::Tcp => SecurityProtocol::Tcp,
            Protocol::Udp => SecurityProtocol::Udp,
        };
        let has_port = |range: &String| {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            range == "*"
                || matches!((first.parse(), last.parse()), (Ok(first), Ok(last)) if (first..=last).contains(&port))
        };
        [SecurityProtocol::Any, own].contains(&self.protocol) && self.ports.iter().any(has_port)
    }

    /// The destinations that are single addresses, as the provider writes them.
    pub fn addresses(&self) -> impl Iterator<Item = IpAddr> {
        self.destinations.iter().filter_map(|one| one.parse().ok())
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct WrittenRule {
    priority: u32,
    access: Access,
    direction: Direction,
    protocol: SecurityProtocol,
    source_address_prefix: Option<String>,
    source_address_prefixes: Option<Vec<String>>,
    source_application_security_groups: Option<Vec<Link>>,
    destination_address_prefix: Option<String>,
    destination_address_prefixes: Option<Vec<String>>,
    destination_application_security_groups: Option<Vec<Link>>,
    destination_port_range: Option<String>,
    destination_port_ranges: Option<Vec<String>>,
}

impl TryFrom<WrittenRule> for SecurityRule {
    type Error = String;

    fn try_from(rule: WrittenRule) -> Result<Self, String> {
        let list = |name, one: Option<String>, many: Option<Vec<_>>, groups: Option<Vec<Link>>| {
            let all = one.into_iter().chain(many.into_iter().flatten());
            let all: Vec<String> = all.filter(|entry| !entry.is_empty()).collect();
            if all.is_empty() && groups.is_none_or(|groups| groups.is_empty()) {
                return Err(format!("missing field `{name}`, or its plural"));
            }
            Ok(all)
        };
        Ok(Self {
            priority: rule.priority,
            access: rule.access,
            direction: rule.direction,
            protocol: rule.protocol,
            sources: list(
                "sourceAddressPrefix",
                rule.source_address_prefix,
                rule.source_address_prefixes,
                rule.source_application_security_groups,
            )?,
            destinations: list(
                "destinationAddressPrefix",
                rule.destination_address_prefix,
                rule.destination_address_prefixes,
                rule.destination_application_security_groups,
            )?,
            ports: list(
                "destinationPortRange",
                rule.destination_port_range,
                rule.destination_port_ranges,
                None,
            )?,
        })
    }
}
