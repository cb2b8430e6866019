//! What YAML specs need of a trial beyond its public methods.

use kubetrial_model::ArmId;
use serde_json::Value;

pub use super::objects::disturbs;
pub use super::origin::Origin;
use super::{Service, Trial};
use crate::Result;

/// These are no part of the public API.
pub trait TrialInternals {
    fn check_invariants(&self) -> impl Future<Output = Result> + Send;
    fn reach_once(&self, service: &Service, reachable: bool)
    -> impl Future<Output = Result> + Send;
    fn reach_from(
        &self,
        service: &Service,
        origin: Origin,
        reachable: bool,
    ) -> impl Future<Output = Result> + Send;
    fn resources_like(&self, id: &ArmId) -> impl Future<Output = Result<Vec<Value>>> + Send;
}

impl TrialInternals for Trial {
    async fn check_invariants(&self) -> Result {
        Trial::check_invariants(self).await?;
        self.check_conduct().await
    }

    async fn reach_once(&self, service: &Service, reachable: bool) -> Result {
        Trial::reach_once(self, service, reachable).await
    }

    async fn reach_from(&self, service: &Service, origin: Origin, reachable: bool) -> Result {
        Trial::reach_from(self, service, origin, reachable).await
    }

    async fn resources_like(&self, id: &ArmId) -> Result<Vec<Value>> {
        Trial::resources_like(self, id).await
    }
}
