//! Runs the tests of a flavor: the compatible ones side by side, the rest alone, and those that
//! spoil a cluster last, each on its own.

mod queue;
#[cfg(test)]
mod tests;

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

use futures::future::{BoxFuture, join, join_all};
use futures::{FutureExt, StreamExt, stream};
use kubetrial_diagnosis::Finding;
use kubetrial_report::{Event, Failure, Status};
use tokio::sync::{Semaphore, SemaphorePermit};

use self::queue::Queue;
use super::attempt::Outcome;
use super::clusters::{Clusters, ReadyCluster};
use super::known::KnownFailures;
use super::plan::{Batch, Test};
use super::verdict::Verdict;
use crate::cluster::flavor::Flavor;
use crate::context::RunContext;

/// The provider works on one Service at a time, so more tests on a cluster would only queue there.
const TESTS_PER_CLUSTER: usize = 3;

/// What all flavors of a run share.
pub(super) struct Scheduler<'a, C> {
    pub context: &'a RunContext,
    pub clusters: C,
    pub known: &'a KnownFailures,
    pub strict: bool,
    pub retries: u32,
    pub cluster_slots: Semaphore,
    pub test_slots: Semaphore,
}

/// The tests of one flavor, on as many clusters as they take.
struct FlavorRun<'a, C> {
    scheduler: &'a Scheduler<'a, C>,
    flavor: &'a Flavor,
    replacements_left: AtomicU32,
    alone: Queue,
}

/// The tests on one cluster.
struct ClusterRun<'a, C: Clusters> {
    scheduler: &'a Scheduler<'a, C>,
    cluster: C::Ready,
    known: KnownFailures,
    any_failed: AtomicBool,
}

impl<C: Clusters> Scheduler<'_, C> {
    pub async fn run(&self, batch: &Batch) {
        let mut tests = batch.tests.clone();
        self.skip(&mut tests, |test| {
            self.clusters.reason_to_skip(batch, &test.spec)
        });
        if tests.is_empty() {
            return;
        }
        let replacements = match batch.topology {
            Some(_) => self.context.settings.max_replacements,
            None => 0,
        };
        let flavor = FlavorRun {
            scheduler: self,
            flavor: &batch.flavor,
            replacements_left: AtomicU32::new(replacements),
            alone: Queue::default(),
        };
        flavor.run(tests).await;
    }

    /// Tests that have failed before keep that verdict, where the retry cannot be had.
    pub fn block(&self, tests: &[Test], reason: &str, findings: &[Finding]) {
        let results = self.context.bus.results();
        for test in tests {
            let attempts = results
                .test(&test.name)
                .into_iter()
                .flat_map(|test| &test.attempts);
            let verdict = match attempts.rev().find_map(|attempt| attempt.failure.clone()) {
                Some(failure) => Verdict::failed(failure),
                None => Verdict {
                    findings: findings.to_vec(),
                    ..Verdict::plain(Status::Blocked, reason)
                },
            };
            self.end(test, verdict);
        }
    }

    /// Ends, and takes out of `tests`, those for which there is a `reason`.
    fn skip<R: Into<String>>(&self, tests: &mut Vec<Test>, reason: impl Fn(&Test) -> Option<R>) {
        tests.retain(|test| {
            let verdict = reason(test).map(|reason| Verdict::plain(Status::Skipped, reason));
            verdict.map(|verdict| self.end(test, verdict)).is_none()
        });
    }

    fn end(&self, test: &Test, verdict: Verdict) {
        self.context.bus.emit(Event::TestEnded {
            test: test.name.clone(),
            status: verdict.status,
            message: verdict.message,
            findings: verdict.findings,
        });
    }
}

