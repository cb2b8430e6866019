//! Finds the cause of a failure in logs and collected state.
//!
//! Log entries are matched against [`Signatures`]. Where a run collected ARM and Kubernetes state,
//! that state decides between causes that share an error, and shows where a packet stopped.

mod azure_error;
mod classify;
mod condition;
mod failure;
mod files;
mod finding;
mod folder;
mod json_file;
mod log;
mod scope;
mod signatures;
mod state;
mod status;

use std::fs::File;
use std::io::Read;
use std::path::Path;

use kubetrial_model::text::InputError;

pub use classify::{Verdict, classify};
pub use failure::{Failure, explain_failure};
pub use finding::{Blame, Candidate, Confidence, Evidence, Explanation, Finding, harmless};
pub use folder::explain_logs;
pub use signatures::Signatures;

/// The error codes of Azure's in `message`, the most specific first.
pub fn azure_codes(message: &str) -> Vec<String> {
    let text = log::line::flatten(message.as_bytes());
    let error = azure_error::AzureError::find(&text);
    error.codes().map(str::to_owned).collect()
}

/// Diagnoses a log, gzipped or not, or an artifacts folder of kubetrial or of CAPZ.
pub fn explain(path: &Path, signatures: &Signatures) -> Result<Explanation, InputError> {
    if path.is_dir() {
        return folder::explain(path, signatures);
    }
    let name = path.display().to_string();
    let file = File::open(path)
        .map_err(|error| InputError::new(&name, None, format!("cannot read it: {error}")))?;
    explain_reader(&name, file, signatures)
}

/// Diagnoses a log as it streams by, in bounded memory. Evidence calls it `name`.
pub fn explain_reader(
    name: &str,
    reader: impl Read,
    signatures: &Signatures,
) -> Result<Explanation, InputError> {
    let mut tally = log::Tally::new(signatures);
    let extent = log::LogReader::guessing(signatures)
        .read(name, reader, |entry, seen| tally.add(name, entry, seen))?;
    tally.end_file(extent.lines);
    let mut explanation = tally.explanation();
    let is_guess = |finding: &Finding| finding.confidence == Confidence::Guess;
    if let Some(why) = extent
        .unreadable()
        .filter(|_| explanation.findings.iter().all(is_guess))
    {
        return Err(InputError::new(name, None, why));
    }
    // One pasted error is no log either, and needs no remark.
    if explanation.findings.is_empty() || !extent.is_excerpt() {
        explanation.notes.extend(extent.oddity(name));
    }
    explanation.notes.extend(extent.shortfall(name));
    Ok(explanation)
}
