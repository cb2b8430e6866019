//! Folds repeated errors, forgives those that a success followed, and ranks the rest.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::{Entry, Observation, line};
use crate::signatures::Match;
use crate::{Confidence, Evidence, Finding, Signatures};

/// Further Azure codes under one signature are dropped.
const MAX_CODES: usize = 50;
/// Further objects with the same error are counted as one.
const MAX_SUBJECTS: usize = 256;
const MAX_EVIDENCE: usize = 3;

/// A finding, and whether it is fit to be called the cause.
pub(crate) struct Ranked {
    pub finding: Finding,
    /// Not a guess, not transient, and never followed by a success.
    pub decisive: bool,
}

pub(crate) struct Tally<'a> {
    signatures: &'a Signatures,
    /// By the index of their signature.
    folds: BTreeMap<usize, Vec<Fold>>,
}

struct Fold {
    finding: Finding,
    /// Per object, the repeats in this file since its last success.
    pending: BTreeMap<String, u64>,
    /// The longest such run with which a file ended.
    unresolved: u64,
}

impl<'a> Tally<'a> {
    pub fn new(signatures: &'a Signatures) -> Self {
        Self {
            signatures,
            folds: BTreeMap::new(),
        }
    }

    pub fn add(&mut self, file: &str, entry: Entry, observation: &Observation) {
        self.add_with(observation, |focus| evidence(file, entry, focus));
    }

    /// `evidence` is given the code or phrase that was recognised.
    pub fn add_with(&mut self, observation: &Observation, evidence: impl FnOnce(&str) -> Evidence) {
        let subject = observation.subject.as_deref().unwrap_or_default();
        let Some(error) = &observation.error else {
            return self.succeed(subject);
        };
        let Some(fold) = self.fold_of(error) else {
            return;
        };
        fold.finding.count += 1;
        if let Some(repeats) = fold.pending.get_mut(subject) {
            *repeats += 1;
        } else {
            let subject = if fold.pending.len() < MAX_SUBJECTS {
                subject
            } else {
                ""
            };
            *fold.pending.entry(subject.to_owned()).or_default() += 1;
        }
        if fold.finding.evidence.len() < MAX_EVIDENCE {
            fold.finding.evidence.push(evidence(&error.focus));
        }
    }

    fn fold_of(&mut self, error: &Match) -> Option<&mut Fold> {
        let folds = self.folds.entry(error.index).or_default();
        let index = folds
            .iter()
            .position(|fold| fold.finding.code == error.code)
            .unwrap_or(folds.len());
        if index == folds.len() && index < MAX_CODES {
            let finding = Finding {
                code: error.code.clone(),
                ..self
                    .signatures
                    .get(error.index)
                    .finding(error.detail.as_deref())
            };
            folds.push(Fold {
                finding,
                pending: BTreeMap::new(),
                unresolved: 0,
            });
        }
        folds.get_mut(index)
    }

    fn succeed(&mut self, subject: &str) {
        for fold in self.folds.values_mut().flatten() {
            if subject.is_empty() {
                fold.pending.clear();
            } else {
                fold.pending.remove(subject);
                fold.pending.remove("");
            }
        }
    }

    /// A success in the next file says nothing about this one's errors.
    pub fn end_file(&mut self) {
        for fold in self.folds.values_mut().flatten() {
            fold.unresolved = std::mem::take(&mut fold.pending)
                .into_values()
                .fold(fold.unresolved, u64::max);
        }
    }

    /// The likeliest cause first. Guesses are dropped beside a decisive finding.
    pub fn ranked(mut self) -> Vec<Ranked> {
        self.end_file();
        let mut ranked = Vec::new();
        for (index, folds) in self.folds {
            let signature = self.signatures.get(index);
            for Fold {
                finding,
                unresolved,
                ..
            } in folds
            {
                let repeats = if signature.until_success {
                    unresolved
                } else {
                    finding.count
                };
                if repeats >= signature.repeats.max(1) {
                    let doubts = (
                        unresolved == 0,
                        finding.confidence == Confidence::Guess,
                        signature.transient,
                    );
                    ranked.push((
                        (doubts, index, Reverse(finding.count)),
                        Ranked {
                            finding,
                            decisive: doubts == (false, false, false),
                        },
                    ));
                }
            }
        }
        ranked.sort_by_key(|(rank, _)| *rank);
        let decided = ranked.iter().any(|(_, ranked)| ranked.decisive);
        ranked
            .into_iter()
            .map(|(_, ranked)| ranked)
            .filter(|ranked| !decided || ranked.finding.confidence != Confidence::Guess)
            .collect()
    }

    pub fn findings(self) -> Vec<Finding> {
        self.ranked()
            .into_iter()
            .map(|ranked| ranked.finding)
            .collect()
    }
}

/// The entry's line that holds `focus`, or else its first.
fn evidence(file: &str, entry: Entry, focus: &str) -> Evidence {
    let lines = || (entry.line..).zip(entry.bytes.split(|&byte| byte == b'\n').map(line::plain));
    let wanted = focus.to_ascii_lowercase();
    let (number, text) = lines()
        .find(|(_, text)| text.to_ascii_lowercase().contains(&wanted))
        .or_else(|| lines().next())
        .unwrap_or_default();
    Evidence {
        file: file.to_owned(),
        line: number,
        text: line::excerpt(&text, focus),
    }
}
