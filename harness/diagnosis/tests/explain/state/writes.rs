//! Findings name the write that did the damage.

use super::*;

const NSG: &str = "networkSecurityGroups/nsg";

fn write(second: u8, caller: &str, resource: &str, changes: Value) -> Value {
    json!({"time": format!("2025-06-01T10:00:{second:02}Z"), "caller": caller, "method": "PUT",
        "url": format!("{}?api-version=1", id(resource)), "status": 200, "changes": changes})
}

fn removal(caller: &str, address: &str, port: &str) -> Value {
    let rule = json!({"properties": {"access": "Allow", "destinationAddressPrefix": address, "destinationPortRange": port}});
    let changes = json!([{"path": "properties.securityRules[web]", "before": rule}]);
    write(10, caller, NSG, changes)
}

/// The finding for an unreachable Service, when `pointer` in a healthy state has become `value`.
fn finding(pointer: &str, value: Value, calls: &[Value]) -> Finding {
    let mut state = healthy();
    *state.pointer_mut(pointer).unwrap() = value;
    let packet = json!({"source": {"internet": "198.51.100.10"}, "destination": "203.0.113.7:80", "protocol": "TCP"});
    let lines: String = calls.iter().map(|call| format!("{call}\n")).collect();
    let run = Run::failed(json!({"check": "unreachable", "packet": packet}));
    // A run on Azure has only the cluster's record, which has no changes.
    let is_of_lab = calls.iter().all(|call| call["changes"].is_array());
    let folder = if is_of_lab { FAILURE } else { "clusters/wren" };
    first(
        run.with(&format!("{folder}/arm-calls.jsonl"), &lines),
        &state,
    )
}

fn without_rules(calls: &[Value]) -> Finding {
    finding("/arm/nsg/properties/securityRules", json!([]), calls)
}

#[test]
fn whoever_removed_the_rule_is_blamed_and_a_later_writer_is_not() {
    for (caller, who, blame) in [
        ("kubetrial", "kubetrial's own step", Blame::Config),
        ("capz", "CAPZ", Blame::Capz),
        ("cloud-provider", "The cloud provider", Blame::CloudProvider),
    ] {
        let later = write(20, "bystander", NSG, json!([]));
        let found = without_rules(&[removal(caller, "203.0.113.7", "80"), later]);
        let words = format!("{who} removed the security rule web at 10:00:10 UTC. Traffic");
        assert_confirmed(&found, "security-rule-missing", &words);
        assert_eq!((found.blame, found.evidence[0].line), (blame, 1));
    }
}

#[test]
fn a_write_that_cannot_have_done_it_is_not_named() {
    let with = |field: &str, value: Value| {
        let mut call = removal("capz", "203.0.113.7", "80");
        call[field] = value;
        call
    };
    for call in [
        removal("capz", "203.0.113.70", "80"),
        removal("capz", "203.0.113.7", "8080"),
        with("status", 412.into()),
        with("time", "2025-06-01T09:59:00Z".into()),
        with("time", "2025-06-01T10:02:00Z".into()),
        with("url", id("networkSecurityGroups/other").into()),
    ] {
        let found = without_rules(std::slice::from_ref(&call));
        assert_eq!(found, without_rules(&[]), "{call}");
    }
}

#[test]
fn the_activity_log_gives_the_last_writer_and_no_blame() {
    let found = without_rules(&[write(10, "capz", NSG, Value::Null)]);
    let words = "The last write to nsg was capz's, at 10:00:10 UTC";
    assert_confirmed(&found, "security-rule-missing", words);
    assert_eq!(found.blame, Blame::Unknown);
}

#[test]
fn each_broken_hop_has_its_writer() {
    let pools = "/arm/nic/properties/ipConfigurations/0/properties/loadBalancerBackendAddressPools";
    let rule = "/arm/nsg/properties/securityRules/0/properties";
    let old = |pointer: &str| healthy().pointer(pointer).unwrap().clone();
    for (pointer, value, resource, change, words) in [
        (
            "/arm/lb/properties/loadBalancingRules".to_owned(),
            json!([]),
            "loadBalancers/wren",
            json!({"path": "properties.loadBalancingRules[r]", "before": old("/arm/lb/properties/loadBalancingRules/0")}),
            "removed the load-balancing rule r",
        ),
        (
            "/arm/lb/properties/frontendIPConfigurations".to_owned(),
            json!([]),
            "loadBalancers/wren",
            json!({"path": "properties.frontendIPConfigurations[a1]", "before": {}}),
            "removed the frontend a1",
        ),
        (
            pools.to_owned(),
            json!([]),
            "networkInterfaces/vm-nic",
            json!({"path": "properties.ipConfigurations[c].properties.loadBalancerBackendAddressPools[x]", "before": old(pools)[0]}),
            "took networkInterfaces/vm-nic out of the pool",
        ),
        (
            format!("{rule}/destinationAddressPrefix"),
            json!("203.0.113.8"),
            NSG,
            json!({"path": "properties.securityRules[web].properties.destinationAddressPrefix", "before": "203.0.113.7", "after": "203.0.113.8"}),
            "took 203.0.113.7 out of the security rule web",
        ),
        (
            format!("{rule}/access"),
            json!("Deny"),
            "networkSecurityGroups/nsg/securityRules/web",
            json!({"path": "properties.access", "before": "Allow", "after": "Deny"}),
            "changed the security rule web",
        ),
    ] {
        let calls = [write(10, "capz", resource, json!([change]))];
        let found = finding(&pointer, value, &calls);
        assert!(
            found.summary.starts_with(&format!("CAPZ {words} at")),
            "{found}"
        );
    }
}
