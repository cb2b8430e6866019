//! The files of an artifacts folder, to which the page links.

use std::fs;
use std::path::Path;

use kubetrial_model::call::CALLS_FILE;
use serde::Serialize;

use super::calls::Call;

const MAX_FILES: usize = 5000;

/// A file, and as much of it as the page holds.
#[derive(Default, Serialize)]
pub(super) struct File {
    /// Relative to the artifacts, with `/` between its segments.
    pub path: String,
    pub bytes: u64,
    pub kind: Kind,
    /// How many lines were read.
    pub read: u64,
    /// Whether reading stopped before the end.
    pub unread: bool,
    /// Whether lines that were wanted did not fit.
    pub cut: bool,
    pub lines: Vec<Line>,
    /// In place of lines, for a record of calls.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub calls: Option<Vec<Call>>,
}

/// Its number, its time in Unix milliseconds, its level and its text. An array keeps the page small.
#[derive(Serialize)]
pub(super) struct Line(pub u64, pub Option<i64>, pub u8, pub String);

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Kind {
    /// Kubernetes events.
    Events,
    /// An Azure activity log.
    Arm,
    /// A cluster's or a failure's record of the calls to ARM.
    Calls,
    /// Any other log.
    Log,
    /// Objects, and what was collected at a failure.
    #[default]
    State,
}

impl File {
    /// The one cluster that it is about. The management cluster's controllers work for all.
    pub fn cluster(&self) -> Option<&str> {
        let path = self.path.strip_prefix("clusters/")?;
        let path = path.strip_prefix("bootstrap/resources/").unwrap_or(path);
        path.split('/').next().filter(|name| *name != "bootstrap")
    }
}

/// The path and size of each file under `clusters/`. Links are not followed, so that
/// a downloaded folder cannot put a file from elsewhere into the page.
pub(crate) fn walk(dir: &Path) -> Vec<(String, u64)> {
    let mut files = Vec::new();
    let mut folders = vec!["clusters".to_owned()];
    while let Some(folder) = folders.pop() {
        if dir.join(&folder).is_symlink() {
            continue;
        }
        for entry in fs::read_dir(dir.join(&folder))
            .into_iter()
            .flatten()
            .flatten()
        {
            let (Ok(name), Ok(about)) = (entry.file_name().into_string(), entry.metadata()) else {
                continue;
            };
            let path = format!("{folder}/{name}");
            if about.is_dir() {
                folders.push(path);
            } else if about.is_file() {
                files.push((path, about.len()));
            }
        }
    }
    files
}

/// The files that the page links to, and how many more there are.
pub(super) fn list(dir: &Path) -> (Vec<File>, usize) {
    let file = |(path, bytes): (String, u64)| File {
        kind: kind_of(&path),
        path,
        bytes,
        ..File::default()
    };
    let mut files = Vec::from_iter(walk(dir).into_iter().map(file));
    files.sort_by_cached_key(|file| {
        (
            file.kind == Kind::State,
            !is_of_failure(&file.path),
            file.path.clone(),
        )
    });
    let unlisted = files.len().saturating_sub(MAX_FILES);
    files.truncate(MAX_FILES);
    (files, unlisted)
}

pub(super) fn is_of_failure(path: &str) -> bool {
    path.split('/').nth(2) == Some("failures")
}

fn kind_of(path: &str) -> Kind {
    if path.rsplit('/').next() == Some(CALLS_FILE) {
        Kind::Calls
    } else if !path.ends_with(".log") || is_of_failure(path) {
        Kind::State
    } else if path.ends_with("/events.log") {
        Kind::Events
    } else if path.contains("/azure-activity-logs/") {
        Kind::Arm
    } else {
        Kind::Log
    }
}
