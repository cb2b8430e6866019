//! What the stand-in must do, one cluster at a time.

use std::time::Duration;

use anyhow::{Context, Result};
use kubetrial_model::json::JsonExt;
use reqwest::Method;
use serde_json::{Value, json};

use crate::bench::{Bench, eventually};
use crate::inspect::{SCALE_SETS, object};

fn replicas(count: u32) -> Value {
    json!({"spec": {"replicas": count}})
}

pub async fn pools_scale(bench: &Bench) -> Result<()> {
    let cluster = bench.cluster("pools");
    cluster.apply(&cluster.flavor("windows-pool", &[])?).await?;
    cluster.ready().await?;
    assert_eq!(
        cluster.nodes("win").await?,
        ["win-p-win000000", "win-p-win000001"]
    );

    // This stands for whatever the cloud provider adds to the model's network profile.
    let path = format!("pools/{SCALE_SETS}/pools-mp-0");
    let foreign = "/properties/virtualMachineProfile/networkProfile/networkInterfaceConfigurations/0/properties/enableIPForwarding";
    let mut model = bench.read(&path).await?;
    *model.pointer_mut(foreign).context("no NIC")? = false.into();
    let hash = |scale_set: &Value| scale_set["tags"]["capz-custom-data-hash"].clone();
    let mut before = hash(&model);
    bench.arm(Method::PUT, &path, Some(model)).await?;
    for (count, expected) in [(3, "000000 000001 000002"), (1, "000002"), (0, "")] {
        // As `kubectl scale` does it.
        let scale = kube::api::Patch::Merge(replicas(count));
        let pools = cluster.api("MachinePool");
        pools
            .patch_scale("pools-mp-0", &Default::default(), &scale)
            .await?;
        cluster.ready().await?;
        assert_eq!(
            cluster
                .nodes("pools-mp-0")
                .await?
                .join(" ")
                .replace("pools-mp-0", ""),
            expected
        );
        let scale_set = bench.read(&path).await?;
        assert_eq!(scale_set["sku"]["capacity"], count);
        assert_eq!(scale_set.pointer(foreign), Some(&false.into()));
        let moved = std::mem::replace(&mut before, hash(&scale_set)) != before;
        assert_eq!(moved, count == 3, "only a scale-out writes new custom data");
    }

    let annotation = json!({"cluster.x-k8s.io/replicas-managed-by": "autoscaler"});
    cluster
        .patch(
            "MachinePool",
            "pools-mp-0",
            json!({"metadata": {"annotations": annotation}}),
        )
        .await?;
    bench
        .arm(Method::PATCH, &path, Some(json!({"sku": {"capacity": 3}})))
        .await?;
    let follows =
        |pool: &Value| pool["spec"]["replicas"] == 3 && pool.items("/status/nodeRefs").len() == 3;
    let pool = cluster.await_object("MachinePool", follows).await?;
    assert_eq!(pool.items("/spec/providerIDList").len(), 3);

    cluster
        .api("MachinePool")
        .delete("pools-mp-win", &Default::default())
        .await?;
    eventually(
        async || cluster.list("MachinePool").await,
        |pools| pools.len() == 1,
    )
    .await?;
    assert_eq!(
        bench.read(&format!("pools/{SCALE_SETS}/win-p-win")).await?,
        Value::Null
    );
    assert_eq!(cluster.nodes("win").await?, [""; 0]);
    cluster.vanish().await
}

pub async fn flexible_pools_scale(bench: &Bench) -> Result<()> {
    let cluster = bench.cluster("flex");
    cluster.apply(&cluster.flavor("vmss-flex", &[])?).await?;
    for count in [2, 3, 1] {
        cluster
            .patch("MachinePool", "flex-mp-0", replicas(count))
            .await?;
        cluster.ready().await?;
        assert_eq!(cluster.nodes("flex-mp-0").await?.len(), count as usize);
        let scale_set = bench.read(&format!("flex/{SCALE_SETS}/flex-mp-0")).await?;
        assert_eq!(scale_set["sku"]["capacity"], count);
    }
    let pool = cluster
        .await_object("MachinePool", |pool| {
            pool.items("/spec/providerIDList").len() == 1
        })
        .await?;
    let id = pool.text("/spec/providerIDList/0").unwrap_or_default();
    assert!(
        id.contains("/Microsoft.Compute/virtualMachines/flex-mp-0_"),
        "{id}"
    );
    cluster.vanish().await
}

