//! A kube-apiserver on loopback.

use std::fs::File;
use std::net::{Ipv4Addr, SocketAddr};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Context as _;
use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::api::core::v1::Namespace;
use kube::{Api, Client};
use rustls::pki_types::{CertificateDer, pem::PemObject};
use serde_json::{Value, json};
use tokio::net::{TcpSocket, UnixListener};
use url::Url;

use super::api_server_flags::flags;
use super::flags::ExtraArgs;
use super::{Runtime, START_TIMEOUT};
use crate::kubelet::{self, Exec, Logs, Ports};
use crate::pki::{self, Authority, Identity};
use crate::process::{self, Program};
use crate::tasks::Tasks;
use crate::{kube_api, scratch};

const EGRESS_SOCKET: &str = "egress.sock";

pub struct ApiServerConfig<'a> {
    /// What a crash report calls it.
    pub title: String,
    /// An empty folder directly inside the lab's.
    pub folder: &'a Path,
    pub authority: &'a Authority,
    /// Names that its certificate must cover, beside loopback.
    pub hosts: &'a [&'a str],
    pub service_subnet: &'a str,
    pub extra_args: &'a ExtraArgs,
    /// The socket in `folder` through which it calls webhooks. Without one, it calls none.
    pub webhook_socket: Option<&'a str>,
}

pub struct ApiServer {
    pub address: SocketAddr,
    pub client: Client,
    pub program: Program,
    pub log: PathBuf,
    /// The container logs that it can fetch.
    pub logs: Logs,
    /// The ports that it can forward to.
    pub ports: Ports,
    pub exec: Exec,
    /// The template's flags that it did not get.
    pub notices: Vec<String>,
    ca: String,
    administrator: Identity,
}

impl ApiServer {
    /// Returns once it is ready. It runs until `tasks` stop.
    pub async fn start(
        runtime: &Runtime,
        config: ApiServerConfig<'_>,
        tasks: &Tasks,
    ) -> anyhow::Result<Self> {
        // Linux gives a bound port to nobody else, yet lets the server listen on it, since both
        // set SO_REUSEADDR and this socket does not listen. So no other process can take the port.
        let reservation = TcpSocket::new_v4()?;
        reservation.set_reuseaddr(true)?;
        reservation.bind((Ipv4Addr::LOCALHOST, 0).into())?;
        let address = reservation.local_addr()?;

        // Processes run in the lab's folder. A socket's path must be short, so theirs are relative.
        let relative = config.folder.strip_prefix(&runtime.launcher.folder)?;
        write_files(&config, relative)?;
        let (logs, ports, exec) = (Logs::default(), Ports::default(), Exec::default());
        let egress = bind_in(config.folder, EGRESS_SOCKET)?;
        let kubelets = kubelet::serve(
            egress,
            runtime.kubelet_tls.clone(),
            logs.clone(),
            ports.clone(),
            exec.clone(),
        );
        tasks.spawn("the kubelets' server", kubelets);

        let mut flags = flags(runtime, &config, relative, address.port());
        let notices = flags.merge(config.extra_args);
        let binary = runtime.binaries.kubernetes.join("kube-apiserver");
        let mut program = Program::new(binary, flags.args());
        // Addresses go to the egress socket as they are, not wrapped for the proxy.
        program.env.push(("NO_PROXY", "0.0.0.0/0,::/0".into()));
        if config.webhook_socket.is_some() {
            // The real controllers of every cluster wait on this one server.
            program.env.push(("GOMAXPROCS", "4".into()));
        }
        let log = config.folder.join("kube-apiserver.log");
        let mut process = runtime.launcher.start(&program, &log).await?;

        let administrator = config.authority.administrator()?;
        let ca = config.authority.certificate.clone();
        let client = client(address, &ca, &administrator)?;
        let title = config.title;
        tokio::select! {
            died = process.must_live() => return died.context(title),
            waited = tokio::time::timeout(START_TIMEOUT, ready(address, &ca, &administrator)) => {
                waited.with_context(|| {
                    let lines = process::last_lines(&log).unwrap_or_default();
                    format!("{title} did not become ready; its last lines:\n{lines}")
                })??;
            }
        }
        tasks.spawn(title, async move {
            let _reserved = reservation;
            process.must_live().await
        });
        create_namespaces(&client).await?;
        Ok(Self {
            address,
            client,
            program,
            log,
            logs,
            ports,
            exec,
            notices,
            ca,
            administrator,
        })
    }

