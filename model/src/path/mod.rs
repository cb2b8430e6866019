//! The way of a packet through an Azure Standard load balancer to a pod.
//!
//! The lab delivers simulated requests by this walk, and a diagnosis names its first broken hop.

mod node;
mod security;
mod walk;

use std::fmt;
use std::net::{IpAddr, SocketAddr};

use serde::{Deserialize, Serialize};

pub use node::PROXY_HEALTH_PORTS;
pub(crate) use walk::follow;
pub use walk::trace;

/// A packet on its way to a frontend.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Packet {
    /// Who sends it.
    pub source: Source,
    /// The frontend's address and port.
    pub destination: SocketAddr,
    /// Its protocol.
    pub protocol: Protocol,
}

/// A sender, by the service tag that security rules know it under.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Source {
    /// Outside the virtual network.
    Internet(IpAddr),
    /// Inside it.
    VirtualNetwork(IpAddr),
}

impl Source {
    pub(crate) fn tag_and_address(self) -> (&'static str, IpAddr) {
        match self {
            Self::Internet(address) => ("Internet", address),
            Self::VirtualNetwork(address) => ("VirtualNetwork", address),
        }
    }
}

/// A transport protocol.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Protocol {
    /// TCP.
    #[default]
    #[serde(alias = "tcp")]
    Tcp,
    /// UDP.
    #[serde(alias = "udp")]
    Udp,
}

impl Protocol {
    /// The name that Kubernetes uses. ARM's differs only in case.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Tcp => "TCP",
            Self::Udp => "UDP",
        }
    }
}

impl fmt::Display for Protocol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// The stations of the path, in the order in which they are checked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Stage {
    /// A frontend has the address.
    Frontend,
    /// A rule covers the port and protocol.
    Rule,
    /// The rule's health probe can be answered with success.
    Probe,
    /// The rule's backend pool has members.
    Pool,
    /// A member has an address of the packet's family, on a machine that is a Ready Node.
    IpConfiguration,
    /// The security groups let the packet in.
    SecurityGroup,
    /// A ready pod stands behind the Service.
    Endpoint,
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Frontend => "frontend",
            Self::Rule => "rule",
            Self::Probe => "probe",
            Self::Pool => "pool",
            Self::IpConfiguration => "ipConfiguration",
            Self::SecurityGroup => "security group",
            Self::Endpoint => "endpoint",
        })
    }
}

/// What the packet met at one stage.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hop {
    /// The stage.
    pub stage: Stage,
    /// Whether the packet got past it.
    pub ok: bool,
    /// What let it pass, or why it did not.
    pub detail: String,
    /// The id of the ARM resource to look at.
    pub resource: Option<String>,
}

/// The pod that receives a packet.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Delivery {
    /// The pod's namespace.
    pub namespace: String,
    /// The pod's name.
    pub pod: String,
    /// The container's port.
    pub port: u16,
}

/// The hops up to the pod, or up to the first broken one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Trace {
    /// The hops in order. Only the last can be broken.
    pub hops: Vec<Hop>,
    /// Where the packet arrives, if it does.
    pub delivery: Option<Delivery>,
}

impl Trace {
    /// The first broken hop.
    pub fn broken(&self) -> Option<&Hop> {
        self.hops.iter().find(|hop| !hop.ok)
    }
}

#[cfg(test)]
mod tests;
