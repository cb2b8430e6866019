//! Resources as GET returns them: with what ARM derives, and without secrets.

use serde_json::{Value, json};

use crate::{
    compute,
    json::{Json, reference},
    key::{self, Key},
    kind::Kind,
    network,
    store::{Resource, Store},
};

/// A field that lists, or names, what refers to a resource.
struct Backlink {
    field: &'static str,
    from: &'static [&'static str],
    single: bool,
}

const fn one(field: &'static str, from: &'static [&'static str]) -> Backlink {
    let single = true;
    Backlink {
        field,
        from,
        single,
    }
}

const fn many(field: &'static str, from: &'static [&'static str]) -> Backlink {
    let single = false;
    Backlink {
        field,
        from,
        single,
    }
}

fn backlinks(collection: &str) -> &'static [Backlink] {
    const ADDRESSED: &[&str] = &["ipConfigurations", "frontendIPConfigurations"];
    const SUBNETS: Backlink = many("subnets", &["subnets"]);
    const RULES: Backlink = many("loadBalancingRules", &["loadBalancingRules"]);
    const OUTBOUND: Backlink = many("outboundRules", &["outboundRules"]);
    const NAT_RULES: Backlink = many("inboundNatRules", &["inboundNatRules"]);
    const NAT_POOLS: Backlink = many("inboundNatPools", &["inboundNatPools"]);
    const MEMBERS: Backlink = many("backendIPConfigurations", &["ipConfigurations"]);
    const NICS: Backlink = many("networkInterfaces", &["networkInterfaces"]);
    const GATEWAY: Backlink = one("natGateway", &["natGateways"]);
    const HOLDER: Backlink = one("ipConfiguration", ADDRESSED);
    const ADDRESSES: Backlink = many("publicIPAddresses", &["publicIPAddresses"]);
    match collection {
        "availabilitySets" => const { &[many("virtualMachines", &["virtualMachines"])] },
        "backendAddressPools" => &[MEMBERS, RULES, OUTBOUND, NAT_RULES],
        "frontendIPConfigurations" => &[RULES, OUTBOUND, NAT_RULES, NAT_POOLS],
        "inboundNatRules" => const { &[one("backendIPConfiguration", &["ipConfigurations"])] },
        "natGateways" | "routeTables" => &[SUBNETS],
        "networkInterfaces" => const { &[one("virtualMachine", &["virtualMachines"])] },
        "networkSecurityGroups" => &[SUBNETS, NICS],
        "probes" => &[RULES],
        "publicIPAddresses" => &[HOLDER, GATEWAY],
        "publicIPPrefixes" => &[ADDRESSES, GATEWAY],
        "subnets" => const { &[many("ipConfigurations", ADDRESSED)] },
        _ => &[],
    }
}

/// Removes from a body what clients read and then send back.
pub fn drop_derived(id: &str, body: &mut Value) {
    body.unset("etag");
    body.unset("resources");
    let Some(properties) = body.at_mut("properties") else {
        return;
    };
    let backlinks = backlinks(key::collection(id)).iter();
    let always = ["provisioningState", "instanceView", "defaultSecurityRules"];
    for field in backlinks.map(|backlink| backlink.field).chain(always) {
        properties.unset(field);
    }
    if let Some(Value::Array(addresses)) = properties.at_mut("loadBalancerBackendAddresses") {
        addresses.retain(|address| !address.text("properties/ipAddress").is_empty());
    }
}

pub fn render(store: &Store, resource: &Resource) -> Value {
    let mut body = Value::clone(&resource.doc);
    let etag = resource.etag();
    derive(store, resource, &etag, &mut body);
    for collection in resource.kind.collections() {
        for child in body.slot("properties").items_mut(collection) {
            derive(store, resource, &etag, child);
        }
    }
    match resource.kind {
        Kind::SecurityGroup => network::add_default_rules(&mut body),
        Kind::PublicIp => network::hide_unassigned_address(&mut body),
        Kind::Vm | Kind::Instance | Kind::ScaleSet | Kind::Extension => {
            compute::present(store, resource, &mut body);
        }
        _ => {}
    }
    body
}

/// One of the children inside `parent`.
pub fn render_child(store: &Store, parent: &Resource, child: &Value) -> Value {
    let mut body = child.clone();
    derive(store, parent, &parent.etag(), &mut body);
    body
}

fn derive(store: &Store, resource: &Resource, etag: &str, body: &mut Value) {
    let id = body.text("id").to_owned();
    body.set("etag", etag);
    let properties = body.slot("properties");
    properties.set("provisioningState", resource.state.name());
    for backlink in backlinks(key::collection(&id)) {
        let mut found = store
            .referrers(&Key::new(&id))
            .filter(|referrer| {
                backlink
                    .from
                    .contains(&key::collection(&referrer.link.from))
            })
            .map(|referrer| reference(&referrer.link.from))
            .peekable();
        if backlink.single {
            if let Some(referrer) = found.next() {
                properties.set(backlink.field, referrer);
            }
        } else if found.peek().is_some() {
            properties.set(backlink.field, found.collect::<Value>());
        }
    }
    if properties.has("backendIPConfigurations") {
        list_members_as_addresses(properties);
    }
}

/// A pool shows its NICs a second time, as addresses without an `ipAddress`.
fn list_members_as_addresses(pool: &mut Value) {
    let mut addresses = pool.items("loadBalancerBackendAddresses").to_vec();
    addresses.extend(pool.items("backendIPConfigurations").iter().map(|member| {
        let names = member.text("id").split('/').skip(8).step_by(2);
        json!({
            "name": names.collect::<Vec<_>>().join("_"),
            "properties": {"networkInterfaceIPConfiguration": member},
        })
    }));
    pool.set("loadBalancerBackendAddresses", addresses);
}
