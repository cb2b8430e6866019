//! Hands snapshots to the model's checks, and makes errors of their verdicts.

use kubetrial_model::arm::Resources;
use kubetrial_model::check::Verdict;
use kubetrial_model::{ArmState, Unreadable};

use crate::{Error, Result};

pub(super) fn error_of(verdict: impl Verdict) -> Error {
    let mut error = match verdict.is_inconclusive() {
        true => Error::blocked(&verdict),
        false => Error::new(&verdict),
    };
    error.0.packet = verdict.packet().cloned();
    error.check(verdict.check())
}

pub(super) fn views(arm: &ArmState) -> Result<&Resources> {
    Resources::of(arm).map_err(unreadable)
}

pub(super) fn unreadable(problem: Unreadable) -> Error {
    Error::new(problem).check("unreadable")
}
