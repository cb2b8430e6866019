//! Pools change size, and backend pools follow their Nodes.

use kubetrial_harness::Exposure::{Internal, Public};
use kubetrial_harness::{
    Error, Family, JsonExt, Need, Pool, PoolKind, Result, Service, Spec, Trial, Value, ensure, json,
};

const EXCLUDE: &str = "node.kubernetes.io/exclude-from-external-load-balancers";
/// How many chances `pools::settle` gives CAPZ to make a pass without a write.
const PASSES: usize = 3;

pub fn specs() -> Vec<Spec> {
    let with_internal_services = [Need::ScaleSet, Need::Family(Family::V4), Need::Disruption];
    vec![
        Spec::new("pools::settle", settle).needs([Need::ScaleSet, Need::Alone]),
        Spec::new("pools::scale_out_and_in", scale_out_and_in).needs([Need::Disruption]),
        Spec::new("pools::scale_to_zero", scale_to_zero).needs(with_internal_services),
        Spec::new("pools::autoscaled_capacity", autoscaled_capacity).needs(with_internal_services),
        Spec::new("pools::excluded_node", excluded_node).needs([Need::Disruption]),
        Spec::new("pools::deleted_node", deleted_node).needs([Need::Disruption]),
    ]
}

/// A last write after a scale set is ready is normal; one on every pass is not.
async fn settle(t: Trial) -> Result {
    let topology = t.topology();
    let pools = Vec::from_iter(
        topology
            .workers()
            .filter(|pool| pool.kind == PoolKind::ScaleSet),
    );
    let all_present = || async {
        let found = t.arm().await?.of_kind("virtualMachineScaleSets").count();
        ensure!(
            found >= pools.len(),
            "ARM shows {found} scale sets for {} pools",
            pools.len()
        );
        Ok(())
    };
    let all_succeeded = || async {
        for scale_set in t.arm().await?.of_kind("virtualMachineScaleSets") {
            let state = &scale_set["properties"]["provisioningState"];
            ensure!(
                state == "Succeeded",
                "scale set {} is {state}",
                scale_set.name()
            );
        }
        Ok(())
    };
    let unsettled = |error: Error| error.check("scale-set-settles");
    let mut rewritten = Vec::new();
    for _ in 0..PASSES {
        let pass = async {
            // CAPZ makes a pass only every ten minutes, unless something changes.
            for pool in &pools {
                t.resync_pool(&pool.name).await?;
            }
            t.throughout("a scale set for each pool", None, all_present)
                .await
        };
        rewritten = t.writes_during(pass).await?;
        rewritten.retain(|id| id.kind().starts_with("virtualmachinescalesets"));
        if rewritten.is_empty() {
            let settled = t.eventually("the scale sets to be Succeeded", all_succeeded);
            return settled.await.map_err(unsettled);
        }
    }
    let names = rewritten
        .iter()
        .map(|id| format!("scale set {}", id.parent().as_ref().unwrap_or(id).name()));
    Err(unsettled(Error::new(format!(
        "each of {PASSES} passes with nothing to change wrote a scale set; the last rewrote {}",
        Vec::from_iter(names).join(", ")
    ))))
}

async fn scale_out_and_in(t: Trial) -> Result {
    let pool = a_pool(&t, |_| true)?;
    let service = Service::new("web", &t.any_backend("web").await?, Public);
    t.serve(&service).await?;
    t.scale(&pool.name, pool.replicas + 1).await?;
    t.expect_pools_match(&service).await?;
    t.expect_reachable(&service).await?;
    t.scale(&pool.name, pool.replicas).await?;
    t.expect_pools_match(&service).await?;
    t.expect_reachable(&service).await?;
    t.delete_service(&service).await
}

/// An empty scale set still refers to the pools, though no member leads the provider to it.
async fn scale_to_zero(t: Trial) -> Result {
    let pool = a_pool(&t, |pool| pool.kind == PoolKind::ScaleSet)?;
    let service = Service::new("web", &t.any_backend("web").await?, Internal);
    t.serve(&service).await?;
    t.scale(&pool.name, 0).await?;
    t.delete_service(&service).await
}

