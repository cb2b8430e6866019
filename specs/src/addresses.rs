//! Addresses that the user chooses, names, shares or changes.

use std::net::IpAddr;

use ipnet::Ipv4Net;
use kubetrial_harness::Exposure::{Internal, Public};
use kubetrial_harness::{
    ArmId, ArmState, Error, Family, Feature, JsonExt, Need, Port, Result, Service, Spec, Trial,
    Value, ensure, json,
};

use crate::{delete_in_turn, first_address};

const DNS_LABEL: &str = "azure-dns-label-name";

pub fn specs() -> Vec<Spec> {
    let ipv4 = Need::Family(Family::V4);
    vec![
        Spec::new("lb::static_address", static_address),
        Spec::new("lb::address_annotation", address_annotation)
            .needs([Need::Feature(Feature::AddressAnnotations)]),
        Spec::new("lb::named_address", named_address).needs([ipv4]),
        Spec::new("lb::shared_address", shared_address),
        // Alone, or a neighbour's sync could clean up what this one leaves.
        Spec::new("lb::changed_address", changed_address).needs([Need::Alone]),
        Spec::new("lb::dns_label", dns_label),
        Spec::new("lb::changed_dns_label", changed_dns_label)
            .needs([Need::Feature(Feature::DnsLabelChange)]),
        Spec::new(
            "lb::dns_label_on_static_address",
            dns_label_on_static_address,
        )
        .needs([ipv4]),
        Spec::new("lb::private_address", private_address).needs([ipv4]),
        Spec::new("lb::chosen_subnet", chosen_subnet).needs([ipv4]),
    ]
}

/// The address is the user's and has no tags, so it must outlive the Service.
async fn static_address(t: Trial) -> Result {
    let (_, address) = users_public_ip(&t, "static").await?;
    let service = Service::new("web", &t.any_backend("web").await?, Public).address(address);
    t.serve(&service).await?;
    t.delete_service(&service).await
}

async fn address_annotation(t: Trial) -> Result {
    let (_, address) = users_public_ip(&t, "static").await?;
    let annotation = format!("azure-load-balancer-{}", t.family().as_str().to_lowercase());
    let service =
        Service::new("web", &t.any_backend("web").await?, Public).annotation(&annotation, address);
    t.serve(&service).await?;
    t.delete_service(&service).await
}

async fn named_address(t: Trial) -> Result {
    let (id, address) = users_public_ip(&t, "named").await?;
    let service = Service::new("web", &t.any_backend("web").await?, Public)
        .annotation("azure-pip-name", id.name());
    let addresses = t.serve(&service).await?;
    ensure!(
        addresses == [address],
        "the Service got {addresses:?}, not the address {address} of {}",
        id.name()
    );
    t.delete_service(&service).await
}

/// The provider made the address for the first Service, and must keep it until the second is gone.
async fn shared_address(t: Trial) -> Result {
    let first = Service::new("first", &t.any_backend("first").await?, Public);
    let address = first_address(&t.serve(&first).await?)?;
    let second = Service::new("second", &t.any_backend("second").await?, Public)
        .ports([Port::Tcp(8080)])
        .address(address);
    t.serve(&second).await?;
    t.expect_reachable(&first).await?;
    delete_in_turn(&t, &first, &second).await
}

/// The address that the provider made must go when the user's takes its place.
async fn changed_address(t: Trial) -> Result {
    let (_, address) = users_public_ip(&t, "later").await?;
    let service = Service::new("web", &t.any_backend("web").await?, Public);
    t.serve(&service).await?;
    t.serve(&service.clone().address(address)).await?;
    t.delete_service(&service).await
}

async fn dns_label(t: Trial) -> Result {
    let service = Service::new("web", &t.any_backend("web").await?, Public)
        .annotation(DNS_LABEL, t.namespace());
    t.serve(&service).await?;
    t.delete_service(&service).await
}

async fn changed_dns_label(t: Trial) -> Result {
    let service = Service::new("web", &t.any_backend("web").await?, Public);
    for suffix in ["first", "second"] {
        let label = format!("{}-{suffix}", t.namespace());
        t.apply_service(&service.clone().annotation(DNS_LABEL, label))
            .await?;
    }
    t.delete_service(&service).await
}

