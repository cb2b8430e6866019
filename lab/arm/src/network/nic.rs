//! Network interfaces, and what may join a load balancer.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::private_address;
use crate::{
    draft::Draft,
    error::{Result, refuse},
    json::Json,
    key,
    kind::Kind,
    references::is_ipv6,
    render::View,
    store::{Link, Resource, Store},
};

const CONFIGURATIONS: &str = "properties/ipConfigurations";

pub fn prepare(store: &Store, draft: &mut Draft) -> Result<()> {
    let id = &draft.id;
    let configurations = draft.doc.items_mut(CONFIGURATIONS);
    if configurations.is_empty() || !configurations.iter().all(|c| c.has("properties/subnet")) {
        let message =
            format!("Network interface {id} needs an IP configuration, and each needs a subnet.");
        return refuse("SubnetIsRequired", message);
    }
    let primary = configurations
        .iter()
        .position(|c| c.at("properties/primary") == true);
    for (index, configuration) in configurations.iter_mut().enumerate() {
        let is_primary = index == primary.unwrap_or(0);
        configuration.set("properties/primary", is_primary);
        for list in [
            "properties/loadBalancerBackendAddressPools",
            "properties/loadBalancerInboundNatRules",
        ] {
            if configuration.items(list).is_empty() {
                configuration.unset(list);
            }
        }
        if is_primary && is_ipv6(configuration) {
            let message = format!("The primary IP configuration of {id} must be IPv4.");
            return refuse("PrimaryIpConfigurationMustBeIPv4", message);
        }
    }
    let nic = draft.doc.slot("properties");
    nic.fill("enableIPForwarding", false);
    nic.fill("enableAcceleratedNetworking", false);
    nic.fill("dnsSettings/dnsServers", json!([]));
    private_address::assign(store, draft, CONFIGURATIONS)?;
    check_balancers(store, draft)
}

/// A NIC gets its MAC address, and learns whether it is the primary one, from its machine.
pub fn present(store: &Store, nic: &Resource, view: View, body: &mut Value) {
    if nic.kind == Kind::Nic && view.is_since("2022-01-01") {
        body.set("kind", "Regular");
    }
    let machine = [Kind::Vm, Kind::Instance]
        .into_iter()
        .find_map(|kind| store.referrer(&nic.key, kind));
    let Some(machine) = machine else { return };
    let attached = machine
        .doc
        .items("properties/networkProfile/networkInterfaces");
    let primary = attached
        .iter()
        .find(|nic| nic.at("properties/primary") == true);
    let is_primary = primary
        .or(attached.first())
        .is_some_and(|primary| primary.is("id", &nic.id));
    let [a, b, c, ..] = nic.guid.into_bytes();
    body.set(
        "properties/macAddress",
        format!("00-0D-3A-{a:02X}-{b:02X}-{c:02X}"),
    );
    body.set("properties/primary", is_primary);
}

/// The rules for the pools that a NIC or a scale set's model joins.
pub fn check_balancers(store: &Store, draft: &Draft) -> Result<()> {
    let of_scale_set = draft.kind != Kind::Nic;
    let is_pool = |link: &&Link| key::collection(link.to.as_str()) == "backendaddresspools";
    let (mut by_exposure, mut versions) = (HashMap::new(), HashMap::new());
    for link in draft.links.iter().filter(is_pool) {
        let Some((balancer, pool)) = store.resolve(&link.to) else {
            continue;
        };
        // The other members agree among themselves, so one speaks for all.
        let mut others = store
            .referrers(&link.to)
            .filter(|other| other.owner != draft.key);
        let theirs = others.find_map(|other| other.link.ipv6).or(link.ipv6);
        if *versions.entry(&link.to).or_insert(theirs) != link.ipv6 {
            let code = if of_scale_set {
                "AllNicIpConfigurationsOfLbBackendPoolOnVMScaleSetMustHaveSamePrivateIpAddressVersion"
            } else {
                "AllNicIpConfigurationsOfLbBackendPoolMustHaveSamePrivateIpAddressVersion"
            };
            return refuse(
                code,
                format!("Backend pool {pool} cannot hold both IPv4 and IPv6 configurations."),
            );
        }
        let Some(frontend) = balancer
            .doc
            .items("properties/frontendIPConfigurations")
            .first()
        else {
            continue;
        };
        let exposure = if frontend.has("properties/subnet") {
            "internal"
        } else {
            "public"
        };
        if let Some(other) = by_exposure
            .insert(exposure, &balancer.id)
            .filter(|other| **other != balancer.id)
        {
            let code = match draft.kind {
                Kind::ScaleSet => "VMScaleSetCannotUseMultipleLoadBalancersOfSameType",
                _ => "NetworkInterfaceUsesMultipleLoadBalancersOfSameType",
            };
            let message = format!(
                "{} references more than one {exposure} load balancer: {other}, {}.",
                draft.id, balancer.id
            );
            return refuse(code, message);
        }
    }
    Ok(())
}