/// The provider writes a scale set that it has cached, just after an autoscaler has grown it.
async fn autoscaled_capacity(t: Trial) -> Result {
    let pool = a_pool(&t, |pool| pool.kind == PoolKind::ScaleSet)?;
    let backend = t.any_backend("web").await?;
    let (public, internal) = (
        Service::new("public", &backend, Public),
        Service::new("internal", &backend, Internal),
    );
    t.apply_service(&public).await?;
    t.resync(&public).await?;
    let capacity = || async {
        let arm = t.arm().await?;
        let scale_sets = arm.of_kind("virtualMachineScaleSets");
        let total: i64 = scale_sets
            .filter_map(|set| set.number("/sku/capacity"))
            .sum();
        Result::<i64>::Ok(total)
    };
    let wanted = capacity().await? + 1;
    t.autoscale(&pool.name, pool.replicas + 1).await?;
    t.apply_service(&internal).await?;
    let now = capacity().await?;
    if now != wanted {
        return Err(Error::new(format!(
            "the capacity was raised to {wanted}, and creating a Service set it back to {now}"
        ))
        .check("foreign-change"));
    }
    t.expect_reachable(&internal).await?;
    // A Node that joins while a Service is deleted makes the in-tree provider create its load
    // balancer again. The instance may have an expired join token, so its Node need not come.
    let joined = || async {
        let (nodes, wanted) = (t.list("v1", "Node").await?.len(), t.topology().machines());
        ensure!(
            nodes >= wanted as usize,
            "there are {nodes} of {wanted} Nodes"
        );
        Ok(())
    };
    if t.eventually("the new instance's Node", joined)
        .await
        .is_ok()
    {
        t.expect_pools_match(&public).await?;
        t.expect_pools_match(&internal).await?;
    }
    Ok(())
}

async fn excluded_node(t: Trial) -> Result {
    let (service, node) = service_and_spare_node(&t).await?;
    let label = |value: Value| json!({"metadata": {"labels": {EXCLUDE: value}}});
    t.patch("v1", "Node", &node, &label("true".into())).await?;
    t.expect_pools_match(&service).await?;
    t.expect_reachable(&service).await?;
    t.patch("v1", "Node", &node, &label(Value::Null)).await?;
    t.expect_pools_match(&service).await?;
    t.delete_service(&service).await
}

/// The machine stays, so only the provider can take it out of the pool.
async fn deleted_node(t: Trial) -> Result {
    let (service, node) = service_and_spare_node(&t).await?;
    t.delete("v1", "Node", &node).await?;
    t.expect_pools_match(&service).await?;
    t.expect_reachable(&service).await?;
    t.delete_service(&service).await
}

/// A public Service that answers, and a worker that its backend does not need.
async fn service_and_spare_node(t: &Trial) -> Result<(Service, String)> {
    let service = Service::new("web", &t.any_backend("web").await?, Public);
    t.serve(&service).await?;
    let (pods, nodes) = (t.list("v1", "Pod").await?, t.list("v1", "Node").await?);
    let serves = |node: &Value| {
        pods.iter().any(|pod| {
            pod.is("/metadata/labels/app", "web") && pod.is("/spec/nodeName", node.name())
        })
    };
    let is_worker = |node: &Value| {
        node["metadata"]["labels"]
            .as_object()
            .is_some_and(|labels| {
                !labels.keys().any(|label| {
                    label == EXCLUDE
                        || label.ends_with("/control-plane")
                        || label.ends_with("/master")
                })
            })
    };
    let spare = nodes
        .iter()
        .find(|node| is_worker(node) && !serves(node))
        .ok_or_else(|| Error::skip("needs two workers"))?;
    Ok((service, spare.name().to_owned()))
}

pub fn a_pool(t: &Trial, suits: impl Fn(&Pool) -> bool) -> Result<Pool> {
    t.topology()
        .workers()
        .find(|pool| suits(pool))
        .cloned()
        .ok_or_else(|| Error::skip("needs a pool of workers"))
}
