//! Runs the tests of a flavor: the compatible ones side by side, the rest alone, and those that
//! spoil a cluster last, each on its own.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

use futures::future::{BoxFuture, join, join_all};
use futures::{FutureExt, StreamExt, stream};
use kubetrial_diagnosis::Finding;
use kubetrial_report::{Event, Status};
use tokio::sync::Semaphore;

use super::attempt::{Cleanup, Outcome, attempt};
use super::known::{KnownFailure, KnownFailures};
use super::plan::{Batch, Test};
use crate::Need;
use crate::cluster::Cluster;
use crate::cluster::flavor::Flavor;
use crate::context::RunContext;
use crate::provision::{HeldCluster, Provisioner};

/// The provider works on one Service at a time, so more tests on a cluster would only queue there.
const TESTS_PER_CLUSTER: usize = 3;

/// What all flavors of a run share.
pub(super) struct Scheduler {
    pub context: Arc<RunContext>,
    pub provisioner: Arc<Provisioner>,
    pub known: KnownFailures,
    pub strict: bool,
    pub retries: u32,
    pub clusters: Semaphore,
    pub tests: Semaphore,
}

/// One flavor's way through its clusters.
struct Lane<'a> {
    scheduler: &'a Scheduler,
    flavor: &'a Flavor,
    replacements_left: AtomicU32,
}

/// The tests that run on one cluster.
struct Sitting<'a> {
    scheduler: &'a Scheduler,
    cluster: Arc<Cluster>,
    known: KnownFailures,
    any_failed: AtomicBool,
}

impl Scheduler {
    pub async fn run(&self, batch: &Batch) {
        let mut tests = batch.tests.clone();
        if let Some(reason) = self.why_cluster_api_is_absent(batch).await {
            for test in tests.extract_if(.., |test| test.spec.needs.contains(&Need::ClusterApi)) {
                self.end(&test, Status::Skipped, Some(reason.into()), Vec::new());
            }
            if tests.is_empty() {
                return;
            }
        }
        let replacements_left = AtomicU32::new(if batch.topology.is_some() {
            self.context.settings.max_replacements
        } else {
            0
        });
        Lane {
            scheduler: self,
            flavor: &batch.flavor,
            replacements_left,
        }
        .run(tests)
        .await;
    }

    async fn why_cluster_api_is_absent(&self, batch: &Batch) -> Option<&'static str> {
        if batch.topology.is_none() {
            return Some("needs the management cluster that made this cluster");
        }
        let is_stand_in = self.provisioner.management().ok()?.is_stand_in().await;
        is_stand_in.then_some(
            "needs the real Cluster API and CAPZ; the lab has them with --controllers real",
        )
    }

    pub fn end(
        &self,
        test: &Test,
        status: Status,
        message: Option<String>,
        findings: Vec<Finding>,
    ) {
        self.context.bus.emit(Event::TestEnded {
            test: test.name.clone(),
            status,
            message,
            findings,
        });
    }

    /// Tests that have failed before keep that verdict, where the retry cannot be had.
    pub fn block(&self, tests: &[Test], reason: &str, findings: &[Finding]) {
        let results = self.context.bus.results();
        for test in tests {
            match results.test(&test.name).and_then(|result| {
                result
                    .attempts
                    .iter()
                    .rev()
                    .find_map(|attempt| attempt.failure.clone())
            }) {
                Some(failure) => self.end(
                    test,
                    Status::Failed,
                    Some(failure.message),
                    failure.findings,
                ),
                None => self.end(
                    test,
                    Status::Blocked,
                    Some(reason.to_owned()),
                    findings.to_vec(),
                ),
            }
        }
    }
}

impl Lane<'_> {
    /// Provisions a cluster for `tests`, and further ones for those that it cannot take.
    fn run(&self, mut tests: Vec<Test>) -> BoxFuture<'_, ()> {
        async move {
            let (scheduler, context) = (self.scheduler, &self.scheduler.context);
            let permit = scheduler.clusters.acquire().await;
            if let Some(reason) = context.stop.reason() {
                return scheduler.block(&tests, reason, &[]);
            }
            let (held, cluster) = match HeldCluster::provision(&scheduler.provisioner, self.flavor).await {
                (held, Ok(cluster)) => (held, cluster),
                (held, Err(failure)) => {
                    scheduler.block(&tests, &format!("its cluster did not come up: {}", failure.message), &failure.findings);
                    return held.release(false).await;
                }
            };
            let known = scheduler.known.of(&cluster.provider, &cluster.topology.lock());
            tests.retain(|test| {
                let reason = test.spec.reason_to_skip(&cluster, context.settings.clusters.allow_disruption).or_else(|| {
                    let spares = cluster.borrowed && !context.settings.clusters.allow_disruption && known.spoils(&test.spec.name);
                    spares.then(|| "it is known to spoil a cluster with this provider; allow that with --allow-disruption".into())
                });
                reason.map(|reason| scheduler.end(test, Status::Skipped, Some(reason), Vec::new())).is_none()
            });
            // A known failure mostly waits, so it starts early.
            let is_expected_to_pass = |test: &Test| test.spec.runs_alone() || known.expected_of(&test.spec.name).is_none();
            tests.sort_by_key(|test| (known.spoils(&test.spec.name), test.spec.disrupts(), test.spec.runs_alone(), is_expected_to_pass(test)));
            let elsewhere: Vec<_> = self.share_out(&mut tests, &known).into_iter().map(|tests| self.run(tests)).collect();
            let here = async {
                let sitting = Sitting { scheduler, cluster, known, any_failed: AtomicBool::new(false) };
                let unfinished = sitting.run(tests).await;
                let (spoiler, any_failed) = (sitting.cluster.spoiled_by.get().cloned(), sitting.any_failed.load(Ordering::Relaxed));
                drop(sitting);
                held.release(any_failed).await;
                drop(permit);
                match context.stop.reason() {
                    _ if unfinished.is_empty() => {}
                    Some(reason) => scheduler.block(&unfinished, reason, &[]),
                    None if self.take_replacement() => self.run(unfinished).await,
                    None => scheduler.block(&unfinished, &format!("blocked by {}, which left the cluster unfit", spoiler.unwrap_or_default()), &[]),
                }
            };
            join(here, join_all(elsewhere)).await;
        }
        .boxed()
    }

    /// Takes out of `tests` those for further clusters. All spoilers but the first need one anyway,
    /// and each of those clusters takes its share of the disruptive tests, which run one at a time.
    fn share_out(&self, tests: &mut Vec<Test>, known: &KnownFailures) -> Vec<Vec<Test>> {
        let spoils = |test: &Test| known.spoils(&test.spec.name);
        let second_spoiler = tests.iter().position(spoils).unwrap_or(tests.len()) + 1;
        let mut shares = Vec::new();
        while tests.len() > second_spoiler && self.take_replacement() {
            shares.push(vec![tests.remove(second_spoiler)]);
        }
        let clusters = shares.len();
        let movable = tests.extract_if(.., |test| {
            clusters > 0 && test.spec.disrupts() && !spoils(test)
        });
        for (index, test) in movable.enumerate() {
            shares[index % clusters].push(test);
        }
        shares
    }

    fn take_replacement(&self) -> bool {
        self.replacements_left
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, |left| {
                left.checked_sub(1)
            })
            .is_ok()
    }
}

