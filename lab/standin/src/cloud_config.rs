//! `azure.json`, the cloud provider's settings, as CAPZ writes it.

use kubetrial_model::json::JsonExt;
use serde_json::{Value, json};

use crate::arm::Credentials;
use crate::json::{Json, merged, pruned};
use crate::network::spec::{ClusterSpec, Role};

/// The settings for machines of this spec. Control plane and workers get the same.
pub fn azure_json(cluster: &ClusterSpec, principal: &Credentials, machine: &Value) -> Value {
    let network = &cluster.network;
    let subnet = network.subnet(Role::Node);
    let managed = matches!(
        machine.text_or_empty("/identity"),
        "SystemAssigned" | "UserAssigned"
    );
    let settings = json!({
        "cloud": cluster.azure_environment,
        "tenantId": principal.tenant,
        "subscriptionId": cluster.subscription,
        "aadClientId": (!managed).then_some(&principal.client_id),
        "aadClientSecret": (!managed).then_some(&principal.secret),
        "resourceGroup": cluster.resource_group,
        "securityGroupName": subnet.map(|subnet| &subnet.security_group.name),
        "securityGroupResourceGroup": network.vnet.resource_group,
        "location": cluster.location,
        "vmType": "vmss",
        "vnetName": network.vnet.name,
        "vnetResourceGroup": network.vnet.resource_group,
        "subnetName": subnet.map(|subnet| &subnet.name),
        "routeTableName": subnet.map(|subnet| &subnet.route_table.name),
        "loadBalancerSku": "Standard",
        "loadBalancerName": network.node_outbound_lb.as_ref().map_or("", |balancer| &balancer.name),
        "maximumLoadBalancerRuleCount": 250,
        "useManagedIdentityExtension": managed,
        "useInstanceMetadata": true,
        "enableVmssFlexNodes": true,
        "userAssignedIdentityID": machine
            .at("/userAssignedIdentities/0/providerID")
            .as_str()
            .map(|id| id.trim_start_matches("azure://")),
    });
    let overrides = &cluster.cloud_provider_config_overrides;
    let limits = overrides
        .items("/rateLimits")
        .iter()
        .map(|limit| match limit.name() {
            "defaultRateLimit" => numeric(&limit["config"]),
            name => json!({name: numeric(&limit["config"])}),
        });
    limits
        .chain([numeric(&overrides["backOffs"])])
        .fold(pruned(settings), merged)
}

/// A custom resource spells fractions as quantities, like `"1.5"` or `"1500m"`.
fn numeric(settings: &Value) -> Value {
    let number = |text: &str| match text.strip_suffix('m') {
        Some(milli) => milli.parse::<f64>().ok().map(|milli| milli / 1000.0),
        None => text.parse().ok(),
    };
    let fields = settings.as_object().into_iter().flatten();
    fields
        .map(|(key, value)| {
            (
                key,
                value
                    .as_str()
                    .and_then(number)
                    .map_or(value.clone(), Value::from),
            )
        })
        .collect()
}
