//! The pool that a Service with the policy Local has to itself, which follows its endpoints.

use std::time::Duration;

use kubetrial_harness::Exposure::Public;
use kubetrial_harness::{ArmFault, JsonExt, Result, Service, Spec, Trial, Value, json};

use super::{SECOND, configure, on};
use crate::recent::{controlling, idle_worker};

/// Two turns of the provider's pool updater, and a little more.
const TWO_TURNS: Duration = Duration::from_millis(2500);

pub fn specs() -> Vec<Spec> {
    vec![
        controlling("several::local_and_back", local_and_back),
        controlling("several::local_starts_empty", starts_empty),
        controlling("several::local_two_slices", two_slices),
        controlling("several::local_two_pods_on_a_node", two_pods_on_a_node),
        controlling("several::local_similar_names", similar_names),
        controlling("several::local_update_during_sync", update_during_sync),
    ]
}

/// A Local Service called `web` on the first load balancer, whose name comes with it.
async fn local_service(t: &Trial) -> Result<(Service, String)> {
    let main = configure(t, |_, _| ()).await?;
    let service = Service::new("web", &t.any_backend("web").await?, Public).local();
    Ok((on(service, &main), main))
}

/// Writes a further EndpointSlice for the Service `web`, with `count` endpoints on `node`.
pub async fn write_slice(t: &Trial, node: &Value, count: u8) -> Result {
    let endpoint =
        |index| json!({"addresses": [format!("192.0.2.{index}")], "nodeName": node.name()});
    let labels = json!({"kubernetes.io/service-name": "web", "endpointslice.kubernetes.io/managed-by": "kubetrial"});
    t.apply(&json!({
        "apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice",
        "metadata": {"name": "more", "labels": labels},
        "addressType": "IPv4", "endpoints": Value::from_iter((1..=count).map(endpoint)),
    }))
    .await
    .map(drop)
}

async fn local_and_back(t: Trial) -> Result {
    let (service, _) = local_service(&t).await?;
    let cluster = (service.clone()).spec(&json!({"externalTrafficPolicy": "Cluster"}));
    for shape in [service.clone(), cluster, on(service, SECOND)] {
        t.serve(&shape).await?;
        t.expect_pools_match(&shape).await?;
    }
    Ok(())
}

async fn starts_empty(t: Trial) -> Result {
    let (service, _) = local_service(&t).await?;
    let replicas = async |count: u32| {
        t.patch(
            "apps/v1",
            "Deployment",
            "web",
            &json!({"spec": {"replicas": count}}),
        )
        .await
    };
    replicas(0).await?;
    let gone = || async {
        kubetrial_harness::ensure!(t.list("v1", "Pod").await?.is_empty(), "it is still there");
        Ok(())
    };
    t.eventually("the backend's pod to go", gone).await?;
    t.apply_service(&service).await?;
    replicas(1).await?;
    t.expect_reachable(&service).await?;
    t.expect_wired(&service).await.map(drop)
}

async fn two_slices(t: Trial) -> Result {
    let (service, _) = local_service(&t).await?;
    write_slice(&t, &idle_worker(&t).await?, 1).await?;
    t.apply_service(&service).await?;
    t.expect_pools_match(&service).await
}

async fn two_pods_on_a_node(t: Trial) -> Result {
    let ((service, _), node) = (local_service(&t).await?, idle_worker(&t).await?);
    write_slice(&t, &node, 0).await?;
    t.apply_service(&service).await?;
    for count in [2, 0] {
        write_slice(&t, &node, count).await?;
        t.expect_pools_match(&service).await?;
    }
    Ok(())
}

/// One pool's name begins with the other's.
async fn similar_names(t: Trial) -> Result {
    let (service, main) = local_service(&t).await?;
    let longer = on(
        Service::new("web-2", &t.any_backend("other").await?, Public).local(),
        &main,
    );
    t.apply_service(&longer).await?;
    t.apply_service(&service).await?;
    t.delete_service(&service).await?;
    t.expect_wired(&longer).await?;
    t.expect_reachable(&longer).await
}

/// The endpoints change while another Service's sync has read the load balancer and not yet written it.
async fn update_during_sync(t: Trial) -> Result {
    let ((service, main), node) = (local_service(&t).await?, idle_worker(&t).await?);
    write_slice(&t, &node, 0).await?;
    t.apply_service(&service).await?;
    let other = on(
        Service::new("other", &t.any_backend("other").await?, Public),
        &main,
    );
    let held = t
        .inject(&ArmFault::on("PUT", "publicIPAddresses/*"))
        .await?;
    t.submit_service(&other).await?;
    t.await_hit(&held).await?;
    write_slice(&t, &node, 1).await?;
    t.pause(TWO_TURNS).await;
    t.lift(&held).await?;
    t.expect_wired(&other).await?;
    t.expect_pools_match(&service).await
}