/// The user's address outlives its first Service, and the next must be free to label it anew.
async fn dns_label_on_static_address(t: Trial) -> Result {
    let (_, address) = users_public_ip(&t, "labelled").await?;
    let backend = t.any_backend("web").await?;
    for name in ["first", "second"] {
        let service = Service::new(name, &backend, Public)
            .address(address)
            .annotation(DNS_LABEL, format!("{}-{name}", t.namespace()));
        t.apply_service(&service).await?;
        t.delete_service(&service).await?;
    }
    Ok(())
}

async fn private_address(t: Trial) -> Result {
    let service = Service::new("web", &t.any_backend("web").await?, Internal);
    let given = first_address(&t.serve(&service).await?)?;
    let arm = t.arm().await?;
    let subnet = arm
        .frontend_at(given)
        .and_then(|frontend| arm.follow(frontend.configuration, "/properties/subnet/id"));
    // Azure hands out a subnet's addresses from the bottom, so the top is free.
    let free = subnet
        .into_iter()
        .flat_map(ipv4_prefixes)
        .find_map(|prefix| prefix.hosts().nth_back(5));
    let free = free.ok_or_else(|| Error::new("the frontend's subnet has no IPv4 prefix"))?;
    t.serve(&service.clone().address(free.into())).await?;
    t.delete_service(&service).await
}

async fn chosen_subnet(t: Trial) -> Result {
    let (network, prefix) = free_prefix(&*t.arm().await?)
        .ok_or_else(|| Error::skip("needs room for another subnet"))?;
    let subnet = t.resource_id(&format!("{network}/subnets/{}", t.namespace()))?;
    t.create_resource(
        &subnet,
        &json!({"properties": {"addressPrefix": prefix.to_string()}}),
    )
    .await?;
    let service = Service::new("web", &t.any_backend("web").await?, Internal)
        .annotation("azure-load-balancer-internal-subnet", subnet.name());
    let addresses = t.serve(&service).await?;
    ensure!(
        matches!(addresses[..], [IpAddr::V4(address)] if prefix.contains(&address)),
        "{addresses:?} is not in {prefix}"
    );
    t.delete_service(&service).await
}

/// Creates a public IP as a user would, and returns its id and address.
pub(crate) async fn users_public_ip(t: &Trial, name: &str) -> Result<(ArmId, IpAddr)> {
    let id = t.resource_id(&format!(
        "Microsoft.Network/publicIPAddresses/{}-{name}",
        t.namespace()
    ))?;
    let properties =
        json!({"publicIPAllocationMethod": "Static", "publicIPAddressVersion": t.family()});
    let body = json!({"sku": {"name": "Standard"}, "properties": properties});
    let created = t.create_resource(&id, &body).await?;
    let address = created.text("/properties/ipAddress").unwrap_or_default();
    Ok((id, address.parse()?))
}

/// The nodes' virtual network, and the last /28 in it that no subnet has.
fn free_prefix(arm: &ArmState) -> Option<(ArmId, Ipv4Net)> {
    let id = arm
        .ip_configurations()
        .iter()
        .find_map(|ip| ip.subnet.as_ref()?.parent())?;
    let network = arm.get(&id)?;
    let taken: Vec<Ipv4Net> = network
        .items("/properties/subnets")
        .iter()
        .flat_map(ipv4_prefixes)
        .collect();
    let spaces = network
        .texts("/properties/addressSpace/addressPrefixes")
        .into_iter()
        .filter_map(|text| text.parse::<Ipv4Net>().ok());
    let mut candidates = spaces
        .flat_map(|space| space.hosts().rev().step_by(16))
        .filter_map(|address| Some(Ipv4Net::new(address, 28).ok()?.trunc()));
    let overlap = |a: &Ipv4Net, b: &Ipv4Net| a.contains(b) || b.contains(a);
    let free = candidates.find(|free| !taken.iter().any(|prefix| overlap(prefix, free)))?;
    Some((id, free))
}

fn ipv4_prefixes(subnet: &Value) -> Vec<Ipv4Net> {
    let prefixes = subnet
        .text("/properties/addressPrefix")
        .into_iter()
        .chain(subnet.texts("/properties/addressPrefixes"));
    prefixes.filter_map(|text| text.parse().ok()).collect()
}
