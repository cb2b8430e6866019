//! Keeps the errors that no signature may account for, to quote the first real one.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::rc::Rc;

use super::recency::{EXCERPT, Recency};
use super::{Form, Observation};
use crate::signatures::Match;
use crate::{Evidence, Finding};

/// Of more different errors than this in one file, the older half is forgotten.
const MAX_TRAILS: usize = 1024;

/// How much an error means by itself.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Weight {
    Real,
    /// Healthy clusters log it for a while.
    Routine,
    /// Controllers retry it as a matter of course.
    Retried,
}

/// What an entry shows by its form alone.
pub(crate) struct Lead {
    pub form: Form,
    weight: Weight,
    /// The signature that matched the entry, if one did.
    signature: Option<usize>,
    code: Option<String>,
    /// The flattened entry, or its start.
    text: String,
    /// Equal for repeats, whatever their ids and times.
    key: u64,
}

impl Lead {
    pub fn new(form: Form, weight: Weight, error: Option<&Match>, text: &str) -> Self {
        let signature = error.map(|error| error.index);
        let mut hasher = DefaultHasher::new();
        let words = text
            .split(' ')
            .filter(|word| !word.contains(|c: char| c.is_ascii_digit()));
        words.take(16).for_each(|word| word.hash(&mut hasher));
        (form, signature).hash(&mut hasher);
        Self {
            form,
            weight,
            signature,
            code: error.and_then(|error| error.code.clone()),
            text: text.to_owned(),
            key: hasher.finish(),
        }
    }
}

/// An error and its repeats.
struct Trail {
    lead: Rc<Lead>,
    evidence: Evidence,
    count: u64,
    recency: Recency,
}

impl Trail {
    /// This is costly, and a success ends most trails before anyone asks.
    fn finding(&self) -> Finding {
        Finding {
            code: self.lead.code.clone(),
            evidence: vec![self.evidence.clone()],
            count: self.count,
            ..self.lead.form.guess(&self.lead.text)
        }
    }
}

#[derive(Default)]
pub(super) struct Guesses {
    /// This file's, by their object and their key.
    trails: HashMap<String, HashMap<u64, Trail>>,
    length: usize,
    /// The earliest of each form, weight and signature that a file did not leave behind.
    current: Vec<Trail>,
    /// The weightiest of the others.
    passed: Option<Trail>,
}

impl Guesses {
    pub fn add(
        &mut self,
        seen: &Observation,
        line: Option<u64>,
        evidence: impl FnOnce() -> Evidence,
    ) {
        let subject = seen.subject.as_deref().unwrap_or_default();
        let Some(lead) = &seen.lead else { return };
        if self.length >= MAX_TRAILS {
            let mut lines: Vec<u64> = self.all().map(|trail| trail.recency.last()).collect();
            lines.sort_unstable();
            let middle = lines[lines.len() / 2];
            self.retain(|trail| trail.recency.last() > middle);
        }
        let trails = self.trails.entry(subject.to_owned()).or_default();
        let trail = trails.entry(lead.key).or_insert_with(|| {
            self.length += 1;
            Trail {
                lead: lead.clone(),
                evidence: evidence(),
                count: 0,
                recency: Recency::default(),
            }
        });
        trail.count += 1;
        trail.recency.see(line, Some(lead.form));
    }

    /// Forgets the errors of an object that has since succeeded.
    pub fn succeed(&mut self, subject: &str) {
        for name in [subject, ""] {
            let Some(trails) = self.trails.get_mut(name) else {
                continue;
            };
            // An error that names nobody may be anyone's, if it is of a known kind.
            let is_its = |trail: &Trail| name == subject || trail.lead.signature.is_some();
            self.length -= trails.len();
            trails.retain(|_, trail| {
                trail.lead.form.stands() || trail.lead.form == Form::Crash || !is_its(trail)
            });
            self.length += trails.len();
        }
    }

    pub fn cure(&mut self, signature: usize) {
        self.retain(|trail| trail.lead.signature != Some(signature) || trail.lead.form.stands());
    }

    fn all(&self) -> impl Iterator<Item = &Trail> {
        self.trails.values().flat_map(HashMap::values)
    }

    fn retain(&mut self, keep: impl Fn(&Trail) -> bool) {
        self.trails.retain(|_, trails| {
            trails.retain(|_, trail| keep(trail));
            !trails.is_empty()
        });
        self.length = self.all().count();
    }

    pub fn end_file(&mut self, lines: u64) {
        let mut trails: Vec<Trail> = self
            .trails
            .drain()
            .flat_map(|(_, trails)| trails.into_values())
            .collect();
        self.length = 0;
        trails.sort_by_key(|trail| trail.evidence.line);
        let kind = |trail: &Trail| (trail.lead.form, trail.lead.weight, trail.lead.signature);
        for trail in trails {
            if trail.lead.weight != Weight::Retried
                && trail
                    .recency
                    .is_current(lines, trail.lead.weight == Weight::Routine)
            {
                if self.current.iter().all(|known| kind(known) != kind(&trail)) {
                    self.current.push(trail);
                }
            } else if (trail.lead.form < Form::Mention || lines <= EXCERPT)
                && self
                    .passed
                    .as_ref()
                    .is_none_or(|known| trail.lead.weight < known.lead.weight)
            {
                self.passed = Some(trail);
            }
        }
    }

    /// The most telling error of one of the `forms`, among those whose signature is not `reported`.
    pub fn best(&self, forms: impl Fn(Form) -> bool, reported: &[usize]) -> Option<Finding> {
        let unexplained = |trail: &&Trail| {
            trail
                .lead
                .signature
                .is_none_or(|index| !reported.contains(&index))
        };
        let trails = self.current.iter().filter(|trail| forms(trail.lead.form));
        let best = trails.filter(unexplained).min_by_key(|trail| {
            (
                trail.lead.form > Form::Error,
                trail.lead.weight,
                trail.lead.form,
            )
        });
        best.map(Trail::finding)
    }

    /// An error that is not fit to be quoted as the cause.
    pub fn passed_over(&self) -> Option<&Evidence> {
        Some(&self.passed.as_ref()?.evidence)
    }
}
