//! Plays steps on one cluster after another. A search has several lanes, since most of a failure is waiting.

use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use kubetrial_model::cause::Cause;
use kubetrial_report::{Event, Failure};

use crate::clusters::{Lease, Supply};
use crate::signature::ingredients;
use crate::world::Shape;
use kubetrial_harness::Spec;
use kubetrial_harness::context::RunContext;
use kubetrial_harness::run::attempt::{Cleanup, Outcome, attempt};
use kubetrial_harness::run::known::{KnownFailure, KnownFailures};
use kubetrial_harness::run::plan::Test;
use kubetrial_scenario::Scenario;
use kubetrial_scenario::format::Step;
use kubetrial_scenario::play::Player;

/// A cluster is retired after this many steps, since a failure may need them all replayed.
const LONGEST_HISTORY: usize = 150;

/// What the lanes of one flavor share.
pub(super) struct LaneContext<'a> {
    pub context: &'a Arc<RunContext>,
    pub flavor: &'a str,
    pub supply: Supply,
    /// Numbers the attempts, so that each failure's evidence gets a folder of its own.
    pub attempts: AtomicU32,
    pub first_crash: OnceLock<String>,
    /// Those of the provider under test. Unset with `--strict`.
    pub known: OnceLock<KnownFailures>,
}

pub(super) struct Lane<'a> {
    shared: &'a LaneContext<'a>,
    lease: Option<Lease>,
    /// The sequences that have passed on its cluster.
    history: Vec<Vec<Step>>,
}

/// How far a list of steps got.
pub(super) struct Played {
    /// The steps that were begun.
    pub steps: Vec<Step>,
    /// Whether they all passed, so that a failure is the cleanup's.
    pub all_passed: bool,
    pub failure: Option<Failure>,
    /// For a sequence that failed, those that had passed on its cluster.
    pub history: Vec<Vec<Step>>,
}

impl LaneContext<'_> {
    pub fn say(&self, text: &str) {
        let line = format!("explore {}: {text}", self.flavor);
        self.context.bus.say(&line);
    }

    /// The known failures past which a sequence goes on.
    pub fn tolerated(&self) -> Vec<KnownFailure> {
        let known = self.known.get();
        known.map_or_else(Vec::new, |known| known.tolerated_in("explore"))
    }

    /// The known failure that `cause` is, after `steps`.
    pub fn explaining(&self, cause: &Cause, steps: &[Step]) -> Option<&KnownFailure> {
        let (mut known, present) = (self.known.get()?.all().iter(), ingredients(steps));
        known.find(|it| it.explains(cause) && it.only_after.iter().all(|one| present.contains(one)))
    }

    /// Puts first the causes that are new, so that a known one cannot hide them.
    pub fn news_first(&self, mut failure: Failure, steps: &[Step]) -> Failure {
        (failure.causes).sort_by_key(|cause| self.explaining(cause, steps).is_some());
        failure
    }

    pub fn give_up(&self, reason: &dyn std::fmt::Display) {
        self.context.bus.emit(Event::RunFailed {
            message: format!("cannot explore: {reason}"),
        });
    }
}

/// Throughout, `None` means that the run is stopping or has no more clusters.
impl<'a> Lane<'a> {
    pub fn new(shared: &'a LaneContext<'a>) -> Self {
        Self {
            shared,
            lease: None,
            history: Vec::new(),
        }
    }

    pub async fn shape(&mut self) -> Option<Shape> {
        let cluster = &self.lease().await?.cluster;
        Some(Shape {
            topology: cluster.topology.lock().clone(),
            provider: cluster.provider.clone(),
            can_be_steered: cluster.can_be_steered(),
        })
    }

    /// Plays a generated sequence after those that went before it.
    pub async fn play_sequence(&mut self, index: u64, steps: Vec<Step>) -> Option<Played> {
        let name = format!("explore::sequence_{index}");
        let mut played = self.play(&name, &steps).await?;
        if played.failure.is_some() {
            played.history = std::mem::take(&mut self.history);
        }
        // No step puts a deleted Node back, so a history could not be replayed past one.
        let deleted_a_node = steps.iter().any(|step| matches!(step, Step::DeleteNode(_)));
        self.history.push(steps);
        if played.failure.is_some()
            || !played.all_passed
            || deleted_a_node
            || self.history.iter().map(Vec::len).sum::<usize>() > LONGEST_HISTORY
        {
            self.retire();
        }
        Some(played)
    }

