//! A workload cluster: a real control plane, and simulated nodes that join it.

mod controller_files;
mod etcd;
mod kubeadm_config;
mod node;
mod node_managers;
mod pod_ranges;
mod replicas;
mod static_pods;
mod steering;

use std::fmt::Debug;
use std::net::SocketAddr;
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures::future::ready;
use futures::{Stream, StreamExt};
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::Node;
use kube::api::{Patch, PatchParams};
use kube::runtime::reflector::{self, ObjectRef, Store};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, ResourceExt};
use kubetrial_model::version::{self, Version};
use parking_lot::Mutex;
use serde_json::json;
use tempfile::TempDir;
use tokio::sync::{OnceCell, Semaphore, watch};
use tokio_util::sync::{CancellationToken, DropGuard};

pub use self::node::Member;
use self::node_managers::NodeManagers;
use self::pod_ranges::PodRanges;
pub use self::pod_ranges::ranges_of;
use self::static_pods::StaticPods;
use crate::context::Context;
use crate::control_plane::{ApiServer, ApiServerConfig};
use crate::kubelet::Kubelet;
use crate::machines::{ClusterConfiguration, kubernetes_in};
use crate::management::Notices;
use crate::network::Site;
use crate::tasks::Tasks;
use crate::{cloud_config, kube_api};

const HEARTBEAT: Duration = Duration::from_secs(10);
/// How many nodes talk to the API server at once. Each needs a connection of its own.
const CONCURRENT_NODES: usize = 16;

/// Each control-plane machine holds one. The control plane stops when the last is dropped.
pub type Power = Arc<DropGuard>;

pub struct Cluster {
    /// Where its API server really listens.
    pub address: SocketAddr,
    release: Version,
    notices: Notices,
    site: Arc<Site>,
    kubelet: Arc<Kubelet>,
    static_pods: StaticPods,
    pod_ranges: Option<PodRanges>,
    /// Without them, the lab initialises Nodes.
    node_managers: Option<NodeManagers>,
    tasks: Tasks,
    power: Weak<DropGuard>,
    turns: Semaphore,
    node_without_vm: OnceCell<()>,
    _folder: TempDir,
}

impl Cluster {
    /// Starts a control plane in a scope of its own, within `tasks`.
    pub async fn start(
        lab: &Context,
        endpoint: &str,
        config: &mut ClusterConfiguration,
        tasks: &Tasks,
    ) -> anyhow::Result<(Arc<Self>, Power)> {
        let tasks = tasks.child();
        let power = Arc::new(tasks.stop.clone().drop_guard());
        let runtime = &lab.runtime;
        let release = runtime.binaries.release.clone();
        lab.notices
            .extend(other_release(&config.kubernetes_version, &release));
        for (component, flags) in [
            ("kube-apiserver", &mut config.api_server),
            ("kube-controller-manager", &mut config.controller_manager),
            ("kube-scheduler", &mut config.scheduler),
        ] {
            lab.notices
                .extend(runtime.drop_unknown_gates(component, flags).await?);
        }
        let folder = TempDir::with_prefix_in("cluster-", &runtime.launcher.folder)?;
        let host = endpoint.rsplit_once(':').map_or(endpoint, |(host, _)| host);
        let server = ApiServerConfig {
            title: format!("kube-apiserver of cluster {}", config.name),
            folder: folder.path(),
            authority: &config.authority,
            hosts: &[host.trim_matches(['[', ']'])],
            service_subnet: &config.service_subnet,
            extra_args: &config.api_server,
            webhook_socket: None,
        };
        let server = ApiServer::start(runtime, server, &tasks).await?;
        lab.notices.extend(server.notices.clone());
        kubeadm_config::upload(&server.client, &config.document).await?;
        let (controllers, node_manager, steering) =
            controller_files::write(lab, config, &server, folder.path(), &tasks).await?;

        let (pods, pod_events) = mirror(&server.client);
        let (nodes, node_events) = mirror::<Node>(&server.client);
        let groups = cloud_config::groups(&steering.settings).filter(|group| !group.is_empty());
        let site = Arc::new(Site {
            client: server.client.clone(),
            pods,
            nodes,
            groups: Mutex::new(groups.map(str::to_lowercase).collect()),
            discovery_version: if release.minor >= 21 { "v1" } else { "v1beta1" },
            closed: tasks.stop.clone(),
        });
        lab.network.attach(&site);
        steering.start(site.clone(), &tasks).await?;
        let kubelet = Kubelet::new(
            lab.network.clone(),
            site.clone(),
            server.logs.clone(),
            config.pod_subnets()?,
            tasks.clone(),
        );
        server.exec.lead_to(&kubelet);
        let watches = (
            kubelet.clone().follow(pod_events),
            kubelet.clone().keep_ipv6_addresses(node_events),
        );
        tasks.spawn("the kubelet", async move {
            tokio::join!(watches.0, watches.1);
            anyhow::bail!("its watches ended")
        });
        let cluster = Self {
            address: server.address,
            static_pods: StaticPods::start(runtime, server, controllers, folder.path(), &tasks)
                .await?,
            pod_ranges: PodRanges::of(config)?,
            node_managers: node_manager
                .map(|component| NodeManagers::new(component, runtime, folder.path(), &tasks)),
            power: Arc::downgrade(&power),
            release,
            notices: lab.notices.clone(),
            site,
            kubelet,
            tasks,
            turns: Semaphore::new(CONCURRENT_NODES),
            node_without_vm: OnceCell::new(),
            _folder: folder,
        };
        Ok((Arc::new(cluster), power))
    }

