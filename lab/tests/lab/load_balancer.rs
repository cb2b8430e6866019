//! The life of one cluster, in which a request succeeds exactly while ARM's state permits it.

use anyhow::{Context, Result, ensure};
use kubetrial_lab::Options;
use kubetrial_model::json::JsonExt;
use serde_json::{Value, json};

use crate::arm::Arm;
use crate::cluster::{Cluster, NAME, eventually};
use crate::processes;

const SERVICE: &str = "/api/v1/namespaces/default/services/web";

pub async fn run(options: Options) -> Result<()> {
    let provider = match options.ccm {
        Some(_) => "cloud-controller-manager-",
        None => "kube-controller-manager-",
    };
    let cluster = Cluster::create("vmss", options).await?;
    cluster.unless_crashed(life(&cluster, provider)).await?;
    let folder = processes::folder_of(&cluster.environment)?;
    cluster.lab.stop().await;
    ensure!(processes::running_in(&folder).is_empty() && !folder.exists());
    Ok(())
}

async fn life(cluster: &Cluster, provider: &str) -> Result<()> {
    let workload = &cluster.workload;
    workload.ready_nodes(3).await?;
    workload.expose_backends().await?;
    let provider = workload.pod("kube-system", provider).await?;
    let log = || workload.log("kube-system", provider.name(), false);
    let address = eventually(|| async {
        let service = workload.get(SERVICE).await?;
        match service.text("/status/loadBalancer/ingress/0/ip") {
            Some(address) => Ok(address.to_owned()),
            None => anyhow::bail!("the Service has no address:\n{}", log().await?),
        }
    });
    let address = address.await?;
    ensure!(
        log()
            .await?
            .contains("Ensuring load balancer for service default/web")
    );

    let arm = Arm::sign_in(&cluster.environment).await?;
    reachability_follows_arm(cluster, &arm, &address).await?;
    nothing_leaves_loopback(cluster).await?;
    only_known_commands_pass(cluster).await?;
    scales(cluster).await?;
    workload.delete(SERVICE).await?;
    tells_of_itself(cluster).await?;
    is_deleted(cluster, &arm).await
}

fn runner(cluster: &Cluster) -> Result<reqwest::Client> {
    let proxy = reqwest::Proxy::all(&cluster.environment["KUBETRIAL_HTTP_PROXY"])?;
    Ok(reqwest::Client::builder().proxy(proxy).build()?)
}

/// Checks the answer that the runner gets, and the one that a pod gets.
async fn expect_reachable(cluster: &Cluster, address: &str, expected: bool) -> Result<()> {
    let url = format!("http://{address}/hostname");
    let answer = runner(cluster)?.get(&url).send().await?;
    let (status, body) = (answer.status().as_u16(), answer.text().await?);
    let curl = ["curl", "-sS", "-m", "10", "-w", "\\n%{http_code}", &url];
    let (code, log) = cluster.workload.run(&curl).await?;
    let seen = format!("the runner got {status} {body:?}; curl exited {code} with {log:?}");
    if expected {
        ensure!(status == 200 && body.starts_with("web-"), "{seen}");
        ensure!(
            code == 0 && log.starts_with("web-") && log.ends_with("\n200"),
            "{seen}"
        );
    } else {
        ensure!(status == 504 && body == "connection timed out\n", "{seen}");
        ensure!(
            code == 28 && log.contains("timed out") && log.ends_with("\n000"),
            "{seen}"
        );
    }
    Ok(())
}

async fn reachability_follows_arm(cluster: &Cluster, arm: &Arm, address: &str) -> Result<()> {
    eventually(|| expect_reachable(cluster, address, true)).await?;
    let instances =
        format!("Microsoft.Compute/virtualMachineScaleSets/{NAME}-mp-0/virtualMachines");
    let pools = "/properties/networkProfileConfiguration/networkInterfaceConfigurations/0\
                 /properties/ipConfigurations/0/properties/loadBalancerBackendAddressPools";
    for (kind, list) in [
        (
            "Microsoft.Network/loadBalancers",
            "/properties/loadBalancingRules",
        ),
        (&instances, pools),
        (
            "Microsoft.Network/networkSecurityGroups",
            "/properties/securityRules",
        ),
    ] {
        let mut intact = arm.list(kind).await?;
        intact.retain(|resource| !resource.items(list).is_empty());
        for resource in &intact {
            let mut broken = resource.clone();
            *broken.pointer_mut(list).context("no such list")? = json!([]);
            arm.put(&broken).await?;
        }
        (expect_reachable(cluster, address, false).await)
            .with_context(|| format!("without {list}"))?;
        for resource in &intact {
            arm.put(resource).await?;
        }
        (expect_reachable(cluster, address, true).await)
            .with_context(|| format!("with {list} back"))?;
    }
    Ok(())
}

