//! Addresses in subnets.

use std::{
    collections::{BTreeSet, HashMap},
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
};

use ipnet::IpNet;
use serde_json::{Value, json};

use super::virtual_network::prefixes;
use crate::{
    draft::Draft,
    error::{Result, refuse},
    json::{Json, named},
    key::{self, Key},
    message::{Reply, Request},
    references::is_ipv6,
    store::{Claim, Store},
};

const ADDRESS: &str = "properties/privateIPAddress";
const METHOD: &str = "properties/privateIPAllocationMethod";
const SUBNET: &str = "properties/subnet/id";

/// Gives an address to each item at `path` that names a subnet. A dynamic one keeps what it had.
pub fn assign(store: &Store, draft: &mut Draft, path: &str) -> Result<()> {
    let old = draft.old.clone();
    let before = old.iter().flat_map(|old| old.doc.items(path));
    let before: HashMap<_, _> = before.map(|item| (item.text("name"), item)).collect();
    let mut taken = BTreeSet::new();
    let mut unaddressed = Vec::new();
    for item in draft.doc.items_mut(path) {
        item.fill(METHOD, "Dynamic");
        if !item.has(SUBNET) {
            continue;
        }
        let subnet = Subnet::of(store, item);
        let address = if item.is(METHOD, "Static") {
            Some(subnet.check_static(item)?)
        } else {
            before
                .get(item.text("name"))
                .filter(|old| old.is(SUBNET, item.text(SUBNET)) && is_ipv6(old) == is_ipv6(item))
                .and_then(|old| old.text(ADDRESS).parse().ok())
        };
        let Some(address) = address else {
            unaddressed.push((subnet, item));
            continue;
        };
        let claim = Claim::Private(subnet.key, address);
        let holder = store.holder(&claim).filter(|holder| **holder != draft.key);
        if holder.is_some() || !taken.insert(claim) {
            let (id, holder) = (item.text("id"), holder.unwrap_or(&draft.key).as_str());
            let message = format!(
                "IP configuration {id} is using the private IP address {address} which is already allocated to resource {holder}."
            );
            return refuse("PrivateIPAddressIsAllocated", message);
        }
        record(item, address);
    }
    for (subnet, item) in unaddressed {
        let address = subnet.lowest_free(store, is_ipv6(item), &taken)?;
        taken.insert(Claim::Private(subnet.key, address));
        record(item, address);
    }
    draft.claims.extend(taken);
    Ok(())
}

/// `CheckIPAddressAvailability` of a virtual network.
pub fn address_availability(store: &Store, request: &Request, network: &str) -> Result<Reply> {
    let network = store.require(network)?;
    let given = request.parameter("ipAddress").unwrap_or_default();
    if given.is_empty() {
        return refuse(
            "PrivateIPAddressIsNullOrEmpty",
            "The query parameter ipAddress is required.",
        );
    }
    let Ok(asked) = given.parse::<IpAddr>() else {
        return refuse(
            "InvalidIPAddressFormat",
            format!("'{given}' is not an IP address."),
        );
    };
    let found = network
        .doc
        .items("properties/subnets")
        .iter()
        .find_map(|subnet| {
            let prefix = prefixes(subnet)
                .ok()?
                .into_iter()
                .find(|prefix| prefix.contains(&asked))?;
            Some((Key::new(subnet.text("id")), usable(&prefix)))
        });
    let Some((subnet, range)) = found else {
        let message = format!(
            "Private IP address {asked} is in no subnet of {}.",
            network.id
        );
        return refuse("PrivateIPAddressNotInAnySubnet", message);
    };
    let is_free = |address: &IpAddr| {
        store
            .holder(&Claim::Private(subnet.clone(), *address))
            .is_none()
    };
    let reserved = !range.contains(&number(asked));
    let available = !reserved && is_free(&asked);
    let mut body = json!({"available": available, "isPlatformReserved": reserved});
    if !available {
        let free = range.map(|n| address(n, asked.is_ipv6())).filter(is_free);
        body.set(
            "availableIPAddresses",
            Value::from_iter(free.take(5).map(|free| free.to_string())),
        );
    }
    Ok(Reply::ok(body))
}

