//! The provider meets a fault, or a second change, at a chosen moment.

use std::time::Duration;

use kubetrial_harness::Exposure::{Internal, Public};
use kubetrial_harness::Port::Tcp;
use kubetrial_harness::{ArmFault, JsonExt, Need, Result, Service, Spec, Trial, json};

use crate::recent::{EXCLUDE, controlling, idle_worker};
use crate::several::write_slice;

const BALANCER: &str = "loadBalancers/*";
const ADDRESS: &str = "publicIPAddresses/*";
const INSTANCE: &str = "virtualMachineScaleSets/*/virtualMachines/*";

pub fn specs() -> Vec<Spec> {
    let put = |resource| ArmFault::on("PUT", resource);
    let failed = |resource| put(resource).leave_failed("InternalServerError");
    let once = |name: &str, fault: ArmFault| {
        controlling(format!("fault::{name}"), move |t| {
            recovers(t, fault.clone())
        })
    };
    vec![
        once("hung_call", put(BALANCER)),
        once("stalled_answer", put(BALANCER).stall_answer()),
        once("failed_balancer", failed(BALANCER)),
        once("failed_address", failed(ADDRESS)),
        once("failed_security_group", failed("networkSecurityGroups/*")),
        once(
            "preempted_instance",
            put(INSTANCE).refuse(409, "OperationPreempted"),
        )
        .needs([Need::ScaleSet]),
        controlling("fault::address_never_made", address_never_made),
        controlling("fault::lagging_reads", lagging_reads),
        controlling("fault::broken_watches", broken_watches),
        controlling("race::deleted_while_made", deleted_while_made),
        controlling("race::changed_while_made", changed_while_made),
        controlling("race::gone_before_node_sync", gone_before_node_sync).needs([Need::Disruption]),
    ]
}

/// One call goes wrong, and the provider must get over that by itself.
async fn recovers(t: Trial, fault: ArmFault) -> Result {
    let service = Service::new("web", &t.any_backend("web").await?, Public);
    let fault = t.inject(&fault).await?;
    t.serve(&service).await?;
    t.await_hit(&fault).await?;
    t.lift(&fault).await
}

/// The public IP exists, Failed and without an address, when its Service is deleted.
async fn address_never_made(t: Trial) -> Result {
    let service = Service::new("web", &t.any_backend("web").await?, Public);
    let failing = ArmFault::on("PUT", ADDRESS).leave_failed("InternalServerError");
    t.inject(&failing.every_time()).await?;
    t.expect_refused(&service).await?;
    t.delete_service(&service).await
}

/// For a while, the provider does not see the address that it has just made.
async fn lagging_reads(t: Trial) -> Result {
    let service = Service::new("web", &t.any_backend("web").await?, Public);
    let lag = t
        .inject(&ArmFault::on("GET", "publicIPAddresses*").lag().every_time())
        .await?;
    t.submit_service(&service).await?;
    t.await_hit(&lag).await?;
    t.pause(Duration::from_secs(1)).await;
    t.lift(&lag).await?;
    t.expect_wired(&service).await?;
    t.expect_reachable(&service).await
}

/// Objects go and change unseen, so the provider learns of that only from a new list.
async fn broken_watches(t: Trial) -> Result {
    let service = Service::new("web", &t.any_backend("web").await?, Public);
    write_slice(&t, &idle_worker(&t).await?, 0).await?;
    t.apply_service(&service).await?;
    t.cut_off_provider().await?;
    t.delete("discovery.k8s.io/v1", "EndpointSlice", "more")
        .await?;
    let service = service.ports([Tcp(443)]);
    t.submit_service(&service).await?;
    t.pause(Duration::from_secs(1)).await;
    t.reconnect_provider().await?;
    t.expect_wired(&service).await?;
    // Each watch backs off by itself, and the others may be later than that of Services.
    t.pause(Duration::from_secs(5)).await;
    t.expect_reachable(&service).await
}

async fn deleted_while_made(t: Trial) -> Result {
    let service = Service::new("web", &t.any_backend("web").await?, Public);
    let slow = t
        .inject(&ArmFault::on("PUT", BALANCER).delay(Duration::from_secs(2)))
        .await?;
    t.submit_service(&service).await?;
    t.await_hit(&slow).await?;
    t.delete_service(&service).await
}

async fn changed_while_made(t: Trial) -> Result {
    let service = Service::new("web", &t.any_backend("web").await?, Internal);
    let held = t.inject(&ArmFault::on("PUT", BALANCER)).await?;
    t.submit_service(&service).await?;
    t.await_hit(&held).await?;
    let service = service.exposure(Public).ports([Tcp(443)]);
    t.submit_service(&service).await?;
    t.lift(&held).await?;
    t.expect_wired(&service).await?;
    t.expect_reachable(&service).await
}

/// A sync of the Nodes has listed a Service, and waits its turn while that is deleted and forced out.
async fn gone_before_node_sync(t: Trial) -> Result {
    let backend = t.any_backend("web").await?;
    let [lasting, doomed] = ["lasting", "doomed"].map(|name| Service::new(name, &backend, Public));
    t.apply_service(&lasting).await?;
    t.apply_service(&doomed).await?;
    let held = t.inject(&ArmFault::on("PUT", BALANCER)).await?;
    let meanwhile = async {
        t.await_hit(&held).await?;
        let exclusion = json!({"metadata": {"labels": {EXCLUDE: "true"}}});
        t.patch("v1", "Node", idle_worker(&t).await?.name(), &exclusion)
            .await?;
        t.pause(Duration::from_secs(1)).await;
        t.patch(
            "v1",
            "Service",
            "doomed",
            &json!({"metadata": {"finalizers": null}}),
        )
        .await?;
        t.pause(Duration::from_millis(300)).await;
        t.lift(&held).await
    };
    futures::try_join!(t.delete_service(&doomed), meanwhile)?;
    t.expect_pools_match(&lasting).await?;
    // The deleted Service's turn may come second, and the restart that ends a spec must not take it away.
    t.resync(&lasting).await?;
    t.pause(Duration::from_secs(1)).await;
    Ok(())
}
