//! Who gets in: the senders that a Service names, and no others.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use super::{Gaps, Miswired, Result, Route, Unchecked, Wiring};
use crate::arm::Access;
use crate::kube::Service;
use crate::path::{self, Hop, Packet, Source, Stage};
use crate::{ArmId, Family};

/// Addresses from documentation ranges, which stand for "anyone" in a walk through the state.
const STRANGERS: [IpAddr; 4] = [
    IpAddr::V4(Ipv4Addr::new(198, 51, 100, 10)),
    IpAddr::V4(Ipv4Addr::new(192, 0, 2, 10)),
    IpAddr::V6(Ipv6Addr::new(0x2001, 0xdb8, 0xffff, 0, 0, 0, 0, 0x10)),
    IpAddr::V6(Ipv6Addr::new(0x3fff, 0, 0, 0, 0, 0, 0, 0x10)),
];

const SHARED_RULE: &str = "azure-shared-securityrule";

impl Wiring<'_> {
    pub(super) fn check_access(&self, route: &Route, gaps: &mut Gaps) -> Result {
        let (senders, is_internal) = (self.service.senders(), self.service.is_internal());
        let packet_from = |address| self.packet(route, address);
        let is_of_family = |address: &IpAddr| Family::of(*address) == route.family();
        let anyone = || STRANGERS.into_iter().filter(is_of_family).map(packet_from);

        let in_ranges = senders.ranges.iter().map(|range| range.network());
        let friends = (in_ranges.filter(is_of_family).map(packet_from))
            .chain(anyone().take(1).filter(|_| !senders.are_limited()));
        for packet in friends {
            if let Some(hop) = self.obstacle(&packet, None) {
                return Err(Miswired::Unreachable { packet, hop });
            }
        }
        for (tag, packet) in senders.tags.iter().zip(anyone().cycle()) {
            if let Some(hop) = self.obstacle(&packet, Some(tag)) {
                return Err(match hop.stage {
                    Stage::SecurityGroup => Miswired::TagKeptOut {
                        tag: (*tag).to_owned(),
                        reason: hop.detail,
                    },
                    _ => Miswired::Unreachable { packet, hop },
                });
            }
        }
        let Some(stranger) = anyone().find(|packet| !senders.include(packet.source)) else {
            return Ok(());
        };
        if is_internal && !senders.needs_deny_rule {
            gaps.insert(Unchecked::StrangersWithin);
        } else if self.obstacle(&stranger, None).is_none() {
            return Err(Miswired::StrangerLetIn(stranger));
        }
        Ok(())
    }

    /// Whether `sender` gets to a Node on each port of its family, or on none, as `gets_in` says.
    pub fn check_sender(&self, sender: IpAddr, gets_in: bool) -> Result<Gaps> {
        let mut gaps = Gaps::new();
        let mut routes = self.routes(&mut gaps)?;
        routes.retain(|route| route.family() == Family::of(sender));
        if routes.is_empty() {
            return Err(Miswired::NoAddressOf(Family::of(sender)));
        }
        for packet in routes.iter().map(|route| self.packet(route, sender)) {
            match self.obstacle(&packet, None) {
                Some(hop) if gets_in => return Err(Miswired::Unreachable { packet, hop }),
                None if !gets_in => return Err(Miswired::StrangerLetIn(packet)),
                _ => {}
            }
        }
        Ok(gaps)
    }

    fn packet(&self, route: &Route, sender: IpAddr) -> Packet {
        Packet {
            source: match self.service.is_internal() {
                true => Source::VirtualNetwork(sender),
                false => Source::Internet(sender),
            },
            destination: route.destination,
            protocol: route.protocol,
        }
    }

    /// Where `packet` would stop before it reaches a Node.
    fn obstacle(&self, packet: &Packet, tag: Option<&str>) -> Option<Hop> {
        let trace = path::follow(self.arm, self.kube, packet, tag);
        let broken = trace.broken();
        broken.filter(|hop| hop.stage != Stage::Endpoint).cloned()
    }

    /// Services that ask to share a security rule, and have the same ports and senders, must be in one.
    pub(super) fn check_sharing(&self, route: &Route) -> Result {
        let rules_for = |address: IpAddr| -> Vec<&ArmId> {
            let rules = self.arm.security_rules().filter(|rule| {
                rule.access == Access::Allow
                    && rule.covers(route.protocol, route.port.port)
                    && rule.addresses().any(|listed| listed == address)
            });
            rules.map(|rule| &rule.id).collect()
        };
        let is_alike = |other: &&Service| {
            [self.service, other].iter().all(|it| it.asks(SHARED_RULE))
                && other.senders() == self.service.senders()
                && other.balanced_ports().eq(self.service.balanced_ports())
        };
        let own = route.destination.ip();
        let others = self.kube.services.iter().filter(is_alike);
        for other in others.flat_map(Service::addresses) {
            let (ours, theirs) = (rules_for(own), rules_for(other));
            // An address that no rule lists is its own Service's concern.
            let are_listed = !ours.is_empty() && !theirs.is_empty();
            let is_shared = ours.iter().any(|rule| theirs.contains(rule));
            if Family::of(other) == route.family() && are_listed && !is_shared {
                return Err(Miswired::RuleNotShared(own, other));
            }
        }
        Ok(())
    }
}
