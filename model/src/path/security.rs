//! Evaluates network security groups for inbound traffic.

use std::net::IpAddr;

use ipnet::IpNet;
use serde_json::Value;

use super::{Protocol, Source};
use crate::json::JsonExt;
use crate::{ArmState, IpConfiguration};

/// A packet as a NIC sees it, after the load balancer has translated it.
pub(super) struct Inbound {
    pub source: Source,
    pub destination: IpAddr,
    pub port: u16,
    pub protocol: Protocol,
}

/// Whether a packet gets in, and by whose word.
pub(super) struct Ruling {
    pub allowed: bool,
    pub reason: String,
    pub group: Option<String>,
}

/// Both the subnet's group and the NIC's must allow the packet.
pub(super) fn judge(arm: &ArmState, target: &IpConfiguration, packet: &Inbound) -> Ruling {
    let holders = target
        .subnet
        .iter()
        .chain([&target.nic])
        .filter_map(|id| arm.get(id));
    let groups =
        holders.filter_map(|holder| arm.follow(holder, "/properties/networkSecurityGroup/id"));
    let mut rulings: Vec<Ruling> = groups.map(|group| judge_by(group, packet)).collect();
    rulings.sort_by_key(|ruling| ruling.allowed);
    rulings.into_iter().next().unwrap_or_else(|| {
        let allowed = matches!(packet.source, Source::VirtualNetwork(_));
        let reason = if allowed {
            "no security group filters this subnet"
        } else {
            "a Standard load balancer admits nothing from the Internet without a security group"
        };
        Ruling {
            allowed,
            reason: reason.to_owned(),
            group: None,
        }
    })
}

fn judge_by(group: &Value, packet: &Inbound) -> Ruling {
    let rules = group.items("/properties/securityRules").iter();
    let decisive = rules
        .filter(|rule| applies(rule, packet))
        .min_by_key(|rule| rule.number("/properties/priority"));
    let name = group.name();
    let Inbound {
        destination,
        port,
        protocol,
        ..
    } = packet;
    let (allowed, reason) = match (decisive, packet.source) {
        (Some(rule), _) if rule.is("/properties/access", "Allow") => {
            (true, format!("{name} allows it by rule {}", rule.name()))
        }
        (Some(rule), _) => (false, format!("{name} denies it by rule {}", rule.name())),
        (None, Source::VirtualNetwork(_)) => (
            true,
            format!("{name} allows it by default, within the virtual network"),
        ),
        (None, Source::Internet(source)) => (
            false,
            format!(
                "{name} has no rule that allows {protocol} from {source} to {destination} port {port}"
            ),
        ),
    };
    Ruling {
        allowed,
        reason,
        group: group.text("/id").map(str::to_owned),
    }
}

fn applies(rule: &Value, packet: &Inbound) -> bool {
    let any = |one: &str, many: &str, matches: &dyn Fn(&str) -> bool| {
        rule.text(one)
            .into_iter()
            .chain(rule.texts(many))
            .any(matches)
    };
    let (tag, source) = match packet.source {
        Source::Internet(address) => ("Internet", address),
        Source::VirtualNetwork(address) => ("VirtualNetwork", address),
    };
    rule.is("/properties/direction", "Inbound")
        && (rule.is("/properties/protocol", "*")
            || rule.is("/properties/protocol", packet.protocol.as_str()))
        && any(
            "/properties/destinationPortRange",
            "/properties/destinationPortRanges",
            &|range| covers_port(range, packet.port),
        )
        && any(
            "/properties/sourceAddressPrefix",
            "/properties/sourceAddressPrefixes",
            &|prefix| prefix.eq_ignore_ascii_case(tag) || covers_address(prefix, source),
        )
        && any(
            "/properties/destinationAddressPrefix",
            "/properties/destinationAddressPrefixes",
            &|prefix| {
                prefix.eq_ignore_ascii_case("VirtualNetwork")
                    || covers_address(prefix, packet.destination)
            },
        )
}

fn covers_port(range: &str, port: u16) -> bool {
    let (first, last) = range.split_once('-').unwrap_or((range, range));
    range == "*"
        || matches!((first.parse(), last.parse()), (Ok(first), Ok(last)) if (first..=last).contains(&port))
}

fn covers_address(prefix: &str, address: IpAddr) -> bool {
    prefix == "*"
        || prefix.parse() == Ok(address)
        || prefix
            .parse::<IpNet>()
            .is_ok_and(|network| network.contains(&address))
}
