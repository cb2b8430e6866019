//! Downloads packages once, and keeps their programs.

use std::fs::{self, File};
use std::io::{IsTerminal, Seek, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context as _, ensure};
use backon::{ExponentialBuilder, Retryable};
use indicatif::{HumanBytes, MultiProgress, ProgressBar, ProgressStyle};
use sha2::{Digest, Sha256};
use tokio::task::spawn_blocking;
use url::Url;

use super::archive;
use super::release::Package;

const PLATFORM: &str = "linux-64";
/// How long a download may make no progress.
const STALL: Duration = Duration::from_secs(60);

pub struct Cache {
    root: PathBuf,
    channel: Url,
    bars: MultiProgress,
}

impl Cache {
    pub fn new(root: PathBuf, channel: Url) -> Self {
        Self {
            root,
            channel,
            bars: MultiProgress::new(),
        }
    }

    /// The folder that holds `programs` of `package`.
    pub async fn fetch(
        &self,
        package: &Package,
        programs: &'static [&'static str],
    ) -> anyhow::Result<PathBuf> {
        let name = package.file.trim_end_matches(".conda");
        let name = name.trim_end_matches(".tar.bz2");
        let folder = self.root.join(name);
        let complete = || programs.iter().all(|name| folder.join(name).is_file());
        if complete() {
            return Ok(folder);
        }
        let unwritable = || {
            let root = self.root.display();
            format!("cannot write to the cache {root}; set KUBETRIAL_CACHE to another folder")
        };
        let lock = self.root.join(format!("{name}.lock"));
        let _lock = locked(lock).await.with_context(unwritable)?;
        if complete() {
            return Ok(folder);
        }

        let partial = self.root.join(format!("{name}.partial"));
        for leftover in [&partial, &folder] {
            fs::remove_dir_all(leftover).ok();
        }
        let download = tempfile::tempfile_in(&self.root).with_context(unwritable)?;
        self.download(package, &download).await?;
        fs::create_dir(&partial).with_context(unwritable)?;
        let (file, into) = (package.file.clone(), partial.clone());
        spawn_blocking(move || archive::unpack(&file, download, programs, &into))
            .await?
            .with_context(|| format!("cannot unpack {} in {}", package.file, partial.display()))?;
        fs::rename(&partial, &folder).with_context(unwritable)?;
        Ok(folder)
    }

    async fn download(&self, package: &Package, file: &File) -> anyhow::Result<()> {
        let channel = self.channel.as_str().trim_end_matches('/');
        let url = format!("{channel}/{PLATFORM}/{}", package.file);
        let progress = self.progress(package)?;
        let backoff = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(250))
            .with_max_times(2);
        let attempt = || download_once(&url, package, file, &progress);
        let outcome = attempt.retry(backoff).await;
        progress.finish_and_clear();
        outcome.with_context(|| {
            // A mirror's URL may hold a password or a token, so only its host is shown.
            format!(
                "cannot download {} from {} (KUBETRIAL_MIRROR names another copy of conda-forge, \
                 KUBETRIAL_BINARIES a folder of binaries)",
                package.file,
                self.channel.host_str().unwrap_or_default()
            )
        })
    }

    fn progress(&self, package: &Package) -> anyhow::Result<ProgressBar> {
        let title = format!("Downloading {}", package.file);
        if !std::io::stderr().is_terminal() {
            writeln!(std::io::stderr(), "{title} ({})", HumanBytes(package.size)).ok();
            return Ok(ProgressBar::hidden());
        }
        let style = ProgressStyle::with_template("{msg} {wide_bar} {bytes}/{total_bytes} {eta}")?;
        let bar = ProgressBar::new(package.size).with_style(style);
        Ok(self.bars.add(bar.with_message(title)))
    }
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

async fn download_once(
    url: &str,
    package: &Package,
    mut file: &File,
    progress: &ProgressBar,
) -> anyhow::Result<()> {
    file.set_len(0)?;
    file.rewind()?;
    let client = reqwest::Client::builder()
        .user_agent(concat!("kubetrial/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(STALL)
        .read_timeout(STALL)
        .build()?;
    let response = client.get(url).send().await;
    let mut response = response
        .and_then(reqwest::Response::error_for_status)
        .map_err(reqwest::Error::without_url)?;
    let (mut digest, mut size) = (Sha256::new(), 0);
    while let Some(chunk) = (response.chunk().await).map_err(reqwest::Error::without_url)? {
        size += chunk.len() as u64;
        ensure!(size <= package.size, "it exceeds {} bytes", package.size);
        digest.update(&chunk);
        file.write_all(&chunk)?;
        progress.set_position(size);
    }
    ensure!(
        size == package.size,
        "it ended after {size} of {} bytes",
        package.size
    );
    let sha256 = hex(&digest.finalize());
    ensure!(
        sha256 == package.sha256,
        "its SHA-256 is {sha256}, not the pinned {}",
        package.sha256
    );
    Ok(file.rewind()?)
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

#[cfg(test)]
#[path = "cache_tests.rs"]
mod tests;
