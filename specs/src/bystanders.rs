//! The provider shares a resource group with CAPZ and with people.

use kubetrial_harness::Exposure::Public;
use kubetrial_harness::{ArmId, Error, JsonExt, Need, Result, Service, Spec, Trial, Value, json};

use crate::addresses::users_public_ip;
use crate::first_address;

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
    let service = Service::new("web", &t.any_backend("web").await?, Public);
    t.serve(&service).await?;
    let mut written = t.writes_during(t.resync(&service)).await?;
    // Azure Service Operator writes these on a schedule of its own.
    written.retain(|id| !id.kind().starts_with("virtualnetworks") && id.kind() != "natgateways");
    // The provider writes routes on a timer, for Nodes and not for Services.
    written.retain(|id| !id.kind().starts_with("routetables"));
    let rewritten = Vec::from_iter(written.iter().map(ArmId::short));
    if !rewritten.is_empty() {
        return Err(Error::new(format!(
            "a resync with nothing to change rewrote {}",
            rewritten.join(", ")
        ))
        .check("resync"));
    }
    t.delete_service(&service).await
}

/// The check that follows every spec sees to it that the user's resources are unchanged.
async fn foreign_resources(t: Trial) -> Result {
    users_public_ip(&t, "spare").await?;
    users_balancer(&t, t.namespace()).await?;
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

    let service = Service::new("web", &t.any_backend("web").await?, Public);
    t.serve(&service).await?;
    t.delete_service(&service).await
}

/// Creates a public load balancer with a frontend and a pool, as a user would.
pub(crate) async fn users_balancer(t: &Trial, name: &str) -> Result {
    let (address, _) = users_public_ip(t, "balancer").await?;
    let balancer = t.resource_id(&format!("Microsoft.Network/loadBalancers/{name}"))?;
    let frontend =
        json!({"name": "users", "properties": {"publicIPAddress": {"id": address.as_str()}}});
    let properties =
        json!({"frontendIPConfigurations": [frontend], "backendAddressPools": [{"name": "users"}]});
    let body = json!({"sku": {"name": "Standard"}, "properties": properties});
    t.create_resource(&balancer, &body).await.map(drop)
}

#[derive(PartialEq)]
enum Removed {
    Frontend,
    FrontendAndAddress,
}

/// Somebody has already removed a part of the Service from ARM when it is deleted.
async fn removed_by_hand(t: Trial, removed: Removed) -> Result {
    let backend = t.any_backend("web").await?;
    let [neighbour, service] =
        ["neighbour", "web"].map(|name| Service::new(name, &backend, Public));
    t.apply_service(&neighbour).await?;
    let address = first_address(&t.apply_service(&service).await?)?;

    let arm = t.arm().await?;
    let frontend = arm
        .frontend_at(address)
        .ok_or_else(|| Error::new("the Service's frontend is gone"))?;
    let id_of = |resource: Option<&Value>| {
        let id = resource.and_then(|resource| resource.text("/id"));
        t.resource_id(id.unwrap_or_default())
    };
    let prefix = frontend.configuration.name().trim_end_matches("-IPv6");
    t.change_resource(&id_of(Some(frontend.balancer))?, |balancer| {
        for list in ["frontendIPConfigurations", "loadBalancingRules", "probes"] {
            if let Some(Value::Array(children)) =
                balancer.pointer_mut(&format!("/properties/{list}"))
            {
                children.retain(|child| !child.name().starts_with(prefix));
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
