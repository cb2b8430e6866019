//! Nodes agree with the machines behind them.

use std::net::IpAddr;
use std::time::Duration;

use kubetrial_harness::{
    ArmId, Error, Family, JsonExt, Need, Result, Spec, Trial, Value, ensure, json,
};

const REGION: &str = "topology.kubernetes.io/region";
const ZONE: &str = "topology.kubernetes.io/zone";
const SIZE: &str = "node.kubernetes.io/instance-type";
const EXCLUDE: &str = "node.kubernetes.io/exclude-from-external-load-balancers";

pub fn specs() -> Vec<Spec> {
    vec![
        Spec::new("nodes::address_families", address_families),
        Spec::new("nodes::labels", labels),
        Spec::new("nodes::match_instances", |t| async move {
            t.expect_nodes_match().await
        }),
        Spec::new("nodes::provider_ids", provider_ids),
        Spec::new("nodes::without_machine", without_machine).needs([Need::Disruption]),
    ]
}

/// Every Node has an address of each of the cluster's families, in Kubernetes and on its NIC.
async fn address_families(t: Trial) -> Result {
    let addressed = || async {
        let arm = t.arm().await?;
        for node in t.list("v1", "Node").await? {
            let (name, machine) = (node.name(), machine_of(&node));
            let reported: Vec<IpAddr> = node
                .items("/status/addresses")
                .iter()
                .filter_map(|entry| entry.text("/address")?.parse().ok())
                .collect();
            for family in t.topology().families {
                let mut on_nic = arm
                    .ip_configurations()
                    .iter()
                    .filter(|ip| ip.family == family && ip.machine == machine)
                    .peekable();
                ensure!(
                    on_nic.peek().is_some(),
                    "the NIC of Node {name} has no {family} ipConfiguration"
                );
                ensure!(
                    reported
                        .iter()
                        .any(|address| Family::of(*address) == family),
                    "Node {name} has no {family} address, only {reported:?}"
                );
                ensure!(
                    on_nic.any(|ip| ip
                        .address
                        .is_some_and(|address| reported.contains(&address))),
                    "no {family} address of Node {name} is on its NIC"
                );
            }
        }
        Ok(())
    };
    t.eventually("every Node to have an address of each family", addressed)
        .await
        .map_err(|error| error.check("node-address-family"))
}

async fn provider_ids(t: Trial) -> Result {
    let resolving = || async {
        for node in t.list("v1", "Node").await? {
            let name = node.name();
            let id = machine_of(&node).ok_or_else(|| {
                Error::new(format!(
                    "Node {name} has the providerID {}",
                    node["spec"]["providerID"]
                ))
            })?;
            let machine = t.resource(&id).await?.ok_or_else(|| {
                Error::new(format!(
                    "the providerID of Node {name} names {id}, which does not exist"
                ))
            })?;
            ensure!(
                machine.is("/properties/osProfile/computerName", name),
                "the providerID of Node {name} names another computer, {id}"
            );
        }
        Ok(())
    };
    t.eventually("every providerID to resolve in ARM", resolving)
        .await
        .map_err(|error| error.check("provider-id"))
}

/// A Node's labels tell its machine's region, zone and size.
async fn labels(t: Trial) -> Result {
    let labelled = || async {
        let arm = t.arm().await?;
        for node in t.list("v1", "Node").await? {
            let name = node.name();
            let machine = machine_of(&node).and_then(|id| arm.get(&id));
            let machine =
                machine.ok_or_else(|| Error::new(format!("Node {name} has no machine in ARM")))?;
            let region = machine.text("/location").unwrap_or_default();
            let size = (machine.text("/properties/hardwareProfile/vmSize"))
                .or(machine.text("/sku/name"))
                .unwrap_or_default();
            let label = |key: &str| node["metadata"]["labels"][key].as_str().unwrap_or("absent");
            let zone = machine
                .text("/zones/0")
                .map(|zone| format!("{region}-{zone}"));
            // Outside a zone, the label holds the number of the fault domain.
            let domain = label(ZONE).parse::<u8>().map(|number| number.to_string());
            let zone = zone.or(domain.ok()).unwrap_or("a fault domain".into());
            for (key, expected) in [(REGION, region), (ZONE, &zone), (SIZE, size)] {
                ensure!(
                    label(key).eq_ignore_ascii_case(expected),
                    "the label {key} of Node {name} is {}, and its machine has {expected}",
                    label(key)
                );
            }
        }
        Ok(())
    };
    t.eventually("every Node's labels to describe its machine", labelled)
        .await
        .map_err(|error| error.check("node-labels"))
}

/// The provider deletes a Node that is not Ready and has no machine. Cluster API knows nothing of
/// this one, so nothing else can.
async fn without_machine(t: Trial) -> Result {
    let nodes = t.list("v1", "Node").await?;
    let mut machines = nodes.iter().filter_map(machine_of);
    let sibling = (machines.clone().find(|id| id.parent().is_some()))
        .or_else(|| machines.next())
        .ok_or_else(|| Error::new("no Node has a providerID"))?;
    let name = t.namespace();
    let absent = if sibling.parent().is_some() {
        "99999"
    } else {
        name
    };
    let collection = sibling.as_str().trim_end_matches(sibling.name());
    let node = json!({
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": {EXCLUDE: "true"}},
        "spec": {"providerID": format!("azure://{collection}{absent}"), "unschedulable": true},
    });
    t.apply(&node).await?;
    let deleted = || async {
        let left = t.get("v1", "Node", name).await?;
        ensure!(left.is_none(), "Node {name} is still there");
        Ok(())
    };
    // The provider looks at its Nodes every 5 s.
    let (what, limit) = ("the provider to delete that Node", Duration::from_secs(60));
    t.eventually_within(what, limit, deleted)
        .await
        .map_err(|error| error.check("node-deletion"))
}

fn machine_of(node: &Value) -> Option<ArmId> {
    ArmId::from_provider_id(node.text("/spec/providerID")?)
}
