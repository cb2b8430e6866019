//! The provider shares a resource group with CAPZ and with people.

use std::collections::BTreeMap;

use kubetrial_harness::Exposure::Public;
use kubetrial_harness::{
    ArmId, ArmState, Error, JsonExt, Need, Result, Service, Spec, Trial, Value, json,
};

use crate::addresses::users_public_ip;
use crate::{any_backend, serve};

pub fn specs() -> Vec<Spec> {
    vec![
        Spec::new("lb::resync", resync).needs([Need::Alone]),
        Spec::new("lb::foreign_resources", foreign_resources).needs([Need::Alone]),
        Spec::new("lb::frontend_removed_by_hand", |t| {
            removed_by_hand(t, Removed::Frontend)
        })
        .needs([Need::Disruption]),
        Spec::new("lb::address_removed_by_hand", |t| {
            removed_by_hand(t, Removed::FrontendAndAddress)
        })
        .needs([Need::Disruption]),
    ]
}

async fn resync(t: Trial) -> Result {
    let service = Service::new("web", &any_backend(&t, "web").await?, Public);
    serve(&t, &service).await?;
    let before = etags(&*t.arm().await?);
    t.resync(&service).await?;
    let after = etags(&*t.arm().await?);
    let rewritten: Vec<&str> = before
        .iter()
        .filter(|(id, etag)| after.get(id) != Some(etag))
        .map(|(id, _)| id.short())
        .collect();
    if !rewritten.is_empty() {
        return Err(Error::new(format!(
            "a resync with nothing to change rewrote {}",
            rewritten.join(", ")
        ))
        .check("resync"));
    }
    t.delete_service(&service).await
}

/// That they are all still as they were is checked after every spec.
async fn foreign_resources(t: Trial) -> Result {
    let (address, _) = users_public_ip(&t, "balancer").await?;
    users_public_ip(&t, "spare").await?;
    let balancer = t.resource_id(&format!(
        "Microsoft.Network/loadBalancers/{}",
        t.namespace()
    ))?;
    let frontend =
        json!({"name": "users", "properties": {"publicIPAddress": {"id": address.as_str()}}});
    let properties =
        json!({"frontendIPConfigurations": [frontend], "backendAddressPools": [{"name": "users"}]});
    t.create_resource(
        &balancer,
        &json!({"sku": {"name": "Standard"}, "properties": properties}),
    )
    .await?;
    for group in t
        .arm()
        .await?
        .of_kind("networkSecurityGroups")
        .filter_map(|group| group.text("/id"))
    {
        let rule = json!({"properties": {
            "priority": 3987, "direction": "Inbound", "access": "Allow", "protocol": "Tcp", "sourcePortRange": "*",
            "sourceAddressPrefix": "192.0.2.0/24", "destinationAddressPrefix": "*", "destinationPortRange": "9987",
        }});
        t.create_resource(
            &t.resource_id(&format!("{group}/securityRules/{}", t.namespace()))?,
            &rule,
        )
        .await?;
    }

    let service = Service::new("web", &any_backend(&t, "web").await?, Public);
    serve(&t, &service).await?;
    t.delete_service(&service).await
}

#[derive(PartialEq)]
enum Removed {
    Frontend,
    FrontendAndAddress,
}

/// Somebody has already removed a part of the Service from ARM when it is deleted.
async fn removed_by_hand(t: Trial, removed: Removed) -> Result {
    let backend = any_backend(&t, "web").await?;
    let [neighbour, service] =
        ["neighbour", "web"].map(|name| Service::new(name, &backend, Public));
    t.apply_service(&neighbour).await?;
    let addresses = t.apply_service(&service).await?;

    let arm = t.arm().await?;
    let frontend = arm
        .frontend_at(addresses[0])
        .ok_or_else(|| Error::new("the Service's frontend is gone"))?;
    let id_of = |resource: Option<&Value>| {
        t.resource_id(
            resource
                .and_then(|resource| resource.text("/id"))
                .unwrap_or_default(),
        )
    };
    t.change_resource(&id_of(Some(frontend.balancer))?, |balancer| {
        for children in ["frontendIPConfigurations", "loadBalancingRules", "probes"] {
            if let Some(children) = balancer["properties"][children].as_array_mut() {
                children.retain(|child| {
                    !child
                        .name()
                        .starts_with(frontend.configuration.name().trim_end_matches("-IPv6"))
                });
            }
        }
    })
    .await?;
    if removed == Removed::FrontendAndAddress {
        t.delete_resource(&id_of(frontend.public_ip)?).await?;
    }

    t.delete_service(&service).await?;
    t.expect_reachable(&neighbour).await
}

fn etags(arm: &ArmState) -> BTreeMap<ArmId, String> {
    arm.resources()
        .filter_map(|(id, resource)| Some((id.clone(), resource.text("/etag")?.to_owned())))
        .collect()
}
