//! What did not pass in a run or its shards, test by test.

use std::collections::BTreeMap;
use std::fmt;

use kubetrial_diagnosis::{Finding, Signatures, explain_failure, harmless};
use kubetrial_report::{Failure, Status, TestResult};
use serde_json::{Value, json};

use super::runs::{Run, locate};

/// Further lines of a failure's message are in the report.
const MAX_MESSAGE_LINES: usize = 8;
/// Further tests that share a known failure or an obstacle are only counted.
const MAX_NAMES: usize = 6;

/// A test that did not simply pass, a cluster's failure, or the run's own.
pub(super) struct Trouble<'a> {
    pub run: &'a Run,
    pub name: String,
    pub test: Option<&'a TestResult>,
    pub status: Status,
    pub message: String,
    pub findings: Vec<Finding>,
}

impl Trouble<'_> {
    /// The id and the summary of its known failure, with which such a test's message begins.
    pub fn known_failure(&self) -> Option<(&str, &str)> {
        let first = self.message.lines().next()?;
        first
            .split_once(": ")
            .filter(|_| self.status == Status::KnownFailure)
    }
}

pub(super) struct Verdicts<'a> {
    runs: &'a [Run],
    pub troubles: Vec<Trouble<'a>>,
    pub notes: Vec<String>,
}

impl<'a> Verdicts<'a> {
    pub fn of(runs: &'a [Run], signatures: &Signatures) -> Self {
        let troubles = runs.iter().flat_map(|run| troubles(run, signatures));
        let unfinished = runs.iter().filter(|run| !run.results.finished);
        let note = |run: &Run| {
            format!(
                "Run {} is cut short: it was killed, or is still going.",
                run.results.run
            )
        };
        Self {
            runs,
            troubles: troubles.collect(),
            notes: unfinished.map(note).collect(),
        }
    }

    /// Its `findings` are those of what turns the run red, each one's likeliest cause first.
    pub fn to_json(&self) -> Value {
        let red = || {
            self.troubles
                .iter()
                .filter(|trouble| trouble.status.is_red())
        };
        let ranked = red().flat_map(|trouble| trouble.findings.iter().enumerate());
        let mut ranked: Vec<(usize, &Finding)> = ranked.collect();
        ranked.sort_by_key(|(rank, finding)| (*rank, finding.confidence));
        let failures = self.troubles.iter().map(|trouble| {
            json!({
                "run": trouble.run.results.run,
                "name": trouble.name,
                "status": trouble.status,
                "known_failure": trouble.known_failure().map(|(id, _)| id),
                "message": trouble.message,
                "findings": trouble.findings,
            })
        });
        json!({
            "findings": Vec::from_iter(ranked.into_iter().map(|(_, finding)| finding)),
            "notes": self.notes,
            "failures": Vec::from_iter(failures),
        })
    }

    fn with(&self, status: Status) -> impl Iterator<Item = &Trouble<'a>> {
        self.troubles
            .iter()
            .filter(move |trouble| trouble.status == status)
    }

    fn headline(&self) -> String {
        let statuses = [
            (Status::Failed, "failed"),
            (Status::Blocked, "blocked"),
            (Status::Flaky, "flaky"),
            (Status::Passed, "passed"),
            (Status::KnownFailure, "failed as known"),
            (Status::Skipped, "skipped"),
        ];
        let counts = statuses.into_iter().filter_map(|(status, word)| {
            let count: usize = self.runs.iter().map(|run| run.results.count(status)).sum();
            (count > 0).then(|| format!("{count} {word}"))
        });
        let subject = match self.runs {
            [run] => format!("Run {}", run.results.run),
            shards => format!("The run of {} shards", shards.len()),
        };
        let is_red = self.troubles.iter().any(|trouble| trouble.status.is_red());
        let colour = if is_red { "red" } else { "green" };
        let counts = Vec::from_iter(counts).join(", ");
        format!(
            "{subject} is {colour}: {}.",
            if counts.is_empty() {
                "no tests"
            } else {
                &counts
            }
        )
    }
}

