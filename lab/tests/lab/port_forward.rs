//! What KubeadmControlPlane reaches through port-forward, reached with kubectl.

use std::fmt::Debug;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use kube::config::Kubeconfig;
use kubetrial_lab::Options;
use kubetrial_model::json::JsonExt;
use serde_json::{Value, json};

use crate::cluster::{Cluster, eventually};
use crate::control_plane::{add_machine, delete_vm};
use crate::etcd::{Etcd, handshake};
use crate::kubectl::Kubectl;

pub async fn run(options: Options) -> Result<()> {
    let cluster = Cluster::create("vmss", options).await?;
    let test = async {
        let mut nodes = Vec::new();
        for _ in 0..3 {
            nodes.push(add_machine(&cluster, &nodes).await?);
        }
        let kubectl = Kubectl::of(&cluster)?;
        reaches_the_api_server(&cluster, &kubectl, &nodes[1]).await?;
        refuses_the_rest(&cluster, &kubectl, &nodes[1]).await?;
        members_follow_the_machines(&cluster, &kubectl, &nodes).await
    };
    cluster.unless_crashed(test).await
}

fn refused<T>(outcome: Result<T, impl Debug>, words: &str) -> Result<()> {
    let error = format!("{:?}", outcome.err().context("it was not refused")?);
    ensure!(error.contains(words), "{error}");
    Ok(())
}

async fn reaches_the_api_server(cluster: &Cluster, kubectl: &Kubectl, node: &Value) -> Result<()> {
    let forward = kubectl
        .forward(&format!("kube-apiserver-{}", node.name()), 6443)
        .await?;
    let mut kubeconfig = Kubeconfig::from_yaml(&cluster.kubeconfig)?;
    let server = kubeconfig.clusters[0]
        .cluster
        .as_mut()
        .context("no cluster")?;
    let ca = BASE64_STANDARD.decode(
        server
            .certificate_authority_data
            .as_ref()
            .context("no CA")?,
    )?;
    let stream = handshake(forward.address, &ca).await?;
    let certificate = &stream
        .get_ref()
        .1
        .peer_certificates()
        .context("no certificate")?[0];
    let expires = jiff::Timestamp::now() + jiff::SignedDuration::from_hours(365 * 24);
    // The day may have changed since it was made.
    let days = [expires, expires - jiff::SignedDuration::from_hours(1)]
        .map(|time| time.strftime("%y%m%d").to_string());
    let text = String::from_utf8_lossy(certificate);
    ensure!(
        text.contains("kube-apiserver") && days.iter().any(|day| text.contains(day)),
        "{text}"
    );

    // This takes many frames each way, while the connection above stays open.
    (server.server, server.proxy_url) = (Some(format!("https://{}", forward.address)), None);
    let forwarded = crate::kubernetes::Kube::new(kubeconfig).await?;
    let data = json!({"text": "0123456789".repeat(50_000)});
    let map =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "big"}, "data": data});
    ensure!(forwarded.create("default", &map).await?["data"] == data);
    Ok(())
}

async fn refuses_the_rest(cluster: &Cluster, kubectl: &Kubectl, node: &Value) -> Result<()> {
    let scheduler = kubectl
        .forward(&format!("kube-scheduler-{}", node.name()), 10259)
        .await;
    refused(
        scheduler,
        "the lab forwards ports only to etcd and kube-apiserver",
    )?;
    let wrong = kubectl
        .forward(&format!("etcd-{}", node.name()), 2381)
        .await?;
    ensure!(handshake(wrong.address, &lab_ca(cluster)?).await.is_err());
    refused::<()>(
        Err(wrong.failure().await?),
        "listens on port 2379, not 2381",
    )
}

fn lab_ca(cluster: &Cluster) -> Result<Vec<u8>> {
    Ok(std::fs::read(&cluster.environment["KUBETRIAL_CA_FILE"])?)
}

async fn members_follow_the_machines(
    cluster: &Cluster,
    kubectl: &Kubectl,
    nodes: &[Value],
) -> Result<()> {
    let (mut forwards, mut etcd) = (Vec::new(), Vec::new());
    for node in nodes {
        let forward = kubectl
            .forward(&format!("etcd-{}", node.name()), 2379)
            .await?;
        etcd.push(Etcd {
            address: forward.address,
            ca: lab_ca(cluster)?,
        });
        forwards.push(forward);
    }
    let members = etcd[2].members().await?;
    let names = members.iter().map(|member| member.name.as_str());
    ensure!(
        names.eq(nodes.iter().map(|node| node.name())),
        "{members:?}"
    );
    let ids: Vec<u64> = members.iter().map(|member| member.id).collect();
    ensure!(etcd[1].leader().await? == ids[0]);
    etcd[1].call("Maintenance/Alarm", 0).await?;
    refused(etcd[1].call("KV/Range", 0).await, "holds no data")?;

    refused(
        etcd[1].call("Maintenance/MoveLeader", ids[2]).await,
        "not leader",
    )?;
    etcd[0].call("Maintenance/MoveLeader", ids[2]).await?;
    ensure!(etcd[1].leader().await? == ids[2]);
    etcd[1].call("Cluster/MemberRemove", ids[0]).await?;
    ensure!(etcd[0].leader().await.is_err(), "a removed member answers");

    // A member outlives its machine until it is removed.
    delete_vm(cluster, &nodes[2]).await?;
    eventually(|| async {
        ensure!(etcd[1].leader().await? == ids[1]);
        Ok(())
    })
    .await?;
    ensure!(etcd[1].members().await?.len() == 2 && etcd[2].leader().await.is_err());
    etcd[1].call("Cluster/MemberRemove", ids[2]).await?;
    ensure!(etcd[1].members().await?.len() == 1);
    Ok(())
}
