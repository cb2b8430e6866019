//! Tells errors that pass by themselves from errors that will not.

use std::collections::BTreeSet;

use crate::log::line;
use crate::{Confidence, Signatures, azure_error};

/// Whether an error is worth waiting out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// Throttling, an etag conflict, a superseded or running operation, a 5xx or a network error.
    Transient,
    /// Anything else.
    Persistent {
        /// Equal for repeats of the same error, whatever their request ids and times.
        key: String,
    },
}

/// Judges the message of an event, a condition or a log entry.
pub fn classify(message: &str) -> Verdict {
    let text = line::flatten(message.as_bytes());
    let signatures = Signatures::built_in();
    let matched = signatures.find(&text, false);
    let passing_status = azure_error::statuses(&text)
        .iter()
        .any(|status| matches!(status, 412 | 429 | 500..));
    let key = match matched.map(|matched| (signatures.get(matched.index), matched.code)) {
        _ if passing_status => return Verdict::Transient,
        Some((signature, _)) if signature.transient => return Verdict::Transient,
        Some((signature, Some(code))) => format!("{}: {code}", signature.id),
        Some((signature, None))
            if signature.confidence != Confidence::Guess && !signature.ignore =>
        {
            signature.id.clone()
        }
        _ => wording(&text),
    };
    Verdict::Persistent { key }
}

/// The words without ids and times, in no order, since an aggregated error lists its parts in none.
fn wording(text: &str) -> String {
    let tokens = text.split(|c: char| !c.is_alphanumeric() && c != '-');
    let words: BTreeSet<&str> = tokens
        .filter(|word| !word.is_empty() && !word.contains(|c: char| c.is_ascii_digit()))
        .collect();
    Vec::from_iter(words).join(" ")
}
