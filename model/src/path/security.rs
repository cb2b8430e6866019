//! Evaluates network security groups for inbound traffic.

use std::net::IpAddr;

use ipnet::IpNet;

use super::{Protocol, Source};
use crate::arm::{Access, Direction, Resource, Resources, SecurityGroup, SecurityRule};
use crate::{ArmId, IpConfiguration};

/// A packet as a NIC sees it, after the load balancer has translated it.
pub(super) struct Inbound<'a> {
    pub source: Source,
    /// A further service tag that its sender has.
    pub tag: Option<&'a str>,
    pub destination: IpAddr,
    /// Whether the tag `VirtualNetwork` covers the destination.
    pub is_to_private_address: bool,
    pub port: u16,
    pub protocol: Protocol,
}

/// Whether a packet gets in, and which group decided.
pub(super) struct Ruling<'a> {
    pub allowed: bool,
    pub reason: String,
    pub group: Option<&'a ArmId>,
}

/// Both the subnet's group and the NIC's must allow the packet.
pub(super) fn judge<'a>(
    arm: &'a Resources,
    target: &'a IpConfiguration,
    packet: &Inbound,
) -> Ruling<'a> {
    let groups = arm.groups_before(target);
    let rulings = groups.map(|group| judge_by(group, packet));
    rulings
        .min_by_key(|ruling| ruling.allowed)
        .unwrap_or_else(|| {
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

fn judge_by<'a>(group: &'a Resource<SecurityGroup>, packet: &Inbound) -> Ruling<'a> {
    let decisive = (group.rules.iter())
        .filter(|rule| applies(rule, packet))
        .min_by_key(|rule| rule.priority);
    let name = group.id.name();
    let Inbound {
        destination,
        port,
        protocol,
        ..
    } = packet;
    let (allowed, reason) = match (decisive, packet.source) {
        (Some(rule), _) if rule.access == Access::Allow => {
            (true, format!("{name} allows it by rule {}", rule.id.name()))
        }
        (Some(rule), _) => (
            false,
            format!("{name} denies it by rule {}", rule.id.name()),
        ),
        (None, Source::VirtualNetwork(_)) => (
            true,
            format!("{name} allows it by default, within the virtual network"),
        ),
        (None, Source::Internet(source)) => (
            false,
            format!(
                "{name} has no rule that allows {protocol} from {} to {destination} port {port}",
                packet.tag.map_or(source.to_string(), str::to_owned)
            ),
        ),
    };
    Ruling {
        allowed,
        reason,
        group: Some(&group.id),
    }
}

fn applies(rule: &SecurityRule, packet: &Inbound) -> bool {
    let (tag, source) = packet.source.tag_and_address();
    let is_source = |prefix: &String| {
        let mut tags = packet.tag.into_iter().chain([tag]);
        tags.any(|tag| prefix.eq_ignore_ascii_case(tag)) || covers_address(prefix, source)
    };
    let is_destination = |prefix: &String| {
        (packet.is_to_private_address && prefix.eq_ignore_ascii_case("VirtualNetwork"))
            || covers_address(prefix, packet.destination)
    };
    rule.direction == Direction::Inbound
        && rule.covers(packet.protocol, packet.port)
        && rule.sources.iter().any(is_source)
        && rule.destinations.iter().any(is_destination)
}

fn covers_address(prefix: &str, address: IpAddr) -> bool {
    prefix == "*"
        || prefix.parse() == Ok(address)
        || prefix
            .parse::<IpNet>()
            .is_ok_and(|network| network.contains(&address))
}
