//! The event stream of a kubetrial run, and the reports made from it.

mod baseline;
mod calls;
mod compare;
mod event;
mod history;
mod html;
mod junit;
mod load;
mod merge;
mod names;
mod reason;
mod results;

use std::io;
use std::path::Path;

pub use baseline::Baseline;
pub use compare::Comparison;
pub use event::{ClusterEnd, EVENTS_FILE, Event, Failure, PlannedTest, Record, SCHEMA, Status};
pub use history::{History, Recurrence};
pub use merge::merge;
pub use reason::Reason;
pub use results::{Attempt, ClusterResult, RESULTS_FILE, Results, Step, TestResult};

use html::Logs;

/// The name of the JUnit report in an artifacts folder.
pub const JUNIT_FILE: &str = "junit.e2e.xml";

/// The name of the HTML report in an artifacts folder.
pub const HTML_FILE: &str = "report.html";

/// Writes `results.json`, the JUnit report and the HTML report into the artifacts folder `dir`.
///
/// It reads no log until the run has finished, so it is cheap to call while the run goes on.
pub fn write_reports(dir: &Path, results: &Results) -> io::Result<()> {
    write(
        dir,
        results,
        if results.finished {
            Logs::Embedded
        } else {
            Logs::Linked
        },
    )
}

/// Like [`write_reports`], but the HTML report has excerpts of the logs even if the run was killed.
pub fn rebuild_reports(dir: &Path, results: &Results) -> io::Result<()> {
    write(dir, results, Logs::Embedded)
}

fn write(dir: &Path, results: &Results, logs: Logs) -> io::Result<()> {
    replace(
        &dir.join(RESULTS_FILE),
        &serde_json::to_vec_pretty(results)?,
    )?;
    replace(&dir.join(JUNIT_FILE), junit::render(results)?.as_bytes())?;
    replace(
        &dir.join(HTML_FILE),
        html::render(dir, results, logs)?.as_bytes(),
    )
}

/// A run can be killed at any moment, and must not leave half a report. A rebuild can run beside it.
fn replace(path: &Path, content: &[u8]) -> io::Result<()> {
    let draft = path.with_extension(format!("{}.partial", std::process::id()));
    std::fs::write(&draft, content)
        .and_then(|()| std::fs::rename(&draft, path))
        .inspect_err(|_| {
            let _ = std::fs::remove_file(&draft);
        })
}

/// Text from logs and names must not steer the terminal.
pub fn harmless(text: &str) -> String {
    text.chars()
        .map(|letter| {
            if letter.is_control() && !matches!(letter, '\n' | '\t') {
                '\u{fffd}'
            } else {
                letter
            }
        })
        .collect()
}

fn pattern(source: &str) -> regex::Regex {
    regex::Regex::new(source).expect("the pattern is a constant")
}
