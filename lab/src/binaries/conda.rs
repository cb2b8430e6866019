//! Downloads conda packages once, and keeps their programs.

use std::fs::File;
use std::io::{Seek, Write};
use std::path::PathBuf;

use anyhow::{Context as _, ensure};
use backon::Retryable;
use indicatif::ProgressBar;
use sha2::{Digest, Sha256};
use tokio::task::spawn_blocking;
use url::Url;

use super::archive;
use super::download::{self, hex};
use super::release::Package;
use super::store::Store;

const PLATFORM: &str = "linux-64";

pub struct Conda {
    store: Store,
    channel: Url,
}

impl Conda {
    pub fn new(store: Store, channel: Url) -> Self {
        Self { store, channel }
    }

    /// The folder that holds `programs` of `package`.
    pub async fn fetch(
        &self,
        package: &Package,
        programs: &'static [&'static str],
    ) -> anyhow::Result<PathBuf> {
        let name = package.file.trim_end_matches(".conda");
        let name = name.trim_end_matches(".tar.bz2");
        let fill = |folder: PathBuf| async move {
            let download = self.store.scratch_file()?;
            self.download(package, &download).await?;
            let (file, into) = (package.file.clone(), folder.clone());
            spawn_blocking(move || archive::unpack(&file, download, programs, &into))
                .await?
                .with_context(|| format!("cannot unpack {} in {}", package.file, folder.display()))
        };
        self.store.folder(name, programs, fill).await
    }

    async fn download(&self, package: &Package, file: &File) -> anyhow::Result<()> {
        let channel = self.channel.as_str().trim_end_matches('/');
        let url = format!("{channel}/{PLATFORM}/{}", package.file);
        let progress = download::progress(&package.file, package.size)?;
        let attempt = || download_once(&url, package, file, &progress);
        attempt.retry(download::backoff()).await.with_context(|| {
            // A mirror's URL may hold a password or a token, so only its host is shown.
            format!(
                "cannot download {} from {} (KUBETRIAL_MIRROR names another copy of conda-forge, \
                 KUBETRIAL_BINARIES a folder of binaries)",
                package.file,
                self.channel.host_str().unwrap_or_default()
            )
        })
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
    let mut response = download::get(url).await?;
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

#[cfg(test)]
#[path = "conda_tests.rs"]
mod tests;
