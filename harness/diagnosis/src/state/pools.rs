//! What keeps a load balancer from being deleted.

use kubetrial_model::ArmId;
use kubetrial_model::json::JsonExt;
use serde_json::Value;

use super::{Cause, State};
use crate::Blame;

/// An ipConfiguration of a scale set's model or of one of its instances, and a pool that it names.
struct Reference<'a> {
    scale_set: ArmId,
    owner: ArmId,
    configuration: &'a Value,
    pool: ArmId,
}

/// The load balancer that an error names.
fn balancer_in(message: &str) -> Option<&str> {
    const KIND: &str = "loadbalancers/";
    let rest = &message[message.to_ascii_lowercase().find(KIND)? + KIND.len()..];
    rest.split(|c: char| !c.is_alphanumeric() && !"-_.".contains(c))
        .next()
        .map(|name| name.trim_end_matches('.'))
}

fn references<'a>(state: &'a State, balancer: &str) -> Vec<Reference<'a>> {
    let mut references = Vec::new();
    for (kind, profile) in [
        (
            "virtualMachineScaleSets",
            "/properties/virtualMachineProfile/networkProfile/networkInterfaceConfigurations",
        ),
        (
            "virtualMachineScaleSets/virtualMachines",
            "/properties/networkProfileConfiguration/networkInterfaceConfigurations",
        ),
    ] {
        for resource in state.arm.of_kind(kind) {
            let Some(owner) = resource.arm_id("/id") else {
                continue;
            };
            for configuration in resource
                .items(profile)
                .iter()
                .flat_map(|nic| nic.items("/properties/ipConfigurations"))
            {
                let pools = configuration
                    .items("/properties/loadBalancerBackendAddressPools")
                    .iter()
                    .filter_map(|pool| pool.arm_id("/id"));
                for pool in pools.filter(|pool| {
                    pool.parent()
                        .is_some_and(|parent| parent.name().eq_ignore_ascii_case(balancer))
                }) {
                    references.push(Reference {
                        scale_set: owner.parent().unwrap_or_else(|| owner.clone()),
                        owner: owner.clone(),
                        configuration,
                        pool,
                    });
                }
            }
        }
    }
    references
}

pub(super) fn holder(state: &State, message: &str) -> Option<Cause> {
    let balancer = balancer_in(message)?;
    let references = references(state, balancer);
    let is_ipv6 = |reference: &&Reference| {
        reference
            .configuration
            .is("/properties/privateIPAddressVersion", "IPv6")
    };
    let is_empty = |reference: &&Reference| {
        !state
            .arm
            .machines()
            .filter_map(|machine| machine.arm_id("/id"))
            .any(|id| id.is_within(&reference.scale_set))
    };
    let (reference, id, reason, next_step) = if let Some(reference) =
        references.iter().find(is_empty)
    {
        (
            reference,
            "empty-scale-set-holds-pool",
            "The scale set has no instances, and the provider finds scale sets only through a pool's members",
            "Move to a provider release that cleans empty scale sets (out-of-tree v1.34.3 does), or remove the pool from the scale set's model with az vmss update.",
        )
    } else if let Some(reference) = references.iter().find(is_ipv6) {
        (
            reference,
            "ipv6-pool-not-detached",
            "The provider detaches pools only from the primary ipConfiguration, which is IPv4",
            "Move to a provider release that detaches IPv6 pools (out-of-tree v1.34.3 does), or remove the pool from that ipConfiguration with az vmss update and update the instances.",
        )
    } else {
        (
            references.first()?,
            "pool-held-by-scale-set",
            "The provider did not detach it first",
            "Look for an earlier failure to update the scale set in the provider's log. To free the Service, remove the pool with az vmss update and update the instances.",
        )
    };
    Some(Cause {
        id,
        blame: Blame::CloudProvider,
        summary: format!(
            "Load balancer {balancer} cannot be deleted: ipConfiguration {} of {} still holds its pool {}. {reason}",
            reference.configuration.name(),
            reference.owner.short(),
            reference.pool.name()
        ),
        next_step,
        evidence: state.arm_evidence(&reference.owner),
    })
}

/// Azure is at fault only if the load balancer is gone and no scale set refers to it.
pub(super) fn stale_reference(state: &State, message: &str) -> Option<Cause> {
    let balancer = balancer_in(message)?;
    if state
        .arm
        .of_kind("loadBalancers")
        .any(|known| known.is("/name", balancer))
    {
        return None;
    }
    if let Some(reference) = references(state, balancer).first() {
        return Some(Cause {
            id: "dangling-pool-reference",
            blame: Blame::CloudProvider,
            summary: format!(
                "{} still refers to pool {} of the deleted load balancer {balancer}, so Azure refuses to update it",
                reference.owner.short(),
                reference.pool.name()
            ),
            next_step: "Remove the pool from the scale set with az vmss update. If it returns, the provider is writing back a cached model: restart it, and report the bug.",
            evidence: state.arm_evidence(&reference.owner),
        });
    }
    let failed = state
        .arm
        .of_kind("virtualMachineScaleSets")
        .find(|set| set.is("/properties/provisioningState", "Failed"))?
        .arm_id("/id")?;
    Some(Cause {
        id: "stale-load-balancer-reference",
        blame: Blame::Azure,
        summary: format!(
            "Azure fails updates of scale set {} with NotFound for the deleted load balancer {balancer}, although nothing in the scale set refers to it any more. The scale set is now Failed",
            failed.name()
        ),
        next_step: "Open an Azure support case with the operation's id. To go on, replace the scale set.",
        evidence: state.arm_evidence(&failed),
    })
}
