//! Turns the options of a step into a Service.

use std::net::IpAddr;

use kubetrial_harness::{Backend, Exposure, Result, Service, ensure};
use serde_json::json;

use crate::format::ServiceOptions;

pub(super) fn service_of(options: &ServiceOptions, backend: &Backend) -> Result<Service> {
    let exposure = if options.internal == Some(true) {
        Exposure::Internal
    } else {
        Exposure::Public
    };
    let mut service = Service::new(&options.name, backend, exposure);
    if let Some(families) = &options.families {
        service = service.families(families.iter().copied());
    }
    if let Some(ports) = &options.ports {
        service = service.ports(ports.iter().map(|port| port.0));
    }
    if let Some(address) = &options.address {
        ensure!(
            address.parse::<IpAddr>().is_ok(),
            "`{address}` is not an IP address"
        );
    }
    for (name, value) in &options.annotations {
        service = service.annotation(name, value.as_deref().unwrap_or_default());
    }
    for (name, value) in &options.labels {
        service = service.label(name, value.as_deref().unwrap_or_default());
    }
    let policy = options
        .local
        .map(|local| if local { "Local" } else { "Cluster" });
    let spec = json!({"externalTrafficPolicy": policy, "loadBalancerIP": options.address, "loadBalancerSourceRanges": options.source_ranges});
    Ok(service.spec(&spec).spec(&options.spec.clone().into()))
}
