//! How often a test failed over several runs, and why.

use std::fmt::Write;

use serde::{Deserialize, Serialize};

use crate::{Reason, Results, harmless};

/// One test over the runs that neither skipped it nor stopped before it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct History {
    /// How many there were.
    pub runs: usize,
    /// Why it failed, was flaky or was blocked, the commonest first.
    pub causes: Vec<Recurrence>,
}

/// One cause in a history.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Recurrence {
    /// The cause, as the first run with it put it.
    #[serde(flatten)]
    pub reason: Reason,
    /// The ids of the runs that had it, oldest first.
    pub runs: Vec<String>,
}

impl History {
    /// Adds a run, in which the test passed unless there is a `reason`.
    pub(crate) fn add(&mut self, run: &str, reason: Option<Reason>) {
        self.runs += 1;
        let Some(reason) = reason else { return };
        match self.causes.iter_mut().find(|known| known.reason == reason) {
            Some(known) => known.runs.push(run.to_owned()),
            None => self.causes.push(Recurrence {
                reason,
                runs: vec![run.to_owned()],
            }),
        }
        (self.causes).sort_by_key(|cause| std::cmp::Reverse(cause.runs.len()));
    }

    fn failures(&self) -> usize {
        self.causes.iter().map(|cause| cause.runs.len()).sum()
    }
}

impl Results {
    /// The failure rate of each test that has a history, the highest first. Empty if none has one.
    pub fn failure_rates(&self) -> String {
        let tests = self.tests.iter();
        let (mut failing, steady): (Vec<_>, Vec<_>) = tests
            .filter_map(|test| Some((&test.name, test.history.as_ref()?)))
            .partition(|(_, history)| history.failures() > 0);
        failing.sort_by(|(_, a), (_, b)| (b.failures() * a.runs).cmp(&(a.failures() * b.runs)));
        let mut text = String::new();
        for (name, history) in failing {
            let (failures, runs) = (history.failures(), history.runs);
            let percent = (100.0 * failures as f64 / runs as f64).round();
            let _ = writeln!(
                text,
                "{name} failed in {failures} of {runs} runs ({percent}%)"
            );
            for Recurrence { reason, runs } in &history.causes {
                let _ = writeln!(text, "{:>5}  {reason}", runs.len());
            }
        }
        if !steady.is_empty() {
            let _ = writeln!(text, "tests that passed in every run: {}", steady.len());
        }
        harmless(&text)
    }
}
