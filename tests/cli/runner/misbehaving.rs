//! Specs that fail, panic, leak and hang on purpose.

use std::sync::atomic::{AtomicBool, Ordering};

use kubetrial::Exposure::Public;
use kubetrial::{
    ArmId, Error, JsonExt, Need, Result, Service, Spec, Suite, Trial, Value, ensure, json,
};

pub fn suite() -> Suite {
    static FAILED_ONCE: AtomicBool = AtomicBool::new(false);
    let disruption = [Need::Disruption];
    Suite::new()
        .flavor(
            "vmss",
            include_str!("../../../templates/cluster-template-vmss.yaml"),
        )
        .specs([
            Spec::new("own::passes", |_| async { Ok(()) }),
            Spec::new("own::panics", |t| async move {
                serving(&t).await.map(|_| panic!("on purpose"))
            }),
            Spec::new("own::flakes", |_| async {
                if FAILED_ONCE.swap(true, Ordering::Relaxed) {
                    Ok(())
                } else {
                    Err(Error::new("first try"))
                }
            }),
            Spec::new("own::skips", |_| async { Err(Error::skip("not today")) }),
            Spec::new("own::times_out", |t| async move {
                t.eventually("pigs to fly", || async {
                    Result::<()>::Err(Error::new("a pig on the ground"))
                })
                .await
            }),
            Spec::new("own::known", |_| async {
                Err(Error::new("the usual error"))
            }),
            Spec::new("own::known_but_different", |_| async {
                Err(Error::new("a new error"))
            }),
            Spec::new("own::known_but_mended", |_| async { Ok(()) }),
            Spec::new("hop::rule", without_rule).needs(disruption),
            Spec::new("hop::pool", without_pool_members).needs(disruption),
            Spec::new("hop::security_group", without_security_rule).needs(disruption),
            Spec::new("invariant::leak", leaks).needs(disruption),
            Spec::new("invariant::successor", |_| async { Ok(()) }).needs(disruption),
            Spec::new("spoil::stuck", cannot_be_cleaned_up).needs(disruption),
            Spec::new("spoil::successor", |_| async { Ok(()) }).needs(disruption),
            Spec::new("drain::backend_moves", backend_moves).needs(disruption),
            Spec::new("outage::lasts", |t| scaled_while_watched(t, 0)),
            Spec::new("outage::absent", |t| scaled_while_watched(t, 2)),
            Spec::new("crash::at_the_end", |_| async {
                super::crashes::kill_child(std::process::id(), "kube-controller-manager");
                Ok(())
            }),
            Spec::new("hidden::leak", |t| async {
                leaks(t).await.and(Err(Error::new("the usual error")))
            })
            .needs(disruption),
            Spec::new("unannounced::delete", |t| async move {
                t.delete("v1", "Node", &first_node(&t).await?).await
            }),
            Spec::new("unannounced::patch", |t| async move {
                let cordon = json!({"spec": {"unschedulable": true}});
                t.patch("v1", "Node", &first_node(&t).await?, &cordon)
                    .await
                    .map(drop)
            }),
            Spec::new("unannounced::create", |t| async move {
                let node =
                    json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "extra"}});
                t.apply(&node).await.map(drop)
            }),
            Spec::new("unannounced::scale", |t| async move {
                t.scale(&t.topology().workers().next().unwrap().name, 0)
                    .await
            }),
            Spec::new("unannounced::witness", |t| async move {
                t.expect_nodes_match().await
            })
            .needs([Need::Alone]),
        ])
}

async fn first_node(t: &Trial) -> Result<String> {
    Ok(t.list("v1", "Node").await?[0].name().to_owned())
}

async fn serving(t: &Trial) -> Result<Service> {
    let service = Service::new("web", &t.any_backend("web").await?, Public);
    t.serve(&service).await?;
    Ok(service)
}

async fn scaled_while_watched(t: Trial, replicas: u32) -> Result {
    let service = serving(&t).await?;
    let work = async {
        let scale = json!({"spec": {"replicas": replicas}});
        t.patch("apps/v1", "Deployment", "web", &scale).await?;
        let seconds = if replicas == 0 { 120 } else { 2 };
        tokio::time::sleep(std::time::Duration::from_secs(seconds)).await;
        Ok(())
    };
    t.while_reachable(&service, work).await
}

/// The ids of the resources of `kind` whose JSON holds `text`.
async fn ids(t: &Trial, kind: &str, text: &str) -> Result<Vec<ArmId>> {
    let ids: Vec<ArmId> = t
        .arm()
        .await?
        .of_kind(kind)
        .filter(|resource| resource.to_string().contains(text))
        .filter_map(|resource| resource.arm_id("/id"))
        .collect();
    ensure!(!ids.is_empty(), "no {kind} holds {text}");
    Ok(ids)
}

async fn break_and_reach(t: Trial, kind: &str, text: &str, pointer: &str) -> Result {
    let service = serving(&t).await?;
    for id in ids(&t, kind, text).await? {
        t.change_resource(&id, |resource| {
            *resource.pointer_mut(pointer).unwrap() = json!([])
        })
        .await?;
    }
    t.expect_reachable(&service).await
}

async fn without_rule(t: Trial) -> Result {
    break_and_reach(
        t,
        "loadBalancers",
        "-TCP-80",
        "/properties/loadBalancingRules",
    )
    .await
}

async fn without_pool_members(t: Trial) -> Result {
    let pools = "/properties/networkProfileConfiguration/networkInterfaceConfigurations/0/properties/ipConfigurations/0/properties/loadBalancerBackendAddressPools";
    break_and_reach(
        t,
        "virtualMachineScaleSets/virtualMachines",
        "backendAddressPools",
        pools,
    )
    .await
}

async fn without_security_rule(t: Trial) -> Result {
    break_and_reach(
        t,
        "networkSecurityGroups",
        "-TCP-80",
        "/properties/securityRules",
    )
    .await
}

/// Leaves a security rule that bears the Service's name, in a group where the provider never looks.
async fn leaks(t: Trial) -> Result {
    serving(&t).await?;
    let arm = t.arm().await?;
    let rules = arm
        .of_kind("networkSecurityGroups")
        .flat_map(|group| group.items("/properties/securityRules"));
    let rule = rules
        .into_iter()
        .find(|rule| rule.name().contains("-TCP-80"))
        .unwrap();
    let copy = json!({"name": rule["name"], "properties": rule["properties"]});
    let add = |group: &mut Value| {
        group["properties"]["securityRules"]
            .as_array_mut()
            .unwrap()
            .push(copy.clone())
    };
    t.change_resource(
        &ids(&t, "networkSecurityGroups", "allow_apiserver").await?[0],
        add,
    )
    .await
    .map(drop)
}

async fn cannot_be_cleaned_up(t: Trial) -> Result {
    serving(&t).await?;
    t.patch(
        "v1",
        "Service",
        "web",
        &json!({"metadata": {"finalizers": ["example.com/never"]}}),
    )
    .await
    .map(drop)
}

/// Wherever the backend runs, its machine is replaced.
async fn backend_moves(t: Trial) -> Result {
    let (service, pool) = (
        serving(&t).await?,
        t.topology().workers().next().unwrap().name.clone(),
    );
    t.scale(&pool, 0).await?;
    t.scale(&pool, 1).await?;
    t.expect_reachable(&service).await
}
