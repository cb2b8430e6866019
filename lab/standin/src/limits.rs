//! What the stand-in refuses, and what it accepts but leaves out.

use std::collections::HashSet;

use kubetrial_model::json::JsonExt;
use serde_json::Value;

use crate::context::Context;
use crate::group::Group;
use crate::json::Json;
use crate::kinds;
use crate::management::Objects;
use crate::progress::Key;

/// Why this cluster cannot be provisioned here, if it cannot.
pub fn refusal(objects: &Objects, cluster: &Value) -> Option<String> {
    let infrastructure = cluster.text_or_empty("/spec/infrastructureRef/kind");
    let control_plane = cluster.text_or_empty("/spec/controlPlaneRef/kind");
    let groups = Group::all(objects, cluster);
    let feature = if cluster.at("/spec/topology").is_object() {
        "ClusterClass (spec.topology)".to_owned()
    } else if infrastructure.ends_with("ManagedCluster") {
        format!("AKS ({infrastructure})")
    } else if infrastructure != kinds::AZURE_CLUSTER.name {
        format!("a Cluster whose infrastructureRef is of kind {infrastructure:?}")
    } else if control_plane != kinds::CONTROL_PLANE.name {
        return Some(not_kubeadm(&format!(
            "this Cluster's controlPlaneRef is of kind {control_plane:?}"
        )));
    } else {
        return groups
            .iter()
            .find_map(foreign_bootstrap)
            .map(|foreign| not_kubeadm(&foreign));
    };
    Some(format!(
        "the lab cannot stand in for {feature}; use --target azure"
    ))
}

fn not_kubeadm(found: &str) -> String {
    format!("the lab boots only kubeadm machines, and {found}; use --target azure")
}

fn foreign_bootstrap(group: &Group) -> Option<String> {
    let kind = group
        .object
        .text_or_empty("/spec/template/spec/bootstrap/configRef/kind");
    let Key { kind: own, name } = &group.key;
    (!group.is_control_plane() && kind != group.kubeadm().kind.name).then(|| {
        format!(
            "the bootstrap.configRef of {} {name} is of kind {kind:?}",
            own.name
        )
    })
}

fn omissions(objects: &Objects) -> impl Iterator<Item = (&'static str, &'static str)> {
    let has_addons = objects
        .all(kinds::HELM_CHART)
        .chain(objects.all(kinds::RESOURCE_SET))
        .next()
        .is_some();
    let extras = |cluster: &Value| {
        cluster.at("/spec/bastionSpec/azureBastion").is_object()
            || cluster.text("/spec/networkSpec/apiServerLB/type") == Some("Internal")
            || !cluster.items("/spec/networkSpec/vnet/peerings").is_empty()
    };
    let addons = has_addons.then_some((
        "addons-not-installed",
        "The lab accepts HelmChartProxies and ClusterResourceSets but does not install them.",
    ));
    let network = objects
        .all(kinds::AZURE_CLUSTER)
        .any(|cluster| extras(cluster))
        .then_some((
            "network-extras-not-created",
            "The lab creates no Azure Bastion, private DNS zone or virtual network peering.",
        ));
    addons.into_iter().chain(network)
}

/// Leaves a notice for each omission that the cluster's namespace calls for.
pub async fn give_notices(cx: &Context) {
    let mut given = HashSet::new();
    loop {
        let next = || omissions(&cx.objects.borrow()).find(|(topic, _)| given.insert(*topic));
        let (topic, message) = cx.until(next).await;
        cx.notice(topic, message).await;
    }
}
