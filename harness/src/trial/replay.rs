//! Has the provider do its work again, and expects the same result: on a resync, after a restart,
//! and for a Service that is created directly as it ended up.

use kubetrial_model::check::conduct;
use kubetrial_model::check::footprint::{Footprint, Occasion};
use kubetrial_model::kube;

use super::verdicts::unreadable;
use super::{Service, Trial, Undo};
use crate::Result;

/// A Service as it was just before its deletion.
pub(super) struct LastState {
    footprint: Footprint,
    live: kube::Service,
    /// What to create it from, if it came to be so through changes.
    changed: Option<Service>,
}

impl Trial {
    /// Expects a resync of the Service to change nothing. `None` if it is in no state to be judged.
    pub(super) async fn check_rest(&self, name: &str) -> Result<Option<LastState>> {
        let is_perturbed = self.0.ledger.lock().footprints.is_some();
        let is_judged = is_perturbed || self.repeats_work();
        if !is_judged || !self.settled_services().iter().any(|it| it == name) {
            return Ok(None);
        }
        let (footprint, live) = self.footprint_of(name).await?;
        if let Some(all) = &mut self.0.ledger.lock().footprints {
            all.push(footprint);
            return Ok(None);
        }
        let position = self.position_if_undisturbed().await?;
        self.resync_by_name(name).await?;
        let (after, _) = self.footprint_of(name).await?;
        self.unless_tolerated(footprint.against(&after, Occasion::Resync))?;
        if let Some(position) = position {
            let calls = self.calls_since(position).await?;
            let changes = conduct::needless_changes(&calls, "a resync").into_iter();
            self.unless_tolerated(changes.chain(conduct::repeated_reads(&calls)))?;
        }
        let changed = self.record_of(name, |record| {
            record.wanted.clone().filter(|_| record.was_changed)
        });
        Ok(Some(LastState {
            footprint,
            live,
            changed,
        }))
    }

    /// Creates the deleted Service again as it ended up, expects the same of ARM, and deletes it.
    pub(super) async fn check_history(&self, last: LastState) -> Result {
        let Some(service) = &last.changed else {
            return Ok(());
        };
        let arm = self.arm().await?;
        let has_public_ip = |address: std::net::IpAddr| {
            let mut ips = arm.of_kind("publicIPAddresses");
            ips.any(|ip| ip["properties"]["ipAddress"] == address.to_string())
        };
        // An address that the provider had made for another Service may have gone with this one.
        if !last.live.is_internal() && !last.live.chosen_addresses().all(has_public_ip) {
            return Ok(());
        }
        self.step(format!(
            "compare Service {} with one that is created directly",
            service.name
        ));
        self.apply_service(service).await?;
        let (direct, _) = self.footprint_of(&service.name).await?;
        self.unless_tolerated(last.footprint.against(&direct, Occasion::History))?;
        self.delete_and_check(&service.name).await
    }

    /// What follows a spec that passed, for the Services that it leaves.
    pub(crate) async fn check_what_is_left(&self) -> Result {
        self.end_faults().await?;
        let names = self.settled_services();
        if !self.repeats_work() || names.is_empty() {
            return Ok(());
        }
        if self.0.liberties.controls_provider && self.0.cluster.can_be_steered() {
            self.check_restart(&names).await?;
        }
        for name in &names {
            self.delete_by_name(name).await?;
        }
        Ok(())
    }

    async fn check_restart(&self, names: &[String]) -> Result {
        let mut before = Vec::new();
        for name in names {
            before.push(self.footprint_of(name).await?.0);
        }
        let position = self.position_if_undisturbed().await?;
        self.restart_provider().await?;
        for (name, before) in names.iter().zip(before) {
            let (after, _) = self.footprint_of(name).await?;
            self.unless_tolerated(before.against(&after, Occasion::Restart))?;
        }
        let Some(position) = position else {
            return Ok(());
        };
        let calls = self.calls_since(position).await?;
        self.unless_tolerated(conduct::needless_changes(&calls, "a restart"))
    }

    /// The Services that ARM was last seen to match.
    pub(super) fn settled_services(&self) -> Vec<String> {
        let ledger = self.0.ledger.lock();
        let settled = ledger.services.iter().filter(|(_, it)| it.is_settled);
        settled.map(|(name, _)| name.clone()).collect()
    }

    /// A further sync would mend what the spec has broken on purpose, or meet its fault.
    fn repeats_work(&self) -> bool {
        let ledger = self.0.ledger.lock();
        let is_meddled_with =
            ledger.has_meddled || !ledger.faults.is_empty() || ledger.wish.cut_off;
        !is_meddled_with
            && ledger.footprints.is_none()
            && self.is_thorough()
            && self.azure().is_ok()
    }

    /// Where the record of calls stands, if nothing else can give the provider work.
    async fn position_if_undisturbed(&self) -> Result<Option<i64>> {
        let is_quiet = {
            let ledger = self.0.ledger.lock();
            let concerns_nodes =
                |undo: &Undo| undo.moves_nodes() || matches!(undo, Undo::Patch { .. });
            ledger.services.values().all(|it| it.is_settled)
                && !ledger.undo.iter().any(concerns_nodes)
        };
        match self.controls() {
            Ok(controls) if is_quiet && self.0.liberties.is_alone => {
                Ok(Some(controls.position().await?))
            }
            _ => Ok(None),
        }
    }

    async fn footprint_of(&self, name: &str) -> Result<(Footprint, kube::Service)> {
        let (live, arm) = (self.live_service(name).await?, self.arm().await?);
        Ok((Footprint::of(&arm, &live).map_err(unreadable)?, live))
    }
}
