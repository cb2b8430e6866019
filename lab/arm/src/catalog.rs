//! What a client learns of the subscription before it touches a resource.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::{
    cloud::Cloud,
    error::Result,
    key,
    message::{Reply, Request},
};

/// The locations that are advertised. A resource may name any other.
pub const LOCATIONS: &[&str] = &[
    "australiaeast",
    "canadacentral",
    "centralus",
    "eastus",
    "eastus2",
    "francecentral",
    "germanywestcentral",
    "japaneast",
    "northeurope",
    "southcentralus",
    "southeastasia",
    "swedencentral",
    "uksouth",
    "westeurope",
    "westus2",
    "westus3",
];

/// Every location has these.
pub const ZONES: [&str; 3] = ["1", "2", "3"];

pub fn tenants(cloud: &Cloud) -> Reply {
    let tenant = &cloud.tenant;
    Reply::ok(json!({"value": [{"id": format!("/tenants/{tenant}"), "tenantId": tenant}]}))
}

pub fn subscription(cloud: &Cloud, id: &str) -> Value {
    json!({
        "id": format!("/subscriptions/{id}"),
        "subscriptionId": id,
        "tenantId": cloud.tenant,
        "displayName": "kubetrial lab",
        "state": "Enabled",
        "authorizationSource": "RoleBased",
        "managedByTenants": [],
    })
}

pub fn subscriptions(cloud: &Cloud) -> Reply {
    let all = cloud
        .subscriptions
        .each_ref()
        .map(|id| subscription(cloud, id));
    Reply::ok(json!({"value": all}))
}

fn all_locations(cloud: &Cloud) -> BTreeSet<&str> {
    let in_use = cloud.groups.values().map(|group| group.location.as_str());
    in_use.chain(LOCATIONS.iter().copied()).collect()
}

pub fn locations(cloud: &Cloud, request: &Request) -> Reply {
    let describe = |name| {
        let id = format!(
            "/subscriptions/{}/locations/{name}",
            key::subscription(&request.path)
        );
        json!({"id": id, "name": name, "displayName": name, "type": "Region"})
    };
    Reply::ok(json!({"value": Value::from_iter(all_locations(cloud).into_iter().map(describe))}))
}

/// The resource providers, each with its types that have zones.
const PROVIDERS: [(&str, &[&str]); 5] = [
    ("Microsoft.Authorization", &[]),
    (
        "Microsoft.Compute",
        &["virtualMachines", "virtualMachineScaleSets"],
    ),
    ("Microsoft.Insights", &[]),
    ("Microsoft.ManagedIdentity", &[]),
    ("Microsoft.Network", &["publicIPAddresses", "natGateways"]),
];

/// One page, since the cloud provider, which reads its zones here, looks at no other.
pub fn providers(cloud: &Cloud, request: &Request) -> Reply {
    let all = PROVIDERS.map(|provider| describe_provider(cloud, request, provider));
    Reply::ok(json!({"value": all}))
}

pub fn provider(cloud: &Cloud, request: &Request, namespace: &str) -> Result<Reply> {
    let mut providers = PROVIDERS.into_iter();
    match providers.find(|(name, _)| name.eq_ignore_ascii_case(namespace)) {
        Some(provider) => Ok(Reply::ok(describe_provider(cloud, request, provider))),
        None => request.unknown_route(),
    }
}

fn describe_provider(
    cloud: &Cloud,
    request: &Request,
    (namespace, types): (&str, &[&str]),
) -> Value {
    let locations = all_locations(cloud);
    let mappings = locations
        .iter()
        .map(|name| json!({"location": name, "zones": ZONES}));
    let mappings: Value = mappings.collect();
    let describe =
        |name| json!({"resourceType": name, "locations": locations, "zoneMappings": mappings});
    json!({
        "id": format!("/subscriptions/{}/providers/{namespace}", key::subscription(&request.path)),
        "namespace": namespace,
        "registrationState": "Registered",
        "resourceTypes": Value::from_iter(types.iter().map(describe)),
    })
}
