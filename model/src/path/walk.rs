//! The walk itself, one stage at a time.

use std::collections::HashMap;

use super::node::{self, Health, Target};
use super::security::{self, Inbound};
use super::{Delivery, Hop, Packet, Source, Stage, Trace};
use crate::arm::{Listener, Resource, Resources, Rule};
use crate::kube::Objects;
use crate::{ArmId, ArmState, Family, IpConfiguration, KubeState};

/// Follows `packet` as far as the state lets it go. What could not be read counts as absent.
pub fn trace(arm: &ArmState, kube: &KubeState, packet: &Packet) -> Trace {
    follow(&arm.views, &kube.views, packet, None)
}

/// Like [`trace`], for a sender that may also have a service `tag` such as `AzureCloud`.
pub(crate) fn follow(arm: &Resources, kube: &Objects, packet: &Packet, tag: Option<&str>) -> Trace {
    let mut walk = Walk {
        arm,
        kube,
        packet,
        tag,
        family: Family::of(packet.destination.ip()),
        hops: Vec::new(),
    };
    let delivery = walk.run();
    Trace {
        hops: walk.hops,
        delivery,
    }
}

struct Walk<'a> {
    arm: &'a Resources,
    kube: &'a Objects,
    packet: &'a Packet,
    tag: Option<&'a str>,
    family: Family,
    hops: Vec<Hop>,
}

/// A pool member that is a Ready Node.
struct Backend<'a> {
    ip: &'a IpConfiguration,
    node: &'a str,
}

impl<'a> Walk<'a> {
    fn run(&mut self) -> Option<Delivery> {
        let frontend = self.frontend()?;
        let rule = self.rule(&frontend)?;
        let health = self.probe(&frontend, rule)?;
        let members = self.pool(rule)?;
        let backends = self.ip_configurations(rule, members)?;
        let backends = self.security_groups(&frontend, rule, backends)?;
        self.endpoint(rule, &backends, &health)
    }

    fn pass<T>(
        &mut self,
        stage: Stage,
        resource: Option<&ArmId>,
        detail: String,
        value: T,
    ) -> Option<T> {
        self.hops.push(Hop {
            stage,
            ok: true,
            detail,
            resource: resource.map(ArmId::to_string),
        });
        Some(value)
    }

    fn stop<T>(&mut self, stage: Stage, resource: Option<&ArmId>, detail: String) -> Option<T> {
        self.hops.push(Hop {
            stage,
            ok: false,
            detail,
            resource: resource.map(ArmId::to_string),
        });
        None
    }

