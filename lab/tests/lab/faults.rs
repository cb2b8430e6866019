//! The faults that the lab's machines carry out.

use anyhow::{Result, ensure};
use kubetrial_lab::{Fault, Options};
use kubetrial_model::json::JsonExt;

use crate::arm::Arm;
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
    let arm = Arm::sign_in(&cluster.environment).await?;
    let instance =
        format!("Microsoft.Compute/virtualMachineScaleSets/{NAME}-mp-0/virtualMachines/0");
    let test = eventually(|| async {
        let log = arm.boot_log(&instance).await?;
        ensure!(
            log.contains("cloud-init[1402]: \t[ERROR CRI]") && !log.contains("has joined"),
            "{log}"
        );
        Ok(())
    });
    cluster.unless_crashed(test).await?;
    cluster.workload.ready_nodes(1).await?;
    Ok(())
}