    /// Keeps the control plane running, unless it has stopped already.
    pub fn power(&self) -> Option<Power> {
        self.power.upgrade()
    }

    /// Cancelled when the control plane stops.
    pub fn stopped(&self) -> &CancellationToken {
        &self.tasks.stop
    }

    /// Makes a Ready Node of `member`.
    pub async fn register(&self, member: &Member) -> anyhow::Result<()> {
        let _turn = self.turns.acquire().await?;
        (self.site.groups.lock()).insert(member.machine.group.to_lowercase());
        self.kubelet.add(member.host.clone());
        let kubelet = self.release_of(member).await;
        // Static pods come before the Node, so that a client that sees the Node also finds them.
        if member.registration.control_plane {
            self.notices
                .extend(other_release(&format!("v{kubelet}"), &self.release));
            self.static_pods.add(member).await?;
        }
        let mut node = member.node(&self.release, &kubelet);
        let managers = self.node_managers.as_ref().filter(|_| member.has_vm);
        if managers.is_some() {
            node::leave_to_provider(&mut node);
        } else {
            member.initialize(&mut node);
        }
        if let Some(ranges) = &self.pod_ranges {
            let others = self.site.nodes.state();
            let taken: Vec<_> = others.iter().flat_map(|node| ranges_of(node)).collect();
            let own = ranges.allocate(&taken)?;
            node["spec"]["podCIDR"] = json!(own.first());
            node["spec"]["podCIDRs"] = json!(own);
        }
        let node = kube_api::create(&self.nodes(), node).await?;
        if member.registration.control_plane {
            self.static_pods.tie_to(&member.host, &node).await;
        }
        if let Some(managers) = managers {
            let server = &self.static_pods.server;
            managers.start(server, &member.host, &node).await?;
        }
        self.create_lease(&node).await
    }

    async fn create_lease(&self, node: &Node) -> anyhow::Result<()> {
        let name = node.name_any();
        let owner = json!({"apiVersion": "v1", "kind": "Node", "name": name, "uid": node.uid()});
        let lease = json!({
            "metadata": {"name": name, "ownerReferences": [owner]},
            "spec": {"holderIdentity": name, "leaseDurationSeconds": 40, "renewTime": renew_time()},
        });
        kube_api::create(&self.leases(), lease).await.map(drop)
    }

    /// Sends heartbeats while the machine runs, and shuts its Node down when it is gone.
    pub async fn keep_alive(&self, member: &Member) {
        let (host, mut running) = (&member.host, member.running.clone());
        let life = async {
            loop {
                tokio::select! {
                    () = tokio::time::sleep(HEARTBEAT) => {}
                    true = becomes(&mut running, false) => {}
                }
                if *running.borrow() {
                    self.heartbeat(&host.name).await;
                    continue;
                }
                self.set_ready(&host.name, false).await;
                self.kubelet.stop(host).await;
                if !becomes(&mut running, true).await {
                    return;
                }
                self.kubelet.add(host.clone());
                self.set_ready(&host.name, true).await;
                self.heartbeat(&host.name).await;
            }
        };
        host.off.run_until_cancelled(life).await;
        self.shut_down(member).await;
    }

