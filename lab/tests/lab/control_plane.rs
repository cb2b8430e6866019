//! A control plane whose machines come and go.

use anyhow::{Context, Result, ensure};
use futures::{AsyncBufRead, AsyncReadExt};
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::api::LogParams;
use kubetrial_lab::Options;
use kubetrial_model::json::JsonExt;
use kubetrial_model::kube_state::has_condition;
use kubetrial_model::yaml;
use serde_json::{Value, json};

use crate::arm::Arm;
use crate::cluster::{Cluster, NAME, eventually};
use crate::processes;

const COMPONENTS: [&str; 4] = [
    "etcd",
    "kube-apiserver",
    "kube-controller-manager",
    "kube-scheduler",
];
pub const CONTROL_PLANE: &str = "/apis/controlplane.cluster.x-k8s.io/v1beta1/namespaces/sample/kubeadmcontrolplanes/sample-control-plane";
const ENSURING: &str = "Ensuring load balancer for service default/";

pub async fn run(options: Options) -> Result<()> {
    let cluster = Cluster::create("vmss", options).await?;
    cluster.unless_crashed(life(&cluster)).await
}

async fn life(cluster: &Cluster) -> Result<()> {
    let workload = &cluster.workload;
    holds_early_clients(cluster).await?;
    has_kubeadms_config_map(cluster).await?;
    workload.ready_nodes(3).await?;
    let mut nodes = vec![add_machine(cluster, &[]).await?];
    let failed = [add_machine_that_cannot_join(cluster).await?];
    let add = async |nodes: &[Value]| add_machine(cluster, &[nodes, &failed].concat()).await;
    for _ in 0..2 {
        nodes.push(add(&nodes).await?);
    }
    for node in &nodes {
        has_static_pods(cluster, node).await?;
    }

    // Like the harness, this follows each of the provider's pods from before anything happens.
    let mut logs = Vec::new();
    for node in &nodes {
        logs.push(follow_provider(cluster, node).await?);
    }
    for (index, node) in nodes.clone().iter().enumerate() {
        balance(cluster, node, &format!("web-{index}")).await?;
        if index == 2 {
            nodes.push(add(&nodes).await?);
        }
        delete_vm(cluster, node).await?;
        let mut log = String::new();
        logs[index].read_to_string(&mut log).await?;
        for other in 0..3 {
            let is_there = log.contains(&format!("{ENSURING}web-{other}"));
            ensure!(
                is_there == (other == index),
                "web-{other} in log {index}:\n{log}"
            );
        }
        // Cluster API does this, unless the provider was quicker.
        let path = format!("/api/v1/nodes/{}", node.name());
        workload.call("DELETE", &path, &Value::Null).await.ok();
        workload.gone(&pod_path("etcd", node)).await?;
    }
    let last = &nodes[3];
    balance(cluster, last, "web-3").await?;
    has_static_pods(cluster, last).await?;

    delete_vm(cluster, &failed[0]).await?;
    delete_vm(cluster, last).await?;
    let folder = processes::folder_of(&cluster.environment)?;
    eventually(|| async {
        let left = processes::running_in(&folder);
        ensure!(
            left.len() == 2,
            "the control plane outlived its machines: {left:?}"
        );
        Ok(())
    })
    .await
}

/// Once the API server's process exists, a single try is enough.
async fn holds_early_clients(cluster: &Cluster) -> Result<()> {
    let folder = processes::folder_of(&cluster.environment)?;
    eventually(|| async {
        ensure!(
            processes::running_in(&folder).len() > 2,
            "no machine has booted"
        );
        Ok(())
    })
    .await?;
    cluster.workload.get("/version").await.map(drop)
}

async fn has_kubeadms_config_map(cluster: &Cluster) -> Result<()> {
    let path = "/api/v1/namespaces/kube-system/configmaps/kubeadm-config";
    let map = cluster.workload.get(path).await?;
    let text = map.text("/data/ClusterConfiguration").unwrap_or_default();
    let config: Value = yaml::parse("ClusterConfiguration", text)?;
    ensure!(
        config.is("/kind", "ClusterConfiguration")
            && config.is("/clusterName", NAME)
            && config.is(
                "/kubernetesVersion",
                &cluster.environment["KUBERNETES_VERSION"]
            ),
        "{map}"
    );
    Ok(())
}

