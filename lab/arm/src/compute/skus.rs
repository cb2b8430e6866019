//! Resource SKUs: of VM sizes, and of availability sets.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::sizes::Size;
use crate::{
    catalog::{LOCATIONS, ZONES},
    error::Result,
    message::{Reply, Request},
    paging::page,
};

enum Sku {
    Size(&'static Size),
    AvailabilitySet(&'static str),
}

pub fn families() -> BTreeSet<&'static str> {
    let sizes = Size::listed().iter();
    sizes.map(|size| size.family.as_str()).collect()
}

pub fn list_skus(request: &Request) -> Result<Reply> {
    let wanted = request.filter("location eq").map(str::to_lowercase);
    let locations = wanted
        .as_deref()
        .map_or(LOCATIONS.to_vec(), |wanted| vec![wanted]);
    let skus = locations.into_iter().flat_map(|location| {
        let sets = ["Aligned", "Classic"].map(|name| (name, Sku::AvailabilitySet(name)));
        let sizes = (Size::listed().iter()).map(|size| (size.name.as_str(), Sku::Size(size)));
        let all = sets.into_iter().chain(sizes);
        all.map(move |(name, sku)| (format!("{location}/{name}"), (location, sku)))
    });
    page(request, skus, |(location, sku)| match sku {
        Sku::Size(size) => describe_size(location, size),
        Sku::AvailabilitySet(name) => json!({
            "resourceType": "availabilitySets",
            "name": name,
            "locations": [location],
            "locationInfo": [{"location": location, "zones": [], "zoneDetails": []}],
            "capabilities": [capability("MaximumPlatformFaultDomainCount", "3")],
            "restrictions": [],
        }),
    })
}

fn capability(name: &str, value: &str) -> Value {
    json!({"name": name, "value": value})
}

fn flag(name: &str, present: bool) -> Value {
    capability(name, if present { "True" } else { "False" })
}

fn describe_size(location: &str, size: &Size) -> Value {
    let premium = size.has_premium_storage();
    let mut capabilities = vec![
        capability("vCPUs", &size.cores.to_string()),
        capability("MemoryGB", &size.memory_gb().to_string()),
        capability("CpuArchitectureType", size.architecture()),
        flag(
            "AcceleratedNetworkingEnabled",
            size.has_accelerated_networking(),
        ),
        flag("EphemeralOSDiskSupported", size.has_ephemeral_disk()),
        flag("EncryptionAtHostSupported", premium),
        flag("PremiumIO", premium),
    ];
    let confidential = size.confidential_computing();
    capabilities.extend(confidential.map(|kind| capability("ConfidentialComputingType", kind)));
    let details = json!({"name": ZONES, "capabilities": [flag("UltraSSDAvailable", premium)]});
    let mut sku = json!({
        "resourceType": "virtualMachines",
        "name": size.name,
        "size": size.name.trim_start_matches("Standard_"),
        "tier": "Standard",
        "family": size.family,
        "locations": [location],
        "locationInfo": [{"location": location, "zones": ZONES, "zoneDetails": [details]}],
        "restrictions": [],
    });
    sku["capabilities"] = capabilities.into();
    sku
}
