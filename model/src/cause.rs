//! One thing that went wrong in a test.

use serde::{Deserialize, Serialize};

/// The check that fails when a controller dies.
pub const CRASH_CHECK: &str = "controller-crash";

/// A failure is a list of these.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Cause {
    /// The check that failed.
    pub check: Option<String>,
    /// The error codes of Azure's that it holds, the most specific first.
    pub codes: Vec<String>,
    /// The error.
    pub message: String,
    /// What a wait saw last. The message also quotes the events around it.
    pub last_seen: Option<String>,
}

impl Cause {
    /// Whether a controller died.
    pub fn is_crash(&self) -> bool {
        self.check.as_deref() == Some(CRASH_CHECK)
    }

    /// What went wrong, without how long it was waited for.
    pub fn observation(&self) -> &str {
        self.last_seen.as_deref().unwrap_or(&self.message)
    }
}
