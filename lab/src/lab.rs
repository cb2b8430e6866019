//! Puts the lab together.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context as _;
use kubetrial_arm_emulator::{self as arm, Emulator, Principal};
use kubetrial_standin as standin;
use serde_json::json;
use tokio::net::TcpListener;
use tokio::sync::broadcast::error::RecvError;
use tokio_util::sync::DropGuard;
use url::Url;
use uuid::Uuid;

use crate::binaries::Binaries;
use crate::context::{Context, ProviderAccess};
use crate::control_plane::{Runtime, etcd};
use crate::controllers::{self, AZURE_HOSTS, Components, Site, WEBHOOK_SOCKET};
use crate::machines::Hypervisor;
use crate::management::{Management, Notices};
use crate::network::Network;
use crate::pki::Authority;
use crate::process::Launcher;
use crate::provider_extras::Extras;
use crate::proxy::{self, Tunnels};
use crate::scratch::{self, Scratch};
use crate::tasks::Tasks;
use crate::{Controllers, Error, Fault, Options, cloud_config};

pub const LOCATION: &str = "westus2";
const OLDEST_FOR_CLUSTER_API: u64 = 22;

/// A running lab. Dropping it kills its processes; [`Lab::stop`] also waits for them.
pub struct Lab {
    environment: BTreeMap<String, String>,
    tasks: Tasks,
    _stop_when_dropped: DropGuard,
    _scratch: Scratch,
}

impl Lab {
    /// Starts a lab with a management cluster and no other. The first start downloads binaries.
    pub async fn start(options: Options) -> Result<Lab, Error> {
        check_faults(&options)?;
        let overlay = options.cloud_config.as_deref();
        let overlay = overlay.map(cloud_config::read_overlay).transpose()?;
        let extras = Extras::of(&options)?;
        let scratch = Scratch::create(&options.dir.clone().unwrap_or_else(std::env::temp_dir))?;
        let tasks = Tasks::default();
        let stop_when_dropped = tasks.stop.clone().drop_guard();
        let started = async {
            let (listener, launcher) = launcher(scratch.path(), &tasks).await?;
            let binaries = Binaries::obtain(&options, &launcher).await?;
            let parts = Parts {
                real: Real::obtain(&binaries, &options).await?,
                binaries,
                launcher,
                listener,
                overlay: overlay.unwrap_or_default(),
                extras,
                ccm_script: options.ccm_script.clone(),
                faults: options.faults.clone(),
            };
            tokio::select! {
                environment = parts.assemble(&tasks) => Ok(environment?),
                crash = tasks.crashed() => Err(Error::Failed(anyhow::Error::msg(crash))),
            }
        };
        match started.await {
            Ok(environment) => Ok(Lab {
                environment,
                tasks,
                _stop_when_dropped: stop_when_dropped,
                _scratch: scratch,
            }),
            Err(error) => {
                tasks.shut_down().await;
                Err(error)
            }
        }
    }

    /// The variables that point the harness, or any other client, at this lab.
    pub fn environment(&self) -> BTreeMap<String, String> {
        self.environment.clone()
    }

    /// Resolves when etcd, an API server or another part of the lab itself dies, with its name and
    /// its last lines. A controller-manager, scheduler or provider is restarted instead.
    pub async fn crashed(&self) -> String {
        self.tasks.crashed().await
    }

    /// Kills every process, and removes the lab's folder.
    pub async fn stop(self) {
        self.tasks.shut_down().await;
    }
}

/// A launcher, and the port of the proxy that it points processes at.
async fn launcher(folder: &Path, tasks: &Tasks) -> anyhow::Result<(TcpListener, Launcher)> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await;
    let listener = listener.context("cannot listen on 127.0.0.1; is the loopback interface up?")?;
    let launcher = Launcher {
        folder: folder.to_owned(),
        proxy: Url::parse(&format!("http://{}", listener.local_addr()?))?,
        reaper: tasks.tracker.clone(),
    };
    Ok((listener, launcher))
}

/// What a lab is made from, once its options are checked.
struct Parts {
    binaries: Binaries,
    real: Option<Real>,
    launcher: Launcher,
    listener: TcpListener,
    overlay: cloud_config::Settings,
    extras: Extras,
    ccm_script: Option<PathBuf>,
    faults: Vec<Fault>,
}

/// The real controllers, and the programs of their management cluster.
struct Real {
    components: Components,
    binaries: Binaries,
}

