mod writes;

use kubetrial_diagnosis::{Blame, Confidence, Finding};
use kubetrial_model::path::Stage;
use serde_json::{Value, json};

use crate::run::{FAILURE, PROVIDER_LOG, Run};
use crate::{PROVIDERS, autorest, sync_failed};

fn id(path: &str) -> String {
    let provider = if path.starts_with("virtualMachine") {
        "Compute"
    } else {
        "Network"
    };
    format!("{PROVIDERS}/Microsoft.{provider}/{path}")
}

fn link(path: &str) -> Value {
    json!({"id": id(path)})
}

fn resource(path: &str, mut properties: Value) -> Value {
    if properties["provisioningState"].is_null() {
        properties["provisioningState"] = "Succeeded".into();
    }
    json!({"id": id(path), "name": path.rsplit('/').next(), "properties": properties})
}

fn node(name: &str) -> Value {
    json!({"kind": "Node", "metadata": {"name": name}, "spec": {"providerID": format!("azure://{}", id(&format!("virtualMachines/{name}")))},
        "status": {"conditions": [{"type": "Ready", "status": "True"}]}})
}

fn balancer(name: &str) -> Value {
    let child = |path: &str| format!("loadBalancers/{name}/{path}");
    resource(
        &format!("loadBalancers/{name}"),
        json!({
        "frontendIPConfigurations": [resource(&child("frontendIPConfigurations/f"), json!({"publicIPAddress": link(&format!("publicIPAddresses/{name}"))}))],
        "backendAddressPools": [resource(&child("backendAddressPools/wren"), json!({}))],
        "probes": [resource(&child("probes/h"), json!({"protocol": "Http", "port": 30080, "requestPath": "/"}))],
        "loadBalancingRules": [resource(&child("loadBalancingRules/r"), json!({
            "protocol": "Tcp", "frontendPort": 80, "backendPort": 80, "enableFloatingIP": true,
            "frontendIPConfiguration": link(&child("frontendIPConfigurations/f")),
            "backendAddressPool": link(&child("backendAddressPools/wren")), "probe": link(&child("probes/h"))}))]}),
    )
}

/// One public Service that reaches its pod on one standalone VM.
fn healthy() -> Value {
    json!({
        "arm": {
            "ip": resource("publicIPAddresses/wren", json!({"ipAddress": "203.0.113.7"})),
            "lb": balancer("wren"),
            "vm": resource("virtualMachines/vm", json!({})),
            "nic": resource("networkInterfaces/vm-nic", json!({
                "virtualMachine": link("virtualMachines/vm"), "networkSecurityGroup": link("networkSecurityGroups/nsg"),
                "ipConfigurations": [resource("networkInterfaces/vm-nic/ipConfigurations/c", json!({
                    "privateIPAddress": "10.1.0.4", "privateIPAddressVersion": "IPv4",
                    "loadBalancerBackendAddressPools": [link("loadBalancers/wren/backendAddressPools/wren")]}))]})),
            "nsg": resource("networkSecurityGroups/nsg", json!({"securityRules": [resource("networkSecurityGroups/nsg/securityRules/web", json!({
                "direction": "Inbound", "access": "Allow", "protocol": "Tcp", "priority": 500,
                "sourceAddressPrefix": "Internet", "destinationAddressPrefix": "*", "destinationPortRange": "80"}))]})),
        },
        "kube": {
            "node": node("vm"),
            "service": {"kind": "Service", "metadata": {"name": "web", "uid": "1", "namespace": "t-1"},
                "spec": {"ports": [{"protocol": "TCP", "port": 80, "nodePort": 30080}]}, "status": {"loadBalancer": {"ingress": [{"ip": "203.0.113.7"}]}}},
            "slice": {"kind": "EndpointSlice", "addressType": "IPv4", "ports": [{"port": 8080}],
                "metadata": {"name": "web-a", "namespace": "t-1", "labels": {"kubernetes.io/service-name": "web"}},
                "endpoints": [{"nodeName": "vm", "targetRef": {"name": "web-0"}}]},
            "pod": {"kind": "Pod", "spec": {}, "metadata": {"name": "web-0", "namespace": "t-1"}},
        },
    })
}