pub async fn machines_scale(bench: &Bench) -> Result<()> {
    let cluster = bench.cluster("vms");
    cluster
        .apply(&cluster.flavor("standalone-vms", &[("CONTROL_PLANE_MACHINE_COUNT", "3")])?)
        .await?;
    cluster.ready().await?;
    assert_eq!(cluster.nodes("vms-control-plane").await?.len(), 3);
    let outbound = bench
        .read("vms/providers/Microsoft.Network/loadBalancers/vms")
        .await?;
    assert_eq!(
        outbound.text("/properties/backendAddressPools/0/name"),
        Some("vms-outboundBackendPool")
    );

    cluster
        .patch("KubeadmControlPlane", "vms-control-plane", replicas(1))
        .await?;
    cluster
        .patch("MachineDeployment", "vms-md-0", replicas(3))
        .await?;
    cluster
        .patch("MachineDeployment", "vms-md-win", replicas(0))
        .await?;
    cluster.ready().await?;
    let machines = cluster.list("Machine").await?;
    let joined: Vec<_> = machines
        .iter()
        .filter_map(|machine| machine.text("/status/nodeRef/name"))
        .collect();
    assert_eq!(joined.len(), 4);
    assert_eq!(cluster.nodes("").await?, joined);
    let nics = bench
        .read("vms/providers/Microsoft.Network/networkInterfaces")
        .await?;
    assert!(
        nics.items("/value")
            .iter()
            .all(|nic| !nic.name().contains("-md-w")),
        "{nics}"
    );
    cluster.vanish().await
}

pub async fn foreign_resources_survive(bench: &Bench) -> Result<()> {
    let place = json!({"location": bench.variables["AZURE_LOCATION"]});
    let subnet = |name, prefix| json!({"name": name, "properties": {"addressPrefix": prefix}});
    let vnet = json!({"location": place["location"], "properties": {
        "addressSpace": {"addressPrefixes": ["10.0.0.0/8"]},
        "subnets": [
            subnet("control-plane-subnet", "10.0.0.0/16"),
            subnet("node-subnet", "10.1.0.0/16"),
        ],
    }});
    let routes = "guest/providers/Microsoft.Network/routeTables/theirs";
    let network = "network/providers/Microsoft.Network/virtualNetworks/guest-vnet";
    for (path, body) in [
        ("guest", &place),
        ("network", &place),
        (routes, &place),
        (network, &vnet),
    ] {
        bench.arm(Method::PUT, path, Some(body.clone())).await?;
    }

    let cluster = bench.cluster("guest");
    let mut objects = cluster.flavor("vmss", &[])?;
    object(&mut objects, "AzureCluster")?["spec"]["networkSpec"]["vnet"]["resourceGroup"] =
        json!("network");
    cluster.apply(&objects).await?;
    cluster.ready().await?;
    cluster.delete().await?;
    for (group, theirs) in [("guest", "theirs"), ("network", "guest-vnet")] {
        let left = bench.read(&format!("{group}/resources")).await?;
        assert_eq!(
            left.items("/value")
                .iter()
                .map(JsonExt::name)
                .collect::<Vec<_>>(),
            [theirs]
        );
    }
    Ok(())
}

pub async fn deletion_interrupts_provisioning(bench: &Bench) -> Result<()> {
    for delay in [0, 20, 60, 150, 400] {
        let cluster = bench.cluster(&format!("brief-{delay}"));
        // With the Cluster last, the delay counts from when provisioning starts.
        let mut objects = cluster.flavor("standalone-vms", &[])?;
        objects.reverse();
        cluster.apply(&objects).await?;
        let api = cluster.api("Cluster");
        while api.get(&cluster.name).await?.metadata.finalizers.is_none() {}
        tokio::time::sleep(Duration::from_millis(delay)).await;
        cluster.vanish().await?;
    }
    Ok(())
}

