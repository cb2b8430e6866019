//! Debian's `docker-registry` on loopback, and the images that tests push to it.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::process::{Child, Command};

use kubetrial::{Value, json};
use oci_client::client::{ClientConfig, ClientProtocol, ImageLayer};
use oci_client::config::Architecture;
use oci_client::manifest::{OCI_IMAGE_INDEX_MEDIA_TYPE, OCI_IMAGE_MEDIA_TYPE};
use oci_client::secrets::RegistryAuth;
use oci_client::{Client, Reference};
use tempfile::TempDir;
use tokio::runtime::Runtime;

use crate::support::{NOWHERE, wait_for};

const PROGRAM: &str = "docker-registry";
pub const USER: &str = "me";
pub const PASSWORD: &str = "hunter2";
/// The password as `htpasswd -B` keeps it.
const BCRYPT: &str = "$2b$04$uY8EdElDstwFJdh/K.J34uyFZocL7fmX35MxwyL6j3uHysU0iNPrm";

pub fn is_installed() -> bool {
    Command::new(PROGRAM).arg("--version").output().is_ok()
}

pub fn this_cpu() -> String {
    Architecture::default().to_string()
}

pub struct Image {
    pub cpu: String,
    entrypoint: String,
    pub layers: Vec<Vec<u8>>,
}

impl Image {
    pub fn new(entrypoint: &str) -> Self {
        Self {
            cpu: this_cpu(),
            entrypoint: entrypoint.into(),
            layers: Vec::new(),
        }
    }

    /// Adds a gzipped layer of executable files. Their paths go in unchecked.
    pub fn layer(mut self, files: &[(&str, &str)]) -> Self {
        let mut tar = tar::Builder::new(Vec::new());
        for (path, text) in files {
            let mut header = tar::Header::new_gnu();
            header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
            header.set_size(text.len() as u64);
            header.set_mode(0o755);
            header.set_cksum();
            tar.append(&header, text.as_bytes()).unwrap();
        }
        let mut gzip = flate2::write::GzEncoder::new(Vec::new(), Default::default());
        gzip.write_all(&tar.into_inner().unwrap()).unwrap();
        self.layers.push(gzip.finish().unwrap());
        self
    }
}

/// It runs until it is stopped or dropped.
pub struct Registry {
    pub host: String,
    process: Child,
    folder: TempDir,
}

impl Registry {
    pub fn open() -> Self {
        Self::start(false)
    }

    /// One that serves only [`USER`].
    pub fn private() -> Self {
        Self::start(true)
    }

    fn start(is_private: bool) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let path = |name| folder.path().join(name);
        let mut config = json!({
            "version": "0.1",
            "storage": {"filesystem": {"rootdirectory": path("storage")}},
            "http": {"addr": "127.0.0.1:0"},
        });
        if is_private {
            fs::write(path("users"), format!("{USER}:{BCRYPT}\n")).unwrap();
            config["auth"] = json!({"htpasswd": {"realm": "tests", "path": path("users")}});
        }
        fs::write(path("config.yml"), config.to_string()).unwrap();
        let log = File::create(path("log")).unwrap();
        let process = (Command::new(PROGRAM).arg("serve").arg(path("config.yml")))
            .env_clear()
            .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
            // Release 3 would send traces to a collector.
            .env("OTEL_TRACES_EXPORTER", "none")
            .stdout(log.try_clone().unwrap())
            .stderr(log)
            .spawn()
            .unwrap();
        let mut registry = Self {
            host: String::new(),
            process,
            folder,
        };
        registry.host = wait_for("the registry", || {
            let log = registry.log();
            assert!(registry.process.try_wait().unwrap().is_none(), "{log}");
            Some(log.split_once("listening on ")?.1.split_once('"')?.0.into())
        });
        registry
    }

    pub fn stop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.folder.path().join("log")).unwrap()
    }

    /// The file in which it keeps a blob or a manifest.
    pub fn stored(&self, digest: &str) -> PathBuf {
        let hex = digest.trim_start_matches("sha256:");
        let path = format!(
            "storage/docker/registry/v2/blobs/sha256/{}/{hex}/data",
            &hex[..2]
        );
        self.folder.path().join(path)
    }

    /// Pushes `image` as `NAME:TAG`, and gives its manifest's descriptor.
    pub fn push(&self, name: &str, image: &Image) -> Value {
        let config = json!({
            "os": "linux",
            "architecture": image.cpu,
            "config": {"Entrypoint": [image.entrypoint]},
        });
        let blob = |kind: &str, bytes: &[u8]| {
            self.with_client(name, async |client, target| {
                let digest = digest_of(bytes);
                client
                    .push_blob(target, bytes.to_vec(), &digest)
                    .await
                    .unwrap();
            });
            descriptor(&format!("application/vnd.oci.image.{kind}"), bytes)
        };
        let layers = image
            .layers
            .iter()
            .map(|layer| blob("layer.v1.tar+gzip", layer));
        let manifest = json!({
            "config": blob("config.v1+json", config.to_string().as_bytes()),
            "layers": layers.collect::<Vec<_>>(),
        });
        self.push_manifest(name, OCI_IMAGE_MEDIA_TYPE, manifest)
    }

    /// Pushes an index of `images`, and gives its descriptor.
    pub fn push_index(&self, name: &str, images: &[Image]) -> Value {
        let entries = images.iter().map(|image| {
            let mut entry = self.push(&format!("{name}-{}", image.cpu), image);
            entry["platform"] = json!({"os": "linux", "architecture": image.cpu});
            entry
        });
        let index = json!({"manifests": entries.collect::<Vec<_>>()});
        self.push_manifest(name, OCI_IMAGE_INDEX_MEDIA_TYPE, index)
    }

    fn push_manifest(&self, name: &str, kind: &str, mut manifest: Value) -> Value {
        manifest["schemaVersion"] = 2.into();
        manifest["mediaType"] = kind.into();
        let bytes = manifest.to_string().into_bytes();
        self.with_client(name, async |client, target| {
            let pushed = client.push_manifest_raw(target, bytes.clone(), kind.parse().unwrap());
            pushed.await.unwrap();
        });
        descriptor(kind, &bytes)
    }

    fn with_client(&self, name: &str, work: impl AsyncFnOnce(&Client, &Reference)) {
        static CLIENT: std::sync::LazyLock<(Runtime, Client)> = std::sync::LazyLock::new(|| {
            let config = ClientConfig {
                protocol: ClientProtocol::Http,
                use_monolithic_push: true,
                // A proxy that applies to nothing turns the user's off.
                http_proxy: Some(format!("http://{NOWHERE}")),
                no_proxy: Some("127.0.0.1".into()),
                ..ClientConfig::default()
            };
            (Runtime::new().unwrap(), Client::new(config))
        });
        let (runtime, client) = &*CLIENT;
        runtime.block_on(async {
            let auth = RegistryAuth::Basic(USER.into(), PASSWORD.into());
            client.store_auth_if_needed(&self.host, &auth).await;
            work(client, &format!("{}/{name}", self.host).parse().unwrap()).await;
        });
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        self.stop();
    }
}

pub fn digest_of(bytes: &[u8]) -> String {
    ImageLayer::oci_v1(bytes.to_vec(), None).sha256_digest()
}

fn descriptor(kind: &str, bytes: &[u8]) -> Value {
    json!({"mediaType": kind, "digest": digest_of(bytes), "size": bytes.len()})
}
