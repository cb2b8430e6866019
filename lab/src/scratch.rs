//! A lab's private folder.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use anyhow::Context as _;
use tempfile::TempDir;

const PREFIX: &str = "kubetrial-lab-";
/// Locked for as long as the folder's lab lives.
const LOCK: &str = "alive.lock";

/// Removed when dropped; or, if its process is killed, by the next lab beside it.
pub struct Scratch {
    folder: TempDir,
    _lock: File,
}

impl Scratch {
    pub fn create(parent: &Path) -> anyhow::Result<Self> {
        let create = || {
            fs::create_dir_all(parent)?;
            remove_abandoned(parent);
            let folder = tempfile::Builder::new()
                .prefix(PREFIX)
                .permissions(Permissions::from_mode(0o700))
                .tempdir_in(fs::canonicalize(parent)?)?;
            // The lock gets its name only once it is held, so that nobody sees it free.
            let lock = tempfile::NamedTempFile::new_in(&folder)?;
            lock.as_file().lock()?;
            let _lock = lock.persist(folder.path().join(LOCK))?;
            anyhow::Ok(Self { folder, _lock })
        };
        create().with_context(|| format!("cannot make the lab's folder in {}", parent.display()))
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }
}

fn remove_abandoned(parent: &Path) {
    let user = rustix::process::geteuid().as_raw();
    for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
        let ours = entry.file_name().to_string_lossy().starts_with(PREFIX)
            && (entry.metadata()).is_ok_and(|folder| folder.is_dir() && folder.uid() == user);
        if ours && File::open(entry.path().join(LOCK)).is_ok_and(|lock| lock.try_lock().is_ok()) {
            fs::remove_dir_all(entry.path()).ok();
        }
    }
}

/// Replaces a file in one step, since a process that is starting may read it at any moment.
pub fn write(path: &Path, content: impl AsRef<[u8]>) -> anyhow::Result<()> {
    let replace = || {
        let draft = tempfile::NamedTempFile::new_in(path.with_file_name(""))?;
        fs::write(&draft, content)?;
        anyhow::Ok(draft.persist(path).map(drop)?)
    };
    replace().with_context(|| format!("cannot write {}", path.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reader_keeps_the_whole_file_while_it_is_written_again() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("azure.json");
        write(&path, "the first settings").unwrap();
        let reader = File::open(&path).unwrap();
        write(&path, "others").unwrap();
        assert_eq!(
            std::io::read_to_string(reader).unwrap(),
            "the first settings"
        );
        assert_eq!(fs::read_to_string(path).unwrap(), "others");
    }

    #[test]
    fn only_the_folders_of_dead_labs_are_removed() {
        let parent = tempfile::tempdir().unwrap();
        let living = Scratch::create(parent.path()).unwrap();
        let dead = parent.path().join("kubetrial-lab-dead");
        let foreign = parent.path().join("kubetrial-lab-notes");
        fs::create_dir(&dead).unwrap();
        fs::create_dir(&foreign).unwrap();
        fs::write(dead.join(LOCK), "").unwrap();

        let next = Scratch::create(parent.path()).unwrap();
        assert!(living.path().exists() && foreign.exists() && !dead.exists());
        assert_eq!(next.path().metadata().unwrap().mode() & 0o777, 0o700);
    }
}
