//! Load balancers.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::private_address;
use crate::{
    draft::{Draft, same_name_twice},
    error::{Result, refuse},
    json::{Json, named},
    store::Store,
};

const FRONTENDS: &str = "properties/frontendIPConfigurations";
const POOLS: &str = "properties/backendAddressPools";
const ADDRESSES: &str = "properties/loadBalancerBackendAddresses";
const RULES: &str = "properties/loadBalancingRules";

/// A pool written without its list of addresses keeps them.
pub fn keep_pool_addresses(draft: &mut Draft) {
    let Some(old) = &draft.old else { return };
    for pool in draft.doc.items_mut(POOLS) {
        let before = named(old.doc.items(POOLS), pool.text("name"));
        if let Some(before) = before.filter(|before| before.has(ADDRESSES) && !pool.has(ADDRESSES))
        {
            pool.set(ADDRESSES, before.at(ADDRESSES).clone());
        }
    }
}

pub fn prepare(store: &Store, draft: &mut Draft) -> Result<()> {
    draft.keep_fixed("sku/name")?;
    draft.doc.fill("sku/name", "Basic");
    draft.doc.fill("sku/tier", "Regional");
    check_frontends(draft.doc.items(FRONTENDS))?;
    private_address::assign(store, draft, FRONTENDS)?;
    let doc = &mut draft.doc;
    for pool in doc.items_mut(POOLS) {
        check_address_names(pool)?;
        if pool.items(ADDRESSES).is_empty() {
            pool.unset(ADDRESSES);
        }
    }
    doc.items_mut("properties/probes")
        .iter_mut()
        .try_for_each(prepare_probe)?;
    doc.items_mut(RULES).iter_mut().try_for_each(prepare_rule)?;
    for frontend in doc.items_mut(FRONTENDS) {
        if !frontend.has("properties/subnet") {
            frontend.unset("properties/privateIPAddressVersion");
        }
    }
    for collection in ["properties/inboundNatRules", "properties/inboundNatPools"] {
        for rule in doc.items_mut(collection) {
            rule.fill("properties/protocol", "Tcp");
            rule.fill("properties/enableFloatingIP", false);
            rule.fill("properties/enableTcpReset", false);
            rule.fill("properties/idleTimeoutInMinutes", 4);
        }
    }
    for rule in doc.items_mut("properties/outboundRules") {
        rule.fill("properties/allocatedOutboundPorts", 1024);
        rule.fill("properties/enableTcpReset", false);
        rule.fill("properties/idleTimeoutInMinutes", 4);
    }
    check_backend_ports(doc.items(RULES))?;
    check_frontend_ports(
        doc.items(RULES)
            .iter()
            .chain(doc.items("properties/inboundNatRules")),
    )
}

fn check_frontends(frontends: &[Value]) -> Result<()> {
    let is_internal = |frontend: &Value| frontend.has("properties/subnet");
    for frontend in frontends {
        let id = frontend.text("id");
        let public =
            frontend.has("properties/publicIPAddress") || frontend.has("properties/publicIPPrefix");
        if public == is_internal(frontend) {
            let message =
                format!("Frontend {id} must reference either a subnet or a public IP address.");
            return refuse("FrontendIPConfigurationHasNoSubnetOrPublicIP", message);
        }
        if frontends.first().map(is_internal) == Some(public) {
            let message =
                format!("Frontend {id} would make the load balancer both public and internal.");
            return refuse("LoadBalancerHasBothPublicAndPrivateFrontends", message);
        }
    }
    Ok(())
}

fn check_address_names(pool: &Value) -> Result<()> {
    let mut seen = HashSet::new();
    for address in pool.items(ADDRESSES) {
        let (id, name) = (pool.text("id"), address.text("name"));
        if !name.is_empty() && !seen.insert(name.to_lowercase()) {
            return same_name_twice(id, name);
        }
    }
    Ok(())
}

