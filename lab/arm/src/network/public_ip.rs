//! Public IP addresses and prefixes.

use std::{
    collections::HashMap,
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
};

use ipnet::IpNet;
use serde_json::{Value, json};

use crate::{
    draft::Draft,
    error::{Result, not_emulated, refuse},
    json::Json,
    key::{self, Key},
    kind::Kind,
    quota::{Meter, PUBLIC_IPS, STANDARD_PUBLIC_IPS, STATIC_PUBLIC_IPS},
    render::View,
    store::{Claim, Resource, State, Store},
};

const ADDRESS: &str = "properties/ipAddress";
const METHOD: &str = "properties/publicIPAllocationMethod";
const VERSION: &str = "properties/publicIPAddressVersion";
const PREFIX: &str = "properties/publicIPPrefix/id";

/// Single IPv4 addresses: the first of each range, and how many it has. None is routable.
const RANGES: [(Ipv4Addr, u32); 3] = [
    (Ipv4Addr::new(203, 0, 113, 1), 254),
    (Ipv4Addr::new(192, 0, 2, 1), 254),
    (Ipv4Addr::new(198, 18, 0, 1), 65_534),
];
const SINGLES: u32 = RANGES[0].1 + RANGES[1].1 + RANGES[2].1;
/// Prefixes are cut from 198.19.0.0/16 in blocks of the largest size allowed.
const BLOCK: u32 = 16;

/// Hands out addresses in turn, so that one that was freed does not soon come back.
#[derive(Default)]
pub struct PublicAddresses {
    singles: u32,
    prefixes: u32,
}

impl PublicAddresses {
    fn next(&mut self, ipv6: bool) -> IpAddr {
        let mut offset = self.singles;
        self.singles = (self.singles + 1) % SINGLES;
        if !ipv6 {
            for (first, count) in RANGES {
                if offset < count {
                    return Ipv4Addr::from_bits(first.to_bits() + offset).into();
                }
                offset -= count;
            }
        }
        documentation_v6(1, offset + 1)
    }

    fn next_block(&mut self, ipv6: bool) -> Option<IpAddr> {
        let offset = u16::try_from(self.prefixes * BLOCK).ok()?;
        self.prefixes += 1;
        let [high, low] = offset.to_be_bytes();
        Some(if ipv6 {
            documentation_v6(2, offset.into())
        } else {
            [198, 19, high, low].into()
        })
    }
}

fn documentation_v6(network: u16, host: u32) -> IpAddr {
    let first = Ipv6Addr::new(0x2001, 0xdb8, network, 0, 0, 0, 0, 0);
    Ipv6Addr::from_bits(first.to_bits() + u128::from(host)).into()
}

pub fn prepare(store: &Store, addresses: &mut PublicAddresses, draft: &mut Draft) -> Result<()> {
    for path in [VERSION, "sku/name", PREFIX] {
        draft.keep_fixed(path)?;
    }
    let doc = &mut draft.doc;
    doc.fill("sku/name", "Basic");
    doc.fill("sku/tier", "Regional");
    doc.fill(VERSION, "IPv4");
    doc.fill(METHOD, "Dynamic");
    doc.fill("properties/idleTimeoutInMinutes", 4);
    doc.fill("properties/ipTags", json!([]));
    let (standard, is_static) = (doc.is("sku/name", "Standard"), doc.is(METHOD, "Static"));
    if standard && !is_static {
        let message = format!(
            "Standard sku publicIp {} must have AllocationMethod set to Static.",
            draft.id
        );
        return refuse("StandardAndStaticPublicIPAllocationMethodRequired", message);
    }
    let counted = [
        (PUBLIC_IPS, true),
        (STATIC_PUBLIC_IPS, is_static),
        (STANDARD_PUBLIC_IPS, standard),
    ];
    for (name, _) in counted.into_iter().filter(|(_, counts)| *counts) {
        draft
            .usage
            .push((Meter::new(name, &draft.id, doc.text("location")), 1));
    }
    let address = match draft.before(ADDRESS).text("").parse() {
        Ok(address) => address,
        Err(_) => allocate(store, addresses, &draft.doc)?,
    };
    draft.doc.set(ADDRESS, address.to_string());
    draft.claims.push(Claim::Public(address));
    name_in_dns(store, draft)
}

fn allocate(store: &Store, addresses: &mut PublicAddresses, doc: &Value) -> Result<IpAddr> {
    let ipv6 = doc.is(VERSION, "IPv6");
    let is_free = |address: &IpAddr| store.holder(&Claim::Public(*address)).is_none();
    let Some(prefix) = store.get(&Key::new(doc.text(PREFIX))) else {
        return match (0..SINGLES).map(|_| addresses.next(ipv6)).find(is_free) {
            Some(address) => Ok(address),
            None => not_emulated("its ranges have no public address left"),
        };
    };
    let hosts: Vec<IpAddr> = match prefix.doc.text("properties/ipPrefix").parse() {
        Ok(IpNet::V4(net)) if !ipv6 => ipnet::Ipv4AddrRange::new(net.network(), net.broadcast())
            .map(IpAddr::V4)
            .collect(),
        Ok(IpNet::V6(net)) if ipv6 => net.hosts().map(IpAddr::V6).collect(),
        _ => Vec::new(),
    };
    match hosts.into_iter().find(is_free) {
        Some(address) => Ok(address),
        None => refuse(
            "PublicIpPrefixOutOfIpAddressesForPublicIp",
            format!("{} has no free address of this version.", prefix.id),
        ),
    }
}