    fn frontend(&mut self) -> Option<Listener<'a>> {
        let address = self.packet.destination.ip();
        let Some(frontend) = self.arm.listener_at(address) else {
            return self.stop(
                Stage::Frontend,
                None,
                format!("no load balancer has a frontend with the address {address}"),
            );
        };
        let id = Some(&frontend.frontend.id);
        if !frontend.is_public() && matches!(self.packet.source, Source::Internet(_)) {
            return self.stop(
                Stage::Frontend,
                id,
                format!("{address} is private to the virtual network"),
            );
        }
        self.pass(
            Stage::Frontend,
            id,
            format!("{address} on load balancer {}", frontend.balancer.id.name()),
            frontend,
        )
    }

    fn rule(&mut self, frontend: &Listener<'a>) -> Option<&'a Resource<Rule>> {
        let (protocol, port) = (self.packet.protocol, self.packet.destination.port());
        match frontend.rule_for(protocol, port) {
            Some(rule) => self.pass(
                Stage::Rule,
                Some(&rule.id),
                format!("{} takes {protocol} port {port}", rule.id.name()),
                rule,
            ),
            None => {
                let detail = format!(
                    "frontend {} has no rule for {protocol} port {port}",
                    frontend.frontend.id.name()
                );
                self.stop(Stage::Rule, Some(&frontend.frontend.id), detail)
            }
        }
    }

    fn probe(&mut self, frontend: &Listener<'a>, rule: &Rule) -> Option<Health<'a>> {
        let Some(id) = rule.probe.as_ref().map(|link| &link.id) else {
            return self.pass(
                Stage::Probe,
                None,
                "the rule has no probe, so every member counts as healthy".into(),
                Health::Everywhere,
            );
        };
        let Some(probe) = frontend.probe_of(rule) else {
            return self.stop(
                Stage::Probe,
                Some(id),
                "the rule's probe does not exist".into(),
            );
        };
        match node::health(self.kube, probe, self.family) {
            Health::Nowhere(reason) => self.stop(
                Stage::Probe,
                Some(id),
                format!("probe {} fails: {reason}", probe.id.name()),
            ),
            health => self.pass(
                Stage::Probe,
                Some(id),
                format!("{} can be answered", probe.id.name()),
                health,
            ),
        }
    }

    fn pool(&mut self, rule: &Resource<Rule>) -> Option<Vec<&'a IpConfiguration>> {
        let Some(pool) = rule.pool.as_ref().map(|link| &link.id) else {
            return self.stop(
                Stage::Pool,
                Some(&rule.id),
                format!("rule {} has no backend pool", rule.id.name()),
            );
        };
        let members = self.arm.pool_members(pool);
        if members.is_empty() {
            return self.stop(
                Stage::Pool,
                Some(pool),
                format!("backend pool {} is empty", pool.name()),
            );
        }
        self.pass(
            Stage::Pool,
            Some(pool),
            format!("{} has {} members", pool.name(), members.len()),
            members,
        )
    }

    fn ip_configurations(
        &mut self,
        rule: &Rule,
        mut members: Vec<&'a IpConfiguration>,
    ) -> Option<Vec<Backend<'a>>> {
        let (stage, pool, family) = (
            Stage::IpConfiguration,
            rule.pool.as_ref().map(|link| &link.id),
            self.family,
        );
        members.retain(|member| member.family == family);
        if members.is_empty() {
            return self.stop(
                stage,
                pool,
                format!("no member of the pool is an {family} ipConfiguration"),
            );
        }
        let ready = self.kube.nodes.iter().filter(|node| node.is_ready());
        let nodes: HashMap<ArmId, &str> = ready
            .filter_map(|node| Some((node.machine()?, node.name())))
            .collect();
        let backends: Vec<Backend> = members
            .into_iter()
            .filter_map(|ip| {
                Some(Backend {
                    ip,
                    node: nodes.get(ip.machine.as_ref()?)?,
                })
            })
            .collect();
        if backends.is_empty() {
            return self.stop(
                stage,
                pool,
                "no member of the pool belongs to a Ready Node".into(),
            );
        }
        self.pass(
            stage,
            pool,
            format!("{} {family} addresses on Ready Nodes", backends.len()),
            backends,
        )
    }

    fn security_groups(
        &mut self,
        frontend: &Listener,
        rule: &Rule,
        backends: Vec<Backend<'a>>,
    ) -> Option<Vec<Backend<'a>>> {
        let Packet {
            source,
            destination,
            protocol,
        } = *self.packet;
        let port = self.backend_port(rule);
        let mut admitted = Vec::new();
        let mut shown: Option<security::Ruling> = None;
        for backend in backends {
            // With floating IP the packet keeps the frontend's address all the way to the node.
            let own_address = backend.ip.address.filter(|_| !rule.has_floating_ip);
            let inbound = Inbound {
                source,
                tag: self.tag,
                is_to_private_address: own_address.is_some() || !frontend.is_public(),
                destination: own_address.unwrap_or(destination.ip()),
                port,
                protocol,
            };
            let ruling = security::judge(self.arm, backend.ip, &inbound);
            if ruling.allowed {
                admitted.push(backend);
            }
            if shown.as_ref().is_none_or(|shown| !shown.allowed) {
                shown = Some(ruling);
            }
        }
        let ruling = shown?;
        if ruling.allowed {
            self.pass(Stage::SecurityGroup, ruling.group, ruling.reason, admitted)
        } else {
            self.stop(Stage::SecurityGroup, ruling.group, ruling.reason)
        }
    }

    fn backend_port(&self, rule: &Rule) -> u16 {
        Some(rule.backend_port)
            .filter(|port| *port != 0)
            .unwrap_or(self.packet.destination.port())
    }

    fn endpoint(&mut self, rule: &Rule, backends: &[Backend], health: &Health) -> Option<Delivery> {
        let (address, protocol, port) = (
            self.packet.destination.ip(),
            self.packet.protocol,
            self.backend_port(rule),
        );
        let target = if rule.has_floating_ip {
            Target::find(self.kube, protocol, |entry| {
                entry.port.port == port && entry.service.has_address(address)
            })
        } else {
            Target::at_node_port(self.kube, protocol, port)
        };
        let Some(target) = target else {
            return self.stop(
                Stage::Endpoint,
                None,
                format!("no Service listens on {protocol} port {port} of the nodes"),
            );
        };
        let (namespace, name) = (target.service.namespace(), target.service.name());
        if target.endpoints(self.kube, self.family, None).is_empty() {
            return self.stop(
                Stage::Endpoint,
                None,
                format!(
                    "Service {namespace}/{name} has no ready {} endpoint",
                    self.family
                ),
            );
        }
        let mut healthy = backends
            .iter()
            .filter(|backend| health.holds_on(backend.node));
        let reached = healthy.find_map(|backend| {
            let endpoints = target.endpoints(self.kube, self.family, Some(backend.node));
            endpoints.into_iter().next()
        });
        let Some(endpoint) = reached else {
            let detail = format!(
                "the traffic policy is Local, and no member of the pool runs a pod of {namespace}/{name}"
            );
            return self.stop(Stage::Endpoint, None, detail);
        };
        let delivery = Delivery {
            namespace: namespace.to_owned(),
            pod: endpoint.pod.to_owned(),
            port: endpoint.port,
        };
        let detail = format!("pod {} on {}", endpoint.pod, endpoint.node);
        self.pass(Stage::Endpoint, None, detail, delivery)
    }
}
