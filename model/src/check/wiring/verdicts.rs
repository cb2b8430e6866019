//! What the wiring check can find, and what it can leave open.

#![expect(missing_docs, reason = "each message documents its variant")]

use std::net::{IpAddr, SocketAddr};

use crate::check::Verdict;
use crate::path::{Hop, Packet, Protocol};
use crate::{ArmId, Family};

/// How ARM differs from what a Service asks for.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Miswired {
    #[error("the Service has no address")]
    NoAddress,
    #[error("the Service has no {0} address")]
    NoAddressOf(Family),
    #[error("no frontend has its address {0}")]
    NoFrontend(IpAddr),
    #[error("its address {address} is {}", if *is_public { "public" } else { "internal" })]
    WrongExposure { address: IpAddr, is_public: bool },
    #[error("its address is {found}, not {asked}")]
    WrongAddress { found: IpAddr, asked: IpAddr },
    #[error("it is on load balancer {found}, and may be only on {}", allowed.join(", "))]
    WrongBalancer { found: String, allowed: Vec<String> },
    #[error("{annotation} asks for {asked}, but ARM has {found}")]
    AnnotationIgnored {
        annotation: String,
        asked: String,
        found: String,
    },
    #[error("the frontend of {} has no rule for {protocol} port {}", destination.ip(), destination.port())]
    NoRule {
        destination: SocketAddr,
        protocol: Protocol,
    },
    #[error("rule {} takes port {port}, for which the Service wants no rule", rule.name())]
    UnwantedRule { rule: ArmId, port: u16 },
    #[error("rule {} {} an HA-ports rule", rule.name(), if *takes_all { "is" } else { "is not" })]
    WrongHaPorts { rule: ArmId, takes_all: bool },
    #[error("rule {} leads to port {found} of the nodes, not to {wanted}", rule.name())]
    WrongBackendPort {
        rule: ArmId,
        found: u16,
        wanted: u16,
    },
    #[error("rule {} has no health probe", .0.name())]
    NoProbe(ArmId),
    #[error("rule {} has a health probe, though the Service wants none for its port", .0.name())]
    UnwantedProbe(ArmId),
    #[error("the probe of rule {} asks port {found}, not {role} {wanted}", rule.name())]
    WrongProbePort {
        rule: ArmId,
        found: u16,
        role: &'static str,
        wanted: u16,
    },
    #[error("the probe of rule {} is {found}, and the shared probe is {wanted}", rule.name())]
    NotTheSharedProbe {
        rule: ArmId,
        found: String,
        wanted: String,
    },
    #[error("a packet for {} would stop at the {}: {}", packet.destination, hop.stage, hop.detail)]
    Unreachable { packet: Packet, hop: Hop },
    #[error("azure-allowed-service-tags asks for {tag}, but {reason}")]
    TagKeptOut { tag: String, reason: String },
    #[error("the security group lets {} in to {}, which is outside the source ranges", .0.source.tag_and_address().1, .0.destination)]
    StrangerLetIn(Packet),
    #[error("azure-shared-securityrule asks for one rule, but none lists both {0} and {1}")]
    RuleNotShared(IpAddr, IpAddr),
    #[error("backend pool {} lacks the {family} address of {}", pool.short(), nodes.join(", "))]
    NodesMissing {
        pool: ArmId,
        family: Family,
        nodes: Vec<String>,
    },
    #[error("backend pool {} still holds {}, whose Node is excluded or deleted", pool.short(), members.join(", "))]
    NodesLinger { pool: ArmId, members: Vec<String> },
    #[error("backend pool {} still holds {}, which runs no pod of the Service", .0.short(), .1.join(", "))]
    NodesWithoutPods(ArmId, Vec<String>),
    #[error("backend pool {} lists {} without a virtual network", .0.short(), .1)]
    AddressWithoutNetwork(ArmId, IpAddr),
    #[error("backend pool {} lists {}, against loadBalancerBackendPoolConfigurationType", .0.short(), .1)]
    WrongPoolType(ArmId, &'static str),
    #[error("the Node at {} is behind two load balancers, in {} and {}", .0, .1.short(), .2.short())]
    NodeTwice(IpAddr, ArmId, ArmId),
    #[error("load balancer {} is in resource group {}, not in {}", .0.name(), .0.group(), .1)]
    WrongGroup(ArmId, String),
    #[error("{} lacks {tag}", resource.short())]
    TagMissing { resource: ArmId, tag: String },
    #[error("azure-pls-create asks for a private link service, and frontend {} has none", .0.name())]
    NoPrivateLink(ArmId),
    #[error("azure-additional-public-ips asks for {0}, but no security rule lets anyone in to it")]
    AdditionalKeptOut(IpAddr),
    #[error("security rule {} lets {sender} in to {destination}, which the Service does not need", rule.name())]
    SurplusSource {
        rule: ArmId,
        sender: String,
        destination: SocketAddr,
    },
    #[error("security rule {} denies traffic to the Service, which asks for no such rule", .0.name())]
    SurplusDenial(ArmId),
    #[error("no rule uses {}", .0.short())]
    IdleProbe(ArmId),
    #[error(
        "the Service is on load balancer {0}, to which the provider's settings give no Node; \
         make a scale set of this cluster its primaryVMSet"
    )]
    BalancerWithoutNodes(String),
}

impl Verdict for Miswired {
    fn check(&self) -> &'static str {
        match self {
            Self::Unreachable { .. } => "unreachable",
            Self::StrangerLetIn(_) => "exposed",
            Self::NodesMissing { .. }
            | Self::NodesLinger { .. }
            | Self::NodesWithoutPods(..)
            | Self::NodeTwice(..) => "pool-membership",
            Self::SurplusSource { .. } | Self::SurplusDenial(_) | Self::IdleProbe(_) => "surplus",
            _ => "wiring",
        }
    }

    fn packet(&self) -> Option<&Packet> {
        match self {
            Self::Unreachable { packet, .. } | Self::StrangerLetIn(packet) => Some(packet),
            _ => None,
        }
    }

    fn is_inconclusive(&self) -> bool {
        matches!(self, Self::BalancerWithoutNodes(_))
    }
}

/// What a Service asks for and the check did not look at, with the reason.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
pub enum Unchecked {
    #[error("{0}: it does not apply to the shared health probe")]
    UnderSharedProbe(String),
    #[error("{0}: with the policy Local, the probe asks kube-proxy")]
    UnderLocalPolicy(String),
    #[error("{0}: whether appProtocol overrides it differs by release")]
    BesideAppProtocol(String),
    #[error("the node port behind port {0}: the Service has none")]
    NoNodePort(u16),
    #[error("port {0}: the checks do not know SCTP")]
    Sctp(u16),
    #[error(
        "that strangers in the virtual network are kept out: Azure lets them in, \
         unless azure-deny-all-except-load-balancer-source-ranges is set"
    )]
    StrangersWithin,
    #[error("the way to the Service: no Node has to be in its backend pool")]
    NoNodes,
    #[error("which load balancer takes Node {0}: it is in no primaryVMSet")]
    Placement(String),
    #[error("{0}: the checks do not know this annotation")]
    UnknownAnnotation(String),
    #[error("who gets in: the Service leaves its security rules to the user")]
    OwnSecurityRules,
    #[error("its private link service: resource group {0} is not read")]
    LinkElsewhere(String),
}
