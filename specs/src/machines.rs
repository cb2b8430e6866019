//! Machines that are stopped, that others change, or that are no VM at all.

use std::time::Duration;

use kubetrial_harness::Exposure::{Internal, Public};
use kubetrial_harness::{ArmCall, Error, Need, Result, Service, Spec, Trial, Value, ensure, json};

use crate::recent::{EXCLUDE, controlling, idle_worker, machine_of, scale_set, spec};

/// The provider looks at its Nodes every 5 s.
const THREE_LOOKS: Duration = Duration::from_secs(16);

pub fn specs() -> Vec<Spec> {
    let (disrupts, in_scale_set) = ([Need::Disruption], [Need::Disruption, Need::ScaleSet]);
    vec![
        controlling("pools::both_balancers", both_balancers).needs([Need::ScaleSet]),
        controlling("pools::model_first", model_first).needs([Need::ScaleSet]),
        controlling("pools::other_writer", other_writer).needs(in_scale_set),
        controlling("pools::stopped_instance", stopped_instance).needs(in_scale_set),
        spec("nodes::unmanaged", unmanaged).needs(disrupts),
        controlling("nodes::before_its_machine", before_its_machine).needs(in_scale_set),
        controlling("nodes::vm_among_scale_sets", vm_among_scale_sets).needs(in_scale_set),
        controlling("nodes::range_outside_cluster", range_outside_cluster).needs([Need::DualStack]),
    ]
}

/// The scale set's model is written twice in a row, with its instances in between.
async fn both_balancers(t: Trial) -> Result {
    let backend = t.any_backend("web").await?;
    t.apply_service(&Service::new("public", &backend, Public))
        .await?;
    t.apply_service(&Service::new("internal", &backend, Internal))
        .await
        .map(drop)
}

/// An instance that is made after the others joined a pool, and before the model did, would miss it.
async fn model_first(t: Trial) -> Result {
    let set = scale_set(&t).await?;
    t.apply_service(&Service::new("web", &t.any_backend("web").await?, Internal))
        .await?;
    let is_of_set =
        |call: &&ArmCall| !call.is_read() && call.resource().is_some_and(|id| id.is_within(&set));
    let calls = t.provider_calls().await?;
    let first = calls.iter().find(is_of_set).and_then(ArmCall::resource);
    let first = first.ok_or_else(|| Error::skip("needs pools that list NICs"))?;
    if first != set {
        let problem = format!(
            "{} joined the pool before the scale set's model",
            first.short()
        );
        return Err(Error::new(problem).check("pool-membership"));
    }
    Ok(())
}

/// The provider has the scale set in its cache when somebody else changes its network profile.
async fn other_writer(t: Trial) -> Result {
    const NIC: &str = "/properties/virtualMachineProfile/networkProfile/networkInterfaceConfigurations/0/properties";
    let (set, backend) = (scale_set(&t).await?, t.any_backend("web").await?);
    t.apply_service(&Service::new("internal", &backend, Internal))
        .await?;
    let servers = json!({"dnsServers": ["192.0.2.53"]});
    let edit = |model: &mut Value| {
        model
            .pointer_mut(NIC)
            .into_iter()
            .for_each(|nic| nic["dnsSettings"] = servers.clone());
    };
    t.change_resource(&set, edit).await?;
    t.apply_service(&Service::new("public", &backend, Public))
        .await?;
    let model = t.resource(&set).await?.unwrap_or_default();
    if model.pointer(&format!("{NIC}/dnsSettings")) != Some(&servers) {
        let problem = format!(
            "the provider overwrote another writer's change to {}",
            set.short()
        );
        return Err(Error::new(problem).check("foreign-change"));
    }
    Ok(())
}

/// It can take no traffic, and each write to it costs a slow call.
async fn stopped_instance(t: Trial) -> Result {
    let service = Service::new("web", &t.any_backend("web").await?, Public);
    let machine = machine_of(&idle_worker(&t).await?)?;
    t.stop_machine(&machine).await?;
    t.restart_provider().await?;
    t.serve(&service).await?;
    let calls = t.provider_calls().await?;
    if calls
        .iter()
        .any(|call| !call.is_read() && call.resource().as_ref() == Some(&machine))
    {
        let problem = format!(
            "the provider wrote to {}, which is stopped",
            machine.short()
        );
        return Err(Error::new(problem).check("pool-membership"));
    }
    Ok(())
}

fn node(name: &str, provider_id: &str, labels: &Value) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": labels},
        "spec": {"providerID": provider_id, "unschedulable": true},
    })
}

async fn expect_kept(t: &Trial, name: &str) -> Result {
    let kept = || async {
        ensure!(
            t.get("v1", "Node", name).await?.is_some(),
            "the provider deleted Node {name}"
        );
        Ok(())
    };
    let kept = t
        .throughout("the Node to stay", Some(THREE_LOOKS), kept)
        .await;
    kept.map_err(|error| error.check("node-deletion"))
}

/// A machine outside Azure, labelled as the provider's documentation says.
async fn unmanaged(t: Trial) -> Result {
    let labels = json!({"kubernetes.azure.com/managed": "false"});
    t.apply(&node(t.namespace(), "elsewhere://machine", &labels))
        .await?;
    t.serve(&Service::new("web", &t.any_backend("web").await?, Public))
        .await?;
    expect_kept(&t, t.namespace()).await
}

/// ARM does not show a new Node's machine yet, and the provider was told to be patient.
async fn before_its_machine(t: Trial) -> Result {
    t.set_provider_settings(&json!({"nodeInstanceNotFoundGracePeriodInSeconds": 600}))
        .await?;
    let id = format!("azure://{}/virtualMachines/99999", scale_set(&t).await?);
    t.apply(&node(t.namespace(), &id, &json!({EXCLUDE: "true"})))
        .await?;
    expect_kept(&t, t.namespace()).await
}

/// The settings say that all machines are in scale sets, and a standalone VM has been deleted.
async fn vm_among_scale_sets(t: Trial) -> Result {
    t.set_provider_settings(&json!({"vmType": "vmss", "disableAvailabilitySetNodes": true, "enableVmssFlexNodes": false}))
        .await?;
    let name = t.namespace();
    let vm = t.resource_id(&format!("Microsoft.Compute/virtualMachines/{name}"))?;
    t.apply(&node(
        name,
        &format!("azure://{vm}"),
        &json!({EXCLUDE: "true"}),
    ))
    .await?;
    let deleted = || async {
        ensure!(
            t.get("v1", "Node", name).await?.is_none(),
            "Node {name} is still there"
        );
        Ok(())
    };
    let deleted = t.eventually_within("the provider to delete that Node", THREE_LOOKS, deleted);
    deleted.await.map_err(|error| error.check("node-deletion"))
}

/// The provider hands out pod ranges, and the cluster's range has changed under the Nodes.
async fn range_outside_cluster(t: Trial) -> Result {
    t.set_provider_flags(&[
        "--controllers=*,-cloud-node",
        "--allocate-node-cidrs=true",
        "--configure-cloud-routes=false",
        "--cluster-cidr=172.31.0.0/16,fd00:172:31::/56",
    ])
    .await?;
    t.serve(&Service::new("web", &t.any_backend("web").await?, Public))
        .await
        .map(drop)
}
