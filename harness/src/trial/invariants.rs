//! The checks that hold after every spec.

use std::sync::Arc;

use futures::future::try_join_all;
use kubetrial_model::ArmState;
use kubetrial_model::check::baseline::{self, Change};
use kubetrial_model::check::health;
use kubetrial_model::provider_config::ProviderConfig;
use kubetrial_model::topology::PoolKind;
use parking_lot::Mutex;

use super::Trial;
use super::verdicts::{error_of, views};
use crate::settings::Wait;
use crate::{Error, Result};

impl Trial {
    /// Nothing of the deleted Services is left, nothing foreign has changed, nothing has failed.
    /// Each violation is a cause of its own.
    pub(crate) async fn check_invariants(&self) -> Result {
        if !self.can_check_in_arm("leaks and foreign changes") {
            return Ok(());
        }
        self.step("check for leaks, foreign changes and failed resources");
        let owners = self.0.ledger.lock().deleted_services.clone();
        // A leak or a failed state may yet be mended. A foreign change counts once it was seen.
        let changes = Mutex::new(Vec::new());
        let settled = || async {
            let arm = self.arm_with_all_that_is_guarded().await?;
            for change in self.foreign_changes(&arm)? {
                let mut changes = changes.lock();
                if !changes.contains(&change) {
                    changes.push(change);
                }
            }
            let unhealthy = health::check(views(&arm)?, &|id| self.is_foreign(id));
            let leaks = self.nothing_left(&arm, &owners).err().into_iter();
            Error::all(leaks.chain(unhealthy.into_iter().map(error_of)))
        };
        let waiting = self.waiting(Wait::State, "ARM to be as the spec found it");
        let unsettled = waiting.until(settled).await.err();
        let changes = changes.into_inner().into_iter();
        Error::all((changes.map(|change| error_of(change).final_verdict())).chain(unsettled))
    }

    /// A snapshot, and beside it each guarded resource of another kind or group.
    async fn arm_with_all_that_is_guarded(&self) -> Result<Arc<ArmState>> {
        let arm = self.arm().await?;
        let mut absent = self.0.cluster.baseline.lock().absent_from(&arm);
        absent.extend(self.0.ledger.lock().resources.absent_from(&arm));
        if absent.is_empty() {
            return Ok(arm);
        }
        let found = try_join_all(absent.iter().map(|id| self.resource(id))).await?;
        let listed = arm.resources().map(|(_, resource)| resource.clone());
        let all = listed.chain(found.into_iter().flatten());
        Ok(Arc::new(ArmState::new(all.collect())))
    }

    fn foreign_changes(&self, arm: &ArmState) -> Result<Vec<Change>> {
        let cluster = &self.0.cluster;
        let config = cluster.provider_config.lock().clone().unwrap_or_default();
        let under = |config: &ProviderConfig| {
            let mut changes = cluster.baseline.lock().changes(arm, config);
            changes.extend(self.0.ledger.lock().resources.changes(arm, config));
            changes
        };
        let (mut changes, earlier) = (under(&config), self.0.ledger.lock().earlier_configs.clone());
        // A tag stays when the settings that asked for it go.
        for changes_then in earlier.iter().map(under) {
            changes.retain(|change| changes_then.contains(change));
        }
        // Somebody else's cluster may have an autoscaler, and a shared group other scale sets.
        if !cluster.borrowed {
            let pools = self.topology().pools.into_iter();
            let wanted = pools
                .filter(|pool| matches!(pool.kind, PoolKind::ScaleSet | PoolKind::FlexibleScaleSet))
                .map(|pool| pool.replicas);
            changes.extend(baseline::lost_capacity(views(arm)?, wanted.sum()));
        }
        Ok(changes)
    }
}
