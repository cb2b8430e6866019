//! Holds the provider to its own calls: none may fail through its own doing.

use jiff::Timestamp;
use kubetrial_model::call::{ArmCall, Claim};
use kubetrial_model::check::Verdict;
use kubetrial_model::check::conduct::{self, Misconduct};

use super::Trial;
use super::verdicts::error_of;
use crate::{Error, Result};

impl Trial {
    /// Notes where the attempt begins, in time and in the record of calls.
    pub(crate) async fn begin(&self) -> Result {
        self.claim_calls(Timestamp::MAX);
        if let Ok(controls) = self.controls() {
            let position = controls.position().await?;
            self.0.ledger.lock().first_call = position;
        }
        Ok(())
    }

    /// Says which calls are this attempt's, up to `end`.
    pub(crate) fn claim_calls(&self, end: Timestamp) {
        let claim = Claim {
            test: self.0.test.clone(),
            period: self.0.started..=end,
            marks: self.marks(),
        };
        let mut claims = self.workload().claims.lock();
        claims.insert(self.namespace().to_owned(), claim);
    }

    /// Fails with each call for this spec that ARM refused, or that had a stale etag of the provider's own making.
    pub(crate) async fn check_conduct(&self) -> Result {
        if !self.is_thorough() || !self.0.cluster.has_arm_controls {
            return Ok(());
        }
        let upgraded_at = self.0.ledger.lock().upgraded_at;
        let calls = self
            .calls_since(upgraded_at.unwrap_or(self.first_call()))
            .await?;
        let expects_refusal = self.0.ledger.lock().expects_refusal;
        let failures = conduct::own_failures(&calls).into_iter();
        let own = failures.filter(|(call, failure)| {
            self.is_concerned_by(call)
                && !(expects_refusal && matches!(failure, Misconduct::Refused { .. }))
        });
        self.unless_tolerated(own.map(|(_, failure)| failure))
    }

    /// Whether the checks that repeat the provider's work, or judge its calls, are made.
    pub(super) fn is_thorough(&self) -> bool {
        let (context, cluster) = (&self.0.context, &self.0.cluster);
        let by_default = cluster.has_arm_controls && cluster.provider.is_since(CHECKED_SINCE);
        let chosen = context.settings.options.thorough;
        if chosen.is_none() && !by_default {
            context.bus.notice(NOT_THOROUGH);
        }
        chosen.unwrap_or(by_default)
    }

    /// Fails with each of `verdicts` that is no known failure which may happen anywhere.
    pub(super) fn unless_tolerated(
        &self,
        verdicts: impl IntoIterator<Item = impl Verdict>,
    ) -> Result {
        let mut errors: Vec<Error> = Vec::new();
        for error in verdicts.into_iter().map(error_of) {
            let causes = error.causes();
            let mut tolerated = self.0.liberties.tolerated.iter();
            match tolerated.find(|known| causes.iter().all(|cause| known.explains(cause))) {
                Some(known) => self.0.context.bus.notice(format!(
                    "the known failure {} also happened in specs that are not about it: {}",
                    known.id, known.summary
                )),
                None if errors.iter().any(|it| it.to_string() == error.to_string()) => {}
                None => errors.push(error),
            }
        }
        Error::all(errors)
    }

    /// Beside other tests, a call is this one's if it names its things or has failed a sync of its Services.
    fn is_concerned_by(&self, call: &ArmCall) -> bool {
        let url = call.url.to_lowercase();
        let code = call.error.as_ref().map_or("", |error| &error.code);
        let warnings = self.workload().events.about(self.namespace(), |event| {
            event.warning
                && event.message.contains(code)
                && (event.message.to_lowercase()).contains(&call.target().to_lowercase())
        });
        self.0.liberties.is_alone
            || !warnings.is_empty()
            || self.marks().iter().any(|mark| url.contains(mark))
    }

    fn marks(&self) -> Vec<String> {
        let ledger = self.0.ledger.lock();
        let living = ledger.services.values().map(|record| &record.owner);
        let owners = living.chain(&ledger.deleted_services);
        let marks = owners.flat_map(|owner| owner.marks());
        marks.chain([self.namespace().to_owned()]).collect()
    }
}

/// The oldest out-of-tree release whose failures of these checks are on the list of known ones.
const CHECKED_SINCE: u64 = 34;

const NOT_THOROUGH: &str = "the checks rest, history, own-failure and reads are off, as they are \
    on Azure and for providers before v1.34; KUBETRIAL_THOROUGH=true turns them on";
