//! One repository of a registry. `oci-client` checks each manifest and blob against its digest.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{Seek, Write};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context as _, ensure};
use backon::Retryable;
use futures::TryStreamExt;
use indicatif::ProgressBar;
use oci_client::client::{ClientConfig, ClientProtocol};
use oci_client::config::Architecture;
use oci_client::errors::{OciDistributionError, OciErrorCode};
use oci_client::manifest::{OciDescriptor, OciImageManifest, OciManifest};
use oci_client::secrets::RegistryAuth;
use oci_client::{Client, Reference, RegistryOperation};
use serde_json::Value;
use tokio::task::spawn_blocking;

use super::credentials;
use super::digest::Digest;
use super::failure::{Failure, is_unreachable, unsuitable};
use super::filesystem::MAX_BYTES;
use super::mirrors::{self, Location};
use crate::binaries::download;

/// Short, since a run without a network waits this long before it turns to the cache.
const CONNECT: Duration = Duration::from_secs(10);
const MAX_CONFIG_BYTES: u64 = 16 << 20;
/// The most that Azure's and Amazon's registries give.
const TAGS_PER_PAGE: usize = 1000;

pub struct Registry {
    client: Client,
    image: Reference,
    is_plain_http: bool,
    auth: RegistryAuth,
    /// Why the stored credentials could not be read. It matters only if the registry asks for some.
    credentials_trouble: Option<String>,
}

impl Registry {
    pub async fn connect(
        location: Location,
        docker_config: Option<PathBuf>,
    ) -> anyhow::Result<Self> {
        let host = location.image.registry().to_owned();
        let stored = spawn_blocking(move || match docker_config {
            Some(config) => credentials::stored_for(&host, &config),
            None => Ok(RegistryAuth::Anonymous),
        });
        let stored = stored.await?;
        let registry = Self {
            client: client_config(&location).try_into()?,
            image: location.image,
            is_plain_http: location.is_plain_http,
            credentials_trouble: stored.as_ref().err().map(|error| format!("{error:#}")),
            auth: stored.unwrap_or(RegistryAuth::Anonymous),
        };
        // The other calls would sign in too, but they hide why that failed.
        let Self {
            client,
            image,
            auth,
            ..
        } = &registry;
        let token = registry.call(|| client.auth(image, auth, RegistryOperation::Pull));
        let token = token.await?.unwrap_or_default();
        // `oci-client` panics on such a token.
        http::HeaderValue::from_str(&token).context("the registry gave a malformed token")?;
        Ok(registry)
    }

    /// The image's manifest or index, and its digest.
    pub async fn manifest(&self) -> anyhow::Result<(OciManifest, Digest)> {
        let (manifest, digest) = self.manifest_of(&self.image).await?;
        Ok((manifest, self.image.digest().unwrap_or(&digest).parse()?))
    }

    pub async fn for_this_platform(
        &self,
        manifest: OciManifest,
    ) -> anyhow::Result<OciImageManifest> {
        let index = match manifest {
            OciManifest::Image(manifest) => return Ok(manifest),
            OciManifest::ImageIndex(index) => index,
        };
        let mut others = BTreeSet::new();
        for entry in index.manifests {
            let platform = (entry.platform).map(|it| format!("{}/{}", it.os, it.architecture));
            // An entry that names no platform is for any.
            if let Some(other) = platform.filter(|platform| *platform != this_platform()) {
                others.insert(other);
                continue;
            }
            let digest: Digest = entry.digest.parse()?;
            let image = self.image.clone_with_digest(digest.as_str().into());
            if let (OciManifest::Image(manifest), _) = self.manifest_of(&image).await? {
                return Ok(manifest);
            }
        }
        // Attestations pose as this platform.
        others.remove("unknown/unknown");
        Err(wrong_platform(&Vec::from_iter(others).join(", ")))
    }

    /// The image's configuration, if that is for this platform.
    pub async fn config(&self, blob: &OciDescriptor) -> anyhow::Result<Value> {
        ensure!(
            size_of(blob) <= MAX_CONFIG_BYTES,
            "its configuration is too large"
        );
        let attempt = || async {
            let mut bytes = Vec::new();
            self.copy(blob, &mut bytes).await.map(|()| bytes)
        };
        let bytes = attempt.retry(download::backoff()).when(may_pass).await?;
        let config: Value =
            serde_json::from_slice(&bytes).context("its configuration is no JSON")?;
        match (config["os"].as_str(), config["architecture"].as_str()) {
            (Some(os), Some(cpu)) if format!("{os}/{cpu}") != this_platform() => {
                Err(wrong_platform(&format!("{os}/{cpu}")))
            }
            _ => Ok(config),
        }
    }

    pub async fn download(
        &self,
        layer: &OciDescriptor,
        file: &File,
        progress: &ProgressBar,
    ) -> anyhow::Result<()> {
        ensure!(
            size_of(layer) <= MAX_BYTES,
            "its layer {} is too large",
            layer.digest
        );
        let start = progress.position();
        let attempt = || async {
            let mut file = file;
            file.set_len(0)?;
            file.rewind()?;
            progress.set_position(start);
            self.copy(layer, progress.wrap_write(file)).await
        };
        attempt.retry(download::backoff()).when(may_pass).await
    }