async fn nothing_leaves_loopback(cluster: &Cluster) -> Result<()> {
    let listening = processes::listening_in(&processes::folder_of(&cluster.environment)?)?;
    ensure!(listening == ["0100007F"; 2], "listening on {listening:?}");

    let bystander = std::net::TcpListener::bind("127.0.0.1:0")?;
    bystander.set_nonblocking(true)?;
    let address = bystander.local_addr()?;
    let (runner, patience) = (runner(cluster)?, std::time::Duration::from_secs(60));
    let plain = runner.get(format!("http://{address}")).timeout(patience);
    ensure!(plain.send().await?.status() == 502);
    let tunnel = runner.get(format!("https://{address}")).timeout(patience);
    ensure!(tunnel.send().await.is_err());
    ensure!(bystander.accept().is_err(), "the proxy dialled {address}");
    Ok(())
}

async fn only_known_commands_pass(cluster: &Cluster) -> Result<()> {
    let (code, log) = cluster.workload.run(&["make", "check"]).await?;
    ensure!(
        code == 127 && log.contains("cannot simulate the command `make check`"),
        "{log}"
    );
    let cat = ["chroot", "/host", "cat", "/var/log/cloud-init-output.log"];
    let (code, log) = cluster.workload.run(&cat).await?;
    ensure!(
        code == 0 && log.contains("simulated") && log.contains("kubeadm join"),
        "{log}"
    );
    Ok(())
}

async fn scales(cluster: &Cluster) -> Result<()> {
    let pool = format!("/apis/cluster.x-k8s.io/v1beta1/namespaces/{NAME}/machinepools/{NAME}-mp-0");
    for replicas in [3, 1] {
        let patch = json!({"spec": {"replicas": replicas}});
        cluster.management.call("PATCH", &pool, &patch).await?;
        cluster.workload.ready_nodes(replicas + 1).await?;
    }
    Ok(())
}

async fn tells_of_itself(cluster: &Cluster) -> Result<()> {
    let management = &cluster.management;
    let manager = management
        .pod("capz-system", "capz-controller-manager-")
        .await?;
    let log = management.log("capz-system", manager.name(), false).await?;
    ensure!(log.contains(&format!("{NAME}-mp-0")), "{log}");

    let events = "/api/v1/namespaces/kube-system/events?labelSelector=kubetrial.io/notice%3Dtrue";
    let notices = management.list(events).await?;
    let count = |text| {
        let says = |notice: &&Value| notice["message"].to_string().contains(text);
        notices.iter().filter(says).count()
    };
    ensure!(
        count("useInstanceMetadata") == 1 && count("no route") == 0,
        "{notices:?}"
    );

    for pod in cluster
        .workload
        .list("/api/v1/namespaces/kube-system/pods")
        .await?
    {
        ensure!(
            pod.number("/status/containerStatuses/0/restartCount") == Some(0),
            "{pod}"
        );
        let log = cluster
            .workload
            .log("kube-system", pod.name(), false)
            .await?;
        let missing_api = log
            .lines()
            .find(|line| line.contains("could not find the requested resource"));
        ensure!(missing_api.is_none(), "{}: {missing_api:?}", pod.name());
    }
    Ok(())
}

async fn is_deleted(cluster: &Cluster, arm: &Arm) -> Result<()> {
    let (management, namespace) = (&cluster.management, format!("/api/v1/namespaces/{NAME}"));
    let object = format!("/apis/cluster.x-k8s.io/v1beta1/namespaces/{NAME}/clusters/{NAME}");
    management.delete(&object).await?;
    let group = arm
        .get(&arm.group)
        .await
        .err()
        .context("the group is left")?;
    ensure!(
        group.to_string().contains("ResourceGroupNotFound"),
        "{group}"
    );
    management.delete(&namespace).await?;
    ensure!(
        management
            .list(&format!("{namespace}/secrets"))
            .await?
            .is_empty()
    );

    let folder = processes::folder_of(&cluster.environment)?;
    eventually(|| async {
        let left = processes::running_in(&folder);
        ensure!(
            left.len() == 2,
            "more than etcd and one API server: {left:?}"
        );
        Ok(())
    })
    .await
}
