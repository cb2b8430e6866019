//! Signatures compiled into three sieves, each slower and finer than the one before.

use std::collections::HashMap;
use std::ops::Range;

use aho_corasick::{AhoCorasick, AhoCorasickKind, BuildError, MatchKind};

use super::schema::Signature;
use crate::azure_error::{self, AzureError};
use crate::log::line;

/// An entry with none of these reports neither trouble nor its end. They are few and case-sensitive,
/// which lets a vectorised search skip everything else.
const TRIGGERS: &[&str] = &[
    "rror",
    "RROR",
    "ailed",
    "ailure",
    "FAIL",
    "Warning",
    "AADSTS",
    "panic",
    "not ",
    "Code",
    "code\"",
    "err=",
    "\"err\"",
    "nable to",
    "imed out",
    "xceed",
    "nvalid",
    "hrottled",
    "rate limit",
    "BackOff",
    "nsured",
    "eleted load",
    "pdated load",
    "uccessfully",
    "Succeeded",
    "has completed",
    "False",
    "NotReady",
    "atal",
    "became ready",
    "Created route",
];
/// What every labelled Azure code comes with.
const ERROR_MARKS: &[&str] = &["code", "AADSTS", "ERROR: (", ") with error: "];
/// A known code this long is recognised without a label.
const BARE_CODE: usize = 12;

/// The signature that an entry matched.
pub(crate) struct Match {
    pub index: usize,
    pub code: Option<String>,
    /// The code or phrase to show in the evidence.
    pub focus: String,
    /// The error in its own words.
    pub detail: Option<String>,
}

#[derive(Debug)]
pub(super) struct Matcher {
    /// Runs over whole buffers.
    pub triggers: AhoCorasick,
    /// Runs over the raw entries that held a trigger.
    pub gate: AhoCorasick,
    /// Runs over the flattened entries that passed the gate.
    phrases: AhoCorasick,
    pub successes: AhoCorasick,
    rules: Vec<Rule>,
    bare_codes: Vec<usize>,
}

/// A signature's phrases, as indexes into [`Matcher::phrases`].
#[derive(Debug)]
struct Rule {
    text: Vec<usize>,
    with: Vec<Vec<usize>>,
    unless: Vec<usize>,
    cured_by: Vec<usize>,
}

impl Matcher {
    /// The user's phrases, in `extra_triggers`, are looked for in every line.
    pub fn new(
        signatures: &[Signature],
        successes: &[String],
        extra_triggers: &[String],
    ) -> Result<Self, BuildError> {
        let mut ids = HashMap::new();
        let mut id = |phrase: &str| {
            let next = ids.len();
            *ids.entry(line::flatten(phrase.as_bytes()).to_ascii_lowercase())
                .or_insert(next)
        };
        let rules = signatures.iter().map(|signature| Rule {
            text: signature.text.iter().map(|phrase| id(phrase)).collect(),
            with: signature
                .with
                .iter()
                .map(|group| group.split('|').map(&mut id).collect())
                .collect(),
            unless: signature.unless.iter().map(|phrase| id(phrase)).collect(),
            cured_by: signature.cured_by.iter().map(|phrase| id(phrase)).collect(),
        });
        let rules = rules.collect();
        // Kubernetes has reasons of the same names as the transient codes.
        let codes = || {
            signatures
                .iter()
                .filter(|signature| !signature.transient)
                .flat_map(|signature| &signature.codes)
                .filter(|code| code.len() >= BARE_CODE && !code.contains('*'))
        };
        let bare_codes = codes().map(|code| id(code)).collect();
        let mut phrases: Vec<(String, usize)> = ids.into_iter().collect();
        phrases.sort_by_key(|(_, id)| *id);

        let leads = signatures
            .iter()
            .flat_map(|signature| signature.text.iter().chain(&signature.cured_by))
            .chain(codes())
            .chain(successes);
        let mut any_case = AhoCorasick::builder();
        any_case
            .ascii_case_insensitive(true)
            .kind(Some(AhoCorasickKind::DFA));
        Ok(Self {
            triggers: AhoCorasick::builder()
                .match_kind(MatchKind::LeftmostFirst)
                .ascii_case_insensitive(!extra_triggers.is_empty())
                .build(
                    TRIGGERS
                        .iter()
                        .copied()
                        .chain(extra_triggers.iter().map(|phrase| unescaped_part(phrase))),
                )?,
            gate: any_case.build(
                leads
                    .map(|phrase| unescaped_part(phrase))
                    .chain(ERROR_MARKS.iter().copied()),
            )?,
            phrases: any_case.build(phrases.iter().map(|(phrase, _)| phrase))?,
            successes: any_case.build(successes)?,
            rules,
            bare_codes,
        })
    }