impl<C: Clusters> FlavorRun<'_, C> {
    /// Waits for a place, and runs `tests` on a cluster there.
    fn run(&self, tests: Vec<Test>) -> BoxFuture<'_, ()> {
        self.alone.join();
        Box::pin(async move {
            let slot = self.scheduler.cluster_slots.acquire().await.ok();
            self.run_in(slot, tests).await;
        })
    }

    /// Adds clusters, as places come free, while many tests wait to run alone.
    fn help(&self) -> BoxFuture<'_, ()> {
        Box::pin(async move {
            if !self.alone.is_long() {
                return;
            }
            let slot = self.scheduler.cluster_slots.acquire().await.ok();
            if self.alone.is_long() && self.take_replacement() {
                self.alone.join();
                join(self.run_in(slot, Vec::new()), self.help()).await;
            }
        })
    }

    /// Provisions a cluster for `tests`, and further ones for those that it cannot take.
    async fn run_in(&self, slot: Option<SemaphorePermit<'_>>, mut tests: Vec<Test>) {
        let scheduler = self.scheduler;
        if let Some(reason) = scheduler.context.stop.reason() {
            tests.extend(self.alone.leave());
            return scheduler.block(&tests, reason, &[]);
        }
        let (held, cluster) = match scheduler.clusters.provision(self.flavor).await {
            (held, Ok(cluster)) => (held, ClusterRun::new(scheduler, cluster)),
            (held, Err(failure)) => {
                let reason = format!("its cluster did not come up: {}", failure.message);
                tests.extend(self.alone.leave());
                scheduler.block(&tests, &reason, &failure.findings);
                return scheduler.clusters.release(held, false).await;
            }
        };
        cluster.arrange(&mut tests);
        let needs_help = cluster.cluster.is_free() && !tests.is_empty();
        let mut elsewhere = self.share_out(&mut tests, &cluster.known);
        elsewhere.extend(needs_help.then(|| self.help()));
        join(self.use_up(cluster, held, slot, tests), join_all(elsewhere)).await;
    }

    /// Runs tests until they end or the cluster is spoiled, releases it, and moves the rest on.
    async fn use_up(
        &self,
        run: ClusterRun<'_, C>,
        held: C::Held,
        slot: Option<SemaphorePermit<'_>>,
        tests: Vec<Test>,
    ) {
        let scheduler = self.scheduler;
        let unfinished = run.run(tests, &self.alone).await;
        let spoiler = run.cluster.spoiled_by().get().cloned().unwrap_or_default();
        let any_failed = run.any_failed.load(Ordering::Relaxed);
        let is_free = run.cluster.is_free();
        drop(run);
        scheduler.clusters.release(held, any_failed).await;
        drop(slot);
        match scheduler.context.stop.reason() {
            Some(reason) => scheduler.block(&unfinished, reason, &[]),
            None if unfinished.is_empty() && is_free => self.help().await,
            None if unfinished.is_empty() => {}
            None if self.take_replacement() => self.run(unfinished).await,
            None => {
                let reason = format!("blocked by {spoiler}, which left the cluster unfit");
                scheduler.block(&unfinished, &reason, &[]);
            }
        }
    }

    /// Queues those of `tests` that run alone, and moves each spoiler but the first to a further cluster.
    fn share_out(&self, tests: &mut Vec<Test>, known: &KnownFailures) -> Vec<BoxFuture<'_, ()>> {
        let spoils = |test: &Test| known.spoils(&test.spec.name);
        let alone = tests.extract_if(.., |test| test.spec.runs_alone() && !spoils(test));
        self.alone.add(alone);
        let second_spoiler = tests.iter().position(spoils).unwrap_or(tests.len()) + 1;
        let mut elsewhere = Vec::new();
        while tests.len() > second_spoiler && self.take_replacement() {
            elsewhere.push(self.run(vec![tests.remove(second_spoiler)]));
        }
        elsewhere
    }

    fn take_replacement(&self) -> bool {
        self.replacements_left
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, |left| {
                left.checked_sub(1)
            })
            .is_ok()
    }
}

