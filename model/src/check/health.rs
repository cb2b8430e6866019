//! What must hold for the resource group as a whole.

use super::Verdict;
use super::ownership::bears_a_uid;
use crate::ArmId;
use crate::arm::Resources;

/// A resource that no spec may leave as it is.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unhealthy {
    /// Its last operation failed.
    #[error("in the state Failed: {}", .0.short())]
    Failed(ArmId),
    /// The provider must delete its load balancer with the last frontend.
    #[error("left in ARM without any frontend: {}", .0.short())]
    Abandoned(ArmId),
    /// A probe that Services share must go with the last rule that uses it.
    #[error("left in ARM without any rule: {}", .0.short())]
    IdleProbe(ArmId),
}

impl Verdict for Unhealthy {
    fn check(&self) -> &'static str {
        match self {
            Self::Failed(_) => "failed-state",
            Self::Abandoned(_) | Self::IdleProbe(_) => "leak",
        }
    }
}

/// Every abandoned load balancer and every failed resource. Foreign load balancers may be empty.
pub fn check(arm: &Resources, is_foreign: &dyn Fn(&ArmId) -> bool) -> Vec<Unhealthy> {
    let abandoned = (arm.balancers.iter())
        .filter(|balancer| balancer.frontends.is_empty() && !is_foreign(&balancer.id))
        .map(|balancer| Unhealthy::Abandoned(balancer.id.clone()));
    let failed = (arm.all.iter())
        .filter(|(_, resource)| resource.has_failed())
        .map(|(id, _)| Unhealthy::Failed(id.clone()));
    let idle = idle_shared_probes(arm).filter(|id| !is_foreign(id));
    let idle = idle.cloned().map(Unhealthy::IdleProbe);
    abandoned.chain(idle).chain(failed).collect()
}

/// A probe that bears a Service's name is the concern of the ownership check.
pub(super) fn idle_shared_probes(arm: &Resources) -> impl Iterator<Item = &ArmId> {
    arm.balancers.iter().flat_map(|balancer| {
        let used = || balancer.rules.iter().filter_map(|rule| rule.probe.as_ref());
        let probes = balancer.probes.iter().map(|probe| &probe.id);
        probes.filter(move |id| !bears_a_uid(id.name()) && used().all(|link| link.id != **id))
    })
}
