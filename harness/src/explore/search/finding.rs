//! From a failure to a finding: shrunk, confirmed and written down.

use kubetrial_report::{Event, PlannedTest, Status};

use super::{Played, Search};
use crate::explore::world::{Shape, World};
use crate::explore::{shrink, signature, spec_text};
use crate::run::plan::Test;
use crate::scenario::format::Step;

/// The most candidates that one finding gets.
const MOST_CANDIDATES: usize = 60;

impl Search<'_> {
    /// Makes a test of the failure. Returns its steps, if they fail on a fresh cluster too.
    pub(super) async fn follow_up(
        &mut self,
        shape: &Shape,
        signature: &str,
        history: &[Vec<Step>],
        played: Played,
    ) -> Option<Option<Vec<Step>>> {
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
            if self.lease.as_ref().is_some_and(|lease| lease.is_used) {
                self.retire();
            }
            match self.attempt(&test).await {
                Some(Some(failure)) if signature::of(&failure) == signature => {
                    self.lease
                        .iter_mut()
                        .for_each(|lease| lease.shows_a_finding = true);
                    (confirmation, confirmed) = (Some(failure), Some(steps.clone()));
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
}
