//! The walk itself, one stage at a time.

use std::collections::HashMap;

use serde_json::Value;

use super::node::{self, Health, ServicePort};
use super::security::{self, Inbound};
use super::{Delivery, Hop, Packet, Protocol, Source, Stage, Trace};
use crate::json::JsonExt;
use crate::kube_state::{has_condition, ingress_of, machine_of, namespace_of, port_at};
use crate::{ArmId, ArmState, Family, Frontend, IpConfiguration, KubeState};

/// Follows `packet` as far as the state lets it go.
pub fn trace(arm: &ArmState, kube: &KubeState, packet: &Packet) -> Trace {
    let mut walk = Walk {
        arm,
        kube,
        packet,
        family: Family::of(packet.destination.ip()),
        hops: Vec::new(),
    };
    let delivery = walk.run();
    Trace {
        hops: walk.hops,
        delivery,
    }
}

/// The rule of `frontend` that takes `port`: its own, or an HA-ports rule.
pub fn rule_for<'a>(frontend: &Frontend<'a>, protocol: Protocol, port: u16) -> Option<&'a Value> {
    frontend.rules().find(|rule| {
        let frontend_port = port_at(rule, "/properties/frontendPort");
        (rule.is("/properties/protocol", protocol.as_str()) && frontend_port == Some(port))
            || (rule.is("/properties/protocol", "All") && frontend_port == Some(0))
    })
}

struct Walk<'a> {
    arm: &'a ArmState,
    kube: &'a KubeState,
    packet: &'a Packet,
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
        let health = self.probe(rule)?;
        let members = self.pool(rule)?;
        let backends = self.ip_configurations(rule, members)?;
        let backends = self.security_groups(rule, backends)?;
        self.endpoint(rule, &backends, &health)
    }

    fn pass<T>(
        &mut self,
        stage: Stage,
        resource: Option<&str>,
        detail: String,
        value: T,
    ) -> Option<T> {
        self.hops.push(Hop {
            stage,
            ok: true,
            detail,
            resource: resource.map(str::to_owned),
        });
        Some(value)
    }

    fn stop<T>(&mut self, stage: Stage, resource: Option<&str>, detail: String) -> Option<T> {
        self.hops.push(Hop {
            stage,
            ok: false,
            detail,
            resource: resource.map(str::to_owned),
        });
        None
    }

    fn frontend(&mut self) -> Option<Frontend<'a>> {
        let address = self.packet.destination.ip();
        let Some(frontend) = self.arm.frontend_at(address) else {
            return self.stop(
                Stage::Frontend,
                None,
                format!("no load balancer has a frontend with the address {address}"),
            );
        };
        let id = frontend.configuration.text("/id");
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
            format!("{address} on load balancer {}", frontend.balancer.name()),
            frontend,
        )
    }

    fn rule(&mut self, frontend: &Frontend<'a>) -> Option<&'a Value> {
        let (protocol, port) = (self.packet.protocol, self.packet.destination.port());
        match rule_for(frontend, protocol, port) {
            Some(rule) => self.pass(
                Stage::Rule,
                rule.text("/id"),
                format!("{} takes {protocol} port {port}", rule.name()),
                rule,
            ),
            None => {
                let detail = format!(
                    "frontend {} has no rule for {protocol} port {port}",
                    frontend.configuration.name()
                );
                self.stop(Stage::Rule, frontend.configuration.text("/id"), detail)
            }
        }
    }

    fn probe(&mut self, rule: &Value) -> Option<Health<'a>> {
        let Some(id) = rule.text("/properties/probe/id") else {
            return self.pass(
                Stage::Probe,
                None,
                "the rule has no probe, so every member counts as healthy".into(),
                Health::Everywhere,
            );
        };
        let Some(probe) = self.arm.follow(rule, "/properties/probe/id") else {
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
                format!("probe {} fails: {reason}", probe.name()),
            ),
            health => self.pass(
                Stage::Probe,
                Some(id),
                format!("{} can be answered", probe.name()),
                health,
            ),
        }
    }

    fn pool(&mut self, rule: &Value) -> Option<Vec<&'a IpConfiguration>> {
        let Some(pool) = rule.arm_id("/properties/backendAddressPool/id") else {
            return self.stop(
                Stage::Pool,
                rule.text("/id"),
                format!("rule {} has no backend pool", rule.name()),
            );
        };
        let members = self.arm.pool_members(&pool);
        if members.is_empty() {
            return self.stop(
                Stage::Pool,
                Some(pool.as_str()),
                format!("backend pool {} is empty", pool.name()),
            );
        }
        self.pass(
            Stage::Pool,
            Some(pool.as_str()),
            format!("{} has {} members", pool.name(), members.len()),
            members,
        )
    }

    fn ip_configurations(
        &mut self,
        rule: &Value,
        mut members: Vec<&'a IpConfiguration>,
    ) -> Option<Vec<Backend<'a>>> {
        let (stage, pool, family) = (
            Stage::IpConfiguration,
            rule.text("/properties/backendAddressPool/id"),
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
        let ready = self
            .kube
            .of_kind("Node")
            .filter(|node| has_condition(node, "Ready"));
        let nodes: HashMap<ArmId, &str> = ready
            .filter_map(|node| Some((machine_of(node)?, node.name())))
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
        rule: &Value,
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
            let own_address = backend
                .ip
                .address
                .filter(|_| !rule.flag("/properties/enableFloatingIP"));
            let inbound = Inbound {
                source,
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
            self.pass(
                Stage::SecurityGroup,
                ruling.group.as_deref(),
                ruling.reason,
                admitted,
            )
        } else {
            self.stop(Stage::SecurityGroup, ruling.group.as_deref(), ruling.reason)
        }
    }

    fn backend_port(&self, rule: &Value) -> u16 {
        port_at(rule, "/properties/backendPort")
            .filter(|port| *port != 0)
            .unwrap_or(self.packet.destination.port())
    }

    fn endpoint(
        &mut self,
        rule: &Value,
        backends: &[Backend],
        health: &Health,
    ) -> Option<Delivery> {
        let (address, protocol, port) = (
            self.packet.destination.ip(),
            self.packet.protocol,
            self.backend_port(rule),
        );
        let target = if rule.flag("/properties/enableFloatingIP") {
            ServicePort::find(self.kube, protocol, |entry| {
                port_at(entry.port, "/port") == Some(port)
                    && ingress_of(entry.service).contains(&address)
            })
        } else {
            ServicePort::at_node_port(self.kube, protocol, port)
        };
        let Some(target) = target else {
            return self.stop(
                Stage::Endpoint,
                None,
                format!("no Service listens on {protocol} port {port} of the nodes"),
            );
        };
        let (namespace, name) = (namespace_of(target.service), target.service.name());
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
