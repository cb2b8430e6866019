//! The artifacts folder. Whatever goes into it is redacted, and a failed write never stops a run.

use std::fs::{self, File};
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use kubetrial_model::yaml;
use kubetrial_report::{EVENTS_FILE, JUNIT_FILE, RESULTS_FILE};
use serde::Serialize;
use serde_json::Value;

use crate::error::UsageError;
use crate::secrets::{Redacting, Secrets};

/// What a run writes at the top of its folder.
const ENTRIES: [&str; 6] = [
    EVENTS_FILE,
    RESULTS_FILE,
    JUNIT_FILE,
    "report.html",
    "clusters",
    "specs",
];

/// A folder within the artifacts.
#[derive(Clone)]
pub struct Folder {
    shared: Arc<Shared>,
    relative: PathBuf,
}

struct Shared {
    root: PathBuf,
    secrets: Secrets,
    first_error: OnceLock<String>,
    _claim: File,
}

impl Folder {
    /// Opens `chosen`, or `artifacts/<run>` with a link to it. An earlier run's files move aside.
    pub fn open(chosen: Option<&Path>, run: &str, secrets: Secrets) -> Result<Self, UsageError> {
        let root = chosen.map_or_else(|| Path::new("artifacts").join(run), Path::to_owned);
        let claim = claim(&root, run).map_err(|cause| {
            UsageError::new(format!(
                "cannot write artifacts to {}: {cause}; name another folder with --artifacts",
                root.display()
            ))
        })?;
        if chosen.is_none() {
            link_latest(run);
        }
        Ok(Self {
            shared: Arc::new(Shared {
                root,
                secrets,
                first_error: OnceLock::new(),
                _claim: claim,
            }),
            relative: PathBuf::new(),
        })
    }

    /// The folder `name` inside this one. A name from outside cannot lead elsewhere.
    #[must_use]
    pub fn join(&self, name: &str) -> Self {
        Self {
            shared: self.shared.clone(),
            relative: self.relative.join(file_name(name)),
        }
    }

    pub fn root(&self) -> &Path {
        &self.shared.root
    }

    pub fn relative(&self) -> &Path {
        &self.relative
    }

    pub fn path(&self) -> PathBuf {
        self.shared.root.join(&self.relative)
    }

    /// The first write that failed, anywhere in the artifacts.
    pub fn first_error(&self) -> Option<&str> {
        self.shared.first_error.get().map(String::as_str)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        self.create(name).write(content.as_ref());
    }

    pub fn write_json(&self, name: &str, value: &impl Serialize) {
        self.write_values(name, [value], |value| format!("{value:#}\n"), "");
    }

    pub fn write_json_lines(&self, name: &str, values: &[Value]) {
        self.write_values(name, values, |value| format!("{value}\n"), "");
    }

    pub fn write_yaml(&self, name: &str, value: &Value) {
        self.write_yaml_documents(name, std::slice::from_ref(value));
    }

    pub fn write_yaml_documents(&self, name: &str, values: &[Value]) {
        let spell =
            |value: &Value| yaml::to_string(value).unwrap_or_else(|cause| cause.to_string());
        self.write_values(name, values, spell, "---\n");
    }

    /// Each value is masked first, since `spell` may fold or escape a secret beyond recognition.
    fn write_values(
        &self,
        name: &str,
        values: impl IntoIterator<Item = impl Serialize>,
        spell: impl Fn(&Value) -> String,
        separator: &str,
    ) {
        let texts = values.into_iter().map(|value| {
            let mut value =
                serde_json::to_value(value).unwrap_or_else(|cause| cause.to_string().into());
            self.shared.secrets.redact_json(&mut value);
            spell(&value)
        });
        let text = Vec::from_iter(texts).join(separator);
        self.create(name).write_redacted(text.as_bytes());
    }

    /// Starts a file that is written piece by piece.
    pub fn create(&self, name: &str) -> Stream {
        let path = self.path().join(file_name(name));
        let file = self.noting(
            &path,
            fs::create_dir_all(self.path()).and_then(|()| File::create(&path)),
        );
        Stream {
            folder: self.clone(),
            path,
            file,
            redacting: Redacting::new(self.shared.secrets.clone()),
        }
    }

