//! Which load balancer takes a Service, and which takes a Node.

use kubetrial_harness::Exposure::{Internal, Public};
use kubetrial_harness::Port::Tcp;
use kubetrial_harness::{Result, Service, Spec, Trial, Value, ensure, json};

use super::{SECOND, configure, expect_on, on};
use crate::bystanders::users_balancer;
use crate::first_address;
use crate::recent::controlling;

const FEWEST: &str = "which has the fewest rules";

pub fn specs() -> Vec<Spec> {
    vec![
        controlling("several::fewest_rules", fewest_rules),
        controlling("several::fewest_rules_internal", fewest_rules_internal),
        controlling("several::empty_balancer", empty_balancer),
        controlling("several::moved", moved),
        controlling("several::drained", drained),
        controlling("several::shared_address", shared_address),
        controlling("several::sharer_turns_internal", sharer_turns_internal),
        controlling("several::nodes_stay", nodes_stay),
        controlling("several::switched_on", switched_on),
        controlling("several::unknown_balancer", unknown_balancer),
    ]
}

async fn fewest_rules(t: Trial) -> Result {
    let (main, backend) = (configure(&t, |_, _| ()).await?, t.any_backend("web").await?);
    let heavy = Service::new("heavy", &backend, Public).ports([Tcp(80), Tcp(81), Tcp(82)]);
    t.serve(&on(heavy, &main)).await?;
    for name in ["light", "lighter"] {
        let service = Service::new(name, &backend, Public);
        t.serve(&service).await?;
        expect_on(&t, &service, SECOND, FEWEST).await?;
    }
    Ok(())
}

/// An internal load balancer's rules count by themselves, not with those of its public twin.
async fn fewest_rules_internal(t: Trial) -> Result {
    let (main, backend) = (configure(&t, |_, _| ()).await?, t.any_backend("web").await?);
    let public = Service::new("public", &backend, Public).ports([Tcp(80), Tcp(81)]);
    t.apply_service(&on(public, SECOND)).await?;
    t.apply_service(&on(Service::new("first", &backend, Internal), &main))
        .await?;
    let service = Service::new("second", &backend, Internal);
    t.serve(&service).await?;
    expect_on(&t, &service, &format!("{SECOND}-internal"), FEWEST).await
}

/// The cluster's load balancer often exists for outbound traffic alone.
async fn empty_balancer(t: Trial) -> Result {
    let main = t.topology().name;
    let id = t.resource_id(&format!("Microsoft.Network/loadBalancers/{main}"))?;
    if t.resource(&id).await?.is_none() {
        users_balancer(&t, &main).await?;
    }
    configure(&t, |_, _| ()).await?;
    let service = Service::new("web", &t.any_backend("web").await?, Public);
    t.serve(&service).await?;
    expect_on(&t, &service, &main, "which exists and has no rule").await
}

/// It must keep its address.
async fn moved(t: Trial) -> Result {
    let main = configure(&t, |_, _| ()).await?;
    let service = Service::new("web", &t.any_backend("web").await?, Public);
    let before = t.serve(&on(service.clone(), &main)).await?;
    let now = t.serve(&on(service, SECOND)).await?;
    ensure!(
        now == before,
        "the move changed its address from {before:?} to {now:?}"
    );
    Ok(())
}

/// A load balancer that takes no more Services keeps those that it has.
async fn drained(t: Trial) -> Result {
    let (main, backend) = (configure(&t, |_, _| ()).await?, t.any_backend("web").await?);
    let heavy = Service::new("heavy", &backend, Public).ports([Tcp(80), Tcp(81)]);
    t.apply_service(&on(heavy, &main)).await?;
    let [old, new] = ["old", "new"].map(|name| Service::new(name, &backend, Public));
    t.apply_service(&old).await?;
    configure(&t, |_, second| {
        second["allowServicePlacement"] = false.into()
    })
    .await?;
    t.serve(&new).await?;
    expect_on(&t, &new, &main, "since the other allows no placement").await?;
    expect_on(&t, &old, SECOND, "where it was").await
}

async fn shared_address(t: Trial) -> Result {
    configure(&t, |_, _| ()).await?;
    let backend = t.any_backend("web").await?;
    let first = Service::new("first", &backend, Public);
    let address = first_address(&t.serve(&first).await?)?;
    let second = Service::new("second", &backend, Public).ports([Tcp(8080)]);
    t.serve(&second.annotation("azure-load-balancer-ipv4", address))
        .await?;
    t.expect_wired(&first).await?;
    t.expect_reachable(&first).await
}

/// It leaves a frontend that stays, for a load balancer of the other kind and of another name.
async fn sharer_turns_internal(t: Trial) -> Result {
    configure(&t, |first, second| {
        first["serviceLabelSelector"] = json!({"matchLabels": {"side": "first"}});
        second["serviceLabelSelector"] = json!({"matchLabels": {"side": SECOND}});
    })
    .await?;
    let backend = t.any_backend("web").await?;
    let owner = Service::new("owner", &backend, Public).label("side", SECOND);
    let address = first_address(&t.serve(&owner).await?)?;
    let sharer = Service::new("sharer", &backend, Public).ports([Tcp(8080)]);
    t.serve(&sharer.clone().label("side", SECOND).address(address))
        .await?;
    t.serve(&sharer.label("side", "first").exposure(Internal))
        .await
        .map(drop)
}

/// No selector says where the Nodes belong. The restart that ends the spec must leave them where they are.
async fn nodes_stay(t: Trial) -> Result {
    let main = configure(&t, |first, second| {
        (first["nodeSelector"], second["nodeSelector"]) = (Value::Null, Value::Null);
    })
    .await?;
    let backend = t.any_backend("web").await?;
    t.serve(&on(Service::new("first", &backend, Public), &main))
        .await?;
    // Its own pool gives it Nodes, wherever the others are.
    t.serve(&on(
        Service::new("second", &backend, Public).local(),
        SECOND,
    ))
    .await
    .map(drop)
}

async fn switched_on(t: Trial) -> Result {
    t.set_provider_settings(&json!({"loadBalancerBackendPoolConfigurationType": "nodeIP"}))
        .await?;
    let backend = t.any_backend("web").await?;
    let services = [
        Service::new("cluster", &backend, Public),
        Service::new("local", &backend, Public).local(),
    ];
    for service in &services {
        t.apply_service(service).await?;
    }
    let main = configure(&t, |_, _| ()).await?;
    for service in &services {
        expect_on(&t, service, &main, "where it was").await?;
        t.expect_reachable(service).await?;
    }
    Ok(())
}

async fn unknown_balancer(t: Trial) -> Result {
    configure(&t, |_, _| ()).await?;
    let service = on(
        Service::new("web", &t.any_backend("web").await?, Public),
        "nowhere",
    );
    t.expect_refused(&service).await?;
    t.delete_service(&service).await
}