    /// Writes a kubeconfig for an administrator.
    pub fn write_kubeconfig(&self, path: &Path, proxy: Option<&Url>) -> anyhow::Result<()> {
        self.write_kubeconfig_via(self.address, path, proxy)
    }

    /// For a client that reaches it through a relay at `address`.
    pub fn write_kubeconfig_via(
        &self,
        address: SocketAddr,
        path: &Path,
        proxy: Option<&Url>,
    ) -> anyhow::Result<()> {
        let mut cluster = json!({
            "server": format!("https://{address}"),
            "certificate-authority-data": BASE64_STANDARD.encode(&self.ca),
        });
        if let Some(proxy) = proxy {
            cluster["proxy-url"] = proxy.as_str().into();
        }
        let kubeconfig = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "lab", "cluster": cluster}],
            "users": [{"name": "admin", "user": user(&self.administrator)}],
            "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "admin"}}],
            "current-context": "lab",
        });
        scratch::write(path, format!("{kubeconfig:#}"))
    }
}

fn write_files(config: &ApiServerConfig, relative: &Path) -> anyhow::Result<()> {
    let serving = config.authority.api_server(config.hosts)?;
    let signing = pki::new_key()?;
    // Nodes, pods and webhooks have made-up addresses, which must never be dialled.
    let webhooks = config.webhook_socket.unwrap_or(EGRESS_SOCKET);
    let sockets = [("cluster", EGRESS_SOCKET), ("controlplane", webhooks)];
    let selections = sockets.map(|(name, socket)| {
        let transport = json!({"uds": {"udsName": relative.join(socket)}});
        json!({"name": name, "connection": {"proxyProtocol": "HTTPConnect", "transport": transport}})
    });
    let egress = json!({
        "apiVersion": "apiserver.k8s.io/v1beta1",
        "kind": "EgressSelectorConfiguration",
        "egressSelections": selections,
    });
    let files = [
        ("ca.crt", config.authority.certificate.clone()),
        ("apiserver.crt", serving.certificate),
        ("apiserver.key", serving.key),
        ("sa.key", signing.serialize_pem()),
        ("sa.pub", signing.public_key_pem()),
        ("egress.json", egress.to_string()),
    ];
    let write = |(name, content)| scratch::write(&config.folder.join(name), content);
    files.into_iter().try_for_each(write)
}

/// Binds a socket in a folder whose path may be longer than a socket's can be.
pub fn bind_in(folder: &Path, name: &str) -> anyhow::Result<UnixListener> {
    let open = File::open(folder)?;
    UnixListener::bind(format!("/proc/self/fd/{}/{name}", open.as_raw_fd()))
        .with_context(|| format!("cannot make a socket in {}", folder.display()))
}

fn user(identity: &Identity) -> Value {
    json!({
        "client-certificate-data": BASE64_STANDARD.encode(&identity.certificate),
        "client-key-data": BASE64_STANDARD.encode(&identity.key),
    })
}

fn client(address: SocketAddr, ca: &str, identity: &Identity) -> anyhow::Result<Client> {
    let mut config = kube::Config::new(format!("https://{address}").parse()?);
    config.root_cert = Some(vec![
        CertificateDer::from_pem_slice(ca.as_bytes())?.to_vec(),
    ]);
    config.auth_info = serde_json::from_value(user(identity))?;
    Ok(config.try_into()?)
}

/// Asks with a plain HTTP client, because kube's would log each refusal as an error.
async fn ready(address: SocketAddr, ca: &str, user: &Identity) -> anyhow::Result<()> {
    let identity = format!("{}{}", user.key, user.certificate);
    let http = reqwest::Client::builder()
        .no_proxy()
        .tls_certs_only([reqwest::Certificate::from_pem(ca.as_bytes())?])
        .identity(reqwest::Identity::from_pem(identity.as_bytes())?)
        .build()?;
    let probe = || http.get(format!("https://{address}/readyz")).send();
    while !(probe().await).is_ok_and(|answer| answer.status().is_success()) {
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    Ok(())
}

/// The server makes these too, but may say that it is ready first.
async fn create_namespaces(client: &Client) -> anyhow::Result<()> {
    let namespaces = Api::<Namespace>::all(client.clone());
    for name in ["default", "kube-system", "kube-node-lease"] {
        kube_api::create(&namespaces, json!({"metadata": {"name": name}})).await?;
    }
    Ok(())
}
