use serde_json::{Value, json};

use super::*;
use crate::{ArmState, KubeState};

const GROUP: &str = "/subscriptions/s/resourceGroups/g/providers";

fn network(path: &str) -> Value {
    json!({"id": format!("{GROUP}/Microsoft.Network/{path}")})
}

fn resource(path: &str, mut properties: Value) -> Value {
    if properties["provisioningState"].is_null() {
        properties["provisioningState"] = "Succeeded".into();
    }
    json!({"id": network(path)["id"], "name": path.rsplit('/').next(), "properties": properties})
}

/// One public Service on one VM.
fn healthy() -> Value {
    let vm = format!("{GROUP}/Microsoft.Compute/virtualMachines/vm");
    json!({
        "arm": {
            "ip": resource("publicIPAddresses/ip", json!({"ipAddress": "203.0.113.7"})),
            "lb": resource("loadBalancers/lb", json!({
                "frontendIPConfigurations": [resource("loadBalancers/lb/frontendIPConfigurations/f",
                    json!({"publicIPAddress": network("publicIPAddresses/IP")}))],
                "backendAddressPools": [resource("loadBalancers/lb/backendAddressPools/p", json!({}))],
                "probes": [resource("loadBalancers/lb/probes/h", json!({"protocol": "Http", "port": 30080, "requestPath": "/"}))],
                "loadBalancingRules": [resource("loadBalancers/lb/loadBalancingRules/r", json!({
                    "protocol": "Tcp", "frontendPort": 80, "backendPort": 80, "enableFloatingIP": true,
                    "frontendIPConfiguration": network("loadBalancers/lb/frontendIPConfigurations/f"),
                    "backendAddressPool": network("loadBalancers/lb/backendAddressPools/p"),
                    "probe": network("loadBalancers/lb/probes/h")}))]})),
            "nic": resource("networkInterfaces/nic", json!({
                "virtualMachine": {"id": vm},
                "ipConfigurations": [resource("networkInterfaces/nic/ipConfigurations/c", json!({
                    "privateIPAddress": "10.1.0.4", "privateIPAddressVersion": "IPv4",
                    "subnet": network("virtualNetworks/v/subnets/s"),
                    "loadBalancerBackendAddressPools": [network("loadBalancers/lb/backendAddressPools/p")]}))]})),
            "vnet": resource("virtualNetworks/v", json!({"subnets": [resource("virtualNetworks/v/subnets/s",
                json!({"networkSecurityGroup": network("networkSecurityGroups/nsg")}))]})),
            "nsg": resource("networkSecurityGroups/nsg", json!({"securityRules": [
                resource("networkSecurityGroups/nsg/securityRules/web", json!({
                    "direction": "Inbound", "access": "Allow", "priority": 500, "protocol": "Tcp", "sourceAddressPrefix": "Internet",
                    "destinationAddressPrefixes": ["203.0.113.7"], "destinationPortRange": "79-81"})),
                resource("networkSecurityGroups/nsg/securityRules/deny", json!({
                    "direction": "Inbound", "access": "Deny", "priority": 4000, "protocol": "*", "sourceAddressPrefix": "*",
                    "destinationAddressPrefix": "*", "destinationPortRange": "*"}))]})),
        },
        "kube": {
            "node": {"kind": "Node", "metadata": {"name": "vm"}, "spec": {"providerID": format!("azure://{vm}")},
                "status": {"conditions": [{"type": "Ready", "status": "True"}]}},
            "service": {"kind": "Service", "metadata": {"name": "web", "uid": "1", "namespace": "n"},
                "spec": {"externalTrafficPolicy": "Local", "ports": [{"name": "http", "protocol": "TCP", "port": 80, "nodePort": 30080}]},
                "status": {"loadBalancer": {"ingress": [{"ip": "203.0.113.7"}]}}},
            "slice": {"kind": "EndpointSlice", "addressType": "IPv4", "ports": [{"name": "http", "port": 8080}],
                "metadata": {"name": "web-a", "namespace": "n", "labels": {"kubernetes.io/service-name": "web"}},
                "endpoints": [{"conditions": {"ready": true}, "nodeName": "vm", "targetRef": {"name": "web-0"}}]},
            "pod": {"kind": "Pod", "spec": {}, "metadata": {"name": "web-0", "namespace": "n"}},
        },
    })
}

