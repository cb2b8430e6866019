//! The faults that the lab's machines carry out.

use anyhow::{Context, Result, ensure};
use kubetrial_lab::{Fault, Options};
use kubetrial_model::json::JsonExt;

use crate::cluster::{Cluster, NAME, eventually};

fn with(fault: Fault) -> Options {
    Options {
        faults: vec![fault],
        ..Options::default()
    }
}

pub async fn node_without_vm() -> Result<()> {
    let cluster = Cluster::create("standalone-vms", with(Fault::NodeWithoutVm)).await?;
    let workload = &cluster.workload;
    let test = async {
        let machines =
            format!("/apis/cluster.x-k8s.io/v1beta1/namespaces/{NAME}/machinedeployments");
        let deployments = cluster.management.list(&machines).await?;
        let workers: i64 = (deployments.iter())
            .filter_map(|set| set.number("/spec/replicas"))
            .sum();
        workload.ready_nodes(usize::try_from(workers)? + 2).await?;
        workload.expose_backends().await?;
        eventually(|| async {
            let events = workload.get("/api/v1/namespaces/default/events").await?;
            ensure!(
                events.to_string().contains("not a vmss instance"),
                "{events}"
            );
            Ok(())
        })
        .await
    };
    cluster.unless_crashed(test).await
}

pub async fn bootstrap_failure() -> Result<()> {
    let cluster = Cluster::create("vmss", with(Fault::BootstrapFailure)).await?;
    let management = &cluster.management;
    let test = eventually(|| async {
        let manager = management.pod("capz-system", "capz-").await?;
        let log = management.log("capz-system", manager.name(), false).await?;
        let failure = log
            .lines()
            .find(|line| line.contains("VMExtensionProvisioningError"));
        failure.with_context(|| log.clone())?;
        Ok(())
    });
    cluster.unless_crashed(test).await?;
    cluster.workload.ready_nodes(1).await?;
    Ok(())
}