/// Asks for one control-plane machine more than there have been, and returns its Node.
pub async fn add_machine(cluster: &Cluster, known: &[Value]) -> Result<Value> {
    let patch = json!({"spec": {"replicas": known.len() + 1}});
    cluster
        .management
        .call("PATCH", CONTROL_PLANE, &patch)
        .await?;
    eventually(|| async {
        let path = "/api/v1/nodes?labelSelector=node-role.kubernetes.io/control-plane";
        let mut nodes = cluster.workload.list(path).await?.into_iter();
        let new = nodes.find(|node| known.iter().all(|old| old.name() != node.name()));
        new.context("no new control-plane Node")
    })
    .await
}

/// Adds a second machine, which must never inherit a log. Returns the Node that it would have been.
async fn add_machine_that_cannot_join(cluster: &Cluster) -> Result<Value> {
    let label = async |label: &str| {
        let join = json!({"nodeRegistration": {"kubeletExtraArgs": {"node-labels": label}}});
        let patch =
            json!({"spec": {"replicas": 2, "kubeadmConfigSpec": {"joinConfiguration": join}}});
        cluster
            .management
            .call("PATCH", CONTROL_PLANE, &patch)
            .await
    };
    label("not a label").await?;
    let arm = Arm::sign_in(&cluster.environment).await?;
    let vm = eventually(|| async {
        for vm in arm.list("Microsoft.Compute/virtualMachines").await? {
            let path = format!("Microsoft.Compute/virtualMachines/{}", vm.name());
            if arm.boot_log(&path).await?.contains("cannot register") {
                return Ok(vm);
            }
        }
        anyhow::bail!("no machine has failed")
    })
    .await?;
    label("").await?;
    Ok(json!({"metadata": {"name": vm.name()}, "spec": {"providerID": vm["id"]}}))
}

pub async fn delete_vm(cluster: &Cluster, node: &Value) -> Result<()> {
    let id = node.text("/spec/providerID").unwrap_or_default();
    let arm = Arm::sign_in(&cluster.environment).await?;
    arm.delete(id.trim_start_matches("azure://")).await
}

fn pod_path(component: &str, node: &Value) -> String {
    format!(
        "/api/v1/namespaces/kube-system/pods/{component}-{}",
        node.name()
    )
}

async fn has_static_pods(cluster: &Cluster, node: &Value) -> Result<()> {
    for component in COMPONENTS {
        let pod = cluster.workload.get(&pod_path(component, node)).await?;
        let status = &pod["status"]["containerStatuses"][0];
        ensure!(
            pod["metadata"]["labels"] == json!({"component": component, "tier": "control-plane"})
                && pod.is("/spec/nodeName", node.name())
                && pod.is("/status/phase", "Running")
                && has_condition(&pod, "Ready")
                && status["restartCount"] == 0
                && status["lastState"] == json!({}),
            "{pod}"
        );
    }
    Ok(())
}

fn provider_on(node: &Value) -> String {
    format!("kube-controller-manager-{}", node.name())
}

async fn follow_provider(
    cluster: &Cluster,
    node: &Value,
) -> Result<impl AsyncBufRead + Unpin + use<>> {
    let pods = Api::<Pod>::namespaced(cluster.workload.0.clone(), "kube-system");
    let params = LogParams {
        follow: true,
        ..Default::default()
    };
    Ok(Box::pin(
        pods.log_stream(&provider_on(node), &params).await?,
    ))
}

/// Gives the provider a Service, and waits until its pod on `node` tells that it is done.
async fn balance(cluster: &Cluster, node: &Value, name: &str) -> Result<()> {
    let service = json!({
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"name": name},
        "spec": {"type": "LoadBalancer", "ports": [{"port": 80}]},
    });
    let (workload, pod) = (&cluster.workload, provider_on(node));
    let path = format!("/api/v1/namespaces/default/services/{name}");
    workload.create("default", &service).await?;
    eventually(|| async {
        let log = workload.log("kube-system", &pod, false).await?;
        let address = workload.get(&path).await?["status"]["loadBalancer"]["ingress"].take();
        ensure!(
            log.contains(&format!("{ENSURING}{name}")) && address.is_array(),
            "{log}"
        );
        Ok(())
    })
    .await?;
    // A Service that stays would be reconciled again, in a later pod's log.
    workload.delete(&path).await
}
