//! The reports, through the crate's public API.

#![expect(clippy::unwrap_used, reason = "in a test, a panic is the verdict")]

mod compare;
mod excerpts;
mod formats;
mod junit;
mod merge;
mod runs;

use std::path::PathBuf;

use kubetrial_report::Results;

/// A lab run in format 1, with one failed test. These files never change: later versions must open them.
fn fixture() -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("tests/reports/fixture")
}

fn failed_run() -> Results {
    Results::load(&fixture()).unwrap()
}
