//! Resources as GET returns them: with what ARM derives, and without secrets.

use serde_json::{Value, json};

use crate::{
    compute,
    defaults::add_defaults,
    dns,
    json::{Json, reference},
    key::{self, Key},
    message::Request,
    network,
    store::{Resource, Store},
};

/// How a resource was asked for.
#[derive(Clone, Copy)]
pub struct View<'a> {
    api_version: &'a str,
    /// False for the answer to a write.
    pub is_read: bool,
}

impl<'a> View<'a> {
    pub const NEWEST: View<'static> = View {
        api_version: "9999",
        is_read: true,
    };

    pub fn of(request: &'a Request) -> Self {
        Self {
            api_version: request.api_version(),
            is_read: request.is_read(),
        }
    }

    pub fn is_since(self, api_version: &str) -> bool {
        self.api_version >= api_version
    }
}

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
    body.unset("kind");
    let Some(properties) = body.at_mut("properties") else {
        return;
    };
    let backlinks = backlinks(key::collection(id)).iter();
    let always = ["provisioningState", "instanceView", "timeCreated"];
    let own: &[&str] = match key::collection(id) {
        "networkInterfaces" => &["macAddress", "primary"],
        "networkSecurityGroups" => &["defaultSecurityRules"],
        "privateLinkServices" => &["networkInterfaces"],
        "virtualMachineScaleSets" => &["virtualMachineProfile/timeCreated"],
        _ => &[],
    };
    let backlinks = backlinks.map(|backlink| backlink.field);
    for field in backlinks.chain(always).chain(own.iter().copied()) {
        properties.unset(field);
    }
    network::drop_pool_rules(properties);
    if let Some(Value::Array(addresses)) = properties.at_mut("loadBalancerBackendAddresses") {
        addresses.retain(|address| !address.text("properties/ipAddress").is_empty());
    }
}

pub fn render(store: &Store, resource: &Resource, view: View) -> Value {
    let mut body = Value::clone(&resource.doc);
    let etag = resource.etag();
    derive(store, resource, &etag, view, &mut body);
    for collection in resource.kind.collections() {
        for child in body.slot("properties").items_mut(collection) {
            derive(store, resource, &etag, view, child);
        }
    }
    match resource.kind {
        kind if kind.is_network() => network::present(store, resource, view, &mut body),
        kind if kind.is_dns() => dns::present(store, resource, &mut body),
        _ => compute::present(store, resource, view, &mut body),
    }
    body
}

/// One of the children inside `parent`.
pub fn render_child(store: &Store, parent: &Resource, child: &Value, view: View) -> Value {
    let mut body = child.clone();
    derive(store, parent, &parent.etag(), view, &mut body);
    body
}

fn derive(store: &Store, resource: &Resource, etag: &str, view: View, body: &mut Value) {
    let id = body.text("id").to_owned();
    let key = Key::new(&id);
    body.set("etag", etag);
    add_defaults(body, view);
    let properties = body.slot("properties");
    properties.set("provisioningState", resource.state_of(&key).name());
    for backlink in backlinks(key::collection(&id)) {
        let mut found = store
            .referrers(&key)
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
    match key::collection(&id) {
        "backendAddressPools" if view.is_since("2020-04-01") => {
            list_members_as_addresses(properties)
        }
        "subnets" => network::present_subnet(resource, view, body),
        "virtualNetworkPeerings" => network::present_peering(store, resource, properties),
        _ => {}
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
