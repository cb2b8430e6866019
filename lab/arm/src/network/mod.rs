//! The defaults and rules of Microsoft.Network.

mod completion;
mod load_balancer;
mod nat_pool;
mod nic;
mod private_address;
mod public_ip;
mod security_group;
mod virtual_network;

use serde_json::{Value, json};

pub use self::{
    completion::{Change, same_settings, serves_machines},
    load_balancer::keep_pool_addresses,
    nat_pool::drop_pool_rules,
    nic::check_balancers,
    private_address::address_availability,
    public_ip::PublicAddresses,
    virtual_network::{fill_policies, present_peering, present_subnet},
};
use crate::{
    draft::Draft,
    error::Result,
    json::{Json, reference},
    key,
    kind::Kind,
    render::View,
    store::{Resource, Store},
};

pub fn prepare(store: &Store, addresses: &mut PublicAddresses, draft: &mut Draft) -> Result<()> {
    draft
        .doc
        .set("properties/resourceGuid", draft.guid.to_string());
    match draft.kind {
        Kind::LoadBalancer => load_balancer::prepare(store, draft)?,
        Kind::Nic | Kind::InstanceNic => nic::prepare(store, draft)?,
        Kind::PublicIp => public_ip::prepare(store, addresses, draft)?,
        Kind::PublicIpPrefix => public_ip::prepare_prefix(addresses, draft)?,
        Kind::SecurityGroup => security_group::prepare(draft)?,
        Kind::VirtualNetwork => virtual_network::prepare(store, draft)?,
        Kind::NatGateway => {
            draft.doc.fill("sku/name", "Standard");
            draft.doc.fill("sku/tier", "Regional");
            draft.doc.fill("properties/idleTimeoutInMinutes", 4);
        }
        Kind::PrivateLinkService => {
            private_address::assign(store, draft, "properties/ipConfigurations")?;
            let alias = format!(
                "{}.{}.privatelinkservice.invalid",
                draft.doc.text("name"),
                draft.guid
            );
            draft.doc.set("properties/alias", alias);
            if let [only] = draft.doc.items_mut("properties/ipConfigurations") {
                only.fill("properties/primary", true);
            }
        }
        Kind::RouteTable => draft
            .doc
            .fill("properties/disableBgpRoutePropagation", false),
        _ => {}
    }
    public_ip::check_attachments(store, draft)
}

/// Adds what depends on other resources or on the api-version, and hides what is not yet assigned.
pub fn present(store: &Store, resource: &Resource, view: View, body: &mut Value) {
    match resource.kind {
        Kind::LoadBalancer => nat_pool::add_pool_rules(store, body),
        Kind::Nic => nic::present(store, resource, view, body),
        Kind::InstanceNic => {
            nic::present(store, resource, view, body);
            nat_pool::show_rules_of_instance(key::name(key::parent(&resource.id)), body);
        }
        Kind::PublicIp => public_ip::present(resource, view, body),
        Kind::SecurityGroup => security_group::add_default_rules(body),
        Kind::PrivateLinkService => {
            // Azure keeps this NIC for itself. The emulator has only its name.
            let (group, name) = (key::group_id(&resource.id), key::name(&resource.id));
            let nic = format!(
                "{group}/providers/Microsoft.Network/networkInterfaces/{name}.nic.{}",
                resource.guid
            );
            body.set("properties/networkInterfaces", json!([reference(&nic)]));
        }
        _ => {}
    }
}
