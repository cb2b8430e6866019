//! Virtual networks and their subnets.

use std::net::Ipv4Addr;

use ipnet::IpNet;
use serde_json::{Value, json};

use crate::{
    draft::Draft,
    error::{Result, refuse},
    json::Json,
    key::{self, Key},
    render::View,
    store::{Resource, Store},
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
        subnet.fill("properties/privateLinkServiceNetworkPolicies", "Enabled");
    }
    Ok(())
}

/// The default of this policy has changed, and the api-version of the write decides it.
pub fn fill_policies(subnets: &mut [Value], view: View) {
    let policy = if view.is_since("2020-11-01") {
        "Disabled"
    } else {
        "Enabled"
    };
    for subnet in subnets {
        subnet.fill("properties/privateEndpointNetworkPolicies", policy);
    }
}

pub fn present_subnet(network: &Resource, view: View, subnet: &mut Value) {
    let [id, etag, state] =
        ["id", "etag", "properties/provisioningState"].map(|path| subnet.text(path).to_owned());
    if view.is_read && view.is_since("2020-11-01") {
        for user in subnet.items_mut("properties/ipConfigurations") {
            user.set("id", key::with_names(user.text("id"), str::to_uppercase));
        }
    }
    for endpoint in subnet.items_mut("properties/serviceEndpoints") {
        endpoint.set("provisioningState", state.as_str());
        endpoint.fill("locations", json!([network.doc.at("location")]));
    }
    for delegation in subnet.items_mut("properties/delegations") {
        delegation.set(
            "id",
            format!("{id}/delegations/{}", delegation.text("name")),
        );
        delegation.set("etag", etag.as_str());
        delegation.set(
            "type",
            "Microsoft.Network/virtualNetworks/subnets/delegations",
        );
        delegation.set("properties/provisioningState", "Succeeded");
    }
}

/// A peering is connected once the other network has one that leads back.
pub fn present_peering(store: &Store, network: &Resource, peering: &mut Value) {
    let remote = store.get(&Key::new(peering.text("remoteVirtualNetwork/id")));
    let Some(remote) = remote.map(|remote| remote.doc.at("properties")) else {
        return peering.set("peeringState", "Disconnected");
    };
    let mut theirs = remote.items("virtualNetworkPeerings").iter();
    let (state, level) =
        if theirs.any(|back| back.is("properties/remoteVirtualNetwork/id", &network.id)) {
            ("Connected", "FullyInSync")
        } else {
            ("Initiated", "RemoteNotInSync")
        };
    peering.set("peeringState", state);
    peering.set("peeringSyncLevel", level);
    peering.set("resourceGuid", network.guid.to_string());
    for field in ["remoteAddressSpace", "remoteVirtualNetworkAddressSpace"] {
        peering.set(field, remote.at("addressSpace").clone());
    }
}

pub fn prefixes(subnet: &Value) -> Result<Vec<IpNet>> {
    match subnet.items("properties/addressPrefixes") {
        [] => parse([subnet.at("properties/addressPrefix")].into_iter()),
        // CAPZ sends one range in both fields, so that Azure reads this one and asks for no preview feature.
        [_] if subnet.has("properties/addressPrefix") => {
            parse([subnet.at("properties/addressPrefix")].into_iter())
        }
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
