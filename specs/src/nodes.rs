//! Nodes agree with the machines behind them.

use std::net::IpAddr;

use kubetrial_harness::{ArmId, Error, Family, JsonExt, Result, Spec, Trial, Value, ensure};

pub fn specs() -> Vec<Spec> {
    vec![
        Spec::new("nodes::address_families", address_families),
        Spec::new("nodes::match_instances", |t| async move {
            t.expect_nodes_match().await
        }),
        Spec::new("nodes::provider_ids", provider_ids),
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

fn machine_of(node: &Value) -> Option<ArmId> {
    ArmId::from_provider_id(node.text("/spec/providerID")?)
}