fn prepare_probe(probe: &mut Value) -> Result<()> {
    let (id, path) = (probe.text("id"), probe.text("properties/requestPath"));
    match (probe.is("properties/protocol", "Tcp"), path.is_empty()) {
        (true, false) => {
            let message = format!(
                "Probe {id} uses protocol Tcp, so its request path must be null, not {path}."
            );
            return refuse("ProbeRequestPathIsNotNull", message);
        }
        (false, true) => {
            return refuse(
                "ProbeRequestPathIsRequired",
                format!("Probe {id} needs a request path."),
            );
        }
        _ => {}
    }
    if !matches!(probe.at("properties/port").as_u64(), Some(1..=65535)) {
        return refuse(
            "PortValueIsOutOfRange",
            format!("Probe {id} needs a port from 1 to 65535."),
        );
    }
    probe.fill("properties/intervalInSeconds", 15);
    probe.fill("properties/numberOfProbes", 2);
    probe.fill("properties/probeThreshold", 1);
    Ok(())
}

fn prepare_rule(rule: &mut Value) -> Result<()> {
    let id = rule.text("id").to_owned();
    let rule = rule.slot("properties");
    if !rule.has("frontendIPConfiguration") || !rule.at("frontendPort").is_u64() {
        let message = format!("Rule {id} needs a frontend and a frontend port.");
        return refuse("InvalidRequestFormat", message);
    }
    rule.fill("backendPort", rule.at("frontendPort").clone());
    rule.fill("enableFloatingIP", false);
    rule.fill("enableTcpReset", false);
    rule.fill("disableOutboundSnat", false);
    rule.fill("loadDistribution", "Default");
    rule.fill("idleTimeoutInMinutes", 4);
    if !matches!(rule.at("idleTimeoutInMinutes").as_u64(), Some(4..=100)) {
        let message = format!("Rule {id} needs an idle timeout from 4 to 100 minutes.");
        return refuse("LoadBalancingRuleIdleTimeoutOutOfRange", message);
    }
    Ok(())
}

/// A backend must be able to tell the flows of two rules apart.
fn check_backend_ports(rules: &[Value]) -> Result<()> {
    let mut seen = HashMap::new();
    for rule in rules {
        let (id, rule) = (rule.text("id"), rule.at("properties"));
        let (protocol, port) = (rule.text("protocol"), rule.at("backendPort"));
        let pool = rule.text("backendAddressPool/id");
        let floating = rule.at("enableFloatingIP") == true;
        let frontend = floating.then(|| rule.text("frontendIPConfiguration/id"));
        let flow = (protocol.to_lowercase(), port.as_u64(), pool, frontend);
        let Some(other) = seen.insert(flow, id).filter(|_| !pool.is_empty()) else {
            continue;
        };
        return match frontend {
            Some(frontend) => refuse(
                "RulesUseSameBackendPortProtocolAndPoolAndFrontendIPWithFloatingIPEnabled",
                format!(
                    "Load balancing rules {other} and {id} with floating IP enabled use the same protocol {protocol} and backend port {port} and frontend IP {frontend}, and must not be used with the same backend address pool {pool}."
                ),
            ),
            None => refuse(
                "RulesUseSameBackendPortProtocolAndPool",
                format!(
                    "Load balancing rules {other} and {id} with floating IP disabled use the same protocol {protocol} and backend port {port}, and must not be used with the same backend address pool {pool}."
                ),
            ),
        };
    }
    Ok(())
}

fn check_frontend_ports<'a>(rules: impl Iterator<Item = &'a Value>) -> Result<()> {
    let mut seen = HashMap::new();
    for rule in rules {
        let (id, rule) = (rule.text("id"), rule.at("properties"));
        let Some(port) = rule.at("frontendPort").as_u64() else {
            continue;
        };
        let (frontend, protocol) = (
            rule.text("frontendIPConfiguration/id"),
            rule.text("protocol"),
        );
        if let Some(other) = seen.insert((frontend, protocol.to_lowercase(), port), id) {
            let message = format!(
                "Rules {other} and {id} use the same protocol {protocol} and port {port} of frontend {frontend}."
            );
            return refuse("RulesUseSameFrontendPortAndProtocol", message);
        }
    }
    Ok(())
}
