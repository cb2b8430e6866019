//! Names the hop at which a packet stopped.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use kubetrial_model::json::JsonExt;
use kubetrial_model::kube_state::{ingress_of, machine_of};
use kubetrial_model::path::{self, Hop, Packet, Protocol, Source, Stage, Trace};
use kubetrial_model::{ArmId, Family};

use super::{Cause, State};
use crate::{Blame, Failure, Finding};

impl State {
    /// Adds the packet's way to a check's finding, and makes a broken hop the cause.
    pub fn trace(&self, failure: &Failure, checked: Option<Finding>) -> Option<Finding> {
        let walk = |packet: Packet| (path::trace(&self.arm, &self.kube, &packet), packet);
        let traced = match (&failure.packet, failure.check.as_deref()) {
            (Some(packet), _) => Some(walk(packet.clone())),
            // No packet was sent yet, so only the load balancer's own hops can be judged.
            (None, Some("wiring" | "pool-membership")) => self
                .packets_to_services()
                .into_iter()
                .map(walk)
                .find(|(trace, _)| trace.broken().is_some_and(|hop| hop.stage <= Stage::Pool)),
            _ => None,
        };
        let Some((trace, packet)) = traced else {
            return checked;
        };
        let Some(hop) = trace.broken() else {
            return checked.map(|finding| Finding {
                path: Some(trace),
                ..finding
            });
        };
        let mut finding = checked.unwrap_or_else(|| Finding {
            count: 1,
            ..Finding::default()
        });
        self.cause(&packet, &trace, hop).settle(&mut finding);
        Some(Finding {
            path: Some(trace),
            ..finding
        })
    }

    fn packets_to_services(&self) -> Vec<Packet> {
        let mut packets = Vec::new();
        for service in self.kube.of_kind("Service") {
            for address in ingress_of(service) {
                let anyone: IpAddr = if address.is_ipv4() {
                    Ipv4Addr::UNSPECIFIED.into()
                } else {
                    Ipv6Addr::UNSPECIFIED.into()
                };
                packets.extend(service.items("/spec/ports").iter().filter_map(|port| {
                    Some(Packet {
                        source: Source::VirtualNetwork(anyone),
                        destination: SocketAddr::new(
                            address,
                            port.number("/port")?.try_into().ok()?,
                        ),
                        protocol: if port.is("/protocol", "UDP") {
                            Protocol::Udp
                        } else {
                            Protocol::Tcp
                        },
                    })
                }));
            }
        }
        packets
    }

    fn cause(&self, packet: &Packet, trace: &Trace, hop: &Hop) -> Cause {
        let mut detail = hop.detail.clone();
        let family = Family::of(packet.destination.ip());
        let (id, blame, next_step) = match hop.stage {
            Stage::Frontend => (
                "no-frontend",
                Blame::CloudProvider,
                "Compare the Service's address with the load balancer's frontends in arm.json, and look in the activity log for who removed it.",
            ),
            Stage::Rule => (
                "no-load-balancing-rule",
                Blame::CloudProvider,
                "Look in the activity log for the load balancer's last writer. Changing an annotation of the Service makes the provider write its rules again.",
            ),
            Stage::Probe if self.probe_is_annotated() || detail.contains("does not listen") => (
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
            Stage::SecurityGroup if detail.contains("has no rule") => (
                "security-rule-missing",
                Blame::Unknown,
                "The provider adds this rule, and another controller that writes the whole group (CAPZ, a policy, Terraform) wipes it. The activity log names the group's last writer. Changing an annotation of the Service restores the rule.",
            ),
            Stage::SecurityGroup => (
                "security-group-denies",
                Blame::Config,
                "Check the Service's loadBalancerSourceRanges, and the rules of the groups on the nodes' subnet and NICs.",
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

    fn probe_is_annotated(&self) -> bool {
        let annotations = self
            .kube
            .of_kind("Service")
            .filter_map(|service| service.pointer("/metadata/annotations")?.as_object());
        annotations
            .flatten()
            .any(|(key, _)| key.contains("health-probe"))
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
