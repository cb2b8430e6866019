//! From a failure to a finding: shrunk, confirmed and written down.

use futures::future::join_all;
use kubetrial_report::{Event, Failure, PlannedTest, Status};

use super::Search;
use super::lane::Played;
use crate::world::{Shape, World};
use crate::{shrink, signature, spec_text};
use kubetrial_harness::run::plan::Test;
use kubetrial_scenario::format::Step;

/// The most candidates that one finding gets.
const MOST_CANDIDATES: usize = 100;

impl Search<'_> {
    /// Makes a test of the failure. Returns its steps, if they fail on a fresh cluster too.
    pub(super) async fn follow_up(
        &mut self,
        shape: &Shape,
        signature: &str,
        played: Played,
    ) -> Option<Option<Vec<Step>>> {
        let history = &played.history;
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
        let (mut file, mut confirmed) = (String::new(), None);
        for (tries, steps) in choices.into_iter().enumerate() {
            let (test, path) = self.write_down(&name, signature, steps, tries as u32)?;
            file = format!("{} steps in {path}", steps.len());
            if shrunk.is_none() || trail.is_empty() {
                break;
            }
            let shared = self.shared;
            let is_same = |failure: &Failure| {
                signature::of(&shared.news_first(failure.clone(), steps)) == signature
            };
            match self.lanes.last_mut()?.confirm(&test, is_same).await {
                Some(Some(failure)) => {
                    (confirmation, confirmed) = (Some(failure), Some(steps.clone()));
                }
                Some(None) => continue,
                None => {}
            }
            break;
        }

        let stopped = shrunk.is_none() || self.shared.context.stop.reason().is_some();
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
            .shared
            .context
            .bus
            .results()
            .test(&test)
            .map(|test| test.rerun.clone())
            .unwrap_or_default();
        self.shared.context.bus.emit(Event::TestEnded {
            test,
            status,
            message: Some(failure.message),
            findings: failure.findings,
        });
        self.shared.say(&format!(
            "finding {}, {word}: {signature}\n  {file}\n  replay: {rerun}",
            self.findings
        ));
        (!stopped).then_some(confirmed)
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
        let width = self.lanes.len();
        // The boldest cuts go first: they often fail, and that spares replaying the rest.
        let mut queue = shrink::candidates(shape, starts.first()?);
        queue.truncate(width.saturating_sub(1).max(1));
        let mut starts = starts.iter().cloned();
        queue.extend(starts.next());
        while tried.len() < MOST_CANDIDATES {
            let is_open = |candidate: &&Vec<Step>| {
                !tried.contains(candidate)
                    && !harmless
                        .iter()
                        .any(|whole| shrink::is_part_of(candidate, whole))
            };
            let round: Vec<Vec<Step>> = queue.iter().filter(is_open).take(width).cloned().collect();
            if round.is_empty() {
                match starts.next().filter(|_| trail.is_empty()) {
                    Some(longer) => queue = vec![longer],
                    None => break,
                }
                continue;
            }
            let playing = self.lanes.iter_mut().zip(&round);
            let outcomes = join_all(playing.map(|(lane, steps)| lane.play_candidate(steps))).await;
            let mut failing = Vec::new();
            for (candidate, played) in round.into_iter().zip(outcomes) {
                let played = played?;
                match &played.failure {
                    None => harmless.push(candidate.clone()),
                    // A reader should see the step that fails, and not have to know that cleanup takes it.
                    Some(_) if played.all_passed && !in_cleanup => {}
                    Some(failure) if signature::of(failure) == signature => {
                        failing.push(played.steps);
                    }
                    Some(_) => {}
                }
                tried.push(candidate);
            }
            if let Some(shortest) = failing.into_iter().min_by_key(Vec::len) {
                queue = shrink::candidates(shape, &shortest);
                trail.push(shortest);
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
            self.shared.context.artifacts.join("specs"),
        );
        let file = format!("{flavor}-{}.yaml", name.trim_start_matches("explore::"));
        let text = format!(
            "# Found by `kubetrial explore --seed {}` on {flavor}. It fails with: {signature}\n{}",
            self.options.seed,
            spec_text(name, steps)
        );
        folder.write(&file, &text);
        let path = folder.path().join(&file);
        let spec = kubetrial_scenario::parse(&file, &text)
            .inspect_err(|mistake| self.shared.give_up(mistake))
            .ok()?;
        let test = Test {
            failed_attempts,
            tolerated: self.shared.tolerated(),
            ..Test::new(format!("{flavor}::{name}"), spec)
        };
        if failed_attempts == 0 {
            let rerun = self.plan.rerun_command_with(self.batch, &test, Some(&path));
            self.shared.context.bus.add_test(PlannedTest {
                name: test.name.clone(),
                rerun,
            });
        }
        Some((test, path.display().to_string()))
    }
}
