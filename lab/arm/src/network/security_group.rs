//! Network security groups.

use std::{collections::HashMap, net::IpAddr};

use ipnet::IpNet;
use serde_json::{Value, json};

use crate::{
    draft::Draft,
    error::{Result, refuse},
    json::Json,
};

/// Fields that a rule gives in the singular or in the plural.
const MATCHERS: [(&str, &str); 4] = [
    ("sourcePortRange", "sourcePortRanges"),
    ("destinationPortRange", "destinationPortRanges"),
    ("sourceAddressPrefix", "sourceAddressPrefixes"),
    ("destinationAddressPrefix", "destinationAddressPrefixes"),
];

pub fn prepare(draft: &mut Draft) -> Result<()> {
    let mut slots = HashMap::new();
    for rule in draft.doc.items_mut("properties/securityRules") {
        let name = rule.text("name").to_owned();
        let rule = rule.slot("properties");
        let required = ["protocol", "access", "direction"];
        if let Some(field) = required.iter().find(|field| rule.text(field).is_empty()) {
            let message = format!("Security rule {name} has no {field}.");
            return refuse("SecurityRuleParametersMissing", message);
        }
        let Some(priority @ 100..=4096) = rule.at("priority").as_u64() else {
            let message = format!("Security rule {name} needs a priority from 100 to 4096.");
            return refuse("SecurityRuleInvalidPriority", message);
        };
        let slot = (priority, rule.text("direction").to_lowercase());
        if let Some(other) = slots.insert(slot, name.clone()) {
            let message = format!(
                "Security rule {name} conflicts with rule {other}. Rules cannot have the same Priority and Direction."
            );
            return refuse("SecurityRuleConflict", message);
        }
        for (_, plural) in MATCHERS {
            rule.fill(plural, json!([]));
        }
        check_disjoint(&name, rule, "sourceAddressPrefixes")?;
        check_disjoint(&name, rule, "destinationAddressPrefixes")?;
    }
    Ok(())
}

fn check_disjoint(name: &str, rule: &Value, list: &str) -> Result<()> {
    let parse = |text: &str| {
        text.parse()
            .ok()
            .or_else(|| Some(text.parse::<IpAddr>().ok()?.into()))
    };
    let prefixes = rule
        .items(list)
        .iter()
        .filter_map(|prefix| parse(prefix.text("")));
    let mut prefixes: Vec<IpNet> = prefixes.map(|prefix: IpNet| prefix.trunc()).collect();
    // A prefix sorts directly before the first one that it holds.
    prefixes.sort();
    let Some([outer, inner]) = prefixes
        .array_windows()
        .find(|[outer, inner]| outer.contains(inner))
    else {
        return Ok(());
    };
    let message = format!(
        "The {list} of security rule {name} cannot hold overlapping subnets: {outer}, {inner}."
    );
    refuse("OverlappingSubnetsNotPermittedInSecurityRule", message)
}

pub fn add_default_rules(group: &mut Value) {
    #[rustfmt::skip]
    let defaults = [
        ("AllowVnetInBound", 65000, "Inbound", "Allow", "VirtualNetwork", "VirtualNetwork", "Allow inbound traffic from all VMs in VNET"),
        ("AllowAzureLoadBalancerInBound", 65001, "Inbound", "Allow", "AzureLoadBalancer", "*", "Allow inbound traffic from azure load balancer"),
        ("DenyAllInBound", 65500, "Inbound", "Deny", "*", "*", "Deny all inbound traffic"),
        ("AllowVnetOutBound", 65000, "Outbound", "Allow", "VirtualNetwork", "VirtualNetwork", "Allow outbound traffic from all VMs to all VMs in VNET"),
        ("AllowInternetOutBound", 65001, "Outbound", "Allow", "*", "Internet", "Allow outbound traffic from all VMs to Internet"),
        ("DenyAllOutBound", 65500, "Outbound", "Deny", "*", "*", "Deny all outbound traffic"),
    ];
    let rules = defaults.map(|(name, priority, direction, access, source, destination, description)| {
        let mut properties = json!({
            "provisioningState": group.at("properties/provisioningState"),
            "description": description, "protocol": "*",
            "priority": priority, "direction": direction, "access": access,
        });
        for ((singular, plural), value) in MATCHERS.into_iter().zip(["*", "*", source, destination])
        {
            properties.set(singular, value);
            properties.set(plural, json!([]));
        }
        let id = format!("{}/defaultSecurityRules/{name}", group.text("id"));
        let type_name = "Microsoft.Network/networkSecurityGroups/defaultSecurityRules";
        json!({"name": name, "id": id, "etag": group.at("etag"), "type": type_name, "properties": properties})
    });
    group.set("properties/defaultSecurityRules", rules.to_vec());
}
