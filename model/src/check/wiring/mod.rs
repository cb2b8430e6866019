//! Checks that ARM holds what a Service asks for. An address in its status alone proves little.

mod access;
mod addresses;
mod pools;
mod probes;
mod surplus;
mod verdicts;

use std::collections::BTreeSet;
use std::net::{IpAddr, SocketAddr};

pub use verdicts::{Miswired, Unchecked};

use super::health;
use crate::arm::{Listener, Resource, Resources, Rule};
use crate::kube::{Objects, Service, ServicePort};
use crate::path::Protocol;
use crate::provider_config::ProviderConfig;
use crate::{ArmId, Family};

type Result<T = ()> = std::result::Result<T, Miswired>;

/// With this, the user writes the Service's security rules.
const OWN_SECURITY_RULES: &str = "azure-disable-load-balancer-nsg-rule";

/// All that was left unchecked.
pub type Gaps = BTreeSet<Unchecked>;

/// One Service in its cluster.
pub struct Wiring<'a> {
    /// The cluster's resources.
    pub arm: &'a Resources,
    /// Its Nodes and Services, and the pods of this one.
    pub kube: &'a Objects,
    /// The provider's settings.
    pub config: &'a ProviderConfig,
    /// The Service.
    pub service: &'a Service,
    /// Whether a resource is CAPZ's or the user's.
    pub is_foreign: &'a dyn Fn(&ArmId) -> bool,
}

/// One port at one address, with the rule that takes it.
struct Route<'a> {
    listener: Listener<'a>,
    rule: &'a Resource<Rule>,
    port: &'a ServicePort,
    protocol: Protocol,
    destination: SocketAddr,
}

impl<'a> Wiring<'a> {
    /// The first fault in frontends, rules, probes, security rules or pools.
    pub fn check(&self) -> Result<Gaps> {
        let unknown = self.service.unknown_annotations().map(str::to_owned);
        let mut gaps = Gaps::from_iter(unknown.map(Unchecked::UnknownAnnotation));
        for route in self.routes(&mut gaps)? {
            if !self.has_backends(&route)? {
                gaps.insert(Unchecked::NoNodes);
            } else if self.service.asks(OWN_SECURITY_RULES) {
                gaps.insert(Unchecked::OwnSecurityRules);
            } else {
                self.check_access(&route, &mut gaps)?;
                self.check_additional(&route)?;
            }
            self.check_no_surplus(&route)?;
            self.check_sharing(&route)?;
            self.has_every_node(&route, &mut gaps)?;
            self.check_pool_entries(&route)?;
        }
        let mut idle = health::idle_shared_probes(self.arm);
        match idle.find(|probe| !(self.is_foreign)(probe)) {
            Some(probe) => Err(Miswired::IdleProbe(probe.clone())),
            None => Ok(gaps),
        }
    }

    /// Demands of its pools every Node that belongs there, and none that is excluded or gone.
    pub fn check_pools_exactly(&self) -> Result<Gaps> {
        let mut gaps = Gaps::new();
        for route in self.routes(&mut gaps)? {
            self.has_every_node(&route, &mut gaps)?;
            self.has_only_nodes(&route)?;
            self.check_pool_entries(&route)?;
        }
        Ok(gaps)
    }