fn first(run: Run, state: &Value) -> Finding {
    let dump = |key: &str, side: &str| {
        format!(
            "{:#}",
            json!({"schema": 1, key: Vec::from_iter(state[side].as_object().unwrap().values())})
        )
    };
    let run = run.with(&format!("{FAILURE}/arm.json"), &dump("resources", "arm"));
    run.with(
        &format!("{FAILURE}/kubernetes.json"),
        &dump("objects", "kube"),
    )
    .findings()
    .remove(0)
}

fn after(errors: &[&str], state: &Value) -> Finding {
    let log: String = errors
        .iter()
        .map(|error| sync_failed("t-1/web", error))
        .collect();
    first(Run::failed(json!({})).with(PROVIDER_LOG, &log), state)
}

fn assert_confirmed(finding: &Finding, id: &str, words: &str) {
    assert_eq!(
        (
            finding.id.as_str(),
            finding.confidence,
            finding.candidates.len()
        ),
        (id, Confidence::Confirmed, 0),
        "{finding}"
    );
    assert!(finding.summary.contains(words), "{finding}");
}

#[test]
fn state_tells_a_standalone_nic_from_a_node_without_a_vm() {
    let mut state = healthy();
    assert_confirmed(
        &after(&["not a vmss instance"], &state),
        "standalone-nic-in-pool",
        "vm-nic",
    );
    assert_eq!(
        after(&["instance not found"], &state).confidence,
        Confidence::Likely
    );
    state["kube"]["ghost"] = node("ghost-x");
    for error in ["not a vmss instance", "instance not found"] {
        assert_confirmed(
            &after(&[error], &state),
            "node-without-vm",
            "Node ghost-x has no VM",
        );
    }
}

fn scale_set(family: &str, state: &str) -> Value {
    resource(
        "virtualMachineScaleSets/mp",
        json!({"provisioningState": state, "virtualMachineProfile": {"networkProfile": {"networkInterfaceConfigurations": [
        {"properties": {"ipConfigurations": [{"name": format!("config{family}"), "properties": {"privateIPAddressVersion": family,
            "loadBalancerBackendAddressPools": [link("loadBalancers/wren/backendAddressPools/wren")]}}]}}]}}}),
    )
}

fn in_use() -> String {
    autorest(
        400,
        "LoadBalancerInUseByVirtualMachineScaleSet",
        &format!(
            "Cannot delete load balancer {} yet.",
            id("loadBalancers/wren")
        ),
    )
}

#[test]
fn state_tells_an_ipv6_pool_from_an_empty_scale_set() {
    let mut state = healthy();
    state["arm"]["set"] = scale_set("IPv4", "Succeeded");
    assert_confirmed(
        &after(&[&in_use()], &state),
        "empty-scale-set-holds-pool",
        "configIPv4 of virtualMachineScaleSets/mp",
    );
    state["arm"]["set"] = scale_set("IPv6", "Succeeded");
    state["arm"]["instance"] = resource("virtualMachineScaleSets/mp/virtualMachines/0", json!({}));
    assert_confirmed(
        &after(&[&in_use()], &state),
        "ipv6-pool-not-detached",
        "configIPv6 of virtualMachineScaleSets/mp",
    );
}

#[test]
fn azure_is_blamed_for_a_reference_that_nothing_holds() {
    let mut state = healthy();
    state["arm"]["set"] = scale_set("IPv4", "Failed");
    let not_found = |name| {
        format!(
            "VMSS update: Code=\"NotFound\" Message=\"Resource {} not found.\"",
            id(name)
        )
    };
    let finding = after(
        &[
            &not_found("loadBalancers/wren-internal"),
            &in_use(),
            &in_use(),
        ],
        &state,
    );
    assert_confirmed(&finding, "stale-load-balancer-reference", "wren-internal");
    assert_eq!(finding.blame, Blame::Azure);
    state["arm"]["lb"] = json!({});
    assert_confirmed(
        &after(&[&not_found("loadBalancers/wren")], &state),
        "dangling-pool-reference",
        "virtualMachineScaleSets/mp",
    );
}

