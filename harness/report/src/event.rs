//! What happens in a run. `events.jsonl` holds one [`Record`] a line.

use std::fmt;

use jiff::Timestamp;
use kubetrial_diagnosis::Finding;
use kubetrial_model::cause::Cause;
use serde::{Deserialize, Serialize};

/// The name of the event stream in an artifacts folder.
pub const EVENTS_FILE: &str = "events.jsonl";

/// The format version of `events.jsonl` and `results.json`.
pub const SCHEMA: u32 = 1;

/// An event and its time.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    /// When it happened.
    pub time: Timestamp,
    /// What happened.
    #[serde(flatten)]
    pub event: Event,
}

/// Something that happened in a run. Tests and clusters are referred to by name.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "kebab-case")]
#[expect(
    missing_docs,
    reason = "`Results` documents the fields, which it takes over by name"
)]
pub enum Event {
    /// The first event of every stream.
    RunStarted {
        schema: u32,
        run: String,
        target: String,
        simulated: Option<String>,
        tests: Vec<PlannedTest>,
    },
    /// Something that the reader should know, and that is no test's verdict.
    Notice { message: String },
    /// A failure of the run itself, outside every test and cluster.
    RunFailed { message: String },
    /// Provisioning began.
    ClusterStarted {
        cluster: String,
        flavor: String,
        resource_group: String,
    },
    /// Provisioning or deletion reached a stage.
    ClusterProgress { cluster: String, message: String },
    /// A cluster can run tests.
    ClusterReady {
        cluster: String,
        provider: String,
        kubernetes_version: String,
        images: Vec<String>,
    },
    /// A cluster did not come up, or did not go away.
    ClusterFailed { cluster: String, failure: Failure },
    /// The run is done with a cluster.
    ClusterEnded { cluster: String, end: ClusterEnd },
    /// An attempt at a test began.
    AttemptStarted {
        test: String,
        cluster: String,
        namespace: String,
    },
    /// The attempt began a step.
    Step { test: String, text: String },
    /// The attempt left out a check.
    CheckSkipped { test: String, text: String },
    /// The attempt is over, cleanup included.
    AttemptEnded {
        test: String,
        failure: Option<Failure>,
        arm_reads: u64,
    },
    /// A test has its verdict.
    TestEnded {
        test: String,
        status: Status,
        message: Option<String>,
        findings: Vec<Finding>,
    },
    /// The last event of a run that was not killed.
    RunEnded,
}

/// A selected test.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PlannedTest {
    /// `<flavor>::<group>::<spec>`.
    pub name: String,
    /// The command that runs it alone.
    pub rerun: String,
}

/// Why an attempt or a cluster failed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Failure {
    /// The whole error.
    pub message: String,
    /// Each thing that went wrong, the cleanup's too. Older runs lack them.
    pub causes: Vec<Cause>,
    /// What a wait waited for.
    pub expected: Option<String>,
    /// What it saw last.
    pub last_seen: Option<String>,
    /// The folder of state that was collected before cleanup, relative to the artifacts.
    pub evidence: Option<String>,
    /// The likeliest cause first.
    pub findings: Vec<Finding>,
}

impl Failure {
    /// Whether a controller died.
    pub fn has_crash(&self) -> bool {
        self.causes.iter().any(Cause::is_crash)
    }
}

/// What became of a cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ClusterEnd {
    /// It is gone, and ARM confirmed that.
    Deleted,
    /// It was meant to stay.
    Kept,
    /// It should be gone and may not be.
    Leaked,
}

/// A test's verdict.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    /// It passed at the first attempt.
    Passed,
    /// Its last attempt failed.
    Failed,
    /// It passed after failing.
    Flaky,
    /// It failed as this provider is known to.
    KnownFailure,
    /// It does not apply to the cluster.
    Skipped,
    /// It could not run, or not to its end.
    Blocked,
}

impl Status {
    /// Whether it turns the run red.
    pub fn is_red(self) -> bool {
        matches!(self, Self::Failed | Self::Blocked)
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Passed => "passed",
            Self::Failed => "failed",
            Self::Flaky => "flaky",
            Self::KnownFailure => "known-failure",
            Self::Skipped => "skipped",
            Self::Blocked => "blocked",
        })
    }
}
