//! The checks that hold after every spec.

use kubetrial_model::ArmState;
use kubetrial_model::json::JsonExt;
use kubetrial_model::topology::PoolKind;

use super::Trial;
use crate::settings::Wait;
use crate::{Error, Result};

impl Trial {
    /// Nothing of the deleted Services is left, nothing foreign has changed, nothing has failed.
    pub(crate) async fn check_invariants(&self) -> Result {
        if !self.can_check_in_arm("leaks and foreign changes") {
            return Ok(());
        }
        self.step("check for leaks, foreign changes and failed resources");
        let owners = self.0.ledger.lock().deleted_services.clone();
        let holding = || async {
            let arm = self.arm().await?;
            self.nothing_foreign_changed(&arm)?;
            self.nothing_left(&arm, &owners)?;
            self.no_balancer_is_abandoned(&arm)?;
            nothing_has_failed(&arm)
        };
        self.waiting(Wait::State, "ARM to be as the spec found it")
            .until(holding)
            .await
    }

    fn nothing_foreign_changed(&self, arm: &ArmState) -> Result {
        let mut changes = self.0.cluster.baseline.lock().changes(arm);
        changes.extend(self.0.ledger.lock().resources.changes(arm));
        let topology = self.topology();
        let wanted: u32 = topology
            .pools
            .iter()
            .filter(|pool| matches!(pool.kind, PoolKind::ScaleSet | PoolKind::FlexibleScaleSet))
            .map(|pool| pool.replicas)
            .sum();
        let capacity: i64 = arm
            .of_kind("virtualMachineScaleSets")
            .filter_map(|scale_set| scale_set.number("/sku/capacity"))
            .sum();
        // Somebody else's cluster may have an autoscaler, and a shared group other scale sets.
        if capacity < wanted.into() && !self.0.cluster.borrowed {
            changes.push(format!(
                "the capacity of the scale sets went from {wanted} to {capacity}"
            ));
        }
        if changes.is_empty() {
            return Ok(());
        }
        Err(Error::for_good(format!(
            "what belongs to no Service has changed: {}",
            changes.join("; ")
        ))
        .check("foreign-change"))
    }

    fn no_balancer_is_abandoned(&self, arm: &ArmState) -> Result {
        let empty = arm.of_kind("loadBalancers").filter(|balancer| {
            balancer
                .items("/properties/frontendIPConfigurations")
                .is_empty()
        });
        match empty
            .filter_map(|balancer| balancer.arm_id("/id"))
            .find(|id| !self.is_foreign(id))
        {
            Some(id) => Err(Error::new(format!(
                "left in ARM without any frontend: {}",
                id.short()
            ))
            .check("leak")),
            None => Ok(()),
        }
    }
}

fn nothing_has_failed(arm: &ArmState) -> Result {
    let failed = arm
        .resources()
        .filter(|(_, resource)| resource.is("/properties/provisioningState", "Failed"));
    let failed: Vec<&str> = failed.map(|(id, _)| id.short()).collect();
    if failed.is_empty() {
        Ok(())
    } else {
        Err(Error::new(format!("in the state Failed: {}", failed.join(", "))).check("failed-state"))
    }
}
