//! Takes programs out of a conda package.

use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;

use anyhow::{Context as _, bail};

/// Writes `bin/PROGRAM` of the package called `name` to `folder/PROGRAM`, for each program.
pub fn unpack(name: &str, package: File, programs: &[&str], folder: &Path) -> anyhow::Result<()> {
    let package = BufReader::new(package);
    match name.strip_suffix(".conda") {
        Some(stem) => {
            let mut zip = zip::ZipArchive::new(package)?;
            let files = zip.by_name(&format!("pkg-{stem}.tar.zst"))?;
            unpack_tar(zstd::Decoder::new(files)?, programs, folder)
        }
        None => unpack_tar(bzip2::read::MultiBzDecoder::new(package), programs, folder),
    }
}

fn unpack_tar(tar: impl Read, programs: &[&str], folder: &Path) -> anyhow::Result<()> {
    let mut missing = programs.to_vec();
    for entry in tar::Archive::new(tar).entries()? {
        let mut entry = entry?;
        let path = entry.path()?.into_owned();
        let wanted = |program: &&str| path == Path::new("bin").join(program);
        let Some(index) = missing.iter().position(wanted) else {
            continue;
        };
        let target = folder.join(missing.swap_remove(index));
        entry.unpack(&target)?;
        // The folder's name will vouch for this file, even after a power cut.
        let synced = File::open(&target).and_then(|file| file.sync_all());
        synced.with_context(|| format!("cannot write {}", target.display()))?;
        if missing.is_empty() {
            return Ok(());
        }
    }
    bail!("it lacks {}", missing.join(" and "))
}
