//! What the Services of a spec need of a cluster.

use super::format::ServiceOptions;
use kubetrial_harness::{Feature, Need, Port};

/// What a Service with these options needs.
pub fn of_service(service: &ServiceOptions) -> Vec<Need> {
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
