//! The event stream of a kubetrial run, and the reports made from it.

mod event;
mod junit;
mod results;

use std::io;
use std::path::Path;

pub use event::{ClusterEnd, EVENTS_FILE, Event, Failure, PlannedTest, Record, SCHEMA, Status};
pub use results::{Attempt, ClusterResult, RESULTS_FILE, Results, Step, TestResult};

/// The name of the JUnit report in an artifacts folder.
pub const JUNIT_FILE: &str = "junit.e2e.xml";

/// Writes `results.json` and the JUnit report into the artifacts folder `dir`.
pub fn write_summaries(dir: &Path, results: &Results) -> io::Result<()> {
    replace(
        &dir.join(RESULTS_FILE),
        &serde_json::to_vec_pretty(results)?,
    )?;
    replace(&dir.join(JUNIT_FILE), junit::render(results)?.as_bytes())
}

/// A run can be killed at any moment, and must not leave half a report.
fn replace(path: &Path, content: &[u8]) -> io::Result<()> {
    let draft = path.with_extension("partial");
    std::fs::write(&draft, content)?;
    std::fs::rename(&draft, path)
}
