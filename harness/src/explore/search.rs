//! The search on one flavor: run sequences, and shrink, confirm and write down what fails.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use kubetrial_report::{Event, Failure, PlannedTest, Status};

use super::clusters::{Lease, Supply};
use super::coverage::Coverage;
use super::world::{Shape, World};
use super::{Exploration, generate, shrink, signature, spec_text};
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

/// The most candidates that one finding gets.
const MOST_CANDIDATES: usize = 60;

/// How often a failure that did not come again is followed up anew.
const CHANCES: u32 = 3;

pub(super) struct Search<'a> {
    plan: &'a Plan,
    batch: &'a Batch,
    options: &'a Exploration,
    session: &'a Arc<Session>,
    supply: Supply,
    lease: Option<Lease>,
    coverage: Coverage,
    /// By signature: how often it came, and how many more times it will be followed up.
    failures: BTreeMap<String, (u32, u32)>,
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
        for (signature, (count, _)) in &search.failures {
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
            let known = known
                .all()
                .iter()
                .find(|known| !self.options.strict && failure.message.contains(&known.error));
            let signature = known.map_or_else(
                || signature::of(failure),
                |known| format!("the known failure {}", known.id),
            );
            let (count, chances) = self
                .failures
                .entry(signature.clone())
                .or_insert((0, if known.is_some() { 0 } else { CHANCES }));
            *count += 1;
            if let Some(left) = chances.checked_sub(1) {
                self.say(&format!("sequence {index} failed at step {} after {} of search, and is being shrunk: {signature}", played.steps.len(), spelled(*spent)));
                let is_confirmed = self.follow_up(&shape, &signature, &history, played).await?;
                self.failures
                    .entry(signature)
                    .and_modify(|(_, chances)| *chances = if is_confirmed { 0 } else { left });
                self.retire();
            }
        }
        Some(())
    }

    /// Makes a test of the failure. True if that fails on a fresh cluster too.
    async fn follow_up(
        &mut self,
        shape: &Shape,
        signature: &str,
        history: &[Vec<Step>],
        played: Played,
    ) -> Option<bool> {
        let joined = |earlier: &[Vec<Step>]| {
            World::prune(shape, [&earlier.concat()[..], &played.steps].concat())
        };
        let mut starts = vec![
            played.steps.clone(),
            joined(&history[history.len().saturating_sub(1)..]),
            joined(history),
        ];
        starts.dedup();
        // Each of these fails, and the last is the simplest.
        let mut trail = Vec::new();
        let shrunk = self
            .shrink(shape, signature, &starts, played.all_passed, &mut trail)
            .await;

        self.findings += 1;
        let name = format!("explore::{}_{}", self.findings, signature::slug(signature));
        let (mut first_failure, mut confirmation) = (played.failure.unwrap_or_default(), None);
        let mut choices: Vec<&Vec<Step>> = trail
            .last()
            .into_iter()
            .chain(trail.first().or(starts.last()))
            .collect();
        choices.dedup();
        let mut file = String::new();
        for (tries, steps) in choices.into_iter().enumerate() {
            let (test, path) = self.write_down(&name, signature, steps, tries as u32)?;
            file = format!("{} steps in {path}", steps.len());
            if shrunk.is_none() || trail.is_empty() {
                break;
            }
            if self.lease.as_ref().is_some_and(|lease| lease.is_used) {
                self.retire();
            }
            match self.attempt(&test).await {
                Some(Some(failure)) if signature::of(&failure) == signature => {
                    self.lease
                        .iter_mut()
                        .for_each(|lease| lease.shows_a_finding = true);
                    confirmation = Some(failure);
                }
                Some(_) => continue,
                None => {}
            }
            break;
        }

        let stopped = shrunk.is_none() || self.session.stop.reason().is_some();
        let (status, word, failure) = match confirmation {
            Some(failure) => (Status::Failed, "confirmed on a fresh cluster", failure),
            None => {
                let (status, word) = if stopped {
                    (Status::Failed, "not confirmed, since the run stopped")
                } else {
                    (Status::Flaky, "seen, but not again on a fresh cluster")
                };
                first_failure.message = format!("{word}\n{}", first_failure.message);
                (status, word, first_failure)
            }
        };
        let test = format!("{}::{name}", self.batch.flavor.name);
        let rerun = self
            .session
            .bus
            .results()
            .test(&test)
            .map(|test| test.rerun.clone())
            .unwrap_or_default();
        self.session.bus.emit(Event::TestEnded {
            test,
            status,
            message: Some(failure.message),
            findings: failure.findings,
        });
        self.say(&format!(
            "finding {}, {word}: {signature}\n  {file}\n  replay: {rerun}",
            self.findings
        ));
        (!stopped).then_some(status == Status::Failed)
    }

    /// Finds the first of `starts` that fails on a clean cluster, and simplifies it while it does.
    async fn shrink(
        &mut self,
        shape: &Shape,
        signature: &str,
        starts: &[Vec<Step>],
        in_cleanup: bool,
        trail: &mut Vec<Vec<Step>>,
    ) -> Option<()> {
        let (mut tried, mut harmless): (Vec<Vec<Step>>, Vec<Vec<Step>>) = Default::default();
        // The boldest cut goes first: it often fails, and that spares replaying the rest.
        let boldest = starts
            .first()
            .and_then(|steps| shrink::candidates(shape, steps).into_iter().next());
        let mut queue: Vec<Vec<Step>> = boldest.into_iter().chain(starts.iter().cloned()).collect();
        while tried.len() < MOST_CANDIDATES
            && let Some(candidate) = queue
                .iter()
                .find(|candidate| {
                    !tried.contains(candidate)
                        && !harmless
                            .iter()
                            .any(|whole| shrink::is_part_of(candidate, whole))
                })
                .cloned()
        {
            let played = self.play("explore::candidate", &candidate).await?;
            harmless.extend(played.failure.is_none().then(|| candidate.clone()));
            tried.push(candidate);
            // A reader should see the step that fails, and not have to know that cleanup takes it.
            if played
                .failure
                .as_ref()
                .is_some_and(|failure| signature::of(failure) == signature)
                && (in_cleanup || !played.all_passed)
            {
                queue = shrink::candidates(shape, &played.steps);
                trail.push(played.steps);
            }
            if !self.lease.as_ref()?.is_clean(self.session).await {
                self.retire();
            }
        }
        Some(())
    }

    /// Writes the spec, and reads it back as `run --spec` will.
    fn write_down(
        &self,
        name: &str,
        signature: &str,
        steps: &[Step],
        failed_attempts: u32,
    ) -> Option<(Test, String)> {
        let (flavor, folder) = (
            &self.batch.flavor.name,
            self.session.artifacts.join("specs"),
        );
        let file = format!("{flavor}-{}.yaml", name.trim_start_matches("explore::"));
        let text = format!(
            "# Found by `kubetrial explore --seed {}` on {flavor}. It fails with: {signature}\n{}",
            self.options.seed,
            spec_text(name, steps)
        );
        folder.write(&file, &text);
        let path = folder.path().join(&file);
        let spec = crate::scenario::parse(&file, &text)
            .inspect_err(|mistake| self.give_up(mistake))
            .ok()?;
        let test = Test {
            name: format!("{flavor}::{name}"),
            spec,
            failed_attempts,
        };
        if failed_attempts == 0 {
            let rerun =
                self.plan
                    .rerun_command_with(self.batch, &test, std::slice::from_ref(&path));
            self.session.bus.add_test(PlannedTest {
                name: test.name.clone(),
                rerun,
            });
        }
        Some((test, path.display().to_string()))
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
