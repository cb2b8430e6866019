//! Why a test did not pass, in a form that is the same in every run with that cause.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::LazyLock;

use kubetrial_diagnosis::Finding;
use regex::Regex;
use serde::{Deserialize, Serialize};

use crate::names::Names;
use crate::{Failure, Results, Status, TestResult};

/// What a failed wait says around its last observation: how long it waited, and the events.
static AROUND_OBSERVATION: LazyLock<Regex> = LazyLock::new(|| {
    crate::pattern(r"(?s)(?:timed out|gave up) after .*? last seen: | events: \d{4}-.*?(\)?)$")
});

/// A cause, without the names, ids and times of one run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reason {
    /// That of the known failure or the finding, else the check's name, else `error`.
    pub id: String,
    /// The cause in one line.
    pub summary: String,
}

impl Reason {
    pub(crate) fn new(id: &str, text: &str, names: &Names) -> Self {
        let line = text.lines().next().unwrap_or_default();
        Self {
            id: id.to_owned(),
            summary: names.normalise(&AROUND_OBSERVATION.replace_all(line, "$1")),
        }
    }

    fn of_finding(finding: &Finding, names: &Names) -> Self {
        Self::new(&finding.id, &finding.summary, names)
    }

    pub(crate) fn of_failure(failure: &Failure, names: &Names) -> Self {
        match (failure.findings.first(), failure.causes.first()) {
            (Some(finding), _) => Self::of_finding(finding, names),
            (None, Some(cause)) => Self::new(
                cause.check.as_deref().unwrap_or("error"),
                cause.observation(),
                names,
            ),
            (None, None) => Self::new("error", &failure.message, names),
        }
    }

    /// `None` if the test passed or was skipped.
    pub(crate) fn of_test(test: &TestResult, names: &Names) -> Option<Self> {
        let message = test.message.as_deref().unwrap_or_default();
        let mut attempts = test.attempts.iter().rev();
        let failure = attempts.find_map(|attempt| attempt.failure.as_ref());
        Some(match (test.status, failure, test.findings.first()) {
            (Status::Passed | Status::Skipped, ..) => return None,
            _ if test.known_bug().is_some() => return test.known_bug(),
            (_, _, Some(finding)) => Self::of_finding(finding, names),
            (Status::Failed | Status::Flaky, Some(failure), _) => Self::of_failure(failure, names),
            _ => Self::new("error", message, names),
        })
    }

    /// Its words without those that hold a count or a number, in no order: errors list their parts in none.
    fn wording(&self) -> BTreeSet<&str> {
        let is_kept = |word: &&str| word.starts_with("IPv") || !word.contains(char::is_numeric);
        let words = (self.summary).split(|letter: char| !letter.is_alphanumeric());
        words.filter(is_kept).collect()
    }
}

impl PartialEq for Reason {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id && self.wording() == other.wording()
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.id, self.summary)
    }
}

impl TestResult {
    /// The entry that made it a known failure. The message of such a test begins with it.
    pub fn known_bug(&self) -> Option<Reason> {
        let (id, summary) = self.message.as_deref()?.lines().next()?.split_once(": ")?;
        (self.status == Status::KnownFailure).then(|| Reason {
            id: id.to_owned(),
            summary: summary.to_owned(),
        })
    }
}

impl Results {
    /// Why the test called `name` failed, was flaky or was blocked.
    pub fn reason(&self, name: &str) -> Option<Reason> {
        Reason::of_test(self.test(name)?, &Names::of(self))
    }
}
