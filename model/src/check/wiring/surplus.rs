//! Security rules that nobody asked for.

use std::net::IpAddr;

use ipnet::IpNet;

use super::{Miswired, Result, Route, Wiring};
use crate::arm::{Access, Direction};
use crate::kube::Senders;

const INTERNET: &str = "Internet";

impl Wiring<'_> {
    /// Each source that a rule lets in to this port and address must be one that the Service names.
    pub(super) fn check_no_surplus(&self, route: &Route) -> Result {
        let (address, senders) = (route.destination.ip(), self.service.senders());
        let rules = self.arm.security_rules().filter(|rule| {
            rule.direction == Direction::Inbound
                && !(self.is_foreign)(&rule.id)
                && rule.covers(route.protocol, route.port.port)
                && rule.addresses().any(|listed| listed == address)
        });
        let (allowing, denying): (Vec<_>, Vec<_>) =
            rules.partition(|rule| rule.access == Access::Allow);
        let mut sharers = self
            .kube
            .services
            .iter()
            .filter(|it| it.has_address(address));
        if let Some(rule) = denying.first()
            && !sharers.any(|sharer| sharer.senders().needs_deny_rule)
        {
            return Err(Miswired::SurplusDenial(rule.id.clone()));
        }
        let sources = || allowing.iter().flat_map(|rule| &rule.sources);
        let has_all_addresses = sources().filter_map(|it| range(it)).any(is_everyone);
        for rule in &allowing {
            let is_surplus = |source: &&String| {
                !is_asked(source, &senders)
                    || (has_all_addresses
                        && *source == INTERNET
                        && !senders.tags.contains(&INTERNET))
            };
            if let Some(source) = rule.sources.iter().find(is_surplus) {
                return Err(Miswired::SurplusSource {
                    rule: rule.id.clone(),
                    sender: source.clone(),
                    destination: route.destination,
                });
            }
        }
        Ok(())
    }

    /// The other addresses under which a cross-region load balancer sends to it must be let in too.
    pub(super) fn check_additional(&self, route: &Route) -> Result {
        let is_listed = |address: IpAddr| {
            self.arm.security_rules().any(|rule| {
                rule.access == Access::Allow
                    && rule.covers(route.protocol, route.port.port)
                    && rule.addresses().any(|listed| listed == address)
            })
        };
        let mut additional = (self.service.additional_addresses())
            .filter(|it| it.is_ipv4() == route.destination.is_ipv4());
        match additional.find(|address| !is_listed(*address)) {
            Some(address) if route.rule.has_floating_ip && route.listener.is_public() => {
                Err(Miswired::AdditionalKeptOut(address))
            }
            _ => Ok(()),
        }
    }
}

fn is_asked(source: &str, senders: &Senders) -> bool {
    let is_open = !senders.are_limited() || senders.ranges.iter().copied().any(is_everyone);
    match range(source) {
        // The provider may merge ranges that touch.
        Some(range) => {
            is_open
                || IpNet::aggregate(&senders.ranges)
                    .iter()
                    .any(|it| it.contains(&range))
        }
        None if senders
            .tags
            .iter()
            .any(|tag| tag.eq_ignore_ascii_case(source)) =>
        {
            true
        }
        None => is_open && source == INTERNET,
    }
}

fn range(source: &str) -> Option<IpNet> {
    (source.parse().ok()).or_else(|| source.parse::<IpAddr>().ok().map(IpNet::from))
}

fn is_everyone(range: IpNet) -> bool {
    range.prefix_len() == 0
}
