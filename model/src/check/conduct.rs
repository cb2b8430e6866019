//! How the provider treats ARM, from the record of calls. A retry that succeeds excuses nothing.

use std::collections::BTreeMap;

use super::Verdict;
use crate::call::{ArmCall, CallError, PROVIDER};

/// A sync with nothing to change may read one thing for each of its passes: to clean up, to
/// reconcile, and to report. More grows with something other than its work.
const MOST_READS: usize = 4;

/// What the provider did to itself.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Misconduct {
    /// It wrote from a cache that it had not refreshed.
    #[error("the provider's own writes had made its etag stale for {call}")]
    StaleEtag {
        /// The method and the target.
        call: String,
    },
    /// It sent what ARM does not take.
    #[error("ARM refused the provider's {call}: {}: {}", error.code, error.message)]
    Refused {
        /// The method and the target.
        call: String,
        /// ARM's answer.
        error: CallError,
    },
    /// It read one thing again and again.
    #[error("one sync with nothing to change read {target} {times} times")]
    RepeatedRead {
        /// The resource or the list.
        target: String,
        /// How often.
        times: usize,
    },
    /// It changed ARM when nothing had changed in Kubernetes.
    #[error("{occasion} changed {target}: {paths}")]
    Restless {
        /// What made the provider look again.
        occasion: &'static str,
        /// The resource.
        target: String,
        /// The fields.
        paths: String,
    },
}

impl Verdict for Misconduct {
    fn check(&self) -> &'static str {
        match self {
            Self::StaleEtag { .. } | Self::Refused { .. } => "own-failure",
            Self::RepeatedRead { .. } => "reads",
            Self::Restless { .. } => "rest",
        }
    }
}

/// The failures of the provider's own making among `calls`, which are all callers', oldest first.
/// Each comes with its call.
pub fn own_failures(calls: &[ArmCall]) -> Vec<(&ArmCall, Misconduct)> {
    let mut found = Vec::new();
    for (position, failed) in calls.iter().enumerate() {
        let Some(error) = failed.error.as_ref().filter(|_| failed.caller == PROVIDER) else {
            continue;
        };
        let call = format!("{} {}", failed.method, failed.target());
        let mut others = calls.iter().enumerate();
        // An operation fails after its call, so what cancelled it may come later.
        let is_provoked = others.any(|(at, other)| {
            (at < position || failed.status < 400) && provokes(other, failed, error)
        });
        match failed.status {
            _ if failed.injected || is_provoked => {}
            412 if failed.own_stale_etag => found.push((failed, Misconduct::StaleEtag { call })),
            // Another writer, Azure's own limits and state, and asking whether something exists.
            412 | 401 | 403 | 429 | 500.. => {}
            404 if failed.method != "PUT" => {}
            _ => {
                let error = error.clone();
                found.push((failed, Misconduct::Refused { call, error }));
            }
        }
    }
    found
}

/// Whether `other` is a fault, or somebody else's change, on a resource that the failure concerns.
fn provokes(other: &ArmCall, failed: &ArmCall, error: &CallError) -> bool {
    let meddles = other.caller != PROVIDER && !other.is_read() && other.status != 201;
    let resource = Vec::from_iter(other.target().splitn(3, '/').take(2)).join("/");
    let names_it = |text: &str| {
        let (text, resource) = (text.to_lowercase(), resource.to_lowercase());
        text.match_indices(&resource).any(|(start, found)| {
            let next = text.get(start + found.len()..).unwrap_or_default();
            !next.starts_with(|letter: char| letter.is_alphanumeric() || letter == '-')
        })
    };
    (meddles || other.injected) && (names_it(failed.target()) || names_it(&error.message))
}

/// What `calls`, made during one sync with nothing to change, read out of proportion.
pub fn repeated_reads(calls: &[ArmCall]) -> Vec<Misconduct> {
    let mut counts = BTreeMap::<&str, usize>::new();
    for call in calls.iter().filter(|call| call.caller == PROVIDER) {
        if call.is_read() && !call.is_poll() && !call.url.contains("skiptoken") {
            *counts.entry(call.target()).or_default() += 1;
        }
    }
    let repeated = counts.into_iter().filter(|(_, times)| *times > MOST_READS);
    repeated
        .map(|(target, times)| Misconduct::RepeatedRead {
            target: target.to_owned(),
            times,
        })
        .collect()
}

/// What the provider changed in `calls`, although `occasion` gave it no reason to.
pub fn needless_changes(calls: &[ArmCall], occasion: &'static str) -> Vec<Misconduct> {
    // Routes are written on a timer, and so may still be on their way.
    let judged = (calls.iter())
        .filter(|call| call.caller == PROVIDER && !call.target().starts_with("routeTables"));
    judged
        .filter_map(|call| {
            let changes = call.changes.as_ref().filter(|all| !all.is_empty())?;
            let paths = changes.iter().map(|change| match change.path.as_str() {
                "" => "all of it",
                path => path,
            });
            Some(Misconduct::Restless {
                occasion,
                target: call.target().to_owned(),
                paths: Vec::from_iter(paths.take(5)).join(", "),
            })
        })
        .collect()
}
