//! The defaults and rules of Microsoft.Network.

mod load_balancer;
mod nic;
mod private_address;
mod public_ip;
mod security_group;
mod virtual_network;

use serde_json::json;

pub use self::{
    load_balancer::keep_pool_addresses,
    nic::check_balancers,
    private_address::address_availability,
    public_ip::{PublicAddresses, hide_unassigned_address},
    security_group::add_default_rules,
};
use crate::{draft::Draft, error::Result, json::Json, kind::Kind, store::Store};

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
            draft
                .doc
                .fill("properties/privateEndpointConnections", json!([]));
        }
        Kind::RouteTable => draft
            .doc
            .fill("properties/disableBgpRoutePropagation", false),
        Kind::DnsLink => draft
            .doc
            .set("properties/virtualNetworkLinkState", "Completed"),
        _ => {}
    }
    public_ip::check_attachments(store, draft)
}