fn name_in_dns(store: &Store, draft: &mut Draft) -> Result<()> {
    let label = draft.doc.text("properties/dnsSettings/domainNameLabel");
    if label.is_empty() {
        draft.doc.unset("properties/dnsSettings");
        return Ok(());
    }
    let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    if !(3..=63).contains(&label.len()) || !label.chars().all(allowed) {
        let message = format!(
            "The domain name label {label} is invalid: use 3 to 63 lower-case letters, digits and hyphens."
        );
        return refuse("InvalidDomainNameLabel", message);
    }
    if label.contains("windows") || label.contains("microsoft") || label.starts_with("login") {
        let message = format!(
            "The domain name label {label} is invalid. The name itself or part of the name is a reserved word such as a trademark. Please use a different name."
        );
        return refuse("DomainNameLabelReserved", message);
    }
    let name = format!("{label}.{}.cloudapp.invalid", draft.doc.text("location"));
    let claim = Claim::DnsName {
        name: name.clone(),
        ipv6: draft.doc.is(VERSION, "IPv6"),
    };
    if store
        .holder(&claim)
        .is_some_and(|holder| *holder != draft.key)
    {
        return refuse(
            "DnsRecordInUse",
            format!("DNS record {name} is already used by another public IP."),
        );
    }
    draft.claims.push(claim);
    draft.doc.set("properties/dnsSettings/fqdn", name);
    Ok(())
}

pub fn prepare_prefix(addresses: &mut PublicAddresses, draft: &mut Draft) -> Result<()> {
    draft.keep_fixed(VERSION)?;
    draft.doc.fill(VERSION, "IPv4");
    draft.doc.fill("sku/name", "Standard");
    draft.doc.fill("sku/tier", "Regional");
    if draft.old.is_some() {
        for path in ["properties/ipPrefix", "properties/prefixLength"] {
            draft.doc.set(path, draft.before(path).clone());
        }
        return Ok(());
    }
    let ipv6 = draft.doc.is(VERSION, "IPv6");
    let allowed = if ipv6 { 124..=127 } else { 28..=31 };
    let length = draft.doc.at("properties/prefixLength").as_u64();
    let Some(length) = length.filter(|length| allowed.contains(length)) else {
        let message = format!(
            "The prefix length must be from {} to {}.",
            allowed.start(),
            allowed.end()
        );
        return refuse("PublicIpPrefixLengthOutOfRange", message);
    };
    let Some(first) = addresses.next_block(ipv6) else {
        return not_emulated("its ranges have no public prefix left");
    };
    draft
        .doc
        .set("properties/ipPrefix", format!("{first}/{length}"));
    Ok(())
}

/// A public IP serves one frontend, ipConfiguration or gateway, and a load balancer of its SKU.
pub fn check_attachments(store: &Store, draft: &Draft) -> Result<()> {
    let mut users = HashMap::new();
    for link in &draft.links {
        let Some(ip) = store.get(&link.to).filter(|ip| ip.kind == Kind::PublicIp) else {
            continue;
        };
        if let Some(other) = users.insert(&link.to, &link.from) {
            let message = format!(
                "Public IP address {} is referenced by multiple ipconfigs: {other}, {}.",
                ip.id, link.from
            );
            return refuse("PublicIPReferencedByMultipleIPConfigs", message);
        }
        if let Some(other) = store
            .referrers(&link.to)
            .find(|other| other.owner != draft.key)
        {
            let message = format!(
                "Resource {} is referencing public IP address {} that is already allocated to resource {}.",
                link.from, ip.id, other.link.from
            );
            return refuse("PublicIPAddressInUse", message);
        }
        let (own, theirs) = (draft.doc.text("sku/name"), ip.doc.text("sku/name"));
        if key::collection(&link.from) == "frontendIPConfigurations"
            && !own.eq_ignore_ascii_case(theirs)
        {
            let message = format!(
                "{own} sku load balancer {} cannot reference {theirs} sku publicIP {}.",
                draft.id, ip.id
            );
            return refuse("PublicIPAndLBSkuDoNotMatch", message);
        }
    }
    Ok(())
}

/// An address shows once it has been created, and a dynamic one only while it is attached.
pub fn present(resource: &Resource, view: View, ip: &mut Value) {
    let is_new = resource.state == State::Updating && resource.version == 1;
    if is_new || ip.is(METHOD, "Dynamic") && !ip.has("properties/ipConfiguration") {
        ip.unset(ADDRESS);
    }
    if ip.is("sku/name", "Standard") && view.is_since("2022-05-01") {
        ip.fill(
            "properties/ddosSettings/protectionMode",
            "VirtualNetworkInherited",
        );
    }
}
