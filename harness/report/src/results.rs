//! The state of a run, folded from its events. This is `results.json`.

use std::collections::BTreeSet;

use jiff::Timestamp;
use kubetrial_diagnosis::Finding;
use serde::{Deserialize, Serialize};

use crate::{ClusterEnd, Event, Failure, History, PlannedTest, Record, Status};

/// The name of the results in an artifacts folder.
pub const RESULTS_FILE: &str = "results.json";

/// The message of a test that has no verdict.
pub(crate) const NO_VERDICT: &str = "the run ended before this test did";

/// Everything that is known of a run so far.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Results {
    /// The format's version.
    pub schema: u32,
    /// The run's id.
    pub run: String,
    /// `lab` or `azure`.
    pub target: String,
    /// What was simulated, if anything.
    pub simulated: Option<String>,
    /// The providers under test.
    pub providers: Vec<String>,
    /// When the run began.
    pub started: Timestamp,
    /// Seconds from its first event to its latest.
    pub duration_s: f64,
    /// False while it runs, and for good if it was killed.
    pub finished: bool,
    /// Failures of the run itself, such as an interruption.
    pub errors: Vec<String>,
    /// What else the reader should know.
    pub notices: Vec<String>,
    /// Its clusters, in the order in which they were started.
    pub clusters: Vec<ClusterResult>,
    /// Its tests, in the order in which they are listed.
    pub tests: Vec<TestResult>,
    /// If `kubetrial report` made it of several runs, their ids, oldest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub merged_from: Vec<String>,
}

/// One cluster of a run.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ClusterResult {
    /// Its name, and its folder under `clusters/`.
    pub name: String,
    /// Its flavor.
    pub flavor: String,
    /// Its resource group.
    pub resource_group: String,
    /// The cloud provider that ran in it.
    pub provider: Option<String>,
    /// Its API server's release.
    pub kubernetes_version: Option<String>,
    /// The images of the controllers that ran it.
    pub images: Vec<String>,
    /// The stages of its provisioning and deletion.
    pub steps: Vec<Step>,
    /// Why it did not come up or go away.
    pub failures: Vec<Failure>,
    /// What became of it.
    pub end: Option<ClusterEnd>,
    /// When the run was done with it.
    pub ended: Option<Timestamp>,
}

/// One test of a run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TestResult {
    /// `<flavor>::<group>::<spec>`.
    pub name: String,
    /// Its verdict; `blocked` until it has one.
    pub status: Status,
    /// Seconds spent in all its attempts.
    pub duration_s: f64,
    /// The reason for any verdict but `passed`.
    pub message: Option<String>,
    /// The likeliest cause first.
    pub findings: Vec<Finding>,
    /// The command that runs it alone.
    pub rerun: String,
    /// Every attempt, in order.
    pub attempts: Vec<Attempt>,
    /// In a merge of runs that each ran it, how it fared in them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub history: Option<History>,
}

/// One attempt at a test.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Attempt {
    /// The cluster that it ran on.
    pub cluster: String,
    /// Its namespace there.
    pub namespace: String,
    /// When it began.
    pub started: Timestamp,
    /// When it ended.
    pub ended: Option<Timestamp>,
    /// When the run was stopped, if it was under way then.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub interrupted: Option<Timestamp>,
    /// What it did.
    pub steps: Vec<Step>,
    /// The checks that it left out, and why.
    pub skipped_checks: Vec<String>,
    /// Why it failed.
    pub failure: Option<Failure>,
    /// The ARM reads that it caused. A read that several tests share counts for one of them.
    pub arm_reads: u64,
}

/// A step, which lasts until the next one.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Step {
    /// When it began.
    pub time: Timestamp,
    /// What it does.
    pub text: String,
}

impl Results {
    /// Whether a test, a cluster or the run itself failed.
    pub fn is_red(&self) -> bool {
        !self.errors.is_empty()
            || self.tests.iter().any(|test| test.status.is_red())
            || self
                .clusters
                .iter()
                .any(|cluster| !cluster.failures.is_empty())
    }

    /// How many tests have `status`.
    pub fn count(&self, status: Status) -> usize {
        self.tests
            .iter()
            .filter(|test| test.status == status)
            .count()
    }

    /// The test called `name`.
    pub fn test(&self, name: &str) -> Option<&TestResult> {
        self.tests.iter().find(|test| test.name == name)
    }

