//! Finds the files of an artifacts folder, and names them as evidence does.

use std::fs;
use std::path::{Path, PathBuf};

/// Folders of CAPZ's artifacts that hold manifests and counters, not logs.
const SKIPPED: &[&str] = &["repository", "metrics"];

pub(crate) fn is_log(path: &Path) -> bool {
    let name = plain_name(path);
    name.ends_with(".log") || name.contains(".log.") || name.ends_with(".txt") || is_junit(path)
}

pub(crate) fn is_junit(path: &Path) -> bool {
    let name = plain_name(path);
    name.starts_with("junit") && name.ends_with(".xml")
}

fn plain_name(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.to_lowercase().trim_end_matches(".gz").to_owned()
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