fn walk(state: &Value) -> Trace {
    let values = |key: &str| state[key].as_object().unwrap().values().cloned().collect();
    let packet = Packet {
        source: Source::Internet("198.51.100.10".parse().unwrap()),
        destination: "203.0.113.7:80".parse().unwrap(),
        protocol: Protocol::Tcp,
    };
    trace(
        &ArmState::new(values("arm")),
        &KubeState::new(values("kube")),
        &packet,
    )
}

#[test]
fn a_healthy_path_ends_at_the_pod() {
    let trace = walk(&healthy());
    assert_eq!(
        trace.delivery,
        Some(Delivery {
            namespace: "n".into(),
            pod: "web-0".into(),
            port: 8080
        })
    );
    assert_eq!(
        trace.hops.iter().map(|hop| hop.stage).collect::<Vec<_>>(),
        [
            Stage::Frontend,
            Stage::Rule,
            Stage::Probe,
            Stage::Pool,
            Stage::IpConfiguration,
            Stage::SecurityGroup,
            Stage::Endpoint
        ]
    );
}

#[test]
fn each_break_is_named_by_its_stage() {
    let allow = "/arm/nsg/properties/securityRules/0/properties";
    let ip = "/arm/nic/properties/ipConfigurations/0/properties";
    for (pointer, value, stage) in [
        (
            "/arm/ip/properties/ipAddress".into(),
            json!("203.0.113.8"),
            Stage::Frontend,
        ),
        (
            "/arm/lb/properties/loadBalancingRules/0/properties/protocol".into(),
            json!("Udp"),
            Stage::Rule,
        ),
        (
            "/arm/lb/properties/probes/0/properties/requestPath".into(),
            json!("/healthz"),
            Stage::Probe,
        ),
        (
            "/arm/lb/properties/probes/0/properties".into(),
            json!({"protocol": "Http", "port": 10256, "requestPath": "/"}),
            Stage::Probe,
        ),
        (
            "/arm/lb/properties/probes/0/properties".into(),
            json!({"protocol": "Https", "port": 10256, "requestPath": "/healthz"}),
            Stage::Probe,
        ),
        (
            format!("{allow}/destinationAddressPrefixes"),
            json!(["VirtualNetwork"]),
            Stage::SecurityGroup,
        ),
        (
            "/arm/lb/properties/probes/0/properties/port".into(),
            json!(30081),
            Stage::Probe,
        ),
        (
            format!("{ip}/loadBalancerBackendAddressPools"),
            json!([]),
            Stage::Pool,
        ),
        (
            format!("{ip}/privateIPAddressVersion"),
            json!("IPv6"),
            Stage::IpConfiguration,
        ),
        (
            "/kube/node/status/conditions/0/status".into(),
            json!("Unknown"),
            Stage::IpConfiguration,
        ),
        (
            "/arm/nsg/properties/securityRules".into(),
            json!([]),
            Stage::SecurityGroup,
        ),
        ("/arm/nsg".into(), json!(null), Stage::SecurityGroup),
        (
            format!("{allow}/priority"),
            json!(4001),
            Stage::SecurityGroup,
        ),
        (
            format!("{allow}/sourceAddressPrefix"),
            json!("192.0.2.0/24"),
            Stage::SecurityGroup,
        ),
        (
            format!("{allow}/destinationPortRange"),
            json!("443"),
            Stage::SecurityGroup,
        ),
        (
            "/arm/lb/properties/loadBalancingRules/0/properties/enableFloatingIP".into(),
            json!(false),
            Stage::SecurityGroup,
        ),
        (
            "/kube/slice/endpoints/0/conditions/ready".into(),
            json!(false),
            Stage::Endpoint,
        ),
        (
            "/kube/slice/endpoints/0/nodeName".into(),
            json!("elsewhere"),
            Stage::Endpoint,
        ),
    ] {
        let mut state = healthy();
        *state.pointer_mut(&pointer).unwrap() = value;
        let trace = walk(&state);
        assert_eq!(
            (trace.broken().map(|hop| hop.stage), &trace.delivery),
            (Some(stage), &None),
            "{pointer}: {trace:?}"
        );
    }
}