    /// Plays steps on a cluster whose ARM state is that of a fresh one.
    pub async fn play_candidate(&mut self, steps: &[Step]) -> Option<Played> {
        if let Some(lease) = &self.lease
            && !lease.is_clean(self.shared.context).await
        {
            self.retire();
        }
        self.play("explore::candidate", steps).await
    }

    /// Runs `test` on a fresh cluster, all of whose evidence is kept if the failure `is_wanted`.
    pub async fn confirm(
        &mut self,
        test: &Test,
        is_wanted: impl Fn(&Failure) -> bool,
    ) -> Option<Option<Failure>> {
        self.retire_if_used();
        let failure = self.attempt(test).await?.filter(is_wanted);
        self.lease.as_mut()?.shows_a_finding = failure.is_some();
        Some(failure)
    }

    pub fn retire_if_used(&mut self) {
        if self.lease.as_ref().is_some_and(|lease| lease.is_used) {
            self.retire();
        }
    }

    pub fn retire(&mut self) {
        self.history.clear();
        if let Some(lease) = self.lease.take() {
            self.shared.supply.give_back(lease);
        }
    }

    /// The attempt is no test of the run, so only `events.jsonl` has its steps.
    async fn play(&mut self, name: &str, steps: &[Step]) -> Option<Played> {
        let scenario = Scenario::new(steps.to_vec(), true)
            .inspect_err(|(_, mistake)| self.shared.give_up(&mistake.message));
        let (scenario, passed) = (Arc::new(scenario.ok()?), Arc::new(AtomicUsize::new(0)));
        let (counter, needs) = (passed.clone(), scenario.needs.clone());
        let body = move |trial| {
            let (scenario, passed) = (scenario.clone(), counter.clone());
            async move {
                let mut player = Player::new(trial, &scenario);
                for step in &scenario.steps {
                    player.play(step).await?;
                    passed.fetch_add(1, Ordering::Relaxed);
                }
                Ok(())
            }
        };
        let test = Test {
            name: format!("{}::{name}", self.shared.flavor),
            spec: Spec::new(name, body).needs(needs),
            tolerated: self.shared.tolerated(),
            failed_attempts: self.shared.attempts.fetch_add(1, Ordering::Relaxed),
        };
        let failure = self.attempt(&test).await?;
        let passed = passed.load(Ordering::Relaxed);
        let begun = Vec::from_iter(steps.iter().take(passed + 1).cloned());
        let failure = failure.map(|failure| self.shared.news_first(failure, &begun));
        Some(Played {
            steps: begun,
            all_passed: passed == steps.len(),
            failure,
            history: Vec::new(),
        })
    }

    async fn attempt(&mut self, test: &Test) -> Option<Option<Failure>> {
        let (shared, lease) = (self.shared, self.lease().await?);
        lease.is_used = true;
        let cluster = &lease.cluster;
        match attempt(shared.context, cluster, test, Cleanup::BriefAfterFailure).await {
            Outcome::Passed => Some(None),
            Outcome::Failed(failure) => {
                if failure.has_crash() {
                    shared.first_crash.get_or_init(|| failure.message.clone());
                }
                Some(Some(failure))
            }
            Outcome::Interrupted(_) => None,
            Outcome::Blocked(reason) => {
                shared.give_up(&reason);
                None
            }
            Outcome::Skipped(reason) => {
                let notice = format!("a sequence ended early: {reason}");
                shared.context.bus.notice(notice);
                Some(None)
            }
        }
    }

    async fn lease(&mut self) -> Option<&mut Lease> {
        if self.lease.is_none() {
            self.lease = self.shared.supply.fresh().await;
        }
        self.lease.as_mut()
    }
}