    /// The first signature that matches `text`. `quiet` says that it was logged at the info level.
    pub fn find(&self, signatures: &[Signature], text: &str, quiet: bool) -> Option<Match> {
        let found = self.phrases_in(text);
        let mut error = AzureError::find(text);
        if error.codes().next().is_none() {
            let whole_word = |at: &Range<usize>| {
                !text[..at.start].ends_with(char::is_alphanumeric)
                    && !text[at.end..].starts_with(char::is_alphanumeric)
            };
            if let Some(at) = self
                .bare_codes
                .iter()
                .filter_map(|&id| found[id].clone())
                .find(whole_word)
            {
                error = AzureError::bare(text, &text[at.clone()], at.end);
            }
        }
        let (index, phrase) = signatures.iter().zip(&self.rules).enumerate().find_map(
            |(index, (signature, rule))| {
                if signature.check.is_some()
                    || (quiet && signature.errors_only)
                    || !rule.permits(&found)
                {
                    return None;
                }
                let phrase = rule.text.iter().find_map(|&id| found[id].clone());
                let matches = phrase.is_some()
                    || error.codes().any(|code| {
                        signature
                            .codes
                            .iter()
                            .any(|wanted| code_matches(wanted, code))
                    });
                matches.then_some((index, phrase))
            },
        )?;
        let code = error.codes().next();
        let focus = code
            .or(phrase.clone().map(|at| &text[at]))
            .unwrap_or_default();
        Some(Match {
            index,
            code: code.map(str::to_owned),
            focus: focus.to_owned(),
            detail: error.message().or_else(|| sentence(text, phrase?)),
        })
    }

    /// The first signature of `check` whose conditions `message` meets.
    pub fn find_check(
        &self,
        signatures: &[Signature],
        check: &str,
        message: &str,
    ) -> Option<usize> {
        let found = self.phrases_in(message);
        signatures
            .iter()
            .zip(&self.rules)
            .position(|(signature, rule)| {
                signature.check.as_deref() == Some(check) && rule.permits(&found)
            })
    }

    pub fn cured_by(&self, text: &str) -> Vec<usize> {
        let found = self.phrases_in(text);
        let is_cured = |index: &usize| {
            self.rules[*index]
                .cured_by
                .iter()
                .any(|&id| found[id].is_some())
        };
        (0..self.rules.len()).filter(is_cured).collect()
    }

    /// Where each phrase first occurs.
    fn phrases_in(&self, text: &str) -> Vec<Option<Range<usize>>> {
        let mut found = vec![None; self.phrases.patterns_len()];
        for hit in self.phrases.find_overlapping_iter(text) {
            found[hit.pattern().as_usize()].get_or_insert(hit.range());
        }
        found
    }
}

impl Rule {
    fn permits(&self, found: &[Option<Range<usize>>]) -> bool {
        let any = |ids: &Vec<usize>| ids.iter().any(|&id| found[id].is_some());
        self.with.iter().all(any) && !any(&self.unless)
    }
}

/// The longest part of a phrase that looks the same in a log that escapes it.
fn unescaped_part(phrase: &str) -> &str {
    phrase
        .split(['"', '\'', '\\', '<', '>', '&', '\n', '\t'])
        .flat_map(|part| part.split("  "))
        .max_by_key(|part| part.len())
        .unwrap_or(phrase)
}

fn code_matches(wanted: &str, code: &str) -> bool {
    match (wanted.strip_prefix('*'), wanted.strip_suffix('*')) {
        (Some(_), Some(_)) => code.contains(wanted.trim_matches('*')),
        (Some(end), None) => code.ends_with(end),
        (None, Some(start)) => code.starts_with(start),
        (None, None) => code.eq_ignore_ascii_case(wanted),
    }
}

/// The clause that holds the phrase and what follows it, unless that adds nothing to the phrase.
fn sentence(text: &str, phrase: Range<usize>) -> Option<String> {
    let before = &text[..phrase.start];
    let start = [": ", "] ", "=\"", ":\""]
        .iter()
        .filter_map(|mark| before.rfind(mark))
        .max()
        .map_or(0, |at| at + 2);
    let after = &text[phrase.end..];
    // Stop at the next key of a structured entry, unless it holds the error.
    let is_key = |rest: &str| {
        rest.split(' ')
            .next()
            .is_some_and(|word| word.contains('='))
    };
    let is_error = |rest: &str| rest.starts_with("err=") || rest.starts_with("\"error\"=");
    let end = after
        .match_indices("\" ")
        .map(|(at, _)| at)
        .find(|at| is_key(&after[at + 2..]) && !is_error(&after[at + 2..]));
    let end = [
        end,
        after.find("\",\""),
        after.find("\"}"),
        after.find(" > "),
        after.find(" [signal SIG"),
        after.find(" goroutine "),
    ]
    .into_iter()
    .flatten()
    .min()
    .unwrap_or(after.len());
    let mut sentence = &text[start..phrase.end + end];
    if sentence.matches('"').count() % 2 == 1 || sentence.contains("=\"") {
        sentence = sentence.trim_end_matches('"');
    }
    let sentence = sentence
        .strip_prefix('"')
        .filter(|rest| rest.contains("=\""))
        .unwrap_or(sentence)
        .replace("\" err=\"", ": ")
        .replace("\" \"error\"=\"", ": ");
    (sentence.len() > phrase.len() + 3).then(|| azure_error::shorten(&sentence))
}
