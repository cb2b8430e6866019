//! Diagnoses a whole artifacts folder, kubetrial's or CAPZ's.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use kubetrial_model::json::JsonExt;
use kubetrial_model::text::InputError;
use serde_json::Value;

use crate::files::{files_in, is_junit, is_log, relative};
use crate::finding::fold_into;
use crate::json_file::JsonFile;
use crate::log::{LogReader, Tally};
use crate::status::read_status;
use crate::{Confidence, Explanation, Failure, Finding, Signatures, explain_failure};

/// Further files that are damaged or cut short are only counted.
const MAX_NOTES: usize = 5;

pub(crate) fn explain(root: &Path, signatures: &Signatures) -> Result<Explanation, InputError> {
    fs::read_dir(root).map_err(|error| {
        InputError::new(root.display(), None, format!("cannot read it: {error}"))
    })?;
    let files = files_in(root);
    let failures: Vec<&Path> = files
        .iter()
        .filter(|file| file.ends_with("failure.json"))
        .filter_map(|file| file.parent())
        .collect();
    if failures.is_empty() && !files.iter().any(|file| is_passed_run(file)) {
        return explain_logs(root, signatures);
    }
    let mut each: Vec<(usize, Finding)> = Vec::new();
    let mut notes = Vec::new();
    for failure in failures {
        // `root` may lie above or below the run's own folder.
        let failure = failure
            .canonicalize()
            .unwrap_or_else(|_| failure.to_owned());
        let run = failure.ancestors().nth(4).unwrap_or(root);
        let above = root
            .canonicalize()
            .ok()
            .and_then(|root| Some(run.strip_prefix(root).ok()?.to_owned()))
            .unwrap_or_default();
        let mut findings = explain_failure(run, &failure, signatures);
        if findings.is_empty() {
            let record = JsonFile::read(run, &failure.join("failure.json"));
            let Some(Failure { message, .. }) = record.parse() else {
                notes.push(format!(
                    "{} is damaged.",
                    failure.join("failure.json").display()
                ));
                continue;
            };
            findings.push(Finding {
                evidence: vec![record.evidence("\"message\"")],
                ..Finding::unexplained(&message)
            });
        }
        for (rank, mut finding) in findings.into_iter().enumerate() {
            for evidence in &mut finding.evidence {
                evidence.file = relative(Path::new(""), &above.join(&evidence.file));
            }
            each.push((rank, finding));
        }
    }
    each.sort_by_key(|(rank, finding)| (*rank, finding.confidence));
    let mut findings = Vec::new();
    each.into_iter()
        .for_each(|(_, finding)| fold_into(&mut findings, finding));
    Ok(Explanation { findings, notes })
}

fn is_passed_run(file: &Path) -> bool {
    let passed = |test: &Value| matches!(test.text("/status"), Some("passed" | "skipped"));
    file.ends_with("results.json")
        && fs::read(file)
            .ok()
            .and_then(|bytes| serde_json::from_slice::<Value>(&bytes).ok())
            .is_some_and(|results| {
                results.get("schema").is_some()
                    && !results.items("/tests").is_empty()
                    && results.items("/tests").iter().all(passed)
            })
}

/// Diagnoses all the logs and the objects' statuses below `root` together, whoever's they are.
pub fn explain_logs(root: &Path, signatures: &Signatures) -> Result<Explanation, InputError> {
    let files = &files_in(root);
    let (mut reader, mut tally) = (LogReader::guessing(signatures), Tally::new(signatures));
    let (mut read, mut notes) = (false, Vec::new());
    for path in files {
        let name = relative(root, path);
        if is_log(path) {
            let extent = File::open(path)
                .map_err(|error| InputError::new(&name, None, format!("cannot read it: {error}")))
                .and_then(|file| {
                    reader.read(&name, file, |entry, seen| tally.add(&name, entry, seen))
                });
            tally.end_file(extent.as_ref().map_or(u64::MAX, |extent| extent.lines));
            read |= extent.as_ref().is_ok_and(|extent| extent.lines > 0);
            // One damaged file must not hide what the others say.
            notes.extend(extent.map_or_else(
                |error| Some(error.to_string()),
                |extent| extent.shortfall(&name),
            ));
        } else if name.ends_with(".yaml")
            && path
                .components()
                .any(|part| part.as_os_str() == "resources")
        {
            read |= read_status(&name, path, &reader, &mut tally).is_ok();
            tally.end_file(0);
        }
    }
    if !read {
        return Err(InputError::new(
            root.display(),
            None,
            "holds no readable log (*.log, *.txt, junit*.xml, or one of them gzipped)",
        ));
    }
    let mut explanation = tally.explanation();
    if all_tests_passed(files) {
        // Among a job's hundreds of logs, some always end on an error.
        explanation
            .findings
            .retain(|finding| finding.confidence != Confidence::Guess);
        explanation.notes = vec!["Its JUnit reports show no failed test.".to_owned()];
    }
    if notes.len() > MAX_NOTES {
        let more = notes.drain(MAX_NOTES..).len();
        notes.push(format!("{more} more files are damaged or cut short."));
    }
    explanation.notes.extend(notes);
    Ok(explanation)
}

fn all_tests_passed(files: &[PathBuf]) -> bool {
    let passed = |file: &PathBuf| {
        fs::read_to_string(file).is_ok_and(|report| {
            report.contains("</testsuite>")
                && !report.contains("<failure")
                && !report.contains("<error")
        })
    };
    let mut reports = files.iter().filter(|file| is_junit(file)).peekable();
    reports.peek().is_some() && reports.all(passed)
}
