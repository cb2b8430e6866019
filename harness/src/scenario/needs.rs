//! What a spec says that it needs, and what its Services imply.

use kubetrial_model::{Family, Os};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::format::ServiceOptions;
use crate::{Feature, Need, Port};

/// Something that a spec needs of a cluster.
#[derive(Clone, Copy, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Requirement {
    Linux,
    Windows,
    Ipv4,
    Ipv6,
    DualStack,
    ScaleSet,
    StandaloneVms,
    Alone,
    Disruption,
    DualStackServices,
    MixedProtocols,
    ProbeTuning,
    AddressAnnotations,
    NoFloatingIp,
}

impl From<Requirement> for Need {
    fn from(requirement: Requirement) -> Self {
        match requirement {
            Requirement::Linux => Self::Os(Os::Linux),
            Requirement::Windows => Self::Os(Os::Windows),
            Requirement::Ipv4 => Self::Family(Family::V4),
            Requirement::Ipv6 => Self::Family(Family::V6),
            Requirement::DualStack => Self::DualStack,
            Requirement::ScaleSet => Self::ScaleSet,
            Requirement::StandaloneVms => Self::StandaloneVms,
            Requirement::Alone => Self::Alone,
            Requirement::Disruption => Self::Disruption,
            Requirement::DualStackServices => Self::Feature(Feature::DualStackServices),
            Requirement::MixedProtocols => Self::Feature(Feature::MixedProtocols),
            Requirement::ProbeTuning => Self::Feature(Feature::ProbeTuning),
            Requirement::AddressAnnotations => Self::Feature(Feature::AddressAnnotations),
            Requirement::NoFloatingIp => Self::Feature(Feature::NoFloatingIp),
        }
    }
}

/// What a Service with these options needs.
pub(crate) fn of_service(service: &ServiceOptions) -> Vec<Need> {
    let families = service.families.as_deref().unwrap_or_default();
    let ports = service.ports.as_deref().unwrap_or_default();
    let udp = ports
        .iter()
        .filter(|port| matches!(port.0, Port::Udp(_)))
        .count();
    let annotated = service
        .annotations
        .keys()
        .filter_map(|name| match name.as_str() {
            "azure-load-balancer-health-probe-interval"
            | "azure-load-balancer-health-probe-num-of-probe" => Some(Feature::ProbeTuning),
            "azure-load-balancer-ipv4" | "azure-load-balancer-ipv6" => {
                Some(Feature::AddressAnnotations)
            }
            "azure-disable-load-balancer-floating-ip" => Some(Feature::NoFloatingIp),
            _ => None,
        });
    let features = annotated
        .chain((families.len() > 1).then_some(Feature::DualStackServices))
        .chain((0 < udp && udp < ports.len()).then_some(Feature::MixedProtocols));
    families
        .iter()
        .copied()
        .map(Need::Family)
        .chain(features.map(Need::Feature))
        .collect()
}
