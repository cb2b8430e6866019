//! The cache on disk, which concurrent runs share.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Context as _;

use super::settings;
use crate::Error;

/// In each folder: the size of each of its files when it was made.
const SIZES: &str = ".sizes";

#[derive(Clone)]
pub struct Store {
    root: PathBuf,
}

impl Store {
    pub fn new(root: PathBuf) -> Self {
        Self { root }
    }

    pub fn from_env() -> Result<Self, Error> {
        settings::cache_root().map(Self::new)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root.join(name)
    }

    /// The folder `name`, if it has all of `contents`.
    pub fn complete(&self, name: &str, contents: &[&str]) -> Option<PathBuf> {
        let folder = self.path(name);
        let complete = contents.iter().all(|entry| folder.join(entry).exists());
        complete.then_some(folder)
    }

    /// The folder `name`. Where it lacks any of `contents`, one run has `fill` make it anew while
    /// the others wait, and it appears whole or not at all.
    pub async fn folder<F: Future<Output = anyhow::Result<()>>>(
        &self,
        name: &str,
        contents: &[&str],
        fill: impl FnOnce(PathBuf) -> F,
    ) -> anyhow::Result<PathBuf> {
        if let Some(folder) = self.complete(name, contents) {
            check_sizes(&folder)?;
            return Ok(folder);
        }
        let unwritable = || self.unwritable();
        let lock = self.path(&format!("{name}.lock"));
        let _lock = locked(lock).await.with_context(unwritable)?;
        if let Some(folder) = self.complete(name, contents) {
            return Ok(folder);
        }

        let (folder, partial) = (self.path(name), self.path(&format!("{name}.partial")));
        for leftover in [&partial, &folder] {
            fs::remove_dir_all(leftover).ok();
        }
        fs::create_dir(&partial).with_context(unwritable)?;
        if let Err(error) = fill(partial.clone()).await {
            fs::remove_dir_all(&partial).ok();
            return Err(error);
        }
        note_sizes(&partial, contents).with_context(unwritable)?;
        fs::rename(&partial, &folder).with_context(unwritable)?;
        Ok(folder)
    }

    /// Replaces the file `name` in one step.
    pub fn write(&self, name: &str, text: &str) -> anyhow::Result<()> {
        let path = self.path(name);
        let write = || {
            let folder = path.parent().unwrap_or(&self.root);
            fs::create_dir_all(folder)?;
            // Not a `NamedTempFile`, which other users of a shared cache could not read.
            let partial = folder.join(format!("{}.partial", uuid::Uuid::new_v4()));
            write_synced(&partial, text)?;
            fs::rename(partial, &path)
        };
        write().with_context(|| self.unwritable())
    }

    /// A file without a name, which goes when it is closed.
    pub fn scratch_file(&self) -> anyhow::Result<File> {
        tempfile::tempfile_in(&self.root).with_context(|| self.unwritable())
    }

    fn unwritable(&self) -> String {
        let root = self.root.display();
        format!("cannot write to the cache {root}; set KUBETRIAL_CACHE to another folder")
    }
}

fn note_sizes(folder: &Path, contents: &[&str]) -> std::io::Result<()> {
    let line = |name: &&str| {
        let file = folder
            .join(name)
            .metadata()
            .ok()
            .filter(|it| it.is_file())?;
        Some(format!("{} {name}\n", file.len()))
    };
    write_synced(
        &folder.join(SIZES),
        &String::from_iter(contents.iter().filter_map(line)),
    )
}

/// A checksum of each program would cost every run a second. Older caches have no sizes.
fn check_sizes(folder: &Path) -> anyhow::Result<()> {
    let sizes = fs::read_to_string(folder.join(SIZES)).unwrap_or_default();
    for (size, name) in sizes.lines().filter_map(|line| line.split_once(' ')) {
        let found = folder.join(name).metadata()?.len();
        anyhow::ensure!(
            found.to_string() == size,
            "the cached {name} is damaged: it has {found} bytes, not {size}. \
             Delete {}, and the next run downloads it again",
            folder.display()
        );
    }
    Ok(())
}

/// Writes through to the disk, so that a power cut cannot leave a cached folder with partial files.
pub fn write_synced(path: &Path, text: &str) -> std::io::Result<()> {
    let mut file = File::create(path)?;
    file.write_all(text.as_bytes())?;
    file.sync_all()
}

/// Gives a file or a folder of the cache a second name, so that either may be deleted.
pub fn link(original: &Path, name: &Path) -> anyhow::Result<()> {
    let unwritable = || format!("cannot write {}", name.display());
    if original.is_dir() {
        fs::create_dir_all(name).with_context(unwritable)?;
        for entry in fs::read_dir(original)? {
            let entry = entry?;
            link(&entry.path(), &name.join(entry.file_name()))?;
        }
    } else if fs::hard_link(original, name).is_err() {
        // Some file systems have no hard links.
        let copied = fs::copy(original, name).and_then(|_| File::open(name)?.sync_all());
        copied.with_context(unwritable)?;
    }
    Ok(())
}

async fn locked(path: PathBuf) -> std::io::Result<File> {
    fs::create_dir_all(path.parent().unwrap_or(Path::new(".")))?;
    let file = File::create(path)?;
    // A blocking lock would keep an interrupted run from exiting until the other's download ends.
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(fs::TryLockError::Error(error)) => return Err(error),
            Err(fs::TryLockError::WouldBlock) => {
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_file_that_was_cut_short_is_named() {
        let root = tempfile::tempdir().unwrap();
        let store = Store::new(root.path().to_owned());
        let fill = |folder: PathBuf| async move { Ok(fs::write(folder.join("etcd"), "whole")?) };
        let folder = store.folder("a", &["etcd"], fill).await.unwrap();
        store.folder("a", &["etcd"], fill).await.unwrap();
        fs::write(folder.join("etcd"), "who").unwrap();
        let error = store
            .folder("a", &["etcd"], fill)
            .await
            .unwrap_err()
            .to_string();
        assert!(
            error.contains("etcd is damaged: it has 3 bytes, not 5"),
            "{error}"
        );
    }
}
