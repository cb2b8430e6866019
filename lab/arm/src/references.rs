//! References between resources: finding them in a body, and checking their targets.

use std::{collections::HashMap, sync::Arc};

use serde_json::Value;

use crate::{
    draft::Draft,
    error::{ArmError, Result, refuse},
    json::{Json, reference},
    key::{self, Key},
    kind::Kind,
    store::{Link, Resource, State, Store},
};

/// The collection that a field refers into, if it holds references.
fn target_of(field: &str) -> Option<&'static str> {
    Some(match field {
        "applicationSecurityGroups" => "applicationSecurityGroups",
        "availabilitySet" => "availabilitySets",
        "backendAddressPool" | "backendAddressPools" | "loadBalancerBackendAddressPools" => {
            "backendAddressPools"
        }
        "frontendIPConfiguration"
        | "frontendIPConfigurations"
        | "loadBalancerFrontendIpConfigurations" => "frontendIPConfigurations",
        "loadBalancerInboundNatPools" => "inboundNatPools",
        "loadBalancerInboundNatRules" => "inboundNatRules",
        "natGateway" => "natGateways",
        "networkInterfaces" => "networkInterfaces",
        "networkSecurityGroup" => "networkSecurityGroups",
        "probe" | "healthProbe" => "probes",
        "publicIPAddress" | "publicIpAddresses" => "publicIPAddresses",
        "publicIPPrefix" | "publicIpPrefixes" => "publicIPPrefixes",
        "routeTable" => "routeTables",
        "subnet" => "subnets",
        "virtualMachineScaleSet" => "virtualMachineScaleSets",
        "virtualNetwork" => "virtualNetworks",
        _ => return None,
    })
}

/// Finds the draft's references, checks them, and rewrites each as ARM returns it.
pub fn resolve(store: &Store, draft: &mut Draft) -> Result<()> {
    // A zone's link does not keep its network from being deleted.
    if draft.kind == Kind::DnsLink {
        return Ok(());
    }
    let mut walk = Walk {
        store,
        own: &draft.key,
        children: &draft.children,
        old: draft.old.as_ref(),
        links: Vec::new(),
    };
    let Some(Value::Object(properties)) = draft.doc.at_mut("properties") else {
        return Ok(());
    };
    for (field, value) in properties {
        if draft.kind.collections().contains(&field.as_str()) {
            for child in value.items_mut("") {
                let from = child.text("id").into();
                let ipv6 = (field == "ipConfigurations").then(|| is_ipv6(child));
                walk.value(child.slot("properties"), &from, ipv6)?;
            }
        } else if field != "networkProfileConfiguration" {
            // An instance's references are those of its NICs.
            walk.field(field, value, &draft.id, None)?;
        }
    }
    draft.links = walk.links;
    Ok(())
}

pub const NOT_PROVISIONED: &str = "ReferencedResourceNotProvisioned";

/// The provider takes the id from the first "used by resource" that it finds.
pub fn not_provisioned(target: &str, user: &str, state: State) -> String {
    format!(
        "Cannot proceed with operation because resource {target} used by resource {user} is not in Succeeded state. Resource is in {} state.",
        state.name()
    )
}

/// Whether an ipConfiguration or a frontend is IPv6.
pub fn is_ipv6(configuration: &Value) -> bool {
    configuration.is("properties/privateIPAddressVersion", "IPv6")
}

struct Walk<'a> {
    store: &'a Store,
    own: &'a Key,
    children: &'a HashMap<Key, Arc<str>>,
    old: Option<&'a Resource>,
    links: Vec<Link>,
}

impl Walk<'_> {
    fn value(&mut self, value: &mut Value, from: &Arc<str>, ipv6: Option<bool>) -> Result<()> {
        match value {
            Value::Object(fields) => fields
                .iter_mut()
                .try_for_each(|(field, value)| self.field(field, value, from, ipv6)),
            Value::Array(items) => items
                .iter_mut()
                .try_for_each(|item| self.value(item, from, ipv6)),
            _ => Ok(()),
        }
    }

    fn field(
        &mut self,
        field: &str,
        value: &mut Value,
        from: &Arc<str>,
        ipv6: Option<bool>,
    ) -> Result<()> {
        match (target_of(field), value) {
            (Some(target), Value::Array(items)) => items
                .iter_mut()
                .try_for_each(|item| self.link(target, item, from, ipv6)),
            (Some(target), value) => self.link(target, value, from, ipv6),
            // An extension's settings are its own business.
            (None, _) if matches!(field, "settings" | "protectedSettings") => Ok(()),
            (None, Value::Array(items)) if field == "ipConfigurations" => {
                items.iter_mut().try_for_each(|item| {
                    let ipv6 = is_ipv6(item);
                    self.value(item, from, Some(ipv6))
                })
            }
            (None, value) => self.value(value, from, ipv6),
        }
    }

    fn link(
        &mut self,
        target: &str,
        value: &mut Value,
        from: &Arc<str>,
        ipv6: Option<bool>,
    ) -> Result<()> {
        let given = value.text("id");
        if !key::collection(given).eq_ignore_ascii_case(target) {
            let message = format!(
                "Property id '{given}' in {from} is invalid: expected the id of one of {target}."
            );
            return refuse("LinkedInvalidPropertyId", message);
        }
        let to = Key::new(given);
        let id = match self.children.get(&to) {
            Some(id) => Some(id.clone()),
            None if to.within(self.own) && target != "networkInterfaces" => None,
            None => self.foreign(&to, from)?,
        };
        let Some(id) = id else {
            if matches!(target, "networkInterfaces" | "publicIPPrefixes") {
                return Err(ArmError::missing(given));
            }
            let message = format!("Resource {given} referenced by resource {from} was not found.");
            return refuse("InvalidResourceReference", message);
        };
        match target {
            // These carry settings of the attachment.
            "networkInterfaces" => value.set("id", &*id),
            _ => *value = reference(&id),
        }
        let from = from.clone();
        self.links.push(Link { from, to, ipv6 });
        Ok(())
    }

    fn foreign(&self, to: &Key, from: &str) -> Result<Option<Arc<str>>> {
        let Some((holder, id)) = self.store.resolve(to) else {
            return Ok(None);
        };
        let had_link = |old: &Resource| old.links.iter().any(|link| link.to == *to);
        let unusable = match holder.state {
            State::Failed => holder.kind.is_network(),
            State::Deleting => !self.old.is_some_and(had_link),
            _ => false,
        };
        if unusable {
            return refuse(
                NOT_PROVISIONED,
                not_provisioned(&holder.id, from, holder.state),
            );
        }
        Ok(Some(id.clone()))
    }
}
