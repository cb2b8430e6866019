//! Diagnoses a whole artifacts folder, kubetrial's or CAPZ's.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use kubetrial_model::json::JsonExt;
use kubetrial_model::text::InputError;
use serde_json::Value;

use crate::files::{files_in, is_log, relative};
use crate::finding::fold_into;
use crate::log::{LogReader, Tally};
use crate::status::read_status;
use crate::{Finding, Signatures, explain_failure};

pub(crate) fn explain(root: &Path, signatures: &Signatures) -> Result<Vec<Finding>, InputError> {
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
        return explain_logs(root, &files, signatures);
    }
    let mut each: Vec<(usize, Finding)> = Vec::new();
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
        for (rank, mut finding) in explain_failure(run, &failure, signatures)
            .into_iter()
            .enumerate()
        {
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
    Ok(findings)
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

fn explain_logs(
    root: &Path,
    files: &[PathBuf],
    signatures: &Signatures,
) -> Result<Vec<Finding>, InputError> {
    let (mut reader, mut tally) = (LogReader::new(signatures), Tally::new(signatures));
    let mut read = false;
    for path in files {
        let name = relative(root, path);
        if is_log(path) {
            // One damaged file must not hide what the others say.
            read |= File::open(path).is_ok_and(|file| {
                reader
                    .read(&name, file, |entry, seen| tally.add(&name, entry, seen))
                    .is_ok()
            });
        } else if name.ends_with(".yaml")
            && path
                .components()
                .any(|part| part.as_os_str() == "resources")
        {
            read |= read_status(&name, path, &mut reader, &mut tally).is_ok();
        }
        tally.end_file();
    }
    if !read {
        return Err(InputError::new(
            root.display(),
            None,
            "holds no readable log (*.log, *.txt, junit*.xml, or one of them gzipped)",
        ));
    }
    Ok(tally.findings())
}