fn troubles<'a>(run: &'a Run, signatures: &Signatures) -> Vec<Trouble<'a>> {
    // The signatures may know more now than when the run was made.
    let diagnose = |failure: Option<&Failure>, message: &str| {
        let folder = failure.and_then(|failure| failure.evidence.as_ref());
        let fresh = folder.map(|folder| explain_failure(&run.dir, folder.as_ref(), signatures));
        let stored = || failure.map(|failure| failure.findings.clone());
        let is_any = |findings: &Vec<Finding>| !findings.is_empty();
        let found = fresh.filter(is_any).or_else(stored).filter(is_any);
        found.unwrap_or_else(|| {
            vec![Finding::unexplained(
                failure.map_or(message, |failure| &failure.message),
            )]
        })
    };
    let of_run = |name: String, message: &str, findings| Trouble {
        run,
        name,
        test: None,
        status: Status::Failed,
        message: message.to_owned(),
        findings,
    };
    let mut troubles = Vec::new();
    for cluster in &run.results.clusters {
        for failure in &cluster.failures {
            let name = format!("cluster of {}", cluster.flavor);
            troubles.push(of_run(name, &failure.message, diagnose(Some(failure), "")));
        }
    }
    for test in &run.results.tests {
        let mut message = test.message.clone().unwrap_or_default();
        let failure = test
            .attempts
            .iter()
            .rev()
            .find_map(|attempt| attempt.failure.as_ref());
        let findings = match test.status {
            Status::Passed | Status::Skipped => continue,
            Status::Failed | Status::Flaky => diagnose(failure, &message),
            Status::KnownFailure => test.findings.clone(),
            // Its cluster's failure has the findings.
            Status::Blocked => Vec::new(),
        };
        let under_way = test
            .attempts
            .last()
            .filter(|attempt| attempt.ended.is_none());
        if let Some(step) = under_way.and_then(|attempt| attempt.steps.last()) {
            message += &format!(", at the step: {}", step.text);
        }
        troubles.push(Trouble {
            test: Some(test),
            status: test.status,
            ..of_run(test.name.clone(), &message, findings)
        });
    }
    for error in &run.results.errors {
        troubles.push(of_run("the run".to_owned(), error, diagnose(None, error)));
    }
    // No test got as far as to fail, so the logs are all that there is.
    let is_failed = |trouble: &Trouble| trouble.status == Status::Failed;
    if !run.results.finished && !troubles.iter().any(is_failed) {
        let message = "it ended without a verdict";
        let logged = kubetrial_diagnosis::explain_logs(&run.dir, signatures).unwrap_or_default();
        let findings = if logged.findings.is_empty() {
            diagnose(None, message)
        } else {
            logged.findings
        };
        troubles.push(of_run("the run".to_owned(), message, findings));
    }
    let findings = troubles
        .iter_mut()
        .flat_map(|trouble| &mut trouble.findings);
    findings.for_each(|finding| locate(finding, &run.prefix));
    troubles
}

/// Lists the troubles by the first line of their message.
fn write_groups<'a>(
    f: &mut fmt::Formatter<'_>,
    label: &str,
    troubles: impl Iterator<Item = &'a Trouble<'a>>,
) -> fmt::Result {
    let mut groups: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for trouble in troubles {
        let reason = trouble.message.lines().next().unwrap_or_default();
        groups.entry(reason).or_default().push(&trouble.name);
    }
    if !groups.is_empty() {
        writeln!(f)?;
    }
    for (reason, names) in groups {
        let mut shown = names[..names.len().min(MAX_NAMES)].join(", ");
        if names.len() > MAX_NAMES {
            shown += &format!(" and {} more", names.len() - MAX_NAMES);
        }
        writeln!(f, "{label} {}\n  {}", harmless(reason), harmless(&shown))?;
    }
    Ok(())
}

impl fmt::Display for Verdicts<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", harmless(&self.headline()))?;
        for trouble in self.with(Status::Failed) {
            writeln!(f, "\n---- {} ----", harmless(&trouble.name))?;
            if let [first, others @ ..] = &trouble.findings[..] {
                writeln!(f, "{first}")?;
                for other in others {
                    writeln!(f, "  {:<12}{}", "also found", harmless(&other.summary))?;
                }
            }
            let labels = std::iter::once("error").chain(std::iter::repeat(""));
            for (label, line) in labels.zip(trouble.message.lines().take(MAX_MESSAGE_LINES)) {
                let line = &line[..line.floor_char_boundary(400)];
                writeln!(f, "  {label:<12}{}", harmless(line))?;
            }
            if let Some(test) = trouble.test {
                writeln!(f, "  {:<12}{}", "rerun", harmless(&test.rerun))?;
            }
        }
        write_groups(f, "blocked:", self.with(Status::Blocked))?;
        for trouble in self.with(Status::Flaky) {
            let cause = trouble
                .findings
                .first()
                .map_or("", |finding| &finding.summary);
            writeln!(
                f,
                "\nflaky: {}, {}\n  {}",
                harmless(&trouble.name),
                harmless(&trouble.message),
                harmless(cause)
            )?;
        }
        write_groups(f, "known failure", self.with(Status::KnownFailure))?;
        self.notes
            .iter()
            .try_for_each(|note| writeln!(f, "note: {}", harmless(note)))
    }
}
