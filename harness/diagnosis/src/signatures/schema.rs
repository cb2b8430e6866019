//! The format of a signature file. `docs/diagnosis.md` describes each key.

use kubetrial_model::text::InputError;
use kubetrial_model::yaml;
use serde::Deserialize;

use crate::{Blame, Candidate, Confidence, Finding};

const VERSION: u32 = 1;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct SignatureFile {
    #[serde(rename = "version")]
    _version: u32,
    #[serde(default)]
    pub successes: Vec<String>,
    #[serde(default)]
    pub signatures: Vec<Signature>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Signature {
    pub id: String,
    pub blame: Blame,
    pub confidence: Confidence,
    pub summary: String,
    pub next_step: String,
    pub candidates: Vec<Candidate>,
    pub codes: Vec<String>,
    pub text: Vec<String>,
    pub check: Option<String>,
    pub with: Vec<String>,
    pub unless: Vec<String>,
    pub errors_only: bool,
    pub repeats: u64,
    pub until_success: bool,
    pub cured_by: Vec<String>,
    pub routine: bool,
    pub transient: bool,
    pub symptom: bool,
    pub ignore: bool,
}

impl SignatureFile {
    pub fn parse(name: &str, text: &str) -> Result<Self, InputError> {
        // A later version's keys would otherwise be reported as misspellings.
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let line_with = |key: &str, value: &str| {
            let holds = |line: &str| {
                line.split_once(key).is_some_and(|(_, rest)| {
                    rest.split([' ', '"', '\'', ',', '}'])
                        .any(|word| word == value)
                })
            };
            text.lines().position(holds).map(|index| index + 1)
        };
        let Versioned { version } = yaml::parse(name, text)?;
        if version != VERSION {
            let message =
                format!("this kubetrial reads version {VERSION} of signature files, not {version}");
            return Err(InputError::new(
                name,
                line_with("version:", &version.to_string()),
                message,
            ));
        }
        let file: Self = yaml::parse(name, text)?;
        if file.successes.iter().any(|phrase| too_short(phrase)) {
            return Err(InputError::new(
                name,
                line_with("successes:", ""),
                TOO_SHORT,
            ));
        }
        for (index, signature) in file.signatures.iter().enumerate() {
            if let Some(mistake) = signature.mistake() {
                let message = format!("signature {} (`{}`): {mistake}", index + 1, signature.id);
                return Err(InputError::new(
                    name,
                    line_with("id:", &signature.id),
                    message,
                ));
            }
        }
        Ok(file)
    }
}

const TOO_SHORT: &str = "a phrase needs at least three letters in a row";

fn too_short(phrase: &str) -> bool {
    phrase
        .split(|c: char| !c.is_alphanumeric())
        .all(|word| word.len() < 3)
}

impl Signature {
    fn mistake(&self) -> Option<&'static str> {
        let alternatives = self.with.iter().flat_map(|group| group.split('|'));
        let mut phrases = self
            .text
            .iter()
            .chain(&self.unless)
            .chain(&self.cured_by)
            .map(String::as_str)
            .chain(alternatives);
        if self.id.is_empty() {
            Some("it needs an `id`")
        } else if !self.ignore && (self.summary.is_empty() || self.next_step.is_empty()) {
            Some("it needs a `summary` and a `next_step`")
        } else if self.codes.is_empty() && self.text.is_empty() && self.check.is_none() {
            Some("it needs `codes`, `text` or `check` to match on")
        } else if self
            .codes
            .iter()
            .any(|code| code.is_empty() || code.trim_matches('*').contains(['*', ' ']))
        {
            Some("a code is one word, and may have `*` only at its ends")
        } else {
            phrases.any(too_short).then_some(TOO_SHORT)
        }
    }

    /// Whether only the entries count that nothing has shown to be over.
    pub fn passes(&self) -> bool {
        self.until_success || self.routine || !self.cured_by.is_empty()
    }

    /// Its finding, with no evidence yet. `detail` is the error in its own words.
    pub fn finding(&self, detail: Option<&str>) -> Finding {
        Finding {
            id: self.id.clone(),
            blame: self.blame,
            summary: detail.map_or_else(
                || self.summary.clone(),
                |detail| format!("{} ({detail})", self.summary),
            ),
            next_step: self.next_step.clone(),
            confidence: self.confidence,
            candidates: self.candidates.clone(),
            ..Finding::default()
        }
    }
}
