//! Diagnoses a whole artifacts folder, kubetrial's or CAPZ's.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use kubetrial_model::json::JsonExt;
use kubetrial_model::text::{self, InputError};
use kubetrial_model::yaml;
use serde_json::Value;

use crate::finding::fold_into;
use crate::log::{LogReader, Tally, line};
use crate::{Evidence, Finding, Signatures, explain_failure};

/// Folders of CAPZ's artifacts that hold manifests and counters, not logs.
const SKIPPED: &[&str] = &["repository", "metrics"];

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

/// Reads what a dumped Kubernetes object's status complains of.
pub(crate) fn read_status(
    name: &str,
    path: &Path,
    reader: &mut LogReader,
    tally: &mut Tally,
) -> Result<(), InputError> {
    let source = text::read(path)?;
    for document in yaml::documents(name, &source)? {
        let conditions = document.value.items("/status/conditions").iter();
        let unmet = conditions.filter(|condition| {
            !condition.is("/status", "True") && !condition.is("/severity", "Info")
        });
        let messages = document
            .value
            .text("/status/failureMessage")
            .into_iter()
            .chain(unmet.filter_map(|condition| condition.text("/message")));
        for seen in messages
            .filter_map(|message| reader.observe(message.as_bytes()))
            .filter(|seen| seen.error.is_some())
        {
            tally.add_with(&seen, |focus| {
                let status = || {
                    (1..)
                        .zip(source.lines())
                        .skip_while(|(_, line)| !line.starts_with("status:"))
                };
                let (number, text) = status()
                    .find(|(_, line)| line.contains(focus))
                    .or_else(|| status().next())
                    .unwrap_or((1, ""));
                Evidence {
                    file: name.to_owned(),
                    line: number,
                    text: line::excerpt(text, focus),
                }
            });
        }
    }
    Ok(())
}

pub(crate) fn is_log(path: &Path) -> bool {
    let name = path
        .file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .to_lowercase();
    let name = name.trim_end_matches(".gz");
    name.ends_with(".log")
        || name.contains(".log.")
        || name.ends_with(".txt")
        || (name.starts_with("junit") && name.ends_with(".xml"))
}

/// The files below `folder`, in order. Links to folders are not followed, so none is read twice.
pub(crate) fn files_in(folder: &Path) -> Vec<PathBuf> {
    let (mut files, mut folders) = (Vec::new(), vec![folder.to_owned()]);
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            if !entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                files.extend(Some(entry.path()).filter(|path| path.is_file()));
            } else if !SKIPPED.iter().any(|skipped| entry.file_name() == *skipped) {
                folders.push(entry.path());
            }
        }
    }
    files.sort();
    files
}

/// `path` from `root`, with forward slashes on every platform.
pub(crate) fn relative(root: &Path, path: &Path) -> String {
    let path = path.strip_prefix(root).unwrap_or(path);
    path.to_string_lossy()
        .replace(std::path::MAIN_SEPARATOR, "/")
}
