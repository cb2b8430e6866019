//! Machines that are stopped, started and deleted in ARM, and what the provider makes of that.

use anyhow::{Result, ensure};
use kubetrial_lab::Options;
use kubetrial_model::json::JsonExt;
use kubetrial_model::kube_state::has_condition;
use serde_json::json;

use crate::arm::Arm;
use crate::cluster::{Cluster, NAME, eventually};

const SHUTDOWN: &str = "node.cloudprovider.kubernetes.io/shutdown";

pub async fn run(mut options: Options) -> Result<()> {
    // By default the provider would go by a view of the instances that is up to ten minutes old.
    let settings = tempfile::NamedTempFile::new()?;
    std::fs::write(&settings, "vmssVirtualMachinesCacheTTLInSeconds: 1")?;
    options.cloud_config = Some(settings.path().to_owned());
    let cluster = Cluster::create("vmss", options).await?;
    cluster.unless_crashed(life(&cluster)).await
}

async fn life(cluster: &Cluster) -> Result<()> {
    let workload = &cluster.workload;
    let arm = Arm::sign_in(&cluster.environment).await?;
    workload.ready_nodes(3).await?;
    let name = format!("{NAME}-mp-0000000");
    let node = format!("/api/v1/nodes/{name}");
    let instance = format!(
        "{}/providers/Microsoft.Compute/virtualMachineScaleSets/{NAME}-mp-0/virtualMachines/0",
        arm.group
    );
    let start_pod = async |pod: &str| {
        let spec = json!({"nodeName": name, "containers": [{"name": "web", "image": "web"}]});
        let pod =
            json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": pod}, "spec": spec});
        workload.create("default", &pod).await
    };
    let shows = async |ready: bool, pod: &str, phase: &str| {
        let (node, pod) = (
            workload.get(&node).await?,
            workload.pod("default", pod).await?,
        );
        let is_tainted = (node.items("/spec/taints").iter()).any(|taint| taint["key"] == SHUTDOWN);
        ensure!(
            has_condition(&node, "Ready") == ready && is_tainted != ready,
            "{node}"
        );
        ensure!(pod["status"]["phase"] == phase, "{pod}");
        Ok(())
    };

    start_pod("early").await?;
    eventually(|| shows(true, "early", "Running")).await?;
    arm.post(&format!("{instance}/deallocate")).await?;
    eventually(|| shows(false, "early", "Failed")).await?;
    start_pod("late").await?;
    shows(false, "late", "Pending").await?;
    arm.post(&format!("{instance}/start")).await?;
    eventually(|| shows(true, "late", "Running")).await?;

    // An autoscaler's scale-in. The provider's Event shows that the stand-in did not delete the Node.
    let pool = format!("/apis/cluster.x-k8s.io/v1beta1/namespaces/{NAME}/machinepools/{NAME}-mp-0");
    let autoscaled = json!({"cluster.x-k8s.io/replicas-managed-by": "autoscaler"});
    let patch = json!({"metadata": {"annotations": autoscaled}});
    cluster.management.call("PATCH", &pool, &patch).await?;
    arm.delete(&instance).await?;
    workload.gone(&node).await?;
    eventually(|| async {
        let events = workload.get("/api/v1/events").await?.to_string();
        let deletion = format!("{name} because it does not exist in the cloud provider");
        ensure!(events.contains(&deletion), "{events}");
        Ok(())
    })
    .await
}