    /// Every route, once its frontend, rule and probe are as they should be.
    fn routes(&self, gaps: &mut Gaps) -> Result<Vec<Route<'a>>> {
        let service = self.service;
        let families: Vec<Family> = service.addresses().map(Family::of).collect();
        if families.is_empty() {
            return Err(Miswired::NoAddress);
        }
        let mut wanted = service.spec.ip_families.iter();
        if let Some(family) = wanted.find(|family| !families.contains(family)) {
            return Err(Miswired::NoAddressOf(*family));
        }
        let mut routes = Vec::new();
        for address in service.addresses() {
            let listener = (self.arm.listener_at(address)).ok_or(Miswired::NoFrontend(address))?;
            self.check_frontend(&listener, address)?;
            self.check_placement(&listener)?;
            self.check_tags(&listener.balancer.id, &[])?;
            self.check_private_link(&listener, gaps)?;
            for port in &service.spec.ports {
                if let Some(route) = self.route(listener, address, port, gaps)? {
                    self.check_rule(&route, gaps)?;
                    routes.push(route);
                }
            }
        }
        Ok(routes)
    }

    fn route(
        &self,
        listener: Listener<'a>,
        address: IpAddr,
        port: &'a ServicePort,
        gaps: &mut Gaps,
    ) -> Result<Option<Route<'a>>> {
        let Some(protocol) = port.protocol() else {
            gaps.insert(Unchecked::Sctp(port.port));
            return Ok(None);
        };
        let destination = SocketAddr::new(address, port.port);
        let rule = listener.rule_for(protocol, port.port);
        match (rule, self.service.wants_rule_for(port)) {
            (Some(rule), true) => Ok(Some(Route {
                listener,
                rule,
                port,
                protocol,
                destination,
            })),
            (None, false) => Ok(None),
            (None, true) => Err(Miswired::NoRule {
                destination,
                protocol,
            }),
            (Some(rule), false) => Err(Miswired::UnwantedRule {
                rule: rule.id.clone(),
                port: port.port,
            }),
        }
    }

    fn check_frontend(&self, listener: &Listener, address: IpAddr) -> Result {
        let (family, is_public) = (Family::of(address), listener.is_public());
        if is_public == self.service.is_internal() {
            return Err(Miswired::WrongExposure { address, is_public });
        }
        if let Some(asked) = (self.service.chosen_address(family)).filter(|it| *it != address) {
            return Err(Miswired::WrongAddress {
                found: address,
                asked,
            });
        }
        let Some(ip) = listener.public_ip else {
            let subnet = listener.frontend.subnet.as_ref();
            let subnet = subnet.map(|link| link.id.name());
            return self.honours("azure-load-balancer-internal-subnet", subnet);
        };
        self.check_public_ip(ip, family)
    }

    fn check_rule(&self, route: &Route, gaps: &mut Gaps) -> Result {
        let (rule, takes_all) = (route.rule, route.rule.takes_all_ports());
        if takes_all != self.service.wants_all_ports() {
            return Err(Miswired::WrongHaPorts {
                rule: rule.id.clone(),
                takes_all,
            });
        }
        self.honours(
            "azure-disable-load-balancer-floating-ip",
            Some(!rule.has_floating_ip),
        )?;
        let wanted = match (takes_all, rule.has_floating_ip) {
            (true, _) => Some(0),
            (false, true) => Some(route.port.port),
            (false, false) => node_port(route.port, gaps),
        };
        if let Some(wanted) = wanted.filter(|wanted| *wanted != rule.backend_port) {
            return Err(Miswired::WrongBackendPort {
                rule: rule.id.clone(),
                found: rule.backend_port,
                wanted,
            });
        }
        if route.protocol == Protocol::Udp {
            return Ok(());
        }
        self.honours(
            "azure-load-balancer-tcp-idle-timeout",
            rule.idle_timeout_in_minutes,
        )?;
        self.honours(
            "azure-load-balancer-disable-tcp-reset",
            Some(rule.enable_tcp_reset != Some(true)),
        )?;
        self.check_probe(route, gaps)
    }

    /// If the Service has `annotation`, ARM must have that value.
    fn honours(&self, annotation: &str, found: Option<impl ToString>) -> Result {
        let found = found.map(|found| found.to_string());
        match self.service.annotation(annotation) {
            Some(asked)
                if !found
                    .as_ref()
                    .is_some_and(|it| it.eq_ignore_ascii_case(asked)) =>
            {
                Err(Miswired::AnnotationIgnored {
                    annotation: annotation.to_owned(),
                    asked: asked.to_owned(),
                    found: (found.filter(|found| !found.is_empty())).unwrap_or("nothing".into()),
                })
            }
            _ => Ok(()),
        }
    }
}

impl Route<'_> {
    fn pool(&self) -> Option<&ArmId> {
        self.rule.pool.as_ref().map(|link| &link.id)
    }

    fn family(&self) -> Family {
        Family::of(self.destination.ip())
    }
}

fn node_port(port: &ServicePort, gaps: &mut Gaps) -> Option<u16> {
    if port.node_port.is_none() {
        gaps.insert(Unchecked::NoNodePort(port.port));
    }
    port.node_port
}