    /// Takes in one more event.
    pub fn apply(&mut self, record: &Record) {
        let time = record.time;
        match record.event.clone() {
            Event::RunStarted {
                schema,
                run,
                target,
                simulated,
                tests,
            } => {
                let tests = tests.into_iter().map(TestResult::planned).collect();
                *self = Self {
                    schema,
                    run,
                    target,
                    simulated,
                    tests,
                    started: time,
                    ..Self::default()
                };
            }
            Event::Notice { message } => self.notices.push(message),
            Event::RunFailed { message } => {
                self.errors.push(message);
                for attempt in self.tests.iter_mut().filter_map(TestResult::under_way) {
                    attempt.interrupted.get_or_insert(time);
                }
            }
            Event::RunEnded => self.finished = true,
            Event::ClusterStarted {
                cluster: name,
                flavor,
                resource_group,
            } => {
                let steps = vec![Step {
                    time,
                    text: "started".into(),
                }];
                self.clusters.push(ClusterResult {
                    name,
                    flavor,
                    resource_group,
                    steps,
                    ..ClusterResult::default()
                });
            }
            Event::ClusterProgress { cluster, message } => self.in_cluster(&cluster, |cluster| {
                cluster.steps.push(Step {
                    time,
                    text: message,
                })
            }),
            Event::ClusterReady {
                cluster,
                provider,
                kubernetes_version,
                images,
            } => {
                if !self.providers.contains(&provider) {
                    self.providers.push(provider.clone());
                }
                self.in_cluster(&cluster, |cluster| {
                    cluster.steps.push(Step {
                        time,
                        text: "ready".into(),
                    });
                    cluster.provider = Some(provider);
                    cluster.kubernetes_version = Some(kubernetes_version);
                    cluster.images = images;
                });
            }
            Event::ClusterFailed { cluster, failure } => {
                self.in_cluster(&cluster, |cluster| cluster.failures.push(failure))
            }
            Event::ClusterEnded { cluster, end } => self.in_cluster(&cluster, |cluster| {
                (cluster.end, cluster.ended) = (Some(end), Some(time))
            }),
            Event::AttemptStarted {
                test,
                cluster,
                namespace,
            } => {
                self.in_test(&test, |test| {
                    test.attempts.push(Attempt {
                        cluster,
                        namespace,
                        started: time,
                        ..Attempt::default()
                    })
                });
            }
            Event::Step { test, text } => {
                self.in_attempt(&test, |attempt| attempt.steps.push(Step { time, text }))
            }
            Event::CheckSkipped { test, text } => {
                self.in_attempt(&test, |attempt| attempt.skipped_checks.push(text))
            }
            Event::AttemptEnded {
                test,
                failure,
                arm_reads,
            } => self.in_attempt(&test, |attempt| {
                (attempt.ended, attempt.failure, attempt.arm_reads) =
                    (Some(time), failure, arm_reads);
            }),
            Event::TestEnded {
                test,
                status,
                message,
                findings,
            } => self.in_test(&test, |test| {
                test.count_time(time);
                (test.status, test.message, test.findings) = (status, message, findings);
            }),
        }
        self.duration_s = seconds(self.started, time);
        for test in &mut self.tests {
            if test.under_way().is_some() {
                test.count_time(time);
            }
        }
    }

    fn in_cluster(&mut self, name: &str, change: impl FnOnce(&mut ClusterResult)) {
        if let Some(cluster) = self
            .clusters
            .iter_mut()
            .rfind(|cluster| cluster.name == name)
        {
            change(cluster);
        }
    }

    fn in_test(&mut self, name: &str, change: impl FnOnce(&mut TestResult)) {
        if let Some(test) = self.tests.iter_mut().rfind(|test| test.name == name) {
            change(test);
        }
    }

    fn in_attempt(&mut self, test: &str, change: impl FnOnce(&mut Attempt)) {
        self.in_test(test, |test| {
            if let Some(attempt) = test.attempts.last_mut() {
                change(attempt);
            }
        });
    }
}

impl TestResult {
    /// The checks that any attempt left out, each once.
    pub fn skipped_checks(&self) -> BTreeSet<&str> {
        let all = (self.attempts.iter()).flat_map(|attempt| &attempt.skipped_checks);
        all.map(String::as_str).collect()
    }

    fn under_way(&mut self) -> Option<&mut Attempt> {
        let last = self.attempts.last_mut();
        last.filter(|attempt| attempt.ended.is_none())
    }

    fn count_time(&mut self, now: Timestamp) {
        self.duration_s = (self.attempts.iter())
            .map(|attempt| seconds(attempt.started, attempt.ended.unwrap_or(now)))
            .fold(0.0, |sum, s| sum + s);
    }

    fn planned(PlannedTest { name, rerun }: PlannedTest) -> Self {
        let message = Some(NO_VERDICT.into());
        Self {
            name,
            status: Status::Blocked,
            duration_s: 0.0,
            message,
            findings: Vec::new(),
            rerun,
            attempts: Vec::new(),
            history: None,
        }
    }
}

pub(crate) fn seconds(from: Timestamp, to: Timestamp) -> f64 {
    to.duration_since(from).as_millis().max(0) as f64 / 1000.0
}
