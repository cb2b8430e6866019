//! What kubeadm puts on each control-plane machine: static pods, and a member of etcd.

use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;

use futures::future::{join_all, try_join_all};
use k8s_openapi::api::core::v1::Node;
use tokio::net::TcpStream;

use super::Member;
use super::etcd::{self, Etcd};
use super::replicas::{NAMESPACE, Replicas, pod_name};
use crate::control_plane::controllers::{Component, image};
use crate::control_plane::{self, ApiServer, Runtime};
use crate::kubelet::{Host, Listener, Serve, Supervisor};
use crate::tasks::Tasks;

const ETCD: &str = "etcd";
const API_SERVER: &str = "kube-apiserver";

pub struct StaticPods {
    pub server: ApiServer,
    processes: Vec<Arc<Replicas>>,
    etcd: Arc<Etcd>,
}

impl StaticPods {
    /// Starts `controllers`. The death of etcd or the API server is the lab's, so those two are only shown.
    pub async fn start(
        runtime: &Runtime,
        server: ApiServer,
        controllers: Vec<Component>,
        folder: &Path,
        tasks: &Tasks,
    ) -> anyhow::Result<Self> {
        let start = |component| supervise(component, runtime, folder, tasks);
        let mut processes = try_join_all(controllers.into_iter().map(start)).await?;
        let binaries = &runtime.binaries;
        let etcd_release = binaries.etcd_release.to_string();
        let etcd = Component {
            name: ETCD,
            image: image(ETCD, &etcd_release),
            program: control_plane::etcd::program(runtime),
        };
        let api_server = Component {
            name: API_SERVER,
            image: image(API_SERVER, &format!("v{}", binaries.release)),
            program: server.program.clone(),
        };
        processes.extend([
            Replicas::shown(etcd, control_plane::etcd::log(runtime), tasks),
            Replicas::shown(api_server, server.log.clone(), tasks),
        ]);
        Ok(Self {
            server,
            processes,
            etcd: Etcd::new(etcd_release, &runtime.kubelet_tls),
        })
    }

    pub async fn add(&self, member: &Member) -> anyhow::Result<()> {
        let host = &member.host;
        for (component, port, serve) in [
            (ETCD, etcd::CLIENT_PORT, self.etcd.join(host)),
            (
                API_SERVER,
                member.registration.api_port,
                relay_to(self.server.address),
            ),
        ] {
            let (pod, off) = (pod_name(component, host), host.off.clone());
            let listener = Listener { port, serve, off };
            self.server.ports.open((NAMESPACE.into(), pod), listener);
        }
        let processes = self.processes.iter();
        try_join_all(processes.map(|pods| pods.add(&self.server, host))).await?;
        Ok(())
    }

    pub async fn tie_to(&self, host: &Arc<Host>, node: &Node) {
        join_all(self.processes.iter().map(|pods| pods.tie_to(host, node))).await;
    }

    /// Its member stays in etcd's list, as it would, until someone removes it.
    pub async fn remove(&self, host: &Arc<Host>) {
        join_all(self.processes.iter().map(|pods| pods.remove(host))).await;
    }
}

async fn supervise(
    component: Component,
    runtime: &Runtime,
    folder: &Path,
    tasks: &Tasks,
) -> anyhow::Result<Arc<Replicas>> {
    let (name, program) = (component.name, component.program.clone());
    let log = Supervisor::first_log(folder, name);
    let process = runtime.launcher.start(&program, &log).await?;
    let replicas = Replicas::supervised(component, log, tasks);
    let supervisor = Supervisor {
        pod: replicas.clone(),
        launcher: runtime.launcher.clone(),
        name: name.into(),
        program,
        folder: folder.to_owned(),
        tasks: tasks.clone(),
    };
    tasks.spawn(name, supervisor.run(process));
    Ok(replicas)
}

fn relay_to(address: SocketAddr) -> Arc<Serve> {
    Arc::new(move |mut client| {
        Box::pin(async move {
            let mut server = TcpStream::connect(address).await?;
            server.set_nodelay(true)?;
            // An error would end all of the client's connections, and either side may just hang up.
            tokio::io::copy_bidirectional(&mut client, &mut server)
                .await
                .ok();
            Ok(())
        })
    })
}
