//! The management cluster: a real API server, with the stand-in for its controllers.

mod namespaces;
mod notices;

use std::net::Ipv4Addr;
use std::path::Path;

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{Namespace, Node};
use kube::Api;
use serde_json::json;

pub use self::notices::Notices;
use crate::control_plane::{ApiServer, ApiServerConfig, Runtime};
use crate::kubelet::{self, Host, MirrorPod, Mirrored};
use crate::pki::Authority;
use crate::tasks::Tasks;
use crate::{kube_api, scratch};

const NAMESPACE: &str = "capz-system";
const MANAGER: &str = "capz-controller-manager";
const IMAGE: &str = concat!("kubetrial-standin:v", env!("CARGO_PKG_VERSION"));

pub async fn start(runtime: &Runtime, tasks: &Tasks) -> anyhow::Result<ApiServer> {
    let folder = runtime.launcher.folder.join("management");
    std::fs::create_dir(&folder)?;
    let config = ApiServerConfig {
        title: "kube-apiserver of the management cluster".into(),
        folder: &folder,
        authority: &Authority::generate("management")?,
        hosts: &[],
        service_subnet: "10.96.0.0/16",
        extra_args: &Default::default(),
    };
    let server = ApiServer::start(runtime, config, tasks).await?;
    let finalizer = namespaces::finalize_deleted(server.client.clone(), tasks.clone());
    tasks.spawn("the namespace controller", finalizer);
    Ok(server)
}

/// Runs the stand-in, and shows it where CAPZ's controller would be.
pub async fn start_standin(
    server: &ApiServer,
    config: kubetrial_standin::Config,
    tasks: &Tasks,
) -> anyhow::Result<()> {
    let log = config.log.clone();
    scratch::write(&log, "")?;
    tokio::try_join!(
        kubetrial_standin::install_crds(&server.client),
        show_manager(server, &log, tasks)
    )?;
    tasks.spawn("the stand-in for Cluster API", async move {
        let cause = kubetrial_standin::run(config).await.err();
        let cause = cause.map_or("ended".into(), |error| format!("{error:#}"));
        let lines = crate::process::last_lines(&log).unwrap_or_default();
        anyhow::bail!("{cause}; its last lines:\n{lines}")
    });
    Ok(())
}

async fn show_manager(server: &ApiServer, log: &Path, tasks: &Tasks) -> anyhow::Result<()> {
    let client = &server.client;
    let host = Host {
        name: "management".into(),
        addresses: vec![Ipv4Addr::LOCALHOST.into()],
        console: String::new(),
        booted: jiff::Timestamp::now(),
        off: tasks.stop.child_token(),
    };
    // An API server finds a pod's log through its Node.
    let node = json!({
        "metadata": {"name": host.name},
        "status": {
            "addresses": [{"type": "InternalIP", "address": Ipv4Addr::LOCALHOST}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": kubelet::PORT}},
            "conditions": [{"type": "Ready", "status": "True"}],
        },
    });
    kube_api::create(&Api::<Node>::all(client.clone()), node).await?;
    let namespace = json!({"metadata": {"name": NAMESPACE}});
    kube_api::create(&Api::<Namespace>::all(client.clone()), namespace).await?;

    let labels = json!({
        "cluster.x-k8s.io/provider": "infrastructure-azure",
        "control-plane": MANAGER,
    });
    let deployments = Api::<Deployment>::namespaced(client.clone(), NAMESPACE);
    let deployment = json!({
        "metadata": {"name": MANAGER, "labels": labels},
        "spec": {
            "selector": {"matchLabels": labels},
            "template": {
                "metadata": {"labels": labels},
                "spec": {"containers": [{"name": "manager", "image": IMAGE}]},
            },
        },
    });
    kube_api::create(&deployments, deployment).await?;
    let status = json!({"status": {
        "observedGeneration": 1,
        "replicas": 1,
        "updatedReplicas": 1,
        "readyReplicas": 1,
        "availableReplicas": 1,
        "conditions": [{"type": "Available", "status": "True"}],
    }});
    kube_api::patch_status(&deployments, MANAGER, status).await;

    let pod = Mirrored {
        namespace: NAMESPACE,
        name: format!("{MANAGER}-standin"),
        labels,
        container: "manager",
        image: IMAGE.into(),
        command: Vec::new(),
    };
    let mut pod = MirrorPod::create(server, &host, pod).await?;
    pod.started(log, host.off.clone()).await;
    Ok(())
}
