//! Pods that have no overlay network are reached through the provider's routes.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::time::Duration;

use ipnet::IpNet;
use kubetrial_harness::{
    ArmId, Error, Family, JsonExt, Need, Result, Spec, Trial, Value, ensure, json,
};

use crate::recent::controlling;

/// The provider writes routes every 30 s, and tries again after a failure.
const PATIENCE: Duration = Duration::from_secs(180);

pub fn specs() -> Vec<Spec> {
    let has_routes = Need::Family(Family::V6);
    vec![
        Spec::new("routes::pod_ranges", pod_ranges).needs([has_routes]),
        controlling("routes::mended", mended).needs([has_routes, Need::Disruption]),
    ]
}

async fn route_tables(t: &Trial) -> Result<BTreeSet<ArmId>> {
    let arm = t.arm().await?;
    let subnets = (arm.ip_configurations().iter()).filter_map(|ip| arm.get(ip.subnet.as_ref()?));
    let tables = subnets.filter_map(|subnet| subnet.arm_id("/properties/routeTable/id"));
    Ok(tables.collect())
}

/// Each route now bears the name of a Node that is gone. The provider must replace them all.
async fn mended(t: Trial) -> Result {
    const GONE: &str = "gone-";
    pod_ranges(t.clone()).await?;
    let rename = |table: &mut Value| {
        let routes = table["properties"]["routes"].as_array_mut();
        for route in routes.into_iter().flatten() {
            let (name, properties) = (route.name(), &route["properties"]);
            *route = json!({"name": format!("{GONE}{name}"), "properties": properties});
        }
    };
    let tables = route_tables(&t).await?;
    for id in &tables {
        t.change_resource(id, rename).await?;
    }
    t.restart_provider().await?;
    let removed = || async {
        for id in &tables {
            let table = t.resource(id).await?.unwrap_or_default();
            for route in table.items("/properties/routes") {
                ensure!(!route.name().starts_with(GONE), "{} is left", route.name());
            }
        }
        Ok(())
    };
    let removed = t.eventually_within("the routes of gone Nodes to go", PATIENCE, removed);
    removed.await.map_err(|error| error.check("node-routes"))?;
    pod_ranges(t).await
}

/// Each pod range of each Node has a route, to that Node's address of the same family.
async fn pod_ranges(t: Trial) -> Result {
    let tables = route_tables(&t).await?;
    let mut nodes = t.list("v1", "Node").await?;
    nodes.retain(|node| !node.items("/spec/podCIDRs").is_empty());
    if tables.is_empty() || nodes.is_empty() {
        return Err(Error::skip(
            "needs a route table, and Nodes with pod ranges",
        ));
    }
    let routed = || async {
        let mut routes = Vec::new();
        for id in &tables {
            let table = t.resource(id).await?.unwrap_or_default();
            routes.extend_from_slice(table.items("/properties/routes"));
        }
        for node in &nodes {
            let name = node.name();
            let addresses: Vec<IpAddr> = (node.items("/status/addresses").iter())
                .filter_map(|entry| entry.text("/address")?.parse().ok())
                .collect();
            for range in node.texts("/spec/podCIDRs") {
                let range: IpNet = range.parse()?;
                let route = routes.iter().find(|route| {
                    let prefix = route.text("/properties/addressPrefix");
                    prefix.is_some_and(|prefix| prefix.parse() == Ok(range))
                });
                let route = route
                    .ok_or_else(|| Error::new(format!("{range} of Node {name} has no route")))?;
                let hop = route.text("/properties/nextHopIpAddress").unwrap_or("none");
                let is_own = |hop: IpAddr| {
                    addresses.contains(&hop) && Family::of(hop) == Family::of(range.addr())
                };
                ensure!(
                    hop.parse().is_ok_and(is_own),
                    "the route to {range} has the next hop {hop}, and its Node {name} has {addresses:?}"
                );
            }
        }
        Ok(())
    };
    t.eventually_within("a route to each Node's pod ranges", PATIENCE, routed)
        .await
        .map_err(|error| error.check("node-routes"))
}
