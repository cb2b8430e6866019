//! The management cluster: a real API server, on which the lab shows its controllers as pods.

mod namespaces;
mod notices;
mod stand_in;

use std::net::Ipv4Addr;
use std::path::PathBuf;

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{Namespace, Node};
use kube::Api;
use serde_json::{Value, json};

pub use self::notices::Notices;
use crate::control_plane::{ApiServer, ApiServerConfig, Runtime};
use crate::kube_api;
use crate::kubelet::{self, Host, MirrorPod, Mirrored};
use crate::pki::Authority;
use crate::tasks::Tasks;

pub struct Management {
    pub server: ApiServer,
    pub folder: PathBuf,
    pub kubeconfig: PathBuf,
    host: Host,
}

/// A controller, to be shown as a Deployment with one pod.
pub struct Shown<'a> {
    pub namespace: &'a str,
    pub deployment: &'a str,
    pub pod: String,
    pub labels: Value,
    pub image: &'a str,
    pub args: Vec<String>,
}

impl Management {
    pub async fn start(
        runtime: &Runtime,
        webhook_socket: Option<&str>,
        tasks: &Tasks,
    ) -> anyhow::Result<Self> {
        let launcher = &runtime.launcher;
        let folder = launcher.folder.join("management");
        std::fs::create_dir(&folder)?;
        let config = ApiServerConfig {
            title: "kube-apiserver of the management cluster".into(),
            folder: &folder,
            authority: &Authority::generate("management")?,
            hosts: &[],
            service_subnet: "10.96.0.0/16",
            extra_args: &Default::default(),
            webhook_socket,
        };
        let server = ApiServer::start(runtime, config, tasks).await?;
        let finalizer = namespaces::finalize_deleted(server.client.clone(), tasks.clone());
        tasks.spawn("the namespace controller", finalizer);
        // Naming the lab's proxy keeps a client from choosing the one in the user's HTTPS_PROXY.
        let kubeconfig = launcher.folder.join("management.kubeconfig");
        server.write_kubeconfig(&kubeconfig, Some(&launcher.proxy))?;

        let (addresses, off) = (vec![Ipv4Addr::LOCALHOST.into()], tasks.stop.child_token());
        let host = Host::boot("management".into(), addresses, String::new(), off);
        // An API server finds a pod's log through its Node.
        let node = json!({
            "metadata": {"name": host.name},
            "status": {
                "addresses": [{"type": "InternalIP", "address": Ipv4Addr::LOCALHOST}],
                "daemonEndpoints": {"kubeletEndpoint": {"Port": kubelet::PORT}},
                "conditions": [{"type": "Ready", "status": "True"}],
            },
        });
        kube_api::create(&Api::<Node>::all(server.client.clone()), node).await?;
        Ok(Self {
            server,
            folder,
            kubeconfig,
            host,
        })
    }

    /// Shows a controller that is ready, where a real management cluster would have it.
    pub async fn show(&self, shown: Shown<'_>) -> anyhow::Result<MirrorPod> {
        let (client, labels) = (&self.server.client, shown.labels);
        let namespace = json!({"metadata": {"name": shown.namespace}});
        kube_api::create(&Api::<Namespace>::all(client.clone()), namespace).await?;

        let deployments = Api::<Deployment>::namespaced(client.clone(), shown.namespace);
        let deployment = json!({
            "metadata": {"name": shown.deployment, "labels": labels},
            "spec": {
                "selector": {"matchLabels": labels},
                "template": {
                    "metadata": {"labels": labels},
                    "spec": {"containers": [{"name": "manager", "image": shown.image}]},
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
        kube_api::patch_status(&deployments, shown.deployment, status).await;

        let pod = Mirrored {
            namespace: shown.namespace,
            name: shown.pod,
            labels,
            container: "manager",
            image: shown.image.into(),
            command: shown.args,
        };
        MirrorPod::create(&self.server, &self.host, pod).await
    }
}
