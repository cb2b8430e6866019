//! Folds repeated errors, forgives those that a success followed, and ranks the rest.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::entries::Shape;
use super::guesses::Guesses;
use super::recency::{EXCERPT, Recency};
use super::{Entry, Form, Observation, line};
use crate::signatures::Match;
use crate::{Confidence, Evidence, Explanation, Finding, Signatures};

/// Further Azure codes under one signature are dropped.
const MAX_CODES: usize = 50;
/// Further objects with the same error are counted as one.
const MAX_SUBJECTS: usize = 256;
const MAX_EVIDENCE: usize = 3;

/// A finding, and whether it is fit to be called the cause.
pub(crate) struct Ranked {
    pub finding: Finding,
    /// Not a guess, not transient, not routine, and never followed by a success.
    pub decisive: bool,
    /// Whether a success followed it.
    passed: bool,
    /// Whether it is also of a kind that passes by itself, and so is no failure's cause.
    pub healed: bool,
    signature: usize,
}

pub(crate) struct Tally<'a> {
    signatures: &'a Signatures,
    /// By the index of their signature.
    folds: BTreeMap<usize, Vec<Fold>>,
    guesses: Guesses,
    /// Of all the files so far.
    lines: u64,
}

/// The entries of one signature and one code.
#[derive(Default)]
struct Fold {
    code: Option<String>,
    all: Streak,
    /// Per object, the repeats in this file since its last success.
    pending: BTreeMap<String, Streak>,
    /// Those with which a file ended.
    unresolved: Streak,
    /// The most repeats that one of them had.
    longest: u64,
}

#[derive(Default)]
struct Streak {
    count: u64,
    /// The first entry's error, in its own words.
    detail: Option<String>,
    evidence: Vec<Evidence>,
    recency: Recency,
}

impl Streak {
    fn add(&mut self, error: &Match, evidence: Option<impl FnOnce() -> Evidence>) {
        if self.count == 0 {
            self.detail.clone_from(&error.detail);
        }
        self.count += 1;
        if self.evidence.len() < MAX_EVIDENCE {
            self.evidence.extend(evidence.map(|evidence| evidence()));
        }
    }

    fn append(&mut self, later: Self) {
        self.count += later.count;
        self.detail = self.detail.take().or(later.detail);
        self.evidence.extend(later.evidence);
        self.evidence.truncate(MAX_EVIDENCE);
    }
}

impl<'a> Tally<'a> {
    pub fn new(signatures: &'a Signatures) -> Self {
        Self {
            signatures,
            folds: BTreeMap::new(),
            guesses: Guesses::default(),
            lines: 0,
        }
    }

    pub fn add(&mut self, file: &str, entry: Entry, seen: &Observation) {
        self.count(seen, Some(entry.last_line()), |focus| {
            evidence(file, entry, focus)
        });
    }

    /// Adds what comes from no log. `evidence` is given the code or phrase that was recognised.
    pub fn add_with(&mut self, seen: &Observation, evidence: impl Fn(&str) -> Evidence) {
        self.count(seen, None, evidence);
    }

    fn count(
        &mut self,
        seen: &Observation,
        line: Option<u64>,
        evidence: impl Fn(&str) -> Evidence,
    ) {
        let subject = seen.subject.as_deref().unwrap_or_default();
        self.guesses.add(seen, line, || evidence(""));
        for &index in &seen.cures {
            self.guesses.cure(index);
            let folds = self.folds.get_mut(&index).into_iter().flatten();
            folds.for_each(|fold| fold.pending.retain(|_, streak| streak.recency.stands()));
        }
        if seen.success {
            self.succeed(subject);
        }
        let Some(error) = &seen.error else { return };
        let passes = self.signatures.get(error.index).passes();
        let Some(fold) = self.fold_of(error) else {
            return;
        };
        let evidence = || evidence(&error.focus);
        fold.all.add(error, Some(&evidence).filter(|_| !passes));
        let has_room = fold.pending.len() < MAX_SUBJECTS || fold.pending.contains_key(subject);
        let subject = if has_room { subject } else { "" };
        let streak = fold.pending.entry(subject.to_owned()).or_default();
        streak.add(error, Some(&evidence).filter(|_| passes));
        streak
            .recency
            .see(line, seen.lead.as_ref().map(|lead| lead.form));
    }

    fn fold_of(&mut self, error: &Match) -> Option<&mut Fold> {
        let folds = self.folds.entry(error.index).or_default();
        let index = folds
            .iter()
            .position(|fold| fold.code == error.code)
            .unwrap_or(folds.len());
        if index == folds.len() && index < MAX_CODES {
            folds.push(Fold {
                code: error.code.clone(),
                ..Fold::default()
            });
        }
        folds.get_mut(index)
    }

    fn succeed(&mut self, subject: &str) {
        self.guesses.succeed(subject);
        for fold in self.folds.values_mut().flatten() {
            fold.pending.retain(|name, streak| {
                streak.recency.stands()
                    || !(subject.is_empty() || name.is_empty() || name == subject)
            });
        }
    }

