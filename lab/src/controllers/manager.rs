//! One controller's process, in a network of its own that leads only to the lab's proxy.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Context as _;
use http_body_util::Empty;
use hyper::body::Bytes;
use hyper_util::rt::TokioIo;
use kubetrial_model::json::JsonExt;

use super::Site;
use super::components::Deployment;
use crate::control_plane::START_TIMEOUT;
use crate::kubelet::Supervisor;
use crate::management::Shown;
use crate::process::{self, PrivateNetwork, Program};
use crate::{proxy, scratch};

/// Where a controller looks for its certificate unless a flag tells it, below `TMPDIR`.
const CERTIFICATES: &str = "k8s-webhook-server/serving-certs";

/// Set wherever a controller has the flag.
const FLAGS: [(&str, &str); 7] = [
    // There is one of each, and a restarted one would wait for its own lease.
    ("leader-elect", "false"),
    ("enable-leader-election", "false"),
    ("crd-management", "none"),
    // The defaults limit the load on Azure and on large clusters. In the lab they only slow a run.
    ("clustercache-client-qps", "500"),
    ("clustercache-client-burst", "1000"),
    ("debouncing-timer", "1ns"),
    ("reconciler-requeue", "500ms"),
];

pub struct Manager<'a> {
    pub deployment: &'a Deployment,
    pub network: PrivateNetwork,
    program: Program,
    folder: PathBuf,
}

impl<'a> Manager<'a> {
    pub async fn prepare(deployment: &'a Deployment, site: &Site<'_>) -> anyhow::Result<Self> {
        let launcher = &site.runtime.launcher;
        let network = PrivateNetwork::create().await?;
        // The proxy has the same address here as outside, so kubeconfigs hold in both.
        let listener = network.listen(launcher.proxy.port().unwrap_or(80)).await?;
        let serving = proxy::serve(listener, site.tunnels.clone(), site.network.clone());
        site.tasks.spawn("the proxy", serving);

        let folder = site.management.folder.join(&deployment.name);
        let (certificates, identity) = (folder.join(CERTIFICATES), site.authority.server(&[])?);
        std::fs::create_dir_all(&certificates)?;
        scratch::write(&certificates.join("tls.crt"), identity.certificate)?;
        scratch::write(&certificates.join("tls.key"), identity.key)?;

        let mut program = Program::new(&deployment.executable, vec!["--help".into()]);
        program.network = Some(network.clone());
        program.manifest_env.clone_from(&deployment.env);
        let help = launcher.output(&program).await?;
        program.args = args(deployment, &help, &certificates);
        let path = |path: &Path| path.display().to_string();
        program.env = vec![
            ("KUBECONFIG", path(&site.management.kubeconfig)),
            ("TMPDIR", path(&folder)),
            ("SSL_CERT_FILE", path(&site.ca_file)),
            // Without this, Go also trusts the system's certificate folders. A file is an empty folder to it.
            ("SSL_CERT_DIR", path(&site.ca_file)),
            ("POD_NAMESPACE", deployment.namespace.clone()),
            ("MAX_CONCURRENT_RECONCILES", "8".into()),
        ];
        Ok(Self {
            deployment,
            network,
            program,
            folder,
        })
    }

    /// Returns once it is ready. From then on it is restarted whenever it dies.
    pub async fn run(self, site: &Site<'_>) -> anyhow::Result<()> {
        let deployment = self.deployment;
        let (name, launcher) = (&deployment.name, &site.runtime.launcher);
        let log = Supervisor::first_log(&self.folder, name);
        let mut process = launcher.start(&self.program, &log).await?;
        tokio::select! {
            died = process.must_live() => return died.context(name.clone()),
            waited = tokio::time::timeout(START_TIMEOUT, self.ready()) => waited.with_context(|| {
                let lines = process::last_lines(&log).unwrap_or_default();
                format!("{name} did not become ready; its last lines:\n{lines}")
            })?,
        }
        let shown = Shown {
            namespace: &deployment.namespace,
            deployment: name,
            pod: format!("{name}-lab-0"),
            labels: deployment.labels.clone(),
            image: &deployment.image,
            args: self.program.args.clone(),
        };
        let supervisor = Supervisor {
            pod: site.management.show(shown).await?,
            launcher: launcher.clone(),
            name: name.clone(),
            program: self.program,
            folder: self.folder,
            tasks: site.tasks.clone(),
        };
        site.tasks.spawn(name.clone(), supervisor.run(process));
        Ok(())
    }

    async fn ready(&self) {
        while self.probe().await.is_err() {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }

    /// The operator passes its readiness probe before its webhooks listen, so both are tried.
    async fn probe(&self) -> anyhow::Result<()> {
        let deployment = self.deployment;
        let webhooks = deployment.services.iter().filter(|one| one.port == 443);
        for service in webhooks {
            self.network.connect(service.target).await?;
        }
        let probe = &deployment.container["readinessProbe"]["httpGet"];
        let Some(port) = deployment.port(&probe["port"]) else {
            return Ok(());
        };
        let stream = TokioIo::new(self.network.connect(port).await?);
        let (mut sender, connection) = hyper::client::conn::http1::handshake(stream).await?;
        tokio::spawn(connection);
        let request = http::Request::get(probe.text("/path").unwrap_or("/"));
        let request = request.header("host", "localhost");
        let answer = sender.send_request(request.body(Empty::<Bytes>::new())?);
        anyhow::ensure!(answer.await?.status().is_success(), "it is not ready");
        Ok(())
    }
}

/// The Deployment's arguments, with the lab's in place of those that it sets.
fn args(deployment: &Deployment, help: &str, certificates: &Path) -> Vec<String> {
    let certificates = certificates.display().to_string();
    let has = |flag: &str| (help.split_whitespace()).any(|word| name_of(word) == Some(flag));
    let flags = FLAGS
        .into_iter()
        .chain([("webhook-cert-dir", &*certificates)]);
    let ours: Vec<_> = flags.filter(|(flag, _)| has(flag)).collect();
    // Of a flag that is given twice, the later counts.
    let theirs = deployment.args().into_iter().map(str::to_owned);
    let ours = ours.iter().map(|(flag, value)| format!("--{flag}={value}"));
    theirs.chain(ours).collect()
}

/// Go's two flag packages list a flag with one dash or with two.
fn name_of(word: &str) -> Option<&str> {
    Some(word.strip_prefix('-')?.trim_start_matches('-'))
}
