//! Ids, and the smallest bodies that ARM accepts.

use serde_json::{Value, json};

pub const GROUP: &str = "/subscriptions/sub/resourceGroups/rg";
pub const SET: &str =
    "/subscriptions/sub/resourceGroups/rg/providers/Microsoft.Compute/virtualMachineScaleSets/set";
pub const VM: &str =
    "/subscriptions/sub/resourceGroups/rg/providers/Microsoft.Compute/virtualMachines/vm";
pub const SUBNET: &str = "/subscriptions/sub/resourceGroups/rg/providers/Microsoft.Network/virtualNetworks/net/subnets/nodes";

pub fn network(path: &str) -> String {
    format!("{GROUP}/providers/Microsoft.Network/{path}")
}

pub fn located(properties: Value) -> Value {
    json!({"location": "westus2", "properties": properties})
}

fn standard(properties: Value) -> Value {
    json!({"location": "westus2", "sku": {"name": "Standard"}, "properties": properties})
}

pub fn virtual_network() -> Value {
    located(json!({
        "addressSpace": {"addressPrefixes": ["10.0.0.0/8", "fd00::/48"]},
        "subnets": [{"name": "nodes", "properties": {"addressPrefixes": ["10.1.0.0/16", "fd00::/64"]}}],
    }))
}

pub fn public_ip() -> Value {
    standard(json!({"publicIPAllocationMethod": "Static"}))
}

pub fn public_frontend(name: &str, ip: &str) -> Value {
    json!({"name": name, "properties": {"publicIPAddress": {"id": ip}}})
}

pub fn private_frontend(name: &str, address: Option<&str>) -> Value {
    let method = address.map(|_| "Static");
    json!({"name": name, "properties": {
        "subnet": {"id": SUBNET}, "privateIPAddress": address, "privateIPAllocationMethod": method,
    }})
}

pub fn balancer(frontends: &[Value]) -> Value {
    standard(
        json!({"frontendIPConfigurations": frontends, "backendAddressPools": [{"name": "pool"}]}),
    )
}

/// A rule of the load balancer `lb`.
pub fn rule(name: &str, frontend: &str, port: u16) -> Value {
    let lb = network("loadBalancers/lb");
    json!({"name": name, "properties": {
        "frontendIPConfiguration": {"id": format!("{lb}/frontendIPConfigurations/{frontend}")},
        "backendAddressPool": {"id": format!("{lb}/backendAddressPools/pool")},
        "protocol": "Tcp", "frontendPort": port, "backendPort": port, "enableFloatingIP": true,
    }})
}

pub fn security_rule(name: &str, priority: u32, direction: &str) -> Value {
    json!({"name": name, "properties": {
        "priority": priority, "direction": direction, "access": "Allow", "protocol": "Tcp",
        "sourceAddressPrefix": "*", "sourcePortRange": "*",
        "destinationAddressPrefix": "*", "destinationPortRange": "80",
    }})
}

pub fn configuration(version: &str, pools: &[&str]) -> Value {
    let pools: Vec<_> = pools.iter().map(|id| json!({"id": id})).collect();
    json!({"name": version, "properties": {
        "subnet": {"id": SUBNET}, "privateIPAddressVersion": version,
        "loadBalancerBackendAddressPools": pools,
    }})
}

pub fn nic(pools: &[&str]) -> Value {
    located(json!({"ipConfigurations": [configuration("IPv4", pools)]}))
}

pub fn vm(nic: &str) -> Value {
    located(json!({
        "hardwareProfile": {"vmSize": "Standard_D2s_v3"},
        "osProfile": {"customData": "aGVsbG8=", "adminPassword": "hunter2"},
        "networkProfile": {"networkInterfaces": [{"id": nic}]},
    }))
}

fn network_profile(configurations: &[Value]) -> Value {
    json!({"networkInterfaceConfigurations": [{"name": "nic", "properties": {"ipConfigurations": configurations}}]})
}

/// The partial body with which the cloud provider changes a scale set's model.
pub fn model_with(configurations: &[Value]) -> Value {
    located(json!({"virtualMachineProfile": {"networkProfile": network_profile(configurations)}}))
}

pub fn model_in(pools: &[&str]) -> Value {
    model_with(&[configuration("IPv4", pools)])
}

/// Likewise for an instance.
pub fn instance_in(pools: &[&str]) -> Value {
    located(
        json!({"networkProfileConfiguration": network_profile(&[configuration("IPv4", pools)])}),
    )
}

pub fn scale_set(capacity: u32, pools: &[&str]) -> Value {
    let mut set = model_in(pools);
    set["sku"] = json!({"name": "Standard_D2s_v3", "capacity": capacity});
    set["properties"]["overprovision"] = false.into();
    set["properties"]["virtualMachineProfile"]["osProfile"] =
        json!({"computerNamePrefix": "set", "customData": "aGVsbG8=", "adminPassword": "hunter2"});
    set
}

pub fn capacity(capacity: u32) -> Value {
    json!({"sku": {"capacity": capacity}})
}

pub fn count(list: &Value) -> usize {
    list.as_array().map_or(0, Vec::len)
}