    pub async fn tags(&self) -> anyhow::Result<Vec<String>> {
        let Self {
            client,
            image,
            auth,
            ..
        } = self;
        let (mut tags, mut last) = (BTreeSet::new(), None::<String>);
        // A page may be shorter than was asked for, and some registries always give the whole list.
        loop {
            let page =
                self.call(|| client.list_tags(image, auth, Some(TAGS_PER_PAGE), last.as_deref()));
            let (page, known) = (page.await?.tags, tags.len());
            last = page.last().cloned();
            tags.extend(page);
            if tags.len() == known {
                return Ok(tags.into_iter().collect());
            }
            ensure!(tags.len() <= 100 * TAGS_PER_PAGE, "the list does not end");
        }
    }

    async fn manifest_of(&self, image: &Reference) -> anyhow::Result<(OciManifest, String)> {
        self.call(|| self.client.pull_manifest(image, &self.auth))
            .await
    }

    async fn copy(&self, blob: &OciDescriptor, mut to: impl Write) -> anyhow::Result<()> {
        let digest: Digest = blob.digest.parse()?;
        // Given the descriptor, the client would also try the other hosts that it names.
        let stream = self
            .client
            .pull_blob_stream(&self.image, digest.as_str())
            .await;
        let mut stream = stream.map_err(|error| self.explain(error))?;
        let broken = || format!("its blob {} came broken", digest.as_str());
        let (mut size, expected) = (0, size_of(blob));
        while let Some(chunk) = stream.try_next().await.with_context(broken)? {
            size += chunk.len() as u64;
            ensure!(
                size <= expected,
                "{}: it exceeds {expected} bytes",
                broken()
            );
            to.write_all(&chunk).context("cannot write to the cache")?;
        }
        Ok(())
    }

    async fn call<T, F>(&self, request: impl Fn() -> F) -> anyhow::Result<T>
    where
        F: Future<Output = Result<T, OciDistributionError>>,
    {
        let attempt = || async { request().await.map_err(|error| self.explain(error)) };
        let is_brief = |error: &anyhow::Error| {
            let cause = error.downcast_ref::<reqwest::Error>();
            is_unreachable(error) && !cause.is_some_and(reqwest::Error::is_timeout)
        };
        attempt.retry(download::backoff()).when(is_brief).await
    }

    fn explain(&self, error: OciDistributionError) -> anyhow::Error {
        use OciDistributionError as Oci;
        use OciErrorCode as Code;
        let host = self.image.registry().to_owned();
        let status = match error {
            // The URL of a blob's download may be signed.
            Oci::RequestError(cause) => {
                return anyhow::Error::new(cause.without_url()).context(Failure::Unreachable(host));
            }
            Oci::UnauthorizedError { .. } | Oci::AuthenticationFailure(_) => 401,
            Oci::ServerError { code, .. } => code,
            Oci::RegistryError { envelope, .. } => match envelope.errors.first().map(|it| &it.code)
            {
                Some(Code::Unauthorized | Code::Denied) => 401,
                Some(Code::ManifestUnknown | Code::NameUnknown | Code::NotFound) => 404,
                Some(Code::Toomanyrequests) => 429,
                _ => return anyhow::anyhow!("{host} answers with {envelope}"),
            },
            other => return anyhow::anyhow!("{other}"),
        };
        let answer = anyhow::anyhow!("{host} answers with status {status}");
        match status {
            400 if self.is_plain_http => unsuitable(format!(
                "{answer} to plain HTTP. If it speaks HTTPS, set {}={host}=https://{host}, or put \
                 https:// before it where it is the mirror",
                mirrors::VARIABLE
            )),
            401 | 403 => self.refusal(),
            404 => Failure::Missing(host).into(),
            408 | 429 | 500.. => answer.context(Failure::Unreachable(host)),
            _ => answer,
        }
    }

    fn refusal(&self) -> anyhow::Error {
        let host = self.image.registry();
        let why = match (&self.credentials_trouble, &self.auth) {
            (Some(trouble), _) => {
                format!("wants credentials, and Docker's cannot be read ({trouble})")
            }
            (None, RegistryAuth::Anonymous) => "wants credentials, and none are stored".into(),
            (None, _) => "refuses the stored credentials".into(),
        };
        unsuitable(format!(
            "{host} {why}. Check the image's name, or sign in with `docker login {host}`"
        ))
    }
}

pub fn size_of(blob: &OciDescriptor) -> u64 {
    blob.size.try_into().unwrap_or_default()
}

/// Whether a download that failed so is worth another try.
fn may_pass(error: &anyhow::Error) -> bool {
    is_unreachable(error) || error.is::<std::io::Error>()
}

fn client_config(location: &Location) -> ClientConfig {
    let mut config = ClientConfig {
        user_agent: download::USER_AGENT,
        connect_timeout: Some(CONNECT),
        read_timeout: Some(download::STALL),
        ..ClientConfig::default()
    };
    if location.is_plain_http {
        config.protocol = ClientProtocol::Http;
    }
    let host = location.image.registry();
    if mirrors::is_local(host) {
        // A proxy's loopback is not ours. Only a proxy that applies to nothing turns the system's off.
        config.http_proxy = Some(format!("http://{host}"));
        config.no_proxy = Some("*,0.0.0.0/0,::/0".into());
    }
    config
}

fn this_platform() -> String {
    format!("linux/{}", Architecture::default())
}

fn wrong_platform(platforms: &str) -> anyhow::Error {
    let ours = this_platform();
    unsuitable(format!(
        "it is built for [{platforms}]; build it for this machine's {ours}"
    ))
}