    pub fn rename(&self, from: &str, to: &str) {
        let from = self.path().join(file_name(from));
        self.noting(&from, fs::rename(&from, self.path().join(file_name(to))));
    }

    /// Remembers a failed write of `path`.
    pub fn noting<T>(&self, path: &Path, result: io::Result<T>) -> Option<T> {
        let note = |cause: &io::Error| {
            self.shared.first_error.get_or_init(|| {
                format!(
                    "the artifacts are incomplete: cannot write {}: {cause}",
                    path.display()
                )
            });
        };
        result.inspect_err(note).ok()
    }
}

/// A file that is being written. Whole lines reach the disk at once.
pub struct Stream {
    folder: Folder,
    path: PathBuf,
    file: Option<File>,
    redacting: Redacting,
}

impl Stream {
    pub fn write(&mut self, piece: &[u8]) {
        let redacted = self.redacting.push(piece);
        self.write_redacted(&redacted);
    }

    /// Takes back all that was written.
    pub fn empty(&mut self) {
        self.redacting = Redacting::new(self.folder.shared.secrets.clone());
        if let Some(file) = &mut self.file {
            let emptied = file.set_len(0).and_then(|()| file.rewind());
            self.folder.noting(&self.path, emptied);
        }
    }

    /// For text whose secrets are already masked, and whose syntax another pass could break.
    pub fn write_redacted(&mut self, text: &[u8]) {
        if let Some(file) = &mut self.file {
            self.folder.noting(&self.path, file.write_all(text));
        }
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        let rest = self.redacting.finish();
        self.write_redacted(&rest);
    }
}

fn claim(root: &Path, run: &str) -> io::Result<File> {
    fs::create_dir_all(root)?;
    let claim = File::create(root.join(".lock"))?;
    // Some network file systems have no locks, and are usable all the same.
    if let Err(fs::TryLockError::WouldBlock) = claim.try_lock() {
        return Err(io::Error::other("another run is writing there"));
    }
    if root.join(EVENTS_FILE).exists() {
        let aside = root.join(format!("before-{run}"));
        fs::create_dir(&aside)?;
        for entry in ENTRIES.iter().filter(|entry| root.join(entry).exists()) {
            fs::rename(root.join(entry), aside.join(entry))?;
        }
    }
    Ok(claim)
}

/// The link is a convenience, so a file system without links is no error.
fn link_latest(run: &str) {
    #[cfg(unix)]
    {
        let draft = format!("artifacts/.latest-{run}");
        let _ = std::os::unix::fs::symlink(run, &draft)
            .and_then(|()| fs::rename(&draft, "artifacts/latest"));
    }
}

/// `name` as one harmless path segment.
pub fn file_name(name: &str) -> String {
    let harmless = |letter: char| {
        if letter.is_ascii_alphanumeric() || "._-".contains(letter) {
            letter
        } else {
            '_'
        }
    };
    let name: String = name
        .replace("::", ".")
        .chars()
        .map(harmless)
        .take(240)
        .collect();
    if name.chars().all(|letter| letter == '.') {
        format!("_{name}")
    } else {
        name
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_stay_inside_the_folder() {
        assert_eq!(
            ["..", "../x", "", "lb::a b"].map(file_name),
            ["_..", ".._x", "_", "lb.a_b"]
        );
    }

    #[test]
    fn a_second_run_moves_the_first_aside_once_that_has_ended() {
        let dir = tempfile::tempdir().unwrap();
        let first = Folder::open(Some(dir.path()), "one", Secrets::default()).unwrap();
        first.write(EVENTS_FILE, "first");
        assert!(Folder::open(Some(dir.path()), "two", Secrets::default()).is_err());
        drop(first);
        Folder::open(Some(dir.path()), "two", Secrets::default()).unwrap();
        assert_eq!(
            fs::read_to_string(dir.path().join("before-two").join(EVENTS_FILE)).unwrap(),
            "first"
        );
    }

    #[test]
    fn a_failed_write_is_remembered() {
        let dir = tempfile::tempdir().unwrap();
        let folder = Folder::open(Some(dir.path()), "one", Secrets::default()).unwrap();
        folder.write("taken", "");
        assert_eq!(folder.first_error(), None);
        folder.join("taken").write("log", "text");
        assert!(folder.first_error().unwrap().contains("taken"));
    }
}
