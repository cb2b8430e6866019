//! Inbound NAT pools, from which each instance of a scale set gets a NAT rule of its own.

use serde_json::{Value, json};

use crate::{
    json::{Json, reference},
    key::{self, Key},
    kind::Kind,
    store::Store,
};

const RULES: &str = "properties/inboundNatRules";

fn rule_id(pool: &str, instance: &str) -> String {
    format!(
        "{}/inboundNatRules/{}.{instance}",
        key::parent(pool),
        key::name(pool)
    )
}

fn push(list: &mut Value, item: Value) {
    match list {
        Value::Array(items) => items.push(item),
        _ => *list = json!([item]),
    }
}

/// Adds the instances' rules to a rendered load balancer.
pub fn add_pool_rules(store: &Store, balancer: &mut Value) {
    for pool in balancer.items("properties/inboundNatPools").to_vec() {
        let users = store.referrers(&Key::new(pool.text("id")));
        for user in users.filter(|user| user.kind == Kind::InstanceNic) {
            let instance = key::name(key::parent(user.owner.as_str()));
            let id = rule_id(pool.text("id"), instance);
            let mut properties = pool.at("properties").clone();
            let first = properties
                .unset("frontendPortRangeStart")
                .and_then(|port| port.as_u64());
            properties.unset("frontendPortRangeEnd");
            let port = first
                .zip(instance.parse().ok())
                .map(|(first, number)| first.saturating_add(number));
            properties.set("frontendPort", port);
            properties.set("backendIPConfiguration", reference(&user.link.from));
            for frontend in balancer.items_mut("properties/frontendIPConfigurations") {
                if frontend.is("id", properties.text("frontendIPConfiguration/id")) {
                    push(frontend.slot(RULES), reference(&id));
                }
            }
            let rule = json!({
                "name": key::name(&id), "id": id, "etag": pool.at("etag"),
                "type": "Microsoft.Network/loadBalancers/inboundNatRules", "properties": properties,
            });
            push(balancer.slot(RULES), rule);
        }
    }
}

/// Removes those rules from the properties of a load balancer that a client read and sent back.
pub fn drop_pool_rules(properties: &mut Value) {
    let pools = properties.items("inboundNatPools").to_vec();
    if let Some(Value::Array(rules)) = properties.at_mut("inboundNatRules") {
        rules.retain(|rule| {
            let (pool, instance) = rule.text("name").rsplit_once('.').unwrap_or_default();
            instance.parse::<u64>().is_err() || !pools.iter().any(|known| known.is("name", pool))
        });
    }
}

/// An instance's NIC shows its rules in place of the pools that its model names.
pub fn show_rules_of_instance(instance: &str, nic: &mut Value) {
    for configuration in nic.items_mut("properties/ipConfigurations") {
        let pools = configuration
            .unset("properties/loadBalancerInboundNatPools")
            .unwrap_or_default();
        for pool in pools.items("") {
            let rule = reference(&rule_id(pool.text("id"), instance));
            push(
                configuration.slot("properties/loadBalancerInboundNatRules"),
                rule,
            );
        }
    }
}