    /// A success in the next file says nothing about the errors of this one, which had `lines`.
    pub fn end_file(&mut self, lines: u64) {
        self.lines = self.lines.saturating_add(lines);
        self.guesses.end_file(lines);
        for (&index, folds) in &mut self.folds {
            let routine = self.signatures.get(index).routine;
            for fold in folds {
                let mut streaks: Vec<Streak> =
                    std::mem::take(&mut fold.pending).into_values().collect();
                streaks.retain(|streak| !routine || streak.recency.is_current(lines, true));
                streaks.sort_by_key(|streak| streak.evidence.first().map(|evidence| evidence.line));
                for streak in streaks {
                    fold.longest = fold.longest.max(streak.count);
                    fold.unresolved.append(streak);
                }
            }
        }
    }

    /// What the signatures found, the likeliest cause first. Guesses and routine errors are dropped
    /// beside a decisive finding.
    pub fn ranked(&mut self) -> Vec<Ranked> {
        self.end_file(0);
        let mut ranked = Vec::new();
        for (index, folds) in std::mem::take(&mut self.folds) {
            let signature = self.signatures.get(index);
            for fold in folds {
                let (repeats, streak) = if signature.passes() {
                    (fold.longest, fold.unresolved)
                } else {
                    (fold.all.count, fold.all)
                };
                if repeats >= signature.repeats.max(1) {
                    let finding = Finding {
                        code: fold.code,
                        count: streak.count,
                        evidence: streak.evidence,
                        ..signature.finding(streak.detail.as_deref())
                    };
                    let passed = fold.longest == 0;
                    let doubts = (
                        passed,
                        finding.confidence == Confidence::Guess,
                        signature.routine,
                        signature.transient,
                    );
                    ranked.push((
                        (doubts, index, Reverse(finding.count)),
                        Ranked {
                            finding,
                            decisive: doubts == (false, false, false, false),
                            passed,
                            healed: passed && signature.transient,
                            signature: index,
                        },
                    ));
                }
            }
        }
        ranked.sort_by_key(|(rank, _)| *rank);
        let decided = ranked.iter().any(|(_, ranked)| ranked.decisive);
        ranked
            .into_iter()
            .filter(|(((_, guess, routine, _), ..), _)| !(decided && (*guess || *routine)))
            .map(|(_, ranked)| ranked)
            .collect()
    }

    /// What the signatures found, and where they fall short, a guess from the entries' forms.
    pub fn explanation(mut self) -> Explanation {
        let ranked = self.ranked();
        let reported: Vec<usize> = ranked.iter().map(|ranked| ranked.signature).collect();
        let best = |forms: fn(Form) -> bool| self.guesses.best(forms, &reported);
        let decided = ranked.iter().any(|ranked| ranked.decisive);
        let (passed, standing): (Vec<_>, Vec<_>) =
            ranked.into_iter().partition(|ranked| ranked.passed);
        let test = best(Form::is_test);
        let crash = best(|form| form == Form::Crash).filter(|_| !decided);
        // Beside a failed test, a line that is merely logged as an error may be about anything.
        let other = match test {
            _ if crash.is_some() || !standing.is_empty() => None,
            Some(_) => best(|form| matches!(form, Form::Condition | Form::WarningEvent)),
            None => best(|_| true),
        };
        let standing = standing.into_iter().map(|ranked| ranked.finding);
        let mut findings: Vec<Finding> = crash
            .into_iter()
            .chain(standing)
            .chain(test)
            .chain(other)
            .collect();
        let mut notes = Vec::new();
        // In an excerpt, an error that healed may be the very thing that was asked about.
        let is_asked = findings.is_empty() && self.lines <= EXCERPT;
        for Ranked {
            finding, healed, ..
        } in passed
        {
            match finding.evidence.first() {
                Some(Evidence { file, line, .. }) if healed && !is_asked => {
                    notes.push(format!(
                        "A retry got past this, at {file}:{line}: {}",
                        finding.summary
                    ));
                }
                _ => findings.push(finding),
            }
        }
        if let Some(Evidence { file, line, text }) =
            self.guesses.passed_over().filter(|_| findings.is_empty())
        {
            let text = line::clip(text, 300);
            notes.push(format!("Its errors are routine, or stop long before its end. One is at {file}:{line}: {text}"));
        }
        Explanation { findings, notes }
    }
}

/// The entry's line that holds `focus`, or else the one that says most.
fn evidence(file: &str, entry: Entry, focus: &str) -> Evidence {
    let lines = || (entry.line..).zip(entry.bytes.split(|&byte| byte == b'\n').map(line::plain));
    let holding =
        |wanted: &str| lines().find(|(_, text)| text.to_ascii_lowercase().contains(wanted));
    let of_condition = || {
        ["message", "reason", "status"]
            .into_iter()
            .find_map(holding)
    };
    let (number, text) = Some(focus.to_ascii_lowercase())
        .filter(|focus| !focus.is_empty())
        .and_then(|focus| holding(&focus))
        .or_else(|| {
            (entry.shape == Shape::Condition)
                .then(of_condition)
                .flatten()
        })
        .or_else(|| lines().find(|(_, text)| !text.is_empty()))
        .unwrap_or((entry.line, String::new()));
    Evidence {
        file: file.to_owned(),
        line: number,
        text: line::excerpt(&text, focus),
    }
}
