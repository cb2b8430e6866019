//! How often each test failed over several runs, by cause.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;

use kubetrial_diagnosis::harmless;
use kubetrial_report::Status;
use serde_json::{Value, json};

use super::runs::Run;
use super::verdicts::{Trouble, Verdicts};

pub(super) struct History<'a> {
    runs: &'a [Run],
    /// The commonest first.
    causes: Vec<Cause<'a>>,
    blocked: usize,
    notes: &'a [String],
}

struct Cause<'a> {
    /// Its latest occurrence, which speaks for all.
    latest: &'a Trouble<'a>,
    /// The runs in which each test or cluster failed of it.
    failed: BTreeMap<&'a str, Vec<&'a str>>,
}

impl Cause<'_> {
    fn count(&self) -> usize {
        self.failed.values().map(Vec::len).sum()
    }

    fn id_and_summary(&self) -> (&str, &str) {
        let finding = self.latest.findings.first();
        let found = finding.map(|finding| (finding.id.as_str(), finding.summary.as_str()));
        self.latest.known_failure().or(found).unwrap_or_default()
    }
}

/// Equal for one cause in different runs, whatever their names, ids and times.
fn key(trouble: &Trouble) -> String {
    match (trouble.known_failure(), trouble.findings.first()) {
        (Some((id, _)), _) => format!("known {id}"),
        (None, Some(finding)) if !finding.evidence.is_empty() => {
            format!("{} {:?}", finding.id, finding.code)
        }
        _ => {
            let mut attempts = trouble
                .test
                .into_iter()
                .flat_map(|test| test.attempts.iter().rev());
            let failure = attempts.find_map(|attempt| attempt.failure.as_ref());
            let message = failure.map_or(&trouble.message, |failure| &failure.message);
            let words = message.lines().next().unwrap_or_default().split(' ');
            let is_plain =
                |word: &&str| !word.contains(|c: char| c.is_ascii_digit() || "-/".contains(c));
            Vec::from_iter(words.filter(is_plain)).join(" ")
        }
    }
}

impl<'a> History<'a> {
    pub fn of(runs: &'a [Run], verdicts: &'a Verdicts<'a>) -> Self {
        let (blocked, failed): (Vec<_>, Vec<_>) = verdicts
            .troubles
            .iter()
            .partition(|trouble| trouble.status == Status::Blocked);
        let mut causes: BTreeMap<String, Cause> = BTreeMap::new();
        for trouble in failed {
            let cause = causes.entry(key(trouble)).or_insert_with(|| Cause {
                latest: trouble,
                failed: BTreeMap::new(),
            });
            cause.latest = trouble;
            let runs = cause.failed.entry(&trouble.name).or_default();
            runs.push(&trouble.run.results.run);
            if trouble.test.is_none() {
                // A run may have several clusters of a flavor.
                runs.dedup();
            }
        }
        let mut causes = Vec::from_iter(causes.into_values());
        causes.sort_by_key(|cause| {
            (
                cause.latest.known_failure().is_some(),
                Reverse(cause.count()),
            )
        });
        Self {
            runs,
            causes,
            blocked: blocked.len(),
            notes: &verdicts.notes,
        }
    }

    /// The runs in which the test or the cluster called `name` could have failed.
    fn chances(&self, name: &str) -> usize {
        let had_chance = |run: &&Run| match name.strip_prefix("cluster of ") {
            Some(flavor) => run
                .results
                .clusters
                .iter()
                .any(|cluster| cluster.flavor == flavor),
            None if name == "the run" => true,
            None => run
                .results
                .test(name)
                .is_some_and(|test| !matches!(test.status, Status::Skipped | Status::Blocked)),
        };
        self.runs.iter().filter(had_chance).count()
    }

    /// Its failures of any cause.
    fn failures(&self, name: &str) -> usize {
        let each = self
            .causes
            .iter()
            .filter_map(|cause| cause.failed.get(name));
        each.map(Vec::len).sum()
    }

    pub fn to_json(&self) -> Value {
        let causes = self.causes.iter().map(|cause| {
            let (id, summary) = cause.id_and_summary();
            let tests = cause.failed.iter().map(
                |(name, runs)| json!({"name": name, "failed_in": runs, "runs": self.chances(name)}),
            );
            json!({
                "id": id,
                "summary": summary,
                "known_failure": cause.latest.known_failure().is_some(),
                "tests": Vec::from_iter(tests),
            })
        });
        causes.collect()
    }
}

impl fmt::Display for History<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let red = self
            .runs
            .iter()
            .filter(|run| run.results.is_red() || !run.results.finished);
        writeln!(f, "{} runs, {} of them red.", self.runs.len(), red.count())?;
        for cause in &self.causes {
            let (id, summary) = cause.id_and_summary();
            let finding = cause
                .latest
                .findings
                .first()
                .filter(|_| cause.latest.known_failure().is_none());
            let label = if finding.is_some() {
                ""
            } else {
                "known failure "
            };
            writeln!(f, "\n{label}{}", harmless(&format!("{id}: {summary}")))?;
            for (name, runs) in &cause.failed {
                let (failed, chances) = (runs.len(), self.chances(name).max(1));
                let percent = (200 * failed + chances) / (2 * chances);
                write!(
                    f,
                    "  {percent:>3}%  {failed} of {chances}  {}",
                    harmless(name)
                )?;
                match self.failures(name) {
                    all if all > failed => writeln!(f, " ({all} of {chances} of any cause)")?,
                    _ => writeln!(f)?,
                }
            }
            if let Some(finding) = finding {
                let latest = cause.latest.run.dir.display().to_string();
                writeln!(
                    f,
                    "  blame {}, last in {}",
                    finding.blame,
                    harmless(&latest)
                )?;
                writeln!(f, "  next step: {}", harmless(&finding.next_step))?;
            }
        }
        if self.blocked > 0 {
            writeln!(
                f,
                "\nnote: The rates leave out tests that were blocked: {} in all.",
                self.blocked
            )?;
        }
        self.notes
            .iter()
            .try_for_each(|note| writeln!(f, "note: {}", harmless(note)))
    }
}
