//! Makes one artifacts folder of several: of a run's shards, or of a history of runs.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::{fs, io};

use jiff::{SignedDuration, Timestamp};
use kubetrial_model::text::InputError;

use crate::names::Names;
use crate::results::NO_VERDICT;
use crate::{EVENTS_FILE, History, Reason, Results, SCHEMA, Status, TestResult, html};

/// Fills the folder `out` with each test's latest verdict and its evidence. A test that several
/// of the runs in `dirs` ran also gets its history. `out` must be new, empty, or an earlier merge.
pub fn merge(dirs: &[PathBuf], out: &Path) -> Result<Results, InputError> {
    let mut runs: Vec<(&Path, Results)> = Vec::new();
    for dir in dirs {
        let results = Results::load(dir)?;
        if !results.merged_from.is_empty() {
            let message = "it is a merge itself; name the folders that it was made from";
            return Err(InputError::new(dir.display(), None, message));
        }
        // `artifacts/*` names the last run twice.
        if runs.iter().all(|(_, known)| known.run != results.run) {
            runs.push((dir, results));
        }
    }
    runs.sort_by_key(|(_, results)| results.started);
    let merged_from = Vec::from_iter(runs.iter().map(|(_, results)| results.run.clone()));
    keep_latest_tests(&mut runs);
    check_clusters(&runs)?;
    check_vacant(out)?;

    let unwritable = |cause: io::Error| InputError::new(out.display(), None, cause.to_string());
    let mut merged = Results {
        schema: SCHEMA,
        run: "merged".into(),
        started: runs.first().map(|(_, run)| run.started).unwrap_or_default(),
        merged_from,
        ..Results::default()
    };
    // Marked as a merge from the start, a folder that is left half full can be merged into again.
    fs::create_dir_all(out)
        .and_then(|()| crate::write_reports(out, &merged))
        .map_err(unwritable)?;
    if out.join("clusters").exists() {
        fs::remove_dir_all(out.join("clusters")).map_err(unwritable)?;
    }
    merged.finished = true;
    for (dir, mut results) in runs {
        let renamed = copy_files(dir, out, &results.run).map_err(unwritable)?;
        follow_renames(&mut results, &renamed);
        merged.absorb(results);
    }
    crate::rebuild_reports(out, &merged).map_err(unwritable)?;
    Ok(merged)
}

/// Leaves each test in the last run that has it, and drops the runs of which that leaves nothing.
fn keep_latest_tests(runs: &mut Vec<(&Path, Results)>) {
    let mut histories = BTreeMap::<String, History>::new();
    for (_, results) in runs.iter() {
        let names = Names::of(results);
        for test in &results.tests {
            let history = histories.entry(test.name.clone()).or_default();
            if test.status != Status::Skipped && !was_not_reached(test, results) {
                history.add(&results.run, Reason::of_test(test, &names));
            }
        }
    }
    runs.reverse();
    runs.retain_mut(|(_, results)| {
        let had_tests = !results.tests.is_empty();
        results.tests.retain_mut(|test| {
            let history = histories.remove(&test.name);
            let is_latest = history.is_some();
            test.history = history.filter(|history| history.runs > 1);
            is_latest
        });
        !had_tests || !results.tests.is_empty()
    });
    runs.reverse();
}

/// Whether the run stopped before it came to `test`, which says nothing of the test.
fn was_not_reached(test: &TestResult, results: &Results) -> bool {
    let is_stop = |message: &String| message == NO_VERDICT || results.errors.contains(message);
    test.attempts.is_empty() && test.message.as_ref().is_some_and(is_stop)
}

fn check_clusters(runs: &[(&Path, Results)]) -> Result<(), InputError> {
    let mut homes = BTreeMap::new();
    for (dir, results) in runs {
        for name in BTreeSet::from_iter(results.clusters.iter().map(|cluster| &cluster.name)) {
            if let Some(other) = homes.insert(name, dir) {
                let message = format!(
                    "it and {} ran different tests on clusters that are both called {name}, so their evidence cannot be kept apart; report on each alone",
                    other.display()
                );
                return Err(InputError::new(dir.display(), None, message));
            }
        }
    }
    Ok(())
}

fn check_vacant(out: &Path) -> Result<(), InputError> {
    let is_empty = !fs::read_dir(out).is_ok_and(|mut entries| entries.next().is_some());
    let is_merge = !out.join(EVENTS_FILE).exists()
        && Results::load(out).is_ok_and(|earlier| !earlier.merged_from.is_empty());
    if is_empty || is_merge {
        return Ok(());
    }
    let message = "it holds other files than an earlier merge; name an empty folder with --out";
    Err(InputError::new(out.display(), None, message))
}

/// Each run has its own logs of the management cluster under the same names. Returns the new
/// paths of the files that therefore got the run's id into theirs.
fn copy_files(dir: &Path, out: &Path, run: &str) -> io::Result<BTreeMap<String, String>> {
    let run = run.replace(|letter: char| !letter.is_ascii_alphanumeric(), "-");
    let mut renamed = BTreeMap::new();
    for (path, _) in html::walk(dir) {
        let mut copy = out.join(&path);
        if copy.exists() {
            let (folder, name) = path.rsplit_once('/').unwrap_or_default();
            let apart = format!("{folder}/{run}/{name}");
            copy = out.join(&apart);
            renamed.insert(path.clone(), apart);
        }
        fs::create_dir_all(copy.parent().unwrap_or(out))?;
        fs::copy(dir.join(&path), copy)?;
    }
    Ok(renamed)
}

fn follow_renames(results: &mut Results, renamed: &BTreeMap<String, String>) {
    let of_tests = results.tests.iter_mut().flat_map(|test| {
        let TestResult {
            findings, attempts, ..
        } = test;
        let failures = attempts.iter_mut().flat_map(|attempt| &mut attempt.failure);
        (failures.flat_map(|failure| &mut failure.findings)).chain(findings)
    });
    let of_clusters = (results.clusters.iter_mut())
        .flat_map(|cluster| &mut cluster.failures)
        .flat_map(|failure| &mut failure.findings);
    for evidence in (of_tests.chain(of_clusters)).flat_map(|finding| &mut finding.evidence) {
        if let Some(path) = renamed.get(&evidence.file) {
            evidence.file.clone_from(path);
        }
    }
}

impl Results {
    fn absorb(&mut self, run: Self) {
        fn unite(all: &mut Vec<String>, more: impl IntoIterator<Item = String>) {
            for item in more {
                if !all.contains(&item) {
                    all.push(item);
                }
            }
        }
        let lasted = SignedDuration::try_from_secs_f64(run.duration_s).unwrap_or_default();
        let ended = run.started.checked_add(lasted).unwrap_or(Timestamp::MAX);
        self.duration_s = (self.duration_s).max(crate::results::seconds(self.started, ended));
        self.finished &= run.finished;
        self.target = joined(&self.target, &run.target, ", ");
        if let Some(simulated) = &run.simulated {
            let known = self.simulated.as_deref().unwrap_or_default();
            self.simulated = Some(joined(known, simulated, " "));
        }
        unite(&mut self.providers, run.providers);
        unite(&mut self.errors, run.errors);
        unite(&mut self.notices, run.notices);
        self.clusters.extend(run.clusters);
        self.tests.extend(run.tests);
    }
}

fn joined(known: &str, more: &str, separator: &str) -> String {
    match known {
        "" => more.to_owned(),
        _ if known.contains(more) => known.to_owned(),
        _ => format!("{known}{separator}{more}"),
    }
}
