//! From how an attempt ended to a test's verdict.

use kubetrial_diagnosis::Finding;
use kubetrial_model::known_failure::{Account, account};
use kubetrial_report::{Failure, Status};

use super::attempt::Outcome;
use super::known::KnownFailure;

pub(super) struct Verdict {
    pub status: Status,
    pub message: Option<String>,
    pub findings: Vec<Finding>,
}

impl Verdict {
    pub fn plain(status: Status, message: impl Into<String>) -> Self {
        Self {
            status,
            message: Some(message.into()),
            findings: Vec::new(),
        }
    }

    pub fn failed(failure: Failure) -> Self {
        Self {
            findings: failure.findings,
            ..Self::plain(Status::Failed, failure.message)
        }
    }

    /// `expected` are the known failures of the spec.
    pub fn of(outcome: Outcome, expected: &[&KnownFailure], failed_attempts: u32) -> Self {
        match (outcome, expected.first()) {
            (Outcome::Skipped(reason), _) => Self::plain(Status::Skipped, reason),
            (Outcome::Blocked(reason) | Outcome::Interrupted(reason), _) => {
                Self::plain(Status::Blocked, reason)
            }
            (Outcome::Passed, Some(known)) => Self::plain(
                Status::Failed,
                format!(
                    "it passed, but the known failure {} says that it fails with {known}; correct that entry",
                    known.id
                ),
            ),
            (Outcome::Passed, None) if failed_attempts > 0 => Self::plain(
                Status::Flaky,
                format!("passed at attempt {}", failed_attempts + 1),
            ),
            (Outcome::Passed, None) => Self {
                message: None,
                ..Self::plain(Status::Passed, "")
            },
            (Outcome::Failed(failure), None) => Self::failed(failure),
            (Outcome::Failed(failure), Some(known)) => {
                let (id, error) = (&known.id, &failure.message);
                let (status, message) = match account(expected, &failure.causes) {
                    Account::Whole => (
                        Status::KnownFailure,
                        format!("{id}: {}\n{error}", known.summary),
                    ),
                    Account::Different => (
                        Status::Failed,
                        format!(
                            "{error}\n\nThis is not the known failure {id}, which fails with {known}."
                        ),
                    ),
                    Account::Besides(cause) => (
                        Status::Failed,
                        format!(
                            "{error}\n\nThe known failure {id} does not account for this: {}",
                            cause.observation()
                        ),
                    ),
                };
                Self {
                    findings: failure.findings,
                    ..Self::plain(status, message)
                }
            }
        }
    }
}
