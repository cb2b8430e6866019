//! YAML as Kubernetes reads it, with errors that locate the mistake.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_saphyr::budget::BudgetBreach;
use serde_saphyr::{Error, Options, Spanned, UserMessageFormatter};

use crate::text::{InputError, MAX_FILE_BYTES};

/// How deep mappings and sequences may nest.
const MAX_DEPTH: usize = 64;
/// How many values a file may hold once its aliases are expanded.
const MAX_VALUES: usize = 250_000;
/// How many documents a file may hold.
const MAX_DOCUMENTS: usize = 10_000;

/// One document of a YAML stream.
#[derive(Clone, Debug, PartialEq)]
pub struct Document {
    /// Its content.
    pub value: Value,
    /// The line on which the content starts.
    pub line: usize,
}

/// Every document that is not empty. `0644` is octal and `yes` is true; duplicate keys are refused.
pub fn documents(name: &str, text: &str) -> Result<Vec<Document>, InputError> {
    let documents: Vec<Spanned<Value>> =
        serde_saphyr::from_str_multiple_with_options(text, options())
            .map_err(|error| located(name, &error))?;
    Ok(documents
        .into_iter()
        .filter(|document| !document.value.is_null())
        .map(|document| Document {
            line: document.referenced.line() as usize,
            value: document.value,
        })
        .collect())
}

/// Reads a file of one document into `T`. A file with no content reads as an empty mapping.
pub fn parse<T: DeserializeOwned>(name: &str, text: &str) -> Result<T, InputError> {
    let mut documents =
        serde_saphyr::from_str_multiple_with_options::<Spanned<T>, Vec<_>>(text, options())
            .map_err(|error| located(name, &error))?
            .into_iter();
    match (documents.next(), documents.next()) {
        (Some(only), None) => Ok(only.value),
        (_, Some(second)) => Err(InputError::new(
            name,
            Some(second.referenced.line() as usize),
            "a second document starts here, but this file takes only one",
        )),
        (None, None) => serde_saphyr::from_str("{}").map_err(|error: Error| {
            InputError::new(
                name,
                None,
                format!("the file is empty: {}", describe(error.original_error())),
            )
        }),
    }
}

/// Writes one document, quoting whatever Kubernetes would otherwise read as another type.
pub fn to_string(value: &impl Serialize) -> Result<String, serde_saphyr::SerializeError> {
    serde_saphyr::to_string(value)
}

/// The valid word that `word` is most likely a misspelling of, if any is close.
pub fn nearest<'a>(word: &str, valid: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.to_lowercase();
    valid
        .into_iter()
        .map(|candidate| {
            (
                strsim::jaro_winkler(&word, &candidate.to_lowercase()),
                candidate,
            )
        })
        .filter(|(likeness, _)| *likeness > 0.75)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, candidate)| candidate)
}

fn options() -> Options {
    serde_saphyr::options! {
        legacy_octal_numbers: true,
        with_snippet: false,
        emit_comments: false,
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH,
            max_nodes: MAX_VALUES,
            max_documents: MAX_DOCUMENTS,
            max_total_scalar_bytes: MAX_FILE_BYTES,
            enforce_alias_anchor_ratio: false,
        },
    }
}

fn located(name: &str, error: &Error) -> InputError {
    let line = error
        .location()
        .map(|at| at.line() as usize)
        .filter(|&line| line > 0);
    InputError::new(name, line, describe(error.original_error()))
}

fn describe(error: &Error) -> String {
    use serde_saphyr::MessageFormatter;
    match error {
        Error::SerdeUnknownField {
            field, expected, ..
        } => unknown("key", field, expected),
        Error::SerdeUnknownVariant {
            variant, expected, ..
        } => unknown("value", variant, expected),
        Error::DuplicateMappingKey { key: Some(key), .. } => format!("duplicate key `{key}`"),
        Error::Budget {
            breach: BudgetBreach::Depth { .. },
            ..
        } => {
            format!("nested deeper than the limit of {MAX_DEPTH} levels")
        }
        Error::Budget {
            breach: BudgetBreach::Documents { .. },
            ..
        } => {
            format!("more than the limit of {MAX_DOCUMENTS} documents")
        }
        Error::Budget { .. } | Error::AliasReplayLimitExceeded { .. } => format!(
            "larger than the limit of {MAX_VALUES} values or {} MiB, counting what aliases expand to",
            MAX_FILE_BYTES >> 20
        ),
        other => {
            let message = UserMessageFormatter.format_message(other).into_owned();
            let reword =
                |message: String, (jargon, plain): &(&str, &str)| message.replace(jargon, plain);
            PLAIN_WORDS.iter().fold(message, reword)
        }
    }
}

/// The parser's terms, and what they mean to somebody who writes YAML.
const PLAIN_WORDS: [(&str, &str); 5] = [
    ("expected sequence start", "expected a list"),
    ("expected mapping start", "expected keys with values"),
    ("invalid u32", "expected a whole number, 0 or more"),
    ("invalid i32", "expected a whole number"),
    (
        "invalid type: unit variant, expected newtype variant",
        "expected a colon and a value after this word",
    ),
];

fn unknown(what: &str, word: &str, valid: &[&str]) -> String {
    match nearest(word, valid.iter().copied()) {
        Some(nearest) => format!("unknown {what} `{word}`; did you mean `{nearest}`?"),
        None => format!(
            "unknown {what} `{word}`; expected one of: {}",
            valid.join(", ")
        ),
    }
}
