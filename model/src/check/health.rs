//! What must hold for the resource group as a whole.

use super::Verdict;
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
}

impl Verdict for Unhealthy {
    fn check(&self) -> &'static str {
        match self {
            Self::Failed(_) => "failed-state",
            Self::Abandoned(_) => "leak",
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
    abandoned.chain(failed).collect()
}
