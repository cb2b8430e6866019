//! What Cluster API and CAPZ do to a running cluster, and what its Services make of that.

use kubetrial_harness::Exposure::Public;
use kubetrial_harness::{Error, Need, Os, PoolKind, Result, Service, Spec, Trial, json};

use crate::pools::a_pool;

pub fn specs() -> Vec<Spec> {
    let disruption = [Need::ClusterApi, Need::Disruption];
    let specs = [
        Spec::new("capz::control_plane_grows_and_shrinks", control_plane),
        Spec::new("capz::roll_machine_pool", |t| roll(t, PoolKind::ScaleSet))
            .needs([Need::ScaleSet]),
        Spec::new("capz::roll_machine_deployment", |t| {
            roll(t, PoolKind::StandaloneVms)
        })
        .needs([Need::StandaloneVms]),
        Spec::new("capz::unhealthy_machine", unhealthy_machine).needs([Need::StandaloneVms]),
        Spec::new("capz::security_rules", security_rules),
    ];
    let class = Spec::new("capz::cluster_class", cluster_class);
    let specs = specs.into_iter().map(|spec| spec.needs(disruption));
    specs
        .chain([class.needs([Need::ClusterApi, Need::ClusterClass])])
        .collect()
}

/// Cluster API removes the oldest machine first, which is the one that started the cluster.
async fn control_plane(t: Trial) -> Result {
    let mut pools = t.topology().pools.into_iter();
    let pool = pools.find(|pool| pool.kind == PoolKind::ControlPlane);
    let pool = pool.ok_or_else(|| Error::skip("needs a control plane of machines"))?;
    let service = Service::new("web", &t.any_backend("web").await?, Public);
    t.serve(&service).await?;
    for replicas in [3, 1] {
        t.scale(&pool.name, replicas).await?;
        expect_in_order(&t, &service).await?;
    }
    t.delete_service(&service).await
}

/// Back a patch and forward again, so that the second roll is an upgrade and ends where it began.
async fn roll(t: Trial, kind: PoolKind) -> Result {
    let pool = a_pool(&t, |pool| pool.kind == kind)?;
    let service = durable_service(&t, pool.os).await?;
    for release in [t.other_release(&pool.name)?, t.release_of(&pool.name)?] {
        t.while_reachable(&service, t.roll(&pool.name, &release))
            .await?;
        expect_in_order(&t, &service).await?;
    }
    t.delete_service(&service).await
}

async fn unhealthy_machine(t: Trial) -> Result {
    let pool = a_pool(&t, |pool| pool.kind == PoolKind::StandaloneVms)?;
    let service = durable_service(&t, pool.os).await?;
    t.while_reachable(&service, t.replace_unhealthy(&pool.name))
        .await?;
    expect_in_order(&t, &service).await?;
    t.delete_service(&service).await
}

/// CAPZ writes the whole security group, in which the provider has its rules too.
async fn security_rules(t: Trial) -> Result {
    let service = Service::new("web", &t.any_backend("web").await?, Public);
    t.serve(&service).await?;
    let rule = json!({
        "name": t.namespace(), "description": "A rule of CAPZ's own", "priority": 3999,
        "action": "Deny", "direction": "Inbound", "protocol": "Tcp",
        "source": "*", "sourcePorts": "*", "destination": "*", "destinationPorts": "9",
    });
    for rules in [&[rule][..], &[]] {
        t.set_capz_security_rules(rules).await?;
        t.expect_wired(&service).await?;
        t.expect_reachable(&service).await?;
    }
    t.delete_service(&service).await
}

/// Provisioning is the test. This shows that what came of the class is a working cluster.
async fn cluster_class(t: Trial) -> Result {
    let service = Service::new("web", &t.any_backend("web").await?, Public);
    t.serve(&service).await?;
    expect_in_order(&t, &service).await?;
    t.delete_service(&service).await
}

/// A public Service with two pods, of which a drain may take only one at a time.
async fn durable_service(t: &Trial, os: Os) -> Result<Service> {
    let service = Service::new("web", &t.backend("web", os).await?, Public);
    t.patch(
        "apps/v1",
        "Deployment",
        "web",
        &json!({"spec": {"replicas": 2}}),
    )
    .await?;
    t.apply(&json!({
        "apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "web"},
        "spec": {"minAvailable": 1, "selector": {"matchLabels": {"app": "web"}}},
    }))
    .await?;
    t.serve(&service).await?;
    Ok(service)
}

async fn expect_in_order(t: &Trial, service: &Service) -> Result {
    t.expect_nodes_match().await?;
    t.expect_pools_match(service).await?;
    t.expect_reachable(service).await
}