impl Sitting<'_> {
    /// Returns the tests that still need a cluster.
    async fn run(&self, tests: Vec<Test>) -> Vec<Test> {
        let (alone, together): (Vec<_>, Vec<_>) = tests
            .into_iter()
            .partition(|test| test.spec.runs_alone() || self.known.spoils(&test.spec.name));
        let together: Vec<_> = together
            .into_iter()
            .map(|test| self.run_one(test).boxed())
            .collect();
        let mut unfinished: Vec<Option<Test>> = stream::iter(together)
            .buffer_unordered(TESTS_PER_CLUSTER)
            .collect()
            .await;
        for test in alone {
            unfinished.push(self.run_one(test).await);
        }
        unfinished.into_iter().flatten().collect()
    }

    async fn run_one(&self, mut test: Test) -> Option<Test> {
        let (scheduler, context) = (self.scheduler, &self.scheduler.context);
        let _turn = scheduler.tests.acquire().await;
        let expected = self
            .known
            .expected_of(&test.spec.name)
            .filter(|_| !scheduler.strict);
        while self.cluster.spoiled_by.get().is_none() && context.stop.reason().is_none() {
            // A task of its own lets tests use more than one core.
            let (shared, cluster, own) = (context.clone(), self.cluster.clone(), test.clone());
            let attempting =
                async move { attempt(&shared, &cluster, &own, Cleanup::Thorough).await };
            let outcome = tokio::spawn(attempting).await;
            let outcome = outcome.unwrap_or_else(|cause| {
                Outcome::Interrupted(format!("kubetrial itself failed: {cause}"))
            });
            if self.known.spoils(&test.spec.name) && !matches!(outcome, Outcome::Skipped(_)) {
                self.cluster.spoiled_by.get_or_init(|| test.name.clone());
            }
            self.any_failed
                .fetch_or(matches!(outcome, Outcome::Failed(_)), Ordering::Relaxed);
            let failed = matches!(outcome, Outcome::Failed(_));
            let expected = expected.filter(|_| failed || !self.cluster.provider.is_unreleased());
            let (status, message, findings) = verdict(outcome, expected, test.failed_attempts);
            if status == Status::Failed && failed && test.failed_attempts < scheduler.retries {
                test.failed_attempts += 1;
                continue;
            }
            scheduler.end(&test, status, message, findings);
            return None;
        }
        Some(test)
    }
}

fn verdict(
    outcome: Outcome,
    expected: Option<&KnownFailure>,
    failed_attempts: u32,
) -> (Status, Option<String>, Vec<Finding>) {
    let plain = |status, message: String| (status, Some(message), Vec::new());
    match (outcome, expected) {
        (Outcome::Skipped(reason), _) => plain(Status::Skipped, reason),
        (Outcome::Blocked(reason) | Outcome::Interrupted(reason), _) => {
            plain(Status::Blocked, reason)
        }
        (Outcome::Passed, Some(known)) => plain(
            Status::Failed,
            format!(
                "it passed, but the known failure {} says that it fails with `{}`; correct that entry",
                known.id, known.error
            ),
        ),
        (Outcome::Passed, None) if failed_attempts > 0 => plain(
            Status::Flaky,
            format!("passed at attempt {}", failed_attempts + 1),
        ),
        (Outcome::Passed, None) => (Status::Passed, None, Vec::new()),
        (Outcome::Failed(failure), Some(known)) if failure.message.contains(&known.error) => (
            Status::KnownFailure,
            Some(format!(
                "{}: {}\n{}",
                known.id, known.summary, failure.message
            )),
            failure.findings,
        ),
        (Outcome::Failed(failure), Some(known)) => {
            let message = format!(
                "{}\n\nThis is not the known failure {}, which fails with `{}`.",
                failure.message, known.id, known.error
            );
            (Status::Failed, Some(message), failure.findings)
        }
        (Outcome::Failed(failure), None) => {
            (Status::Failed, Some(failure.message), failure.findings)
        }
    }
}
