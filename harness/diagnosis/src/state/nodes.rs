//! Why the provider cannot match a Node to a machine.

use kubetrial_model::ArmId;
use kubetrial_model::json::JsonExt;
use kubetrial_model::kube_state::machine_of;
use serde_json::Value;

use super::{Cause, State};
use crate::Blame;

/// Two bugs share this error. A Node without a machine fails every Service, so it goes first.
pub(super) fn not_a_vmss_instance(state: &State) -> Option<Cause> {
    without_machine(state, "not a vmss instance").or_else(|| standalone_member(state))
}

pub(super) fn without_machine(state: &State, error: &str) -> Option<Cause> {
    let orphans: Vec<&str> = state
        .kube
        .of_kind("Node")
        .filter(|node| lacks_machine(state, node))
        .map(JsonExt::name)
        .collect();
    let summary = match orphans[..] {
        [] => return None,
        [node] => format!("Node {node} has no VM in Azure"),
        _ => format!("Nodes {} have no VM in Azure", orphans.join(", ")),
    };
    Some(Cause {
        id: "node-without-vm",
        blame: Blame::CloudProvider,
        summary: format!(
            "{summary}, and instead of skipping such a Node the provider fails every Service with `{error}`"
        ),
        next_step: "Delete the Node (kubectl delete node NAME), or move to a provider release that skips it.",
        evidence: state
            .kube_file
            .evidence(&format!("\"{}\"", orphans.first()?)),
    })
}

fn lacks_machine(state: &State, node: &Value) -> bool {
    // The snapshot says nothing of other resource groups.
    let collected = |id: &ArmId| {
        state
            .arm
            .resources()
            .any(|(known, _)| known.group().eq_ignore_ascii_case(id.group()))
    };
    match machine_of(node) {
        _ if node.is("/metadata/labels/kubernetes.azure.com~1managed", "false") => false,
        Some(id) => collected(&id) && state.arm.get(&id).is_none(),
        None => !state.arm.machines().any(|machine| {
            machine.is("/name", node.name())
                || machine.is("/properties/osProfile/computerName", node.name())
        }),
    }
}

fn standalone_member(state: &State) -> Option<Cause> {
    let mut standalone = state
        .arm
        .ip_configurations()
        .iter()
        .filter(|ip| ip.nic.parent().is_none());
    // CAPZ's own pools hold standalone NICs too, but the provider never reads them.
    let (member, pool) = standalone.find_map(|ip| {
        Some((
            ip,
            ip.pools
                .iter()
                .find(|pool| !pool.name().to_ascii_lowercase().contains("backendpool"))?,
        ))
    })?;
    Some(Cause {
        id: "standalone-nic-in-pool",
        blame: Blame::CloudProvider,
        summary: format!(
            "Pool {} already holds the standalone NIC {}. With vmType vmss the provider takes every member for a scale-set instance, so each further Service on that load balancer fails with `not a vmss instance`",
            pool.short(),
            member.nic.name()
        ),
        next_step: "Upgrade the provider (1.21.2 has this bug, 1.22.4 does not), or set vmType to standard if the cluster has no scale sets.",
        evidence: state.arm_evidence(&member.id),
    })
}
