//! What the tests and the benchmark share.

// The benchmark includes this file by its path, so its modules must be named by theirs.
#[path = "support/call.rs"]
mod call;
#[path = "support/lab.rs"]
mod lab;

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use libtest_mimic::Trial;

pub use self::call::*;
pub use self::lab::*;

pub fn test(path: &str, body: impl FnOnce() + Send + 'static) -> Trial {
    Trial::test(path.trim_start_matches("cli::"), || {
        body();
        Ok(())
    })
}

/// Reports the tests as ignored unless what they need is `present`.
pub fn only_if(present: bool, tests: Vec<Trial>) -> Vec<Trial> {
    let tests = tests.into_iter();
    tests.map(|test| test.with_ignored_flag(!present)).collect()
}

/// The folder of other projects' files, where it is present.
pub fn shared() -> Option<PathBuf> {
    let folder = std::env::var_os("KUBETRIAL_SHARED").map_or_else(
        || checkout().join("../shared"),
        |path| checkout().join(path),
    );
    folder.is_dir().then_some(folder)
}

pub fn checkout() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// Waits until `look` finds something, for as long as a very busy machine may need.
pub fn wait_for<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(
            began.elapsed() < Duration::from_secs(900),
            "gave up waiting for {what}"
        );
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// Every file below `folder`.
pub fn files_in(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder)
        .unwrap()
        .map(Result::unwrap)
        .filter(|entry| !entry.file_type().unwrap().is_symlink());
    entries
        .flat_map(|entry| {
            if entry.path().is_dir() {
                files_in(&entry.path())
            } else {
                vec![entry.path()]
            }
        })
        .collect()
}

/// The ids and programs of the processes that `parent` started.
pub fn children_of(parent: u32) -> Vec<(u32, String)> {
    let child = |pid: u32| {
        let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
        let command = fs::read_to_string(format!("/proc/{pid}/cmdline")).ok()?;
        status.contains(&format!("\nPPid:\t{parent}\n")).then(|| {
            (
                pid,
                command.split('\0').next().unwrap_or_default().to_owned(),
            )
        })
    };
    fs::read_dir("/proc")
        .unwrap()
        .filter_map(|entry| child(entry.ok()?.file_name().to_str()?.parse().ok()?))
        .collect()
}
