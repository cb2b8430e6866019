//! The search on one flavor: runs sequences, and follows up the failures that are new.

mod finding;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use kubetrial_report::{Event, Failure};

use super::clusters::{Lease, Supply};
use super::coverage::Coverage;
use super::signature::{self, Repeats};
use super::world::Shape;
use super::{Exploration, generate};
use crate::Spec;
use crate::run::attempt::{Outcome, attempt};
use crate::run::plan::{Batch, Test};
use crate::run::{Plan, Session};
use crate::scenario::Scenario;
use crate::scenario::format::Step;
use crate::scenario::play::Player;
use crate::settings::spelled;

const PROGRESS_INTERVAL: Duration = Duration::from_secs(10);

/// A cluster is retired after this many steps, since a failure may need them all replayed.
const LONGEST_HISTORY: usize = 150;

pub(super) struct Search<'a> {
    plan: &'a Plan,
    batch: &'a Batch,
    options: &'a Exploration,
    session: &'a Arc<Session>,
    supply: Supply,
    lease: Option<Lease>,
    coverage: Coverage,
    /// By signature.
    failures: BTreeMap<String, Repeats>,
    attempts: u32,
    findings: u32,
}

/// How far a list of steps got.
struct Played {
    /// The steps that were begun.
    steps: Vec<Step>,
    /// Whether they all passed, so that a failure is the cleanup's.
    all_passed: bool,
    failure: Option<Failure>,
}

/// Throughout, `None` means that the run is stopping or has no more clusters.
impl<'a> Search<'a> {
    pub async fn run(
        plan: &'a Plan,
        batch: &'a Batch,
        options: &'a Exploration,
        session: &'a Arc<Session>,
    ) {
        let supply = Supply::start(session, &batch.flavor);
        let mut search = Self {
            plan,
            batch,
            options,
            session,
            supply,
            lease: None,
            coverage: Coverage::default(),
            failures: BTreeMap::new(),
            attempts: 0,
            findings: 0,
        };
        let mut spent = Duration::ZERO;
        search.search(&mut spent).await;
        let flavor = &batch.flavor.name;
        session
            .artifacts
            .join("explore")
            .write_json(&format!("{flavor}-coverage.json"), &search.coverage);
        session.bus.notice(format!(
            "{flavor}, seed {}: searched for {}: {}",
            options.seed,
            spelled(spent),
            search.coverage.line(spent.as_secs_f64())
        ));
        for (signature, Repeats { count, .. }) in &search.failures {
            session.bus.notice(format!(
                "{flavor}: {count} of the sequences failed with: {signature}"
            ));
        }
        search.supply.close(search.lease).await;
    }

    async fn search(&mut self, spent: &mut Duration) -> Option<()> {
        let cluster = self.cluster().await?.cluster.clone();
        let shape = Shape {
            topology: cluster.topology.lock().clone(),
            provider: cluster.provider.clone(),
        };
        drop(cluster);
        let known = self.plan.known.of(&shape.provider, &shape.topology);
        let budget = self.options.budget / self.plan.batches.len() as u32;
        let (mut history, mut shown): (Vec<Vec<Step>>, _) = (Vec::new(), Duration::ZERO);
        for index in (0..self.options.sequences.unwrap_or(u64::MAX))
            .take_while(|_| self.session.stop.reason().is_none())
        {
            if *spent >= budget {
                break;
            }
            let (began, steps) = (
                Instant::now(),
                generate::sequence(&shape, self.options.seed, index),
            );
            let played = self
                .play(&format!("explore::sequence_{index}"), &steps)
                .await;
            *spent += began.elapsed();
            let played = played?;
            self.coverage.count(&played.steps, shape.replicas());
            if *spent >= shown + PROGRESS_INTERVAL {
                shown = *spent;
                self.say(&self.coverage.line(spent.as_secs_f64()));
            }
            let Some(failure) = &played.failure else {
                // No step puts a deleted Node back, so a history could not be replayed past one.
                let deleted_a_node = steps.iter().any(|step| matches!(step, Step::DeleteNode(_)));
                history.push(steps);
                if deleted_a_node
                    || !played.all_passed
                    || history.iter().map(Vec::len).sum::<usize>() > LONGEST_HISTORY
                {
                    self.retire();
                    history.clear();
                }
                continue;
            };
            self.retire();
            let history = std::mem::take(&mut history);
            let known = known.all().iter().find(|known| {
                !self.options.strict && signature::first_error(failure).contains(&known.error)
            });
            let signature = known.map_or_else(
                || signature::of(failure),
                |known| format!("the known failure {}", known.id),
            );
            if self
                .failures
                .entry(signature.clone())
                .or_default()
                .is_news(&played.steps)
                && known.is_none()
            {
                self.say(&format!("sequence {index} failed at step {} after {} of search, and is being shrunk: {signature}", played.steps.len(), spelled(*spent)));
                let confirmed = self.follow_up(&shape, &signature, &history, played).await?;
                self.failures
                    .entry(signature)
                    .or_default()
                    .followed_up(confirmed.as_deref());
                self.retire();
            }
        }
        Some(())
    }

    /// The attempt is no test of the run, so only `events.jsonl` has its steps.
    async fn play(&mut self, name: &str, steps: &[Step]) -> Option<Played> {
        let scenario = Arc::new(
            Scenario::new(steps.to_vec(), true)
                .inspect_err(|(_, mistake)| self.give_up(&mistake.message))
                .ok()?,
        );
        let passed = Arc::new(AtomicUsize::new(0));
        let counter = passed.clone();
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
        self.attempts += 1;
        let test = Test {
            name: format!("{}::{name}", self.batch.flavor.name),
            spec: Spec::new(name, body),
            failed_attempts: self.attempts - 1,
        };
        let failure = self.attempt(&test).await?;
        let passed = passed.load(Ordering::Relaxed);
        Some(Played {
            steps: steps.iter().take(passed + 1).cloned().collect(),
            all_passed: passed == steps.len(),
            failure,
        })
    }

    async fn attempt(&mut self, test: &Test) -> Option<Option<Failure>> {
        let lease = self.cluster().await?;
        lease.is_used = true;
        let cluster = lease.cluster.clone();
        match attempt(self.session, &cluster, test).await {
            Outcome::Passed => Some(None),
            Outcome::Failed(failure) => Some(Some(failure)),
            Outcome::Interrupted(_) => None,
            Outcome::Skipped(reason) => match &cluster.setting_not_understood {
                Some(_) => {
                    self.give_up(&reason);
                    None
                }
                None => {
                    self.session
                        .bus
                        .notice(format!("a sequence ended early: {reason}"));
                    Some(None)
                }
            },
        }
    }

    async fn cluster(&mut self) -> Option<&mut Lease> {
        if self.lease.is_none() {
            self.lease = self.supply.fresh().await;
        }
        self.lease.as_mut()
    }

    fn retire(&mut self) {
        if let Some(lease) = self.lease.take() {
            self.supply.give_back(lease);
        }
    }

    fn say(&self, text: &str) {
        self.session
            .bus
            .say(&format!("explore {}: {text}", self.batch.flavor.name));
    }

    fn give_up(&self, reason: &dyn std::fmt::Display) {
        self.session.bus.emit(Event::RunFailed {
            message: format!("cannot explore: {reason}"),
        });
    }
}