pub async fn a_refusal_of_azure_is_reported(bench: &Bench) -> Result<()> {
    let cluster = bench.cluster("denied");
    let size = ("AZURE_CONTROL_PLANE_MACHINE_TYPE", "Enormous");
    cluster.apply(&cluster.flavor("vmss", &[size])?).await?;
    let explains = |message: Option<&str>| {
        message.is_some_and(|text| {
            text.contains("ERROR CODE: InvalidParameter") && text.contains("Enormous")
        })
    };
    let failing = cluster.await_object("Cluster", |cluster| {
        explains(cluster.text("/status/conditions/0/message"))
    });
    assert_eq!(
        failing.await?.text("/status/conditions/0/reason"),
        Some("Failed")
    );
    let event = cluster
        .await_object("Event", |event| explains(event.text("/message")))
        .await?;
    assert_eq!(event["type"], "Warning");
    cluster.vanish().await
}

pub async fn a_cluster_that_never_signed_in_can_be_deleted(bench: &Bench) -> Result<()> {
    let cluster = bench.cluster("stranger");
    cluster
        .apply(&cluster.flavor("vmss", &[("AZURE_CLIENT_ID", "nobody")])?)
        .await?;
    let says_why = |cluster: &Value| {
        cluster["status"]["conditions"]
            .to_string()
            .contains("AADSTS700016")
    };
    cluster.await_object("Cluster", says_why).await?;
    cluster.vanish().await
}

pub async fn what_it_cannot_do_is_refused_by_name(bench: &Bench) -> Result<()> {
    for (feature, kind, field, value) in [
        (
            "ClusterClass",
            "Cluster",
            "topology",
            json!({"class": "any"}),
        ),
        (
            "AKS",
            "Cluster",
            "infrastructureRef",
            json!({"kind": "AzureManagedCluster"}),
        ),
        (
            "kubeadm",
            "Cluster",
            "controlPlaneRef",
            json!({"kind": "K0sControlPlane"}),
        ),
        (
            "Talos",
            "MachinePool",
            "template",
            json!({"spec": {"bootstrap": {"configRef": {"kind": "TalosConfig"}}}}),
        ),
    ] {
        let cluster = bench.cluster(&feature.to_lowercase());
        let mut objects = cluster.flavor("vmss", &[])?;
        object(&mut objects, kind)?["spec"][field] = value;
        cluster.apply(&objects).await?;
        let failed = cluster
            .await_object("Cluster", |cluster| cluster["status"]["phase"] == "Failed")
            .await?;
        let message = failed.text("/status/failureMessage").unwrap_or_default();
        assert!(
            message.contains(feature) && message.contains("--target azure"),
            "{message}"
        );
        cluster.delete().await?;
        assert_eq!(bench.read(&cluster.name).await?, Value::Null);
    }
    Ok(())
}

pub async fn the_patch_loop_never_settles(bench: &Bench) -> Result<()> {
    let cluster = bench.cluster("loop");
    cluster.apply(&cluster.flavor("windows-pool", &[])?).await?;
    cluster.ready().await?;
    let etag =
        async |name| Ok(bench.read(&format!("loop/{SCALE_SETS}/{name}")).await?["etag"].take());
    let linux = etag("loop-mp-0").await?;
    for _ in 0..3 {
        let before = etag("win-p-win").await?;
        eventually(async || etag("win-p-win").await, |now| *now != before).await?;
    }
    assert_eq!(etag("loop-mp-0").await?, linux);
    cluster.vanish().await
}

pub async fn only_harmless_warnings_on_the_way(bench: &Bench) -> Result<()> {
    let cluster = bench.cluster("patient");
    cluster
        .apply(&cluster.flavor("vmss-dual-stack", &[])?)
        .await?;
    cluster.ready().await?;
    cluster.delete().await?;
    let events = cluster.list("Event").await?;
    let harmless =
        |event: &Value| event["reason"] == "VMIdentityNone" && event["type"] == "Warning";
    assert!(events.iter().all(harmless), "{events:?}");
    for (kind, least) in [
        ("AzureMachine", 1),
        ("AzureMachineTemplate", 1),
        ("AzureMachinePool", 2),
    ] {
        let event = events
            .iter()
            .find(|event| event["involvedObject"]["kind"] == kind);
        assert!(
            event.context(kind)?.number("/count") >= Some(least),
            "{event:?}"
        );
    }
    Ok(())
}