impl<'a, C: Clusters> ClusterRun<'a, C> {
    fn new(scheduler: &'a Scheduler<'a, C>, cluster: C::Ready) -> Self {
        Self {
            known: cluster.known_failures(scheduler.known),
            any_failed: AtomicBool::new(false),
            scheduler,
            cluster,
        }
    }

    /// Skips the tests that do not apply, and puts the others in their order.
    fn arrange(&self, tests: &mut Vec<Test>) {
        let allowed = self.scheduler.context.settings.clusters.allow_disruption;
        let spoils = |test: &Test| self.known.spoils(&test.spec.name);
        self.scheduler.skip(tests, |test| {
            self.cluster
                .reason_to_skip(&test.spec, spoils(test), allowed)
        });
        tests.sort_by_key(|test| {
            let spec = &test.spec;
            // A known failure mostly waits, so it starts early.
            let is_quick = spec.runs_alone() || self.known.expected_of(&spec.name).is_empty();
            (spoils(test), spec.disrupts(), spec.runs_alone(), is_quick)
        });
    }

    /// Runs `tests`, and before any that spoil it, what it can of `alone`. Returns those that still need a cluster.
    async fn run(&self, tests: Vec<Test>, alone: &Queue) -> Vec<Test> {
        let (spoilers, together): (Vec<_>, Vec<_>) = tests
            .into_iter()
            .partition(|test| self.known.spoils(&test.spec.name));
        let together: Vec<_> = together
            .into_iter()
            .map(|test| self.run_one(test).boxed())
            .collect();
        let mut unfinished: Vec<Option<Test>> = stream::iter(together)
            .buffer_unordered(TESTS_PER_CLUSTER)
            .collect()
            .await;
        while self.cluster.spoiled_by().get().is_none()
            && let Some(test) = alone.take()
        {
            unfinished.push(self.run_one(test).await);
        }
        unfinished.extend(alone.leave().into_iter().map(Some));
        for test in spoilers {
            unfinished.push(self.run_one(test).await);
        }
        unfinished.into_iter().flatten().collect()
    }

    /// Returns the test if it still needs a cluster.
    async fn run_one(&self, mut test: Test) -> Option<Test> {
        let (scheduler, spoiled_by) = (self.scheduler, self.cluster.spoiled_by());
        if !scheduler.strict {
            test.tolerated = self.known.tolerated_in(&test.spec.name);
        }
        let _slot = scheduler.test_slots.acquire().await;
        while spoiled_by.get().is_none() && scheduler.context.stop.reason().is_none() {
            let outcome = scheduler.clusters.attempt(&self.cluster, &test).await;
            if self.known.spoils(&test.spec.name) && !matches!(outcome, Outcome::Skipped(_)) {
                spoiled_by.get_or_init(|| test.name.clone());
            }
            let failed = matches!(outcome, Outcome::Failed(_));
            // A retry that passes would hide a crash.
            let may_retry = matches!(&outcome, Outcome::Failed(failure) if !failure.has_crash());
            self.any_failed.fetch_or(failed, Ordering::Relaxed);
            let mut expected = self.known.expected_of(&test.spec.name);
            expected.retain(|known| {
                let happened =
                    |failure: &Failure| failure.causes.iter().any(|it| known.explains(it));
                let is_due = match &outcome {
                    Outcome::Failed(failure) => !known.may_pass || happened(failure),
                    _ => !known.may_pass,
                };
                is_due && !scheduler.strict
            });
            if let (Outcome::Passed, Some(known)) = (&outcome, expected.first())
                && self.cluster.is_unreleased()
            {
                let news = format!(
                    "good news: {} passes, so this build seems to fix {}",
                    test.name, known.id
                );
                scheduler.context.bus.notice(news);
                expected.clear();
            }
            let verdict = Verdict::of(outcome, &expected, test.failed_attempts);
            if verdict.status == Status::Failed
                && may_retry
                && test.failed_attempts < scheduler.retries
            {
                test.failed_attempts += 1;
                continue;
            }
            scheduler.end(&test, verdict);
            return None;
        }
        Some(test)
    }
}
