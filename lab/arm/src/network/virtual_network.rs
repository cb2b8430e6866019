//! Virtual networks and their subnets.

use std::net::Ipv4Addr;

use ipnet::IpNet;
use serde_json::{Value, json};

use crate::{
    draft::Draft,
    error::{Result, refuse},
    json::Json,
    key::Key,
    store::Store,
};

pub fn prepare(store: &Store, draft: &mut Draft) -> Result<()> {
    let space = parse(
        draft
            .doc
            .items("properties/addressSpace/addressPrefixes")
            .iter(),
    )?;
    draft.doc.fill("properties/enableDdosProtection", false);
    let mut seen: Vec<IpNet> = Vec::new();
    for subnet in draft.doc.items_mut("properties/subnets") {
        let (name, own) = (subnet.text("name"), prefixes(subnet)?);
        for prefix in &own {
            if !space.iter().any(|range| range.contains(prefix)) {
                let message = format!(
                    "Subnet '{name}' is not valid because {prefix} is outside the address range of its virtual network."
                );
                return refuse("NetcfgSubnetRangeOutsideVnet", message);
            }
            if seen
                .iter()
                .any(|other| other.contains(prefix) || prefix.contains(other))
            {
                let message = format!(
                    "Subnet '{name}' is not valid because {prefix} overlaps another subnet."
                );
                return refuse("NetcfgSubnetRangesOverlap", message);
            }
            seen.push(*prefix);
        }
        let mut in_use =
            store.addresses(&Key::new(subnet.text("id")), Ipv4Addr::UNSPECIFIED.into());
        if let Some(address) = in_use.find(|used| !own.iter().any(|prefix| prefix.contains(used))) {
            let message = format!("Subnet {name} cannot give up {address}, which is in use.");
            return refuse("InUseSubnetCannotBeUpdated", message);
        }
        subnet.fill("properties/delegations", json!([]));
        subnet.fill("properties/privateEndpointNetworkPolicies", "Disabled");
        subnet.fill("properties/privateLinkServiceNetworkPolicies", "Enabled");
    }
    for peering in draft.doc.items_mut("properties/virtualNetworkPeerings") {
        peering.set("properties/peeringState", "Connected");
    }
    Ok(())
}

pub fn prefixes(subnet: &Value) -> Result<Vec<IpNet>> {
    match subnet.items("properties/addressPrefixes") {
        [] => parse([subnet.at("properties/addressPrefix")].into_iter()),
        several => parse(several.iter()),
    }
}

fn parse<'a>(prefixes: impl Iterator<Item = &'a Value>) -> Result<Vec<IpNet>> {
    let parse = |prefix: &Value| match prefix.text("").parse() {
        Ok(prefix) => Ok(prefix),
        Err(_) => refuse(
            "InvalidAddressPrefixFormat",
            format!("Address prefix {prefix} is not in CIDR notation."),
        ),
    };
    prefixes.map(parse).collect()
}
