//! The real cloud-node-manager initialises Nodes, through ARM.

use anyhow::{Result, ensure};
use kubetrial_lab::Options;
use kubetrial_model::json::JsonExt;

use crate::cluster::{Cluster, eventually};

pub async fn run(options: Options) -> Result<()> {
    let cluster = Cluster::create("vmss-dual-stack", options).await?;
    let workload = &cluster.workload;
    let initialized = eventually(|| async {
        for node in workload.ready_nodes(3).await? {
            let pod = format!("cloud-node-manager-{}", node.name());
            let log = workload.log("kube-system", &pod, false).await?;
            ensure!(log.contains("Successfully initialized node"), "{log}");
            let addresses = node.items("/status/addresses").iter();
            let internal = addresses.filter(|entry| entry["type"] == "InternalIP");
            ensure!(internal.count() == 2, "{node}");
            ensure!(node.text("/spec/providerID").is_some(), "{node}");
        }
        Ok(())
    });
    cluster.unless_crashed(initialized).await
}
