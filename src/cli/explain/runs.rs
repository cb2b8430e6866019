//! Finds the runs among the paths that `explain` is given.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use kubetrial_diagnosis::Finding;
use kubetrial_model::text::InputError;
use kubetrial_report::{EVENTS_FILE, Results};

/// A Prow job's history has its runs at `JOB/BUILD/artifacts/RUN`.
const MAX_DEPTH: usize = 3;

pub(super) struct Run {
    pub dir: PathBuf,
    /// What goes before the paths of its evidence, so that the reader can find them.
    pub prefix: PathBuf,
    pub results: Results,
}

/// The runs in or below `paths`, oldest first, and the paths that hold none.
pub(super) fn find(paths: &[PathBuf]) -> Result<(Vec<Run>, Vec<&Path>), InputError> {
    let (mut runs, mut others) = (Vec::new(), Vec::new());
    for path in paths {
        if path != Path::new("-") {
            let unreadable =
                |error| InputError::new(path.display(), None, format!("cannot read it: {error}"));
            path.metadata().map_err(unreadable)?;
        }
        let mut found = Vec::new();
        search(path, MAX_DEPTH, &mut found)?;
        if found.is_empty() {
            others.push(path.as_path());
        }
        runs.extend(found.into_iter().map(|(dir, results)| Run {
            prefix: match dir.strip_prefix(path) {
                Ok(below) if paths.len() == 1 => below.to_owned(),
                _ => dir.clone(),
            },
            dir,
            results,
        }));
    }
    // `artifacts/*` names the last run twice.
    let mut seen = HashSet::new();
    runs.retain(|run| seen.insert((run.results.run.clone(), run.results.started)));
    runs.sort_by_key(|run| run.results.started);
    Ok((runs, others))
}

fn search(dir: &Path, depth: usize, found: &mut Vec<(PathBuf, Results)>) -> Result<(), InputError> {
    match Results::load(dir) {
        Ok(results) => found.push((dir.to_owned(), results)),
        // Other tools write a `results.json` too.
        Err(error) if dir.join(EVENTS_FILE).exists() && dir.join("clusters").exists() => {
            return Err(error);
        }
        Err(_) if depth == 0 => {}
        Err(_) => {
            let entries = dir.read_dir().into_iter().flatten().flatten();
            let mut folders: Vec<PathBuf> = entries
                .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
                .map(|entry| entry.path())
                .collect();
            folders.sort();
            for folder in folders {
                search(&folder, depth - 1, found)?;
            }
        }
    }
    Ok(())
}

/// Whether no test is in two of them.
pub(super) fn are_shards(runs: &[Run]) -> bool {
    let mut names = HashSet::new();
    let mut tests = runs.iter().flat_map(|run| &run.results.tests);
    runs.len() == 1 || tests.all(|test| names.insert(&test.name))
}

/// Makes the paths of the finding's evidence begin with `folder`.
pub(super) fn locate(finding: &mut Finding, folder: &Path) {
    for evidence in &mut finding.evidence {
        evidence.file = folder.join(&evidence.file).display().to_string();
    }
}