impl Real {
    async fn obtain(binaries: &Binaries, options: &Options) -> Result<Option<Self>, Error> {
        let Some(files) = &binaries.controllers else {
            return Ok(None);
        };
        if binaries.release.minor < OLDEST_FOR_CLUSTER_API {
            return Err(Error::Usage(format!(
                "the real Cluster API makes no cluster older than 1.{OLDEST_FOR_CLUSTER_API}; \
                 choose a newer release than {}, or --controllers standin",
                binaries.release
            )));
        }
        Ok(Some(Self {
            components: Components::read(files, &options.feature_gates)?,
            binaries: binaries.for_management().await?,
        }))
    }
}

impl Parts {
    /// Starts everything, and returns the lab's environment.
    async fn assemble(self, tasks: &Tasks) -> anyhow::Result<BTreeMap<String, String>> {
        let (folder, proxy) = (self.launcher.folder.clone(), self.launcher.proxy.clone());
        let authority = Authority::generate("kubetrial lab")?;
        let tls = authority.server(&AZURE_HOSTS)?.server_config()?;
        let runtime = Runtime {
            binaries: self.binaries,
            launcher: Arc::new(self.launcher),
            kubelet_tls: tls.clone(),
        };
        etcd::start(&runtime, tasks).await?;

        let principal = || Principal::new(Uuid::new_v4(), Uuid::new_v4().simple().to_string());
        let (user, mut provider, node_principal) = (principal(), principal(), principal());
        provider.expired = self.faults.contains(&Fault::ExpiredSecret);
        let mut azure = arm::Config::new(tls);
        azure.principals = vec![user.clone()];
        azure.faults = self.faults.iter().filter_map(arm_fault).collect();
        let (subscription, tenant) = (azure.subscription.clone(), azure.tenant.clone());
        let emulator = Emulator::start(azure).await?;
        let endpoint = emulator.endpoint();
        let provider = ProviderAccess {
            principal: provider,
            node_principal,
            environment_file: folder.join("environment.json"),
            ca_file: folder.join("ca.crt"),
            overlay: self.overlay,
            extras: self.extras,
            by_hand: self.ccm_script.into(),
        };
        scratch::write(&provider.ca_file, &authority.certificate)?;
        scratch::write(&provider.environment_file, stack_environment(&endpoint))?;

        let (network, tunnels) = (Arc::new(Network::new(emulator.clone())), Tunnels::default());
        let serving = proxy::serve(self.listener, tunnels.clone(), network.clone());
        tasks.spawn("the proxy", serving);

        let simulated = what_is_simulated(&runtime.binaries, self.real.as_ref());
        let management = match self.real {
            Some(real) => {
                let arm = endpoint.socket_addrs(|| None)?.pop();
                let arm = arm.context("the ARM emulator has no address")?;
                for host in AZURE_HOSTS {
                    tunnels.open(&format!("{host}:443"), arm);
                }
                let runtime = Runtime {
                    binaries: real.binaries,
                    launcher: runtime.launcher.clone(),
                    kubelet_tls: runtime.kubelet_tls.clone(),
                };
                let management = Management::start(&runtime, Some(WEBHOOK_SOCKET), tasks).await?;
                open_tunnel(&management, &tunnels);
                let site = Site {
                    runtime: &runtime,
                    management: &management,
                    authority: &authority,
                    ca_file: provider.ca_file.clone(),
                    emulator: &emulator,
                    tunnels: tunnels.clone(),
                    network: network.clone(),
                    tasks,
                };
                controllers::start(real.components, site).await?;
                management
            }
            None => {
                let management = Management::start(&runtime, None, tasks).await?;
                open_tunnel(&management, &tunnels);
                let config = standin::Config {
                    management: management.server.client.clone(),
                    resource_manager: endpoint.clone(),
                    authority: endpoint.clone(),
                    ca_pem: authority.certificate,
                    tenant: tenant.clone(),
                    client_id: user.client_id.clone(),
                    client_secret: user.secret.clone(),
                    proxy: proxy.clone(),
                    log: folder.join("standin.log"),
                    faults: self.faults.iter().filter_map(standin_fault).collect(),
                };
                management.start_standin(config, tasks).await?;
                management
            }
        };
        let notices = Notices::publish_in(&management.server.client, tasks);
        report_unknown_routes(&emulator, notices.clone(), tasks);

        let environment = [
            ("AZURE_AUTHORITY_HOST", endpoint.to_string()),
            ("AZURE_CLIENT_ID", user.client_id),
            ("AZURE_CLIENT_SECRET", user.secret),
            (
                "AZURE_ENVIRONMENT_FILEPATH",
                provider.environment_file.display().to_string(),
            ),
            ("AZURE_LOCATION", LOCATION.into()),
            ("AZURE_RESOURCE_MANAGER_ENDPOINT", endpoint.to_string()),
            ("AZURE_SUBSCRIPTION_ID", subscription),
            ("AZURE_TENANT_ID", tenant),
            (
                "KUBERNETES_VERSION",
                format!("v{}", runtime.binaries.release),
            ),
            ("KUBETRIAL_CA_FILE", provider.ca_file.display().to_string()),
            ("KUBETRIAL_HTTP_PROXY", proxy.to_string()),
            (
                "KUBETRIAL_MANAGEMENT_KUBECONFIG",
                management.kubeconfig.display().to_string(),
            ),
            ("KUBETRIAL_SIMULATED", simulated),
        ];
        let lab = Context {
            runtime,
            emulator,
            network,
            notices,
            faults: self.faults,
            provider,
        };
        Hypervisor::start(lab, tunnels, tasks);
        Ok(environment.map(|(name, value)| (name.into(), value)).into())
    }
}