#[test]
fn silent_failures_are_named_by_their_hop() {
    let packet = json!({"source": {"internet": "198.51.100.10"}, "destination": "203.0.113.7:80", "protocol": "TCP"});
    let unreachable = || Run::failed(json!({"check": "unreachable", "packet": packet}));
    let intact = first(unreachable(), &healthy());
    assert_eq!(
        (intact.confidence, intact.path.unwrap().broken()),
        (Confidence::Guess, None)
    );

    let pools = "/arm/nic/properties/ipConfigurations/0/properties/loadBalancerBackendAddressPools";
    let elsewhere = json!([link("loadBalancers/outbound/backendAddressPools/wren")]);
    for (pointer, value, stage, id, words) in [
        (
            "/arm/nsg/properties/securityRules",
            json!([]),
            Stage::SecurityGroup,
            "security-rule-missing",
            "nsg has no rule",
        ),
        (
            "/arm/lb/properties/probes/0/properties/requestPath",
            json!("/nope"),
            Stage::Probe,
            "probe-fails",
            "/nope",
        ),
        (pools, json!([]), Stage::Pool, "empty-pool", "is empty"),
        (
            pools,
            elsewhere,
            Stage::Pool,
            "nodes-behind-another-load-balancer",
            "another public load balancer, outbound",
        ),
    ] {
        let mut state = healthy();
        state["arm"]["other"] = balancer("outbound");
        *state.pointer_mut(pointer).unwrap() = value;
        let finding = first(unreachable(), &state);
        assert_confirmed(&finding, id, words);
        assert_eq!(finding.path.unwrap().broken().unwrap().stage, stage);
        if stage == Stage::Pool {
            assert_confirmed(
                &first(Run::failed(json!({"check": "pool-membership"})), &state),
                id,
                words,
            );
        }
    }
}

#[test]
fn a_request_that_gets_through_is_explained_by_what_the_service_asks() {
    let deny = "service.beta.kubernetes.io/azure-deny-all-except-load-balancer-source-ranges";
    let internal = "service.beta.kubernetes.io/azure-load-balancer-internal";
    let explain = |check: &str, state: &Value| {
        let packet = json!({"source": {"internet": "198.51.100.10"}, "destination": "203.0.113.7:80", "protocol": "TCP"});
        let finding = first(
            Run::failed(json!({"check": check, "packet": packet})),
            state,
        );
        (finding.id, finding.blame)
    };
    let mut state = healthy();
    let exposed =
        |state: &Value, id: &str, blame| assert_eq!(explain("exposed", state), (id.into(), blame));
    exposed(&state, "sender-is-allowed", Blame::Config);
    state["kube"]["service"]["spec"]["loadBalancerSourceRanges"] = json!(["192.0.2.0/24"]);
    exposed(&state, "security-rule-too-wide", Blame::Unknown);
    state["kube"]["service"]["metadata"]["annotations"] = json!({internal: "true"});
    exposed(&state, "no-deny-rule-asked", Blame::Config);
    state["kube"]["service"]["metadata"]["annotations"] = json!({deny: "true"});
    exposed(&state, "deny-rule-missing", Blame::Unknown);
    state["kube"]["neighbour"] = state["kube"]["service"].clone();
    state["kube"]["neighbour"]["spec"]["ports"][0]["port"] = json!(8080);
    exposed(&state, "deny-rule-missing", Blame::CloudProvider);

    // A sender that the Service leaves out is not a sign of a wiped rule.
    state["arm"]["nsg"]["properties"]["securityRules"] = json!([]);
    exposed(&state, "exposed", Blame::Unknown);
    assert_eq!(explain("unreachable", &state).0, "security-group-denies");
    // Nor is a resource that cannot be read.
    state["arm"]["lb"]["properties"]["probes"] = Value::Null;
    assert_eq!(explain("unreachable", &state).0, "unreachable");
}
