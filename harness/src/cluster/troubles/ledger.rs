//! Since when each object has been failing, and whether it still is.

use std::collections::HashMap;
use std::time::Duration;

use kubetrial_model::json::JsonExt;
use kubetrial_model::kube_state::has_condition;
use serde_json::Value;
use tokio::time::Instant;

use super::abandoned::Abandonment;
use super::complaints::{Work, complaints, is_failure};
use crate::kubernetes::Occurrence;
use crate::wait::Obstacle;

/// What one wait cares about.
#[derive(Clone, Copy)]
pub(super) struct Interest {
    pub work: &'static [Work],
    /// Errors from before this are history.
    pub since: Instant,
    pub began: Instant,
    pub grace: Duration,
}

/// By the kind and name of each object.
#[derive(Default)]
pub(super) struct Ledger(HashMap<(String, String), History>);

#[derive(Default)]
struct History {
    /// When it last turned Ready, and whether it is now.
    recovered: Option<Instant>,
    ready: bool,
    /// For each condition, its error's key and first sighting. A retry that is under way does
    /// not clear it, since on Azure each failing attempt shows as "creating" for minutes.
    failing: HashMap<String, (String, Instant)>,
}

fn identity(object: &Value) -> (String, String) {
    let kind = object.text("/kind").unwrap_or_default();
    (kind.to_owned(), object.name().to_owned())
}

impl Ledger {
    pub fn observe(&mut self, object: &Value, now: Instant) {
        let history = self.0.entry(identity(object)).or_default();
        let ready = has_condition(object, "Ready");
        if ready && !history.ready {
            history.recovered = Some(now);
        }
        history.ready = ready;
        history
            .failing
            .retain(|condition, _| !has_condition(object, condition));
        for complaint in complaints(object) {
            let known = history.failing.get(&complaint.condition);
            if known.is_none_or(|(key, _)| *key != complaint.key) {
                history
                    .failing
                    .insert(complaint.condition, (complaint.key, now));
            }
        }
    }

    /// The failure of `object`, as it is now, that is the first to end a wait.
    pub fn obstacle(
        &self,
        object: &Value,
        events: &[Occurrence],
        abandonment: Option<Abandonment>,
        interest: Interest,
    ) -> Option<Obstacle> {
        let history = self.0.get(&identity(object))?;
        let standing = complaints(object)
            .filter(|complaint| interest.work.contains(&complaint.work))
            .filter_map(|complaint| {
                let (_, first) = history.failing.get(&complaint.condition)?;
                Some(Obstacle {
                    due: interest.since.max(*first) + interest.grace + complaint.leeway,
                    message: complaint.message,
                })
            });
        let failures: Vec<Occurrence> = events
            .iter()
            .filter(|event| object.is("/kind", &event.kind) && event.name == object.name())
            .filter(|event| is_failure(event))
            .cloned()
            .collect();
        let since = interest
            .since
            .max(history.recovered.unwrap_or(interest.since));
        // No Event says that an error has gone, so only a fresh repeat shows that it has not.
        let repeated = Occurrence::lasting_error(&failures, since, interest.grace)
            .filter(|latest| latest.seen >= interest.began)
            .map(Obstacle::from);
        let abandoned = abandonment
            .filter(|found| found.seen >= since)
            .filter(|_| interest.work.contains(&Work::Resources))
            .map(|found| Obstacle {
                due: found.seen + interest.grace,
                message: found.message,
            });
        standing
            .chain(repeated)
            .chain(abandoned)
            .min_by_key(|obstacle| obstacle.due)
    }
}