fn stack_environment(endpoint: &Url) -> String {
    let environment = json!({
        "name": "AzureStackCloud",
        "resourceManagerEndpoint": endpoint,
        "activeDirectoryEndpoint": endpoint,
        "serviceManagementEndpoint": endpoint,
        "tokenAudience": endpoint,
    });
    environment.to_string()
}

fn report_unknown_routes(emulator: &Emulator, notices: Notices, tasks: &Tasks) {
    let mut routes = emulator.unknown_routes();
    tasks.spawn("the ARM emulator", async move {
        loop {
            match routes.recv().await {
                Ok(route) => notices.extend([format!("the ARM emulator has no route {route}")]),
                Err(RecvError::Lagged(_)) => {}
                Err(RecvError::Closed) => return Ok(()),
            }
        }
    });
}

fn open_tunnel(management: &Management, tunnels: &Tunnels) {
    let address = management.server.address;
    tunnels.open(&address.to_string(), address);
}

fn what_is_simulated(binaries: &Binaries, real: Option<&Real>) -> String {
    let provider = match &binaries.ccm {
        Some(ccm) if binaries.cnm.is_some() => {
            format!("the out-of-tree Azure provider ({ccm}) with its cloud-node-manager")
        }
        Some(ccm) => format!("the out-of-tree Azure provider ({ccm})"),
        None => "its in-tree Azure provider".into(),
    };
    let release = &binaries.release;
    match real {
        Some(real) => format!(
            "The control plane of Kubernetes v{release}, {provider}, Cluster API and CAPZ ({}) are \
             real; Azure, nodes, pods and packets are simulated, and no Helm chart is installed.",
            real.components.capz_origin()
        ),
        None => format!(
            "The control plane of Kubernetes v{release} and {provider} are real; Azure, Cluster API \
             and CAPZ, nodes, pods and packets are simulated. Templates met no schema or webhook; \
             --controllers real has those."
        ),
    }
}

fn check_faults(options: &Options) -> Result<(), Error> {
    let mut faults = options.faults.iter();
    match faults.find(|fault| standin_fault(fault).is_some()) {
        Some(fault) if options.controllers != Controllers::StandIn => Err(Error::Usage(format!(
            "--fault {fault} is a bug that the stand-in imitates; \
             with the real controllers, give --capz a build that has it"
        ))),
        _ => Ok(()),
    }
}

fn arm_fault(fault: &Fault) -> Option<arm::Fault> {
    match fault {
        Fault::StaleLbReference => Some(arm::Fault::StaleLbReference),
        Fault::Throttling => Some(arm::Fault::Throttling),
        Fault::SlowOperations => Some(arm::Fault::SlowOperations),
        Fault::QuotaExhausted => Some(arm::Fault::QuotaExhausted),
        _ => None,
    }
}

fn standin_fault(fault: &Fault) -> Option<standin::Fault> {
    match fault {
        Fault::VmssNoIpv6 => Some(standin::Fault::VmssNoIpv6),
        Fault::VmssPatchLoop => Some(standin::Fault::VmssPatchLoop),
        Fault::VmssOverprovision => Some(standin::Fault::VmssOverprovision),
        _ => None,
    }
}