fn record(item: &mut Value, address: IpAddr) {
    item.set(ADDRESS, address.to_string());
    item.set(
        "properties/privateIPAddressVersion",
        version(address.is_ipv6()),
    );
}

fn version(ipv6: bool) -> &'static str {
    if ipv6 { "IPv6" } else { "IPv4" }
}

struct Subnet {
    key: Key,
    prefixes: Vec<IpNet>,
}

impl Subnet {
    fn of(store: &Store, item: &Value) -> Self {
        let key = Key::new(item.text(SUBNET));
        let subnet = store.get(&key.parent()).and_then(|network| {
            named(
                network.doc.items("properties/subnets"),
                key::name(key.as_str()),
            )
        });
        let prefixes = subnet
            .and_then(|subnet| prefixes(subnet).ok())
            .unwrap_or_default();
        Self { key, prefixes }
    }

    fn check_static(&self, item: &Value) -> Result<IpAddr> {
        let (given, subnet) = (item.text(ADDRESS), item.text(SUBNET));
        let Ok(address) = given.parse::<IpAddr>() else {
            let message = format!(
                "{} is static, but '{given}' is not an IP address.",
                item.text("id")
            );
            return refuse("InvalidIPAddressFormat", message);
        };
        match self
            .prefixes
            .iter()
            .find(|prefix| prefix.contains(&address))
        {
            None => {
                let message = format!(
                    "Private static IP address {address} does not belong to the range of subnet {subnet}."
                );
                refuse("PrivateIPAddressNotInSubnet", message)
            }
            Some(prefix) if !usable(prefix).contains(&number(address)) => {
                let message = format!(
                    "Private static IP address {address} falls within the reserved range of subnet prefix {prefix}."
                );
                refuse("PrivateIPAddressInReservedRange", message)
            }
            Some(_) => Ok(address),
        }
    }

    fn lowest_free(&self, store: &Store, ipv6: bool, taken: &BTreeSet<Claim>) -> Result<IpAddr> {
        let name = key::name(self.key.as_str());
        let of_family = || {
            self.prefixes
                .iter()
                .filter(|prefix| prefix.addr().is_ipv6() == ipv6)
        };
        for prefix in of_family() {
            let first = address(usable(prefix).start, ipv6);
            let mut used = store.addresses(&self.key, first).peekable();
            let free = usable(prefix).map(|n| address(n, ipv6)).find(|candidate| {
                used.next_if_eq(candidate).is_none()
                    && !taken.contains(&Claim::Private(self.key.clone(), *candidate))
            });
            if let Some(free) = free {
                return Ok(free);
            }
        }
        match of_family().next() {
            Some(prefix) => {
                let message = format!(
                    "Subnet {name} with address prefix {prefix} does not have enough capacity for 1 IP addresses."
                );
                refuse("SubnetIsFull", message)
            }
            None => {
                let message = format!("Subnet {name} has no {} address prefix.", version(ipv6));
                refuse("SubnetHasNoPrefixOfAddressVersion", message)
            }
        }
    }
}

/// Azure keeps the first four addresses and the last.
fn usable(prefix: &IpNet) -> std::ops::Range<u128> {
    number(prefix.network()).saturating_add(4)..number(prefix.broadcast())
}

fn number(address: IpAddr) -> u128 {
    match address {
        IpAddr::V4(address) => address.to_bits().into(),
        IpAddr::V6(address) => address.to_bits(),
    }
}

fn address(number: u128, ipv6: bool) -> IpAddr {
    match u32::try_from(number) {
        Ok(number) if !ipv6 => Ipv4Addr::from_bits(number).into(),
        _ => Ipv6Addr::from_bits(number).into(),
    }
}
