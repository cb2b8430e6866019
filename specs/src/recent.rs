//! What the specs for today's out-of-tree provider share.

use kubetrial_harness::{
    ArmId, Error, Family, JsonExt, Need, Result, Service, Spec, Trial, Value, ensure,
};

use crate::first_address;

pub const EXCLUDE: &str = "node.kubernetes.io/exclude-from-external-load-balancers";
pub const IPV4: Need = Need::Family(Family::V4);

/// A spec that was checked against the out-of-tree provider from v1.34 on, for one cluster of a run.
pub fn spec<F: Future<Output = Result> + Send + 'static>(
    name: impl Into<String>,
    body: impl Fn(Trial) -> F + Send + Sync + 'static,
) -> Spec {
    let spec = Spec::new(name, body).on_one_flavor();
    spec.needs([Need::ProviderSince(34), IPV4])
}

/// The same, for one that changes how the provider runs or what its calls meet.
pub fn controlling<F: Future<Output = Result> + Send + 'static>(
    name: impl Into<String>,
    body: impl Fn(Trial) -> F + Send + Sync + 'static,
) -> Spec {
    spec(name, body).needs([Need::ProviderControl])
}

/// The Nodes that are no part of the control plane.
pub async fn workers(t: &Trial) -> Result<Vec<Value>> {
    let mut nodes = t.list("v1", "Node").await?;
    let role = "/metadata/labels/node-role.kubernetes.io~1control-plane";
    nodes.retain(|node| node.text(role).is_none());
    Ok(nodes)
}

/// A worker on which none of the spec's backends runs.
pub async fn idle_worker(t: &Trial) -> Result<Value> {
    let mut pods = t.list("v1", "Pod").await?;
    pods.retain(|pod| pod.text("/metadata/labels/app").is_some());
    let is_idle = |node: &Value| {
        pods.iter()
            .all(|pod| !pod.is("/spec/nodeName", node.name()))
    };
    let idle = workers(t).await?.into_iter().find(is_idle);
    idle.ok_or_else(|| Error::skip("needs a second worker"))
}

pub fn machine_of(node: &Value) -> Result<ArmId> {
    let machine = node
        .text("/spec/providerID")
        .and_then(ArmId::from_provider_id);
    machine.ok_or_else(|| Error::new(format!("Node {} names no machine", node.name())))
}

/// The first worker's scale set.
pub async fn scale_set(t: &Trial) -> Result<ArmId> {
    let workers = workers(t).await?;
    let found = workers
        .iter()
        .find_map(|node| machine_of(node).ok()?.parent());
    found.ok_or_else(|| Error::skip("needs a worker in a scale set"))
}

/// The load balancer of a Service, and its public IP if it has one.
pub async fn front_of(t: &Trial, service: &Service) -> Result<(ArmId, Option<ArmId>)> {
    let address = first_address(&t.expect_wired(service).await?)?;
    let arm = t.arm().await?;
    let frontend = arm.frontend_at(address);
    let ids = frontend.and_then(|frontend| {
        let ip = frontend.public_ip.and_then(|ip| ip.arm_id("/id"));
        Some((frontend.balancer.arm_id("/id")?, ip))
    });
    ids.ok_or_else(|| Error::new("the Service's frontend is gone"))
}

pub async fn public_ip_of(t: &Trial, service: &Service) -> Result<ArmId> {
    let (_, ip) = front_of(t, service).await?;
    ip.ok_or_else(|| Error::new("the Service has no public IP"))
}

/// The security group whose rules name the Service's address.
pub async fn security_group_of(t: &Trial, service: &Service) -> Result<ArmId> {
    let address = format!("\"{}\"", first_address(&t.expect_wired(service).await?)?);
    let arm = t.arm().await?;
    let mut groups = arm.of_kind("networkSecurityGroups");
    let found = groups.find(|group| group.to_string().contains(&address));
    let id = found.and_then(|group| group.arm_id("/id"));
    id.ok_or_else(|| Error::new(format!("no security group names {address}")))
}

/// Fails if the provider has complained of a Service that it should take as it is.
pub fn expect_no_warning(t: &Trial, service: &Service, reason: &str) -> Result {
    let warnings = t.warnings_of(service);
    let found = warnings.iter().find(|warning| warning.starts_with(reason));
    ensure!(
        found.is_none(),
        "the provider warned: {}",
        found.map_or("", |it| it)
    );
    Ok(())
}
