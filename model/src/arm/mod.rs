//! Typed views of the ARM resources that verdicts rest on. A field that ARM always sends is required.

mod balancer;
mod kinds;
mod network;

use std::collections::{BTreeMap, HashSet};
use std::net::IpAddr;
use std::ops::Deref;

use serde::{Deserialize, Deserializer};
use serde_json::Value;

pub(crate) use balancer::*;
pub use kinds::{KINDS, Kind, UnreadKind};
pub(crate) use network::*;

use crate::view::{self, Unreadable, or_empty};
use crate::{ArmId, ArmState, IpConfiguration};

/// A resource or an embedded child, which dereferences to its properties.
#[derive(Clone, Debug, Deserialize)]
pub(crate) struct Resource<P> {
    #[serde(deserialize_with = "arm_id")]
    pub id: ArmId,
    properties: P,
}

impl<P> Deref for Resource<P> {
    type Target = P;

    fn deref(&self) -> &P {
        &self.properties
    }
}

/// A reference to another resource.
#[derive(Clone, Debug, Deserialize)]
pub(crate) struct Link {
    #[serde(deserialize_with = "arm_id")]
    pub id: ArmId,
}

fn arm_id<'de, D: Deserializer<'de>>(deserializer: D) -> Result<ArmId, D::Error> {
    let text = String::deserialize(deserializer)?;
    text.parse().map_err(serde::de::Error::custom)
}

/// What every kind of resource has.
#[derive(Clone, Debug, Deserialize)]
pub(crate) struct Summary {
    #[serde(default, deserialize_with = "or_empty")]
    tags: BTreeMap<String, Option<String>>,
    properties: Provisioned,
    sku: Option<Sku>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Provisioned {
    provisioning_state: String,
}

#[derive(Clone, Debug, Deserialize)]
struct Sku {
    capacity: Option<u32>,
}

impl Summary {
    pub fn has_failed(&self) -> bool {
        let state = &self.properties.provisioning_state;
        state.eq_ignore_ascii_case("Failed")
    }

    /// A scale set's.
    pub fn capacity(&self) -> Option<u32> {
        self.sku.as_ref()?.capacity
    }

    pub fn tag(&self, name: &str) -> Option<&str> {
        let mut tags = self.tags.iter();
        let (_, value) = tags.find(|(key, _)| key.eq_ignore_ascii_case(name))?;
        value.as_deref()
    }

    /// Whether the tag `name` is a list, separated by commas, that holds `entry`.
    pub fn tag_lists(&self, name: &str, entry: &str) -> bool {
        let tags = self.tags.iter();
        tags.filter(|(key, _)| key.eq_ignore_ascii_case(name))
            .flat_map(|(_, list)| list.iter().flat_map(|list| list.split(',')))
            .any(|listed| listed.trim() == entry)
    }
}

/// The views of one snapshot.
#[derive(Clone, Debug, Default)]
pub struct Resources {
    pub(crate) all: BTreeMap<ArmId, Summary>,
    pub(crate) balancers: Vec<Resource<LoadBalancer>>,
    pub(crate) public_ips: Vec<Resource<PublicIp>>,
    pub(crate) private_links: Vec<Resource<PrivateLinkService>>,
    pub(crate) security_groups: Vec<Resource<SecurityGroup>>,
    pub(crate) ip_configurations: Vec<IpConfiguration>,
    /// The resource groups of which it holds anything, in lower case.
    pub(crate) groups: HashSet<String>,
    /// The security group of each subnet and NIC that has one.
    guards: BTreeMap<ArmId, ArmId>,
}

impl Resources {
    /// The views of `state`, unless one of its resources could not be read.
    pub fn of(state: &ArmState) -> Result<&Self, Unreadable> {
        state.unreadable.clone().map_or(Ok(&state.views), Err)
    }

    /// Takes in a resource, if its kind is one of [`KINDS`].
    pub(crate) fn add(&mut self, resource: &Value) -> Result<(), Unreadable> {
        let Link { id } = view::read(resource)?;
        let Some(kind) = Kind::find(&id.kind()) else {
            return Ok(());
        };
        match kind.name.rsplit('/').next() {
            Some("loadBalancers") => self.balancers.push(view::read(resource)?),
            Some("publicIPAddresses") => self.public_ips.push(view::read(resource)?),
            Some("privateLinkServices") => self.private_links.push(view::read(resource)?),
            Some("networkSecurityGroups") => self.security_groups.push(view::read(resource)?),
            Some("virtualNetworks") => {
                for subnet in &view::read::<Resource<VirtualNetwork>>(resource)?.subnets {
                    self.guard(&subnet.id, &subnet.network_security_group);
                }
            }
            Some("networkInterfaces") => {
                let nic: Resource<Nic> = view::read(resource)?;
                self.guard(&id, &nic.network_security_group);
                self.ip_configurations.extend(nic.addresses());
            }
            _ => {}
        }
        self.groups.insert(id.group().to_lowercase());
        self.all.insert(id, view::read(resource)?);
        Ok(())
    }

    fn guard(&mut self, holder: &ArmId, group: &Option<Link>) {
        let pair = group.iter().map(|group| (holder.clone(), group.id.clone()));
        self.guards.extend(pair);
    }

    /// Every frontend of every load balancer.
    pub(crate) fn listeners(&self) -> impl Iterator<Item = Listener<'_>> {
        self.balancers.iter().flat_map(move |balancer| {
            balancer.frontends.iter().map(move |frontend| Listener {
                balancer,
                frontend,
                public_ip: (frontend.public_ip.as_ref())
                    .and_then(|link| self.public_ips.iter().find(|ip| ip.id == link.id)),
            })
        })
    }

    pub(crate) fn listener_at(&self, address: IpAddr) -> Option<Listener<'_>> {
        self.listeners()
            .find(|listener| listener.address() == Some(address))
    }

    pub(crate) fn links_of(
        &self,
        listener: &Listener,
    ) -> impl Iterator<Item = &Resource<PrivateLinkService>> {
        let links = self.private_links.iter();
        links.filter(|link| (link.frontends.iter()).any(|it| it.id == listener.frontend.id))
    }

    /// The members that a backend pool lists by address.
    pub(crate) fn pool_addresses(&self, pool: &ArmId) -> impl Iterator<Item = IpAddr> {
        let pools = self.balancers.iter().flat_map(|balancer| &balancer.pools);
        pools
            .filter(move |known| known.id == *pool)
            .flat_map(|pool| pool.addresses())
    }

    /// The members of a backend pool, whether it lists NICs or addresses.
    pub(crate) fn pool_members(&self, pool: &ArmId) -> Vec<&IpConfiguration> {
        let listed: HashSet<IpAddr> = self.pool_addresses(pool).collect();
        let is_member = |ip: &&IpConfiguration| {
            ip.pools.contains(pool) || ip.address.is_some_and(|own| listed.contains(&own))
        };
        self.ip_configurations.iter().filter(is_member).collect()
    }

    /// The security groups before `target`: its subnet's, then its NIC's.
    pub(crate) fn groups_before(
        &self,
        target: &IpConfiguration,
    ) -> impl Iterator<Item = &Resource<SecurityGroup>> {
        let holders = target.subnet.iter().chain([&target.nic]);
        holders
            .filter_map(|holder| self.guards.get(holder))
            .filter_map(|id| self.security_groups.iter().find(|group| group.id == *id))
    }

    pub(crate) fn security_rules(&self) -> impl Iterator<Item = &Resource<SecurityRule>> {
        self.security_groups.iter().flat_map(|group| &group.rules)
    }
}
