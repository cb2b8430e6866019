//! The provider under other settings than a template gives it.

use kubetrial_harness::Exposure::{Internal, Public};
use kubetrial_harness::Port::{self, Tcp};
use kubetrial_harness::{Error, JsonExt, Need, Result, Service, Spec, Trial, Value, ensure, json};

use crate::recent::{EXCLUDE, controlling, front_of, idle_worker, security_group_of};

const POOL_TYPE: &str = "loadBalancerBackendPoolConfigurationType";

pub fn specs() -> Vec<Spec> {
    vec![
        controlling("settings::pools_by_address", pools_by_address).needs([Need::Disruption]),
        controlling("settings::pool_type_changed", pool_type_changed),
        controlling("settings::shared_probe", |t| shared_probe(t, &[Tcp(80)])),
        controlling("settings::shared_probe_two_ports", |t| {
            shared_probe(t, &[Tcp(80), Tcp(443)])
        }),
        controlling(
            "settings::shared_probe_switched_on",
            shared_probe_switched_on,
        ),
        controlling("settings::tags", tags),
        controlling("settings::system_tags", system_tags),
        controlling("settings::balancers_elsewhere", balancers_elsewhere),
        controlling("settings::network_subscription", network_subscription),
        controlling("settings::without_cache", without_cache),
        controlling("settings::upgrade", upgrade),
    ]
}

/// A public Service and an internal one, which answer.
async fn serve_both(t: &Trial) -> Result<[Service; 2]> {
    let backend = t.any_backend("web").await?;
    let both = [("public", Public), ("internal", Internal)]
        .map(|(name, exposure)| Service::new(name, &backend, exposure));
    for service in &both {
        t.serve(service).await?;
    }
    Ok(both)
}

async fn expect_served(t: &Trial, services: &[Service]) -> Result {
    for service in services {
        t.expect_wired(service).await?;
        t.expect_pools_match(service).await?;
        t.expect_reachable(service).await?;
    }
    Ok(())
}

async fn pools_by_address(t: Trial) -> Result {
    t.set_provider_settings(&json!({POOL_TYPE: "nodeIP"}))
        .await?;
    let (services, node) = (serve_both(&t).await?, idle_worker(&t).await?);
    for label in [json!("true"), Value::Null] {
        let patch = json!({"metadata": {"labels": {EXCLUDE: label}}});
        t.patch("v1", "Node", node.name(), &patch).await?;
        expect_served(&t, &services).await?;
    }
    Ok(())
}

async fn pool_type_changed(t: Trial) -> Result {
    let services = serve_both(&t).await?;
    for kind in ["nodeIP", "nodeIPConfiguration"] {
        t.set_provider_settings(&json!({POOL_TYPE: kind})).await?;
        expect_served(&t, &services).await?;
    }
    Ok(())
}

fn sharing_a_probe() -> Value {
    json!({"clusterServiceLoadBalancerHealthProbeMode": "shared"})
}

/// The probe must go with the last Service that has the policy Cluster, and come back.
async fn shared_probe(t: Trial, ports: &'static [Port]) -> Result {
    t.set_provider_settings(&sharing_a_probe()).await?;
    let service =
        Service::new("web", &t.any_backend("web").await?, Public).ports(ports.iter().copied());
    t.serve(&service).await?;
    t.serve(&service.clone().local()).await?;
    t.serve(&service).await.map(drop)
}

async fn shared_probe_switched_on(t: Trial) -> Result {
    let services = serve_both(&t).await?;
    t.set_provider_settings(&sharing_a_probe()).await?;
    expect_served(&t, &services).await
}

async fn tags(t: Trial) -> Result {
    t.set_provider_settings(&json!({"tags": "team=a, stage=test", "tagsMap": {"list=of": "b,c"}}))
        .await?;
    let service = Service::new("web", &t.any_backend("web").await?, Public)
        .annotation("azure-pip-tags", "Stage=own");
    t.apply_service(&service).await?;
    t.set_provider_settings(&json!({"tags": "team=b"})).await?;
    t.expect_wired(&service).await?;
    let group = t
        .resource(&security_group_of(&t, &service).await?)
        .await?
        .unwrap_or_default();
    ensure!(
        group.is("/tags/team", "b"),
        "the security group has the tags {}",
        group["tags"]
    );
    Ok(())
}

/// With a list of system tags, the provider removes every other tag that it was not given.
async fn system_tags(t: Trial) -> Result {
    t.set_provider_settings(&json!({"tags": "kept=a,dropped=b"}))
        .await?;
    let service = Service::new("web", &t.any_backend("web").await?, Public);
    t.apply_service(&service).await?;
    let (balancer, _) = front_of(&t, &service).await?;
    let group = t
        .resource(&security_group_of(&t, &service).await?)
        .await?
        .unwrap_or_default();
    let others = group["tags"]
        .as_object()
        .into_iter()
        .flatten()
        .map(|(name, _)| name.as_str());
    let kept = Vec::from_iter(others.filter(|name| *name != "dropped")).join(",");
    t.set_provider_settings(&json!({"tags": "new=c", "systemTags": kept}))
        .await?;
    t.expect_wired(&service).await?;
    let tags = t.resource(&balancer).await?.unwrap_or_default()["tags"].take();
    ensure!(
        tags == json!({"kept": "a", "new": "c"}),
        "the load balancer has the tags {tags}"
    );
    Ok(())
}

async fn balancers_elsewhere(t: Trial) -> Result {
    let group = t.create_resource_group("balancers").await?;
    t.set_provider_settings(&json!({"loadBalancerResourceGroup": group.group()}))
        .await?;
    serve_both(&t).await.map(drop)
}

/// Zones differ by subscription, and the provider needs them for the addresses that it makes.
async fn network_subscription(t: Trial) -> Result {
    let (other, before) = (
        t.other_subscription().await?,
        t.provider_calls().await?.len(),
    );
    t.set_provider_settings(&json!({"networkResourceSubscriptionID": other}))
        .await?;
    let asked = || async {
        let mut calls = t.provider_calls().await?.into_iter().skip(before);
        let zones = calls.find(|call| call.path().ends_with("/providers/Microsoft.Compute"));
        zones.ok_or_else(|| Error::new("it has not"))
    };
    let call = t
        .eventually("the provider to ask for the zones", asked)
        .await?;
    if !call.path().contains(&other) {
        let problem =
            "the provider asked for the zones of the machines' subscription, not of the network's";
        return Err(Error::new(problem).check("placement"));
    }
    Ok(())
}

async fn without_cache(t: Trial) -> Result {
    t.set_provider_settings(&json!({"disableAPICallCache": true}))
        .await?;
    let service = Service::new("web", &t.any_backend("web").await?, Public);
    t.serve(&service).await?;
    // Without a cache, reads are expected to repeat, so no resync may count them.
    t.set_provider_settings(&json!({"disableAPICallCache": null}))
        .await
}

async fn upgrade(t: Trial) -> Result {
    t.start_earlier_provider().await?;
    let services = serve_both(&t).await?;
    let mut before = Vec::new();
    for service in &services {
        before.push(t.expect_wired(service).await?);
    }
    t.upgrade_provider().await?;
    for (service, before) in services.iter().zip(before) {
        let now = t.expect_wired(service).await?;
        ensure!(
            now == before,
            "the upgrade moved a Service from {before:?} to {now:?}"
        );
    }
    expect_served(&t, &services).await
}
