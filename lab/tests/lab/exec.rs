//! `kubectl exec`, and what a pod's packets meet.

use anyhow::{Context, Result, ensure};
use kubetrial_lab::Options;
use kubetrial_model::json::JsonExt;
use serde_json::json;

use crate::arm::Arm;
use crate::cluster::{Cluster, eventually};
use crate::kubectl::Kubectl;

const SERVICE: &str = "/api/v1/namespaces/default/services/web";

pub async fn run(options: Options) -> Result<()> {
    let cluster = Cluster::create("vmss", options).await?;
    cluster.unless_crashed(commands(&cluster)).await
}

async fn commands(cluster: &Cluster) -> Result<()> {
    let (workload, kubectl) = (&cluster.workload, Kubectl::of(cluster)?);
    let arm = Arm::sign_in(&cluster.environment).await?;
    workload.ready_nodes(3).await?;
    workload.expose_backends().await?;
    let label = json!({"service.beta.kubernetes.io/azure-dns-label-name": "shop"});
    let patch = json!({"metadata": {"annotations": label}});
    workload.call("PATCH", SERVICE, &patch).await?;
    let name = "shop.westus2.cloudapp.azure.com";
    let through_balancer = async || workload.run(&["curl", name]).await;
    eventually(|| async {
        let (code, log) = through_balancer().await?;
        ensure!(code == 0, "{log}");
        Ok(())
    })
    .await?;

    let mut groups = arm.list("Microsoft.Network/networkSecurityGroups").await?;
    for group in &mut groups {
        group["properties"]["securityRules"] = json!([]);
        arm.put(group).await?;
    }
    ensure!(
        through_balancer().await?.0 == 28,
        "the closed group let it in"
    );

    let pod = workload.pod("default", "web-").await?;
    let service = workload.get(SERVICE).await?;
    let cluster_ip = service.text("/spec/clusterIP").context("no address")?;
    let gateway = arm.list("Microsoft.Network/natGateways").await?.remove(0);
    let outbound = gateway.text("/properties/publicIpAddresses/0/id");
    let outbound = arm.get(outbound.context("the gateway has no address")?);
    let outbound = outbound.await?;
    let outbound = outbound.text("/properties/ipAddress").context("none")?;
    for (script, code, stdout, stderr) in [
        (format!("nc -vz -w 4  {name} 80"), 0, "", "succeeded!"),
        (format!("nc -vz -w 4 {name} 81"), 1, "", "timed out"),
        (format!("curl -s {cluster_ip}/hostname"), 0, "web-", ""),
        ("curl -s --retry 10 ifconfig.me".into(), 0, outbound, ""),
        ("make check".into(), 127, "", "cannot simulate"),
    ] {
        let output = kubectl.exec(pod.name(), &script).await?;
        let printed = [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
        ensure!(
            output.status.code() == Some(code)
                && printed[0].starts_with(stdout)
                && printed[0].is_empty() == stdout.is_empty()
                && printed[1].contains(stderr),
            "{script}: {output:?}"
        );
    }
    Ok(())
}
