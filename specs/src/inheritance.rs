//! What is in ARM from before: an older provider's work, and people's changes.

use kubetrial_harness::Exposure::{Internal, Public};
use kubetrial_harness::{JsonExt, Need, Result, Service, Spec, Trial, Value, json};

use crate::bystanders::users_balancer;
use crate::first_address;
use crate::recent::{controlling, front_of, public_ip_of, security_group_of, spec};

pub fn specs() -> Vec<Spec> {
    let by_hand = |name: &str, lists: &'static [&str]| {
        controlling(format!("before::{name}_removed"), move |t| {
            removed_from_balancer(t, lists)
        })
    };
    let meddling = [
        controlling("before::old_address_tags", old_address_tags),
        controlling("before::old_security_rule", old_security_rule),
        controlling("before::security_rule_removed", security_rule_removed),
        by_hand("rule", &["loadBalancingRules"]),
        by_hand("rule_and_probe", &["loadBalancingRules", "probes"]),
    ];
    let mut specs = Vec::from(meddling.map(|spec| spec.needs([Need::Disruption])));
    specs.push(spec("before::users_balancers", users_balancers).needs([Need::Alone]));
    specs
}

async fn served(t: &Trial) -> Result<Service> {
    let service = Service::new("web", &t.any_backend("web").await?, Public);
    t.apply_service(&service).await?;
    Ok(service)
}

/// After a restart, which empties its caches, the provider must put the Service right and later delete all of it.
async fn expect_taken_over(t: &Trial, service: &Service) -> Result {
    t.restart_provider().await?;
    t.expect_wired(service).await?;
    t.expect_reachable(service).await?;
    t.delete_service(service).await
}

/// Releases up to 1.22 named an address's Service and cluster in other tags.
async fn old_address_tags(t: Trial) -> Result {
    let service = served(&t).await?;
    let tags = json!({"service": format!("{}/web", t.namespace()), "kubernetes-cluster-name": t.topology().name});
    let ip = public_ip_of(&t, &service).await?;
    t.change_resource(&ip, |ip| ip["tags"] = tags.clone())
        .await?;
    expect_taken_over(&t, &service).await
}

/// Releases up to 1.28 gave each Service rules of its own, named after its frontend.
async fn old_security_rule(t: Trial) -> Result {
    let service = served(&t).await?;
    let (address, arm) = (
        first_address(&t.expect_wired(&service).await?)?,
        t.arm().await?,
    );
    let frontend = arm.frontend_at(address).map(|it| it.configuration.name());
    let old = json!({"name": format!("{}-TCP-80-Internet", frontend.unwrap_or_default()), "properties": {
        "priority": 500, "direction": "Inbound", "access": "Allow", "protocol": "Tcp", "sourcePortRange": "*",
        "sourceAddressPrefix": "Internet", "destinationAddressPrefix": address, "destinationPortRange": "80",
    }});
    replace_security_rules(&t, &service, Some(old)).await?;
    expect_taken_over(&t, &service).await
}

async fn security_rule_removed(t: Trial) -> Result {
    let service = served(&t).await?;
    replace_security_rules(&t, &service, None).await?;
    expect_taken_over(&t, &service).await
}

async fn replace_security_rules(t: &Trial, service: &Service, by: Option<Value>) -> Result {
    let edit = |group: &mut Value| {
        if let Some(Value::Array(rules)) = group.pointer_mut("/properties/securityRules") {
            rules.retain(|rule| !rule.name().starts_with("k8s-azure-lb_"));
            rules.extend(by.clone());
        }
    };
    t.change_resource(&security_group_of(t, service).await?, edit)
        .await
        .map(drop)
}

async fn removed_from_balancer(t: Trial, lists: &[&str]) -> Result {
    let service = served(&t).await?;
    let (balancer, _) = front_of(&t, &service).await?;
    let edit = |balancer: &mut Value| {
        lists
            .iter()
            .for_each(|list| balancer["properties"][list] = json!([]));
    };
    t.change_resource(&balancer, edit).await?;
    expect_taken_over(&t, &service).await
}

/// Their names begin as the provider's do, and one is internal and has no frontend at all.
async fn users_balancers(t: Trial) -> Result {
    let cluster = t.topology().name;
    users_balancer(&t, &format!("{cluster}-mine")).await?;
    let bare = t.resource_id(&format!(
        "Microsoft.Network/loadBalancers/{cluster}-mine-internal"
    ))?;
    let pools = json!({"backendAddressPools": [{"name": cluster}]});
    t.create_resource(
        &bare,
        &json!({"sku": {"name": "Standard"}, "properties": pools}),
    )
    .await?;
    let backend = t.any_backend("web").await?;
    t.serve(&Service::new("public", &backend, Public)).await?;
    t.serve(&Service::new("internal", &backend, Internal))
        .await
        .map(drop)
}
