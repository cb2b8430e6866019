//! Where a Service's public IP comes from, and what the provider puts on it.

use kubetrial_harness::Exposure::{Internal, Public};
use kubetrial_harness::{ArmId, Family, Need, Port, Result, Service, Spec, Trial, json};

use crate::addresses::users_public_ip;
use crate::recent::spec;
use crate::{delete_in_turn, first_address};

const NAME: &str = "azure-pip-name";

pub fn specs() -> Vec<Spec> {
    vec![
        spec("ip::from_prefix", from_prefix),
        spec("ip::tags", tags),
        spec("ip::ip_tags", ip_tags),
        spec("ip::additional", additional),
        // Alone, or a neighbour's sync could clean up what these leave, or refresh the provider's cache.
        spec("ip::renamed", renamed).needs([Need::Alone]),
        spec("ip::other_group", other_group).needs([Need::Alone]),
        spec("ip::labelled_later", labelled_later).needs([Need::ProviderControl]),
        spec("ip::shared_private", shared_private),
        spec("ip::shared_both_families", shared_both_families).needs([Need::DualStack]),
    ]
}

async fn from_prefix(t: Trial) -> Result {
    let prefix = users_prefix(&t, "prefix").await?;
    let service = Service::new("web", &t.any_backend("web").await?, Public);
    t.serve(&service.annotation("azure-pip-prefix-id", prefix))
        .await
        .map(drop)
}

async fn tags(t: Trial) -> Result {
    let service = Service::new("web", &t.any_backend("web").await?, Public);
    for tags in ["team=a, stage = test", "Team=b,owner=c"] {
        t.apply_service(&service.clone().annotation("azure-pip-tags", tags))
            .await?;
    }
    Ok(())
}

async fn ip_tags(t: Trial) -> Result {
    let service = Service::new("web", &t.any_backend("web").await?, Public)
        .annotation("azure-pip-ip-tags", "RoutingPreference=Internet");
    t.serve(&service).await.map(drop)
}

async fn additional(t: Trial) -> Result {
    let service = Service::new("web", &t.any_backend("web").await?, Public).annotation(
        "azure-additional-public-ips",
        "198.51.100.200,198.51.100.201",
    );
    t.serve(&service).await.map(drop)
}

/// From one of the user's addresses to another. Both must outlive the Service.
async fn renamed(t: Trial) -> Result {
    let service = Service::new("web", &t.any_backend("web").await?, Public);
    for name in ["first", "second"] {
        let (id, _) = users_public_ip(&t, name).await?;
        t.serve(&service.clone().annotation(NAME, id.name()))
            .await?;
    }
    Ok(())
}

/// The address that the provider made must go, though the Service now names another group.
async fn other_group(t: Trial) -> Result {
    let group = t.create_resource_group("addresses").await?;
    let id = format!("{group}/providers/Microsoft.Network/publicIPAddresses/elsewhere").parse()?;
    let properties = json!({"publicIPAllocationMethod": "Static"});
    t.create_resource(
        &id,
        &json!({"sku": {"name": "Standard"}, "properties": properties}),
    )
    .await?;
    let service = Service::new("web", &t.any_backend("web").await?, Public);
    t.serve(&service).await?;
    let service = service
        .annotation("azure-load-balancer-resource-group", group.group())
        .annotation(NAME, id.name());
    t.serve(&service).await.map(drop)
}

/// The address is written again soon after a frontend took it.
async fn labelled_later(t: Trial) -> Result {
    let (id, _) = users_public_ip(&t, "named").await?;
    let service =
        Service::new("web", &t.any_backend("web").await?, Public).annotation(NAME, id.name());
    t.apply_service(&service).await?;
    t.apply_service(&service.annotation("azure-dns-label-name", t.namespace()))
        .await
        .map(drop)
}

async fn shared_private(t: Trial) -> Result {
    let first = Service::new("first", &t.any_backend("first").await?, Internal);
    let address = first_address(&t.serve(&first).await?)?;
    let second = Service::new("second", &t.any_backend("second").await?, Internal)
        .ports([Port::Tcp(8080)])
        .annotation("azure-load-balancer-ipv4", address);
    t.serve(&second).await?;
    delete_in_turn(&t, &first, &second).await
}

async fn shared_both_families(t: Trial) -> Result {
    let (backend, both) = (t.any_backend("web").await?, [Family::V4, Family::V6]);
    let first = Service::new("first", &backend, Public).families(both);
    let mut second = Service::new("second", &backend, Public)
        .families(both)
        .ports([Port::Tcp(8080)]);
    for address in t.serve(&first).await? {
        let family = Family::of(address).as_str().to_lowercase();
        second = second.annotation(&format!("azure-load-balancer-{family}"), address);
    }
    t.serve(&second).await?;
    delete_in_turn(&t, &first, &second).await
}

pub async fn users_prefix(t: &Trial, name: &str) -> Result<ArmId> {
    let id = t.resource_id(&format!(
        "Microsoft.Network/publicIPPrefixes/{}-{name}",
        t.namespace()
    ))?;
    let properties = json!({"prefixLength": 31, "publicIPAddressVersion": "IPv4"});
    t.create_resource(
        &id,
        &json!({"sku": {"name": "Standard"}, "properties": properties}),
    )
    .await?;
    Ok(id)
}
