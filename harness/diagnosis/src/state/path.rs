//! Names the hop at which a packet stopped.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use kubetrial_model::arm::Resources;
use kubetrial_model::json::JsonExt;
use kubetrial_model::kube::{Objects, Service};
use kubetrial_model::kube_state::machine_of;
use kubetrial_model::path::{self, Hop, Packet, Source, Stage, Trace};
use kubetrial_model::{ArmId, Family};

use super::{Cause, State, exposure};
use crate::{Blame, Failure, Finding};

impl State {
    /// Adds the packet's way to a check's finding, and makes a cause of what stops it or lets it in.
    pub fn trace(&self, failure: &Failure, checked: Option<Finding>) -> Option<Finding> {
        // What cannot be read would look like a broken hop.
        let Ok(kube) = Resources::of(&self.arm).and(Objects::of(&self.kube)) else {
            return checked;
        };
        let walk = |packet: Packet| (path::trace(&self.arm, &self.kube, &packet), packet);
        let traced = match (&failure.packet, failure.check.as_deref()) {
            (Some(packet), _) => Some(walk(packet.clone())),
            // No packet was sent yet, so only the load balancer's own hops can be judged.
            (None, Some("wiring" | "pool-membership")) => (kube.services().iter())
                .flat_map(packets_to)
                .map(walk)
                .find(|(trace, _)| trace.broken().is_some_and(|hop| hop.stage <= Stage::Pool)),
            _ => None,
        };
        let Some((trace, packet)) = traced else {
            return checked;
        };
        let cause = match failure.check.as_deref() {
            Some("exposed") => exposure::cause(self, kube, &packet, &trace),
            _ => (trace.broken()).map(|hop| self.cause(kube, &packet, &trace, hop)),
        };
        let Some(cause) = cause else {
            return checked.map(|finding| Finding {
                path: Some(trace),
                ..finding
            });
        };
        let mut finding = checked.unwrap_or_else(|| Finding {
            count: 1,
            ..Finding::default()
        });
        cause.settle(&mut finding);
        self.name_the_writer(&mut finding, failure, &packet, &trace);
        Some(Finding {
            path: Some(trace),
            ..finding
        })
    }

