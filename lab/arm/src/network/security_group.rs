//! Network security groups.

use std::collections::HashMap;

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
    }
    Ok(())
}

pub fn add_default_rules(group: &mut Value) {
    #[rustfmt::skip]
    let defaults = [
        ("AllowVnetInBound", 65000, "Inbound", "Allow", "VirtualNetwork", "VirtualNetwork"),
        ("AllowAzureLoadBalancerInBound", 65001, "Inbound", "Allow", "AzureLoadBalancer", "*"),
        ("DenyAllInBound", 65500, "Inbound", "Deny", "*", "*"),
        ("AllowVnetOutBound", 65000, "Outbound", "Allow", "VirtualNetwork", "VirtualNetwork"),
        ("AllowInternetOutBound", 65001, "Outbound", "Allow", "*", "Internet"),
        ("DenyAllOutBound", 65500, "Outbound", "Deny", "*", "*"),
    ];
    let rules = defaults.map(|(name, priority, direction, access, source, destination)| {
        let mut properties = json!({
            "provisioningState": "Succeeded", "protocol": "*",
            "priority": priority, "direction": direction, "access": access,
        });
        for ((singular, plural), value) in MATCHERS.into_iter().zip(["*", "*", source, destination])
        {
            properties.set(singular, value);
            properties.set(plural, json!([]));
        }
        let id = format!("{}/defaultSecurityRules/{name}", group.text("id"));
        json!({"name": name, "id": id, "properties": properties})
    });
    group.set("properties/defaultSecurityRules", rules.to_vec());
}
