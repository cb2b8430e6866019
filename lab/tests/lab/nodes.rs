//! What rolling and remediation need of simulated nodes.

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::Api;
use kube::api::{Patch, PatchParams};
use kubetrial_lab::Options;
use kubetrial_model::json::JsonExt;
use kubetrial_model::kube_state::has_condition;
use serde_json::{Value, json};

use crate::cluster::{Cluster, NAME, eventually};
use crate::control_plane::{CONTROL_PLANE, add_machine};
use crate::kubernetes::Kube;

pub async fn run() -> Result<()> {
    let cluster = Cluster::create("vmss", Options::default()).await?;
    let test = async {
        let nodes = cluster.workload.ready_nodes(3).await?;
        let first = nodes
            .iter()
            .find(|node| node.name().contains("control-plane"));
        let first = first.context("no control-plane Node")?;
        tokio::try_join!(
            async {
                drains_within_a_budget(&cluster.workload).await?;
                recovers_its_lease_and_pods(&cluster.workload).await
            },
            keeps_foreign_conditions(&cluster.workload, first),
            each_has_its_own_version(&cluster, first),
        )
    };
    cluster.unless_crashed(test).await.map(drop)
}

async fn ready_backends(workload: &Kube) -> Result<Vec<Value>> {
    let pods = workload.list("/api/v1/namespaces/default/pods").await?;
    ensure!(
        pods.len() == 2 && pods.iter().all(|pod| has_condition(pod, "Ready")),
        "{pods:?}"
    );
    Ok(pods)
}

async fn drains_within_a_budget(workload: &Kube) -> Result<()> {
    const BUDGET: &str = "/apis/policy/v1/namespaces/default/poddisruptionbudgets/web";
    workload.expose_backends().await?;
    let pods = eventually(|| ready_backends(workload)).await?;
    let node = pods[0].text("/spec/nodeName").context("it has no Node")?;
    let budget = json!({
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": "web"},
        "spec": {"minAvailable": 2, "selector": {"matchLabels": {"app": "web"}}},
    });
    workload.create("default", &budget).await?;
    eventually(|| async {
        let budget = workload.get(BUDGET).await?;
        ensure!(budget["status"]["currentHealthy"] == 2, "{budget}");
        Ok(())
    })
    .await?;
    let cordon = json!({"spec": {"unschedulable": true}});
    workload
        .call("PATCH", &format!("/api/v1/nodes/{node}"), &cordon)
        .await?;
    let evict = async |pod: &Value| {
        let path = format!("/api/v1/namespaces/default/pods/{}/eviction", pod.name());
        let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod.name()}, "deleteOptions": {"gracePeriodSeconds": 3600}});
        workload.call("POST", &path, &eviction).await
    };
    let budget = workload.get(BUDGET).await?;
    ensure!(budget["status"]["disruptionsAllowed"] == 0, "{budget}");

    workload
        .call("PATCH", BUDGET, &json!({"spec": {"minAvailable": 1}}))
        .await?;
    for pod in pods.iter().filter(|pod| pod.is("/spec/nodeName", node)) {
        // An hour's grace would outlast the test, unless the kubelet ends the pod.
        eventually(|| evict(pod)).await?;
    }
    eventually(|| async {
        let pods = ready_backends(workload).await?;
        ensure!(
            pods.iter().all(|pod| !pod.is("/spec/nodeName", node)),
            "{pods:?}"
        );
        Ok(())
    })
    .await
}

/// A Node loses its lease when it is deleted and made again, and its pods when it was silent.
async fn recovers_its_lease_and_pods(workload: &Kube) -> Result<()> {
    let pod = ready_backends(workload).await?.remove(0);
    let node = pod.text("/spec/nodeName").context("it has no Node")?;
    let lease = format!("/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/{node}");
    workload.delete(&lease).await?;
    let given_up = json!({"status": {"conditions": [{"type": "Ready", "status": "False"}]}});
    let pods = Api::<Pod>::namespaced(workload.0.clone(), "default");
    let (params, patch) = (PatchParams::default(), Patch::Strategic(given_up));
    pods.patch_status(pod.name(), &params, &patch).await?;
    eventually(|| workload.get(&lease)).await?;
    eventually(|| ready_backends(workload)).await.map(drop)
}

async fn keeps_foreign_conditions(workload: &Kube, node: &Value) -> Result<()> {
    let conditions =
        json!([{"type": "Broken", "status": "True"}, {"type": "Ready", "status": "Unknown"}]);
    let patch = Patch::Strategic(json!({"status": {"conditions": conditions}}));
    let nodes = Api::<Node>::all(workload.0.clone());
    nodes
        .patch_status(node.name(), &PatchParams::default(), &patch)
        .await?;
    let node = eventually(|| async {
        let node = workload
            .get(&format!("/api/v1/nodes/{}", node.name()))
            .await?;
        ensure!(has_condition(&node, "Ready"), "{node}");
        Ok(node)
    })
    .await?;
    ensure!(has_condition(&node, "Broken"), "{node}");
    Ok(())
}

async fn each_has_its_own_version(cluster: &Cluster, first: &Value) -> Result<()> {
    let (management, release) = (
        &cluster.management,
        &cluster.environment["KUBERNETES_VERSION"],
    );
    let mut nodes = vec![first.clone()];
    management
        .call(
            "PATCH",
            CONTROL_PLANE,
            &json!({"spec": {"version": "v1.30.3"}}),
        )
        .await?;
    nodes.push(add_machine(cluster, &nodes).await?);

    // An image that does not tell leaves it to kubeadm's configuration.
    let image = json!({"computeGallery": {"gallery": "own", "name": "own", "version": "latest"}});
    let template = format!(
        "/apis/infrastructure.cluster.x-k8s.io/v1beta1/namespaces/{NAME}/azuremachinetemplates/{NAME}-control-plane"
    );
    management
        .call(
            "PATCH",
            &template,
            &json!({"spec": {"template": {"spec": {"image": image}}}}),
        )
        .await?;
    let map = "/api/v1/namespaces/kube-system/configmaps/kubeadm-config";
    let upgrade = json!({"data": {"ClusterConfiguration": "kubernetesVersion: v1.30.9"}});
    cluster.workload.call("PATCH", map, &upgrade).await?;
    nodes.push(add_machine(cluster, &nodes).await?);

    let versions: Vec<_> = (nodes.iter())
        .filter_map(|node| node.text("/status/nodeInfo/kubeletVersion"))
        .collect();
    ensure!(versions == [release, "v1.30.3", "v1.30.9"], "{versions:?}");
    eventually(|| async {
        let notices = management
            .get("/api/v1/namespaces/kube-system/events")
            .await?;
        let notice =
            format!("asks for Kubernetes v1.30.3; the lab's real processes stay {release}");
        ensure!(notices.to_string().contains(&notice), "{notices}");
        Ok(())
    })
    .await
}