    fn cause(&self, kube: &Objects, packet: &Packet, trace: &Trace, hop: &Hop) -> Cause {
        let mut detail = hop.detail.clone();
        let family = Family::of(packet.destination.ip());
        let at_address = || {
            let services = kube.services().iter();
            services.filter(|service| service.has_address(packet.destination.ip()))
        };
        let is_probe_annotated = at_address().any(|it| it.probe_annotations().next().is_some());
        let is_left_out = at_address().any(|it| !it.senders().include(packet.source));
        let (id, blame, next_step) = match hop.stage {
            Stage::Frontend => (
                "no-frontend",
                Blame::CloudProvider,
                "Compare the Service's address with the load balancer's frontends in arm.json, and look in arm-calls.jsonl for who removed it.",
            ),
            Stage::Rule => (
                "no-load-balancing-rule",
                Blame::CloudProvider,
                "Look in arm-calls.jsonl for the load balancer's last writer. Changing an annotation of the Service makes the provider write its rules again.",
            ),
            Stage::Probe if is_probe_annotated || detail.contains("does not listen") => (
                "probe-fails",
                Blame::Config,
                "Point service.beta.kubernetes.io/azure-load-balancer-health-probe-request-path at a path that answers 200, on a port that the pods serve, or probe over TCP.",
            ),
            Stage::Probe => (
                "probe-fails",
                Blame::CloudProvider,
                "The provider chose this probe itself, from the port's appProtocol. Set service.beta.kubernetes.io/azure-load-balancer-health-probe-request-path to a path that answers 200.",
            ),
            Stage::Pool | Stage::IpConfiguration
                if self
                    .arm
                    .ip_configurations()
                    .iter()
                    .all(|ip| ip.family != family) =>
            {
                detail +=
                    &format!(", and no NIC has an {family} ipConfiguration that could join it");
                (
                    "node-address-family",
                    Blame::Capz,
                    "Check that the subnet and the machines' NICs are declared for this IP family, and that CAPZ is 1.9 or later.",
                )
            }
            Stage::Pool => match self.rival_balancer(packet) {
                Some(rival) => {
                    detail += &format!(
                        ", because the nodes already sit behind {rival}, and Azure allows a NIC only one of that kind"
                    );
                    (
                        "nodes-behind-another-load-balancer",
                        Blame::Config,
                        "Make the provider use that load balancer: give it the cluster's name, or set loadBalancerName in azure.json. Or let the nodes reach out through a NAT gateway.",
                    )
                }
                None => (
                    "empty-pool",
                    Blame::CloudProvider,
                    "Check that some Ready Node lacks the label node.kubernetes.io/exclude-from-external-load-balancers, then look in the provider's log for why it added none.",
                ),
            },
            Stage::IpConfiguration => (
                "no-usable-pool-member",
                Blame::Unknown,
                "Compare the pool's members in arm.json with the Ready Nodes in kubernetes.json.",
            ),
            Stage::SecurityGroup if detail.contains("has no rule") && !is_left_out => (
                "security-rule-missing",
                Blame::Unknown,
                "The provider adds this rule, and another controller that writes the whole group (CAPZ, a policy, Terraform) wipes it. arm-calls.jsonl names the group's last writer. Changing an annotation of the Service restores the rule.",
            ),
            Stage::SecurityGroup => (
                "security-group-denies",
                Blame::Config,
                "Check the Service's source ranges and service tags, and the rules of the groups on the nodes' subnet and NICs.",
            ),
            Stage::Endpoint => (
                "no-endpoint",
                Blame::Config,
                "Check the Service's selector and targetPort, and why its pods are not Ready (kubectl describe pod).",
            ),
        };
        let resource = trace
            .hops
            .iter()
            .rev()
            .find_map(|hop| hop.resource.as_deref());
        Cause {
            id,
            blame,
            summary: format!(
                "Traffic to {} stops at the {}: {detail}",
                packet.destination, hop.stage
            ),
            next_step,
            evidence: match resource {
                Some(resource) if hop.stage != Stage::Endpoint => {
                    self.arm_file.definition(resource)
                }
                _ => self.kube_file.evidence("\"Service\""),
            },
        }
    }

    /// Another load balancer of the same kind whose pool holds a worker's NIC.
    fn rival_balancer(&self, packet: &Packet) -> Option<String> {
        let own = self.arm.frontend_at(packet.destination.ip())?;
        let excluded = "/metadata/labels/node.kubernetes.io~1exclude-from-external-load-balancers";
        let workers = self
            .kube
            .of_kind("Node")
            .filter(|node| node.pointer(excluded).is_none());
        let workers: Vec<ArmId> = workers.filter_map(machine_of).collect();
        let addresses = self.arm.ip_configurations().iter().filter(|ip| {
            ip.machine
                .as_ref()
                .is_some_and(|machine| workers.contains(machine))
        });
        let joined: Vec<ArmId> = addresses
            .flat_map(|ip| &ip.pools)
            .filter_map(ArmId::parent)
            .collect();
        let rival = self.arm.frontends().find(|other| {
            let id = other.balancer.arm_id("/id");
            other.is_public() == own.is_public()
                && id != own.balancer.arm_id("/id")
                && id.is_some_and(|id| joined.contains(&id))
        })?;
        Some(format!(
            "another {} load balancer, {}",
            if own.is_public() {
                "public"
            } else {
                "internal"
            },
            rival.balancer.name()
        ))
    }
}

/// A packet from within the virtual network to each address and port of `service`.
fn packets_to(service: &Service) -> impl Iterator<Item = Packet> {
    service.addresses().flat_map(|address| {
        let anyone: IpAddr = match address {
            IpAddr::V4(_) => Ipv4Addr::UNSPECIFIED.into(),
            IpAddr::V6(_) => Ipv6Addr::UNSPECIFIED.into(),
        };
        service
            .balanced_ports()
            .map(move |(protocol, port)| Packet {
                source: Source::VirtualNetwork(anyone),
                destination: SocketAddr::new(address, port),
                protocol,
            })
    })
}