pub async fn what_it_lacks_is_named(bench: &Bench) -> Result<()> {
    for (name, kind, field, value, complaint) in [
        (
            "absent",
            "AzureCluster",
            "identityRef",
            json!({"name": "team", "namespace": "other"}),
            "AzureClusterIdentity other/team not found",
        ),
        (
            "barred",
            "AzureClusterIdentity",
            "allowedNamespaces",
            json!({"list": ["other"]}),
            "do not include barred",
        ),
        (
            "fixed",
            "AzureCluster",
            "subscriptionID",
            json!("theirs"),
            "The lab's ARM emulator has only",
        ),
    ] {
        let cluster = bench.cluster(name);
        let mut objects = cluster.flavor("vmss", &[])?;
        object(&mut objects, kind)?["spec"][field] = value;
        cluster.apply(&objects).await?;
        let names_it = |event: &Value| {
            event["involvedObject"]["kind"] == "AzureCluster"
                && event["message"].to_string().contains(complaint)
        };
        cluster.await_object("Event", names_it).await?;
        cluster.vanish().await?;
    }
    Ok(())
}

/// Without the extension, Azure does not learn that a boot failed.
pub async fn only_the_node_is_missing(bench: &Bench) -> Result<()> {
    let cluster = bench.cluster("silent");
    let objects = cluster.flavor("standalone-vms", &[("WINDOWS_WORKER_MACHINE_COUNT", "0")])?;
    cluster.apply(&objects).await?;
    let stranded = |machine: &Value| {
        machine.name().contains("-md-") && machine["status"]["phase"] == "Provisioned"
    };
    let machine = cluster.await_object("Machine", stranded).await?;
    let path = format!(
        "silent/providers/Microsoft.Compute/virtualMachines/{}",
        machine.name()
    );
    assert_eq!(
        bench.read(&path).await?["properties"]["provisioningState"],
        "Succeeded"
    );
    assert_eq!(cluster.nodes("silent-md").await?, [""; 0]);
    let events = cluster.list("Event").await?;
    assert!(
        events
            .iter()
            .all(|event| event["reason"] == "VMIdentityNone"),
        "{events:?}"
    );
    cluster.vanish().await
}

pub async fn retries_keep_the_cause(bench: &Bench) -> Result<()> {
    let cluster = bench.cluster("unbootable");
    let mut objects = cluster.flavor("standalone-vms", &[("WINDOWS_WORKER_MACHINE_COUNT", "0")])?;
    let pool = cluster.flavor("vmss", &[])?.into_iter();
    objects.extend(pool.filter(|object| object.name().contains("-mp-")));
    for object in objects
        .iter_mut()
        .filter(|object| object.name().contains("-m"))
    {
        let machine = match object.text("/kind") {
            Some("AzureMachinePool") => &mut object["spec"]["template"],
            Some("AzureMachineTemplate") => &mut object["spec"]["template"]["spec"],
            _ => continue,
        };
        machine["disableVMBootstrapExtension"] = false.into();
    }
    cluster.apply(&objects).await?;
    for (subject, group) in [
        ("AzureMachinePool", "MachinePool"),
        ("AzureMachine", "MachineDeployment"),
    ] {
        let warnings = async || {
            let events = cluster.list("Event").await?;
            Ok(events
                .iter()
                .filter(|event| event["involvedObject"]["kind"] == subject)
                .filter(|event| event["reason"] == "ReconcileError")
                .count())
        };
        eventually(warnings, |count| *count >= 3).await?;
        let explains = |group: &Value| {
            group["status"]
                .to_string()
                .contains("VMExtensionProvisioningError")
        };
        cluster.await_object(group, explains).await?;
    }
    cluster.vanish().await
}
