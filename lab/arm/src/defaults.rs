//! The constant properties that Azure shows where a client gave none, by api-version.
//!
//! Defaults that a rule of the emulator reads, or that depend on other properties, are stored with
//! the resource instead.

use std::{collections::HashMap, ops::Range, sync::LazyLock};

use serde_json::{Value, json};

use crate::{
    json::{Json, fill_from},
    render::View,
};

/// The api-versions that show a default. They are dates, so they compare as text.
type Versions = Range<&'static str>;

const ALWAYS: Versions = since("");

const fn since(first: &'static str) -> Versions {
    first.."~"
}

/// Each row has a type without its namespace. A first version is the earliest at which the
/// property was seen or specified.
#[rustfmt::skip]
fn rows() -> Vec<(&'static str, Versions, Value)> {
    let rule = json!({"allowBackendPortConflict": false, "enableDestinationServiceEndpoint": false});
    let nic = json!({
        "hostedWorkloads": [], "tapConfigurations": [],
        "dnsSettings": {"appliedDnsServers": [], "internalDomainNameSuffix": "internal.cloudapp.invalid"},
    });
    let extension = json!({"autoUpgradeMinorVersion": false, "settings": {}});
    vec![
        ("disks", ALWAYS, json!({"encryption": {"type": "EncryptionAtRestWithPlatformKey"}})),
        ("disks", since("2020-05-01"), json!({"networkAccessPolicy": "AllowAll"})),
        ("disks", since("2021-04-01"), json!({"publicNetworkAccess": "Enabled"})),
        ("loadBalancers", "".."2017-08-01", json!({"outboundNatRules": []})),
        ("loadBalancers/backendAddressPools", since("2020-04-01"), json!({"loadBalancerBackendAddresses": []})),
        // Later versions show it only on a private frontend.
        ("loadBalancers/frontendIPConfigurations", "2019-04-01".."2020-11-01", json!({"privateIPAddressVersion": "IPv4"})),
        ("loadBalancers/inboundNatPools", since("2018-07-01"), rule.clone()),
        ("loadBalancers/inboundNatRules", since("2018-07-01"), rule.clone()),
        ("loadBalancers/loadBalancingRules", since("2018-07-01"), rule),
        ("natGateways", since("2024-03-01"), json!({"type": "Public"})),
        ("natGateways", since("2025-03-01"), json!({"scope": "Public", "privateIPAddresses": [], "privateIPAddressesV6": []})),
        ("networkInterfaces", ALWAYS, nic.clone()),
        ("networkInterfaces", since("2020-11-01"), json!({"nicType": "Standard", "vnetEncryptionSupported": false})),
        ("networkInterfaces", since("2023-02-01"), json!({"auxiliaryMode": "None", "auxiliarySku": "None", "disableTcpStateTracking": false})),
        ("networkInterfaces", since("2024-05-01"), json!({"allowPort25Out": true, "defaultOutboundConnectivityEnabled": false})),
        ("privateDnsZones/virtualNetworkLinks", since("2024-06-01"), json!({"resolutionPolicy": "Default"})),
        ("privateLinkServices", ALWAYS, json!({"enableProxyProtocol": false, "fqdns": [], "privateEndpointConnections": []})),
        ("publicIPPrefixes", ALWAYS, json!({"ipTags": []})),
        ("routeTables", since("2025-03-01"), json!({"disablePeeringRoute": "None"})),
        ("routeTables/routes", since("2020-07-01"), json!({"hasBgpOverride": false})),
        ("virtualMachineScaleSets", ALWAYS, json!({"doNotRunExtensionsOnOverprovisionedVMs": false})),
        ("virtualMachineScaleSets/extensions", ALWAYS, extension.clone()),
        ("virtualMachineScaleSets/virtualMachines", since("2024-11-01"), json!({"resilientVMDeletionStatus": "Disabled"})),
        ("virtualMachineScaleSets/virtualMachines/networkInterfaces", ALWAYS, nic),
        ("virtualMachines/extensions", ALWAYS, extension),
        ("virtualNetworks", "2017-09-01".."2020-11-01", json!({"enableVmProtection": false})),
        ("virtualNetworks", since("2024-03-01"), json!({"privateEndpointVNetPolicies": "Disabled"})),
        ("virtualNetworks/virtualNetworkPeerings", ALWAYS, json!({
            "allowVirtualNetworkAccess": true, "allowForwardedTraffic": false, "allowGatewayTransit": false,
            "useRemoteGateways": false, "doNotVerifyRemoteGateways": false, "routeServiceVips": {},
        })),
        ("virtualNetworks/virtualNetworkPeerings", since("2024-01-01"), json!({"peerCompleteVnets": true})),
    ]
}

/// Adds the defaults of a resource or a child, which it finds by its `type`.
pub fn add_defaults(body: &mut Value, view: View) {
    static BY_TYPE: LazyLock<HashMap<&str, Vec<(Versions, Value)>>> = LazyLock::new(|| {
        let mut by_type = HashMap::<_, Vec<_>>::new();
        for (type_name, versions, properties) in rows() {
            by_type
                .entry(type_name)
                .or_default()
                .push((versions, properties));
        }
        by_type
    });
    let (_, type_name) = body.text("type").split_once('/').unwrap_or_default();
    for (versions, properties) in BY_TYPE.get(type_name).into_iter().flatten() {
        if view.is_since(versions.start) && !view.is_since(versions.end) {
            fill_from(body.slot("properties"), properties);
        }
    }
}