    /// Undoes as much of [`Cluster::register`] as a machine's end does.
    pub async fn shut_down(&self, member: &Member) {
        let host = &member.host;
        if member.registration.control_plane {
            self.static_pods.remove(host).await;
        }
        let _turn = self.turns.acquire().await;
        self.set_ready(&host.name, false).await;
        self.kubelet.remove(host).await;
    }

    /// Registers, before the first worker, a Ready Node that ARM knows nothing of.
    pub async fn add_node_without_vm(self: &Arc<Self>, beside: &Member) {
        if beside.registration.control_plane {
            return;
        }
        let add = async || {
            let member = beside.imaginary_sibling(self.tasks.stop.child_token());
            let (cluster, registered) = (self.clone(), self.register(&member).await);
            self.tasks.spawn("the kubelet", async move {
                registered?;
                cluster.keep_alive(&member).await;
                Ok(())
            });
        };
        self.node_without_vm.get_or_init(add).await;
    }

    async fn release_of(&self, member: &Member) -> Version {
        match kubernetes_in(&member.machine.image) {
            Some(release) => release,
            None => {
                (kubeadm_config::release(&self.site.client).await).unwrap_or(self.release.clone())
            }
        }
    }

    async fn heartbeat(&self, name: &str) {
        let Some(node) = self.site.nodes.get(&ObjectRef::new(name)) else {
            return;
        };
        let _turn = self.turns.acquire().await;
        let renewal = Patch::Merge(json!({"spec": {"renewTime": renew_time()}}));
        let params = PatchParams::default();
        let renewed = match self.leases().patch_metadata(name, &params, &renewal).await {
            // It went with a Node that was deleted and made again.
            Err(kube::Error::Api(status)) if status.code == 404 => self.create_lease(&node).await,
            renewed => renewed.map(drop).map_err(Into::into),
        };
        if let Err(error) = renewed {
            tracing::debug!("node {name} missed a heartbeat: {error}");
        }
        // If this process was paused, the control plane has marked the Node and its pods not Ready.
        if !node::looks_healthy(&node) {
            self.set_ready(name, true).await;
        }
        for pod in self.kubelet.marked_unready_on(name) {
            self.kubelet.show_ready(&pod).await;
        }
    }

    async fn set_ready(&self, name: &str, ready: bool) {
        kube_api::set_conditions(&self.nodes(), name, node::conditions(ready)).await;
    }

    fn nodes(&self) -> Api<Node> {
        Api::all(self.site.client.clone())
    }

    fn leases(&self) -> Api<Lease> {
        Api::namespaced(self.site.client.clone(), "kube-node-lease")
    }
}

/// Waits until a machine runs, or until it does not. False if that will never be.
async fn becomes(running: &mut watch::Receiver<bool>, wanted: bool) -> bool {
    running.wait_for(|runs| *runs == wanted).await.is_ok()
}

/// A notice, unless `wanted` is the lab's release.
fn other_release(wanted: &str, release: &Version) -> Option<String> {
    (version::parse(wanted).as_ref() != Some(release)).then(|| {
        format!("a control-plane machine asks for Kubernetes {wanted}; the lab's real processes stay v{release}")
    })
}

/// A copy of all objects of a kind, kept current for as long as its events are read.
fn mirror<K>(client: &Client) -> (Store<K>, impl Stream<Item = watcher::Event<K>> + use<K>)
where
    K: kube_api::Object<DynamicType = ()> + Debug + Send + Sync + 'static,
{
    let (store, writer) = reflector::store();
    let events = watcher(Api::<K>::all(client.clone()), watcher::Config::default())
        .default_backoff()
        .modify(|object| object.meta_mut().managed_fields = None)
        .reflect(writer);
    (store, events.filter_map(|event| ready(event.ok())))
}

fn renew_time() -> String {
    format!("{:.6}", jiff::Timestamp::now())
}
