//! One simulated kubelet for all the nodes of a cluster.

mod addresses;
mod command;
mod container;
mod dns_cache;
mod excerpt;
mod exec;
mod host;
mod logs;
mod mirror;
mod port_forward;
mod server;
mod spdy;
mod status;
mod supervisor;
mod websocket;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;

use futures::{Stream, StreamExt};
use ipnet::IpNet;
use k8s_openapi::api::core::v1::{Container, Pod};
use kube::runtime::watcher::Event;
use kube::{Api, ResourceExt};
use parking_lot::Mutex;
use serde_json::{Value, json};

use self::command::Command;
use self::container::Sandbox;
pub use self::excerpt::Excerpt;
pub use self::exec::Exec;
pub use self::host::Host;
pub use self::logs::Logs;
use self::logs::{Output, PodName, Run};
pub use self::mirror::{MirrorPod, Mirrored};
pub use self::port_forward::{Listener, Ports, Serve};
pub use self::server::serve;
use self::status::State;
pub use self::supervisor::{Supervisor, Witness};
use crate::kube_api;
use crate::network::{Network, Site};
use crate::tasks::Tasks;

pub const PORT: u16 = 10250;
const MIRROR_ANNOTATION: &str = "kubernetes.io/config.mirror";

pub struct Kubelet {
    network: Arc<Network>,
    site: Arc<Site>,
    logs: Logs,
    pod_subnets: Vec<IpNet>,
    tasks: Tasks,
    hosts: Mutex<HashMap<String, Arc<Host>>>,
    /// The uid of each pod that was started.
    started: Mutex<HashMap<PodName, Option<String>>>,
    addresses_given: AtomicU32,
}

impl Kubelet {
    pub fn new(
        network: Arc<Network>,
        site: Arc<Site>,
        logs: Logs,
        pod_subnets: Vec<IpNet>,
        tasks: Tasks,
    ) -> Arc<Self> {
        Arc::new(Self {
            network,
            site,
            logs,
            pod_subnets,
            tasks,
            hosts: Mutex::default(),
            started: Mutex::default(),
            addresses_given: AtomicU32::new(0),
        })
    }

    /// Acts on the events of a watch on all pods.
    pub async fn follow(self: Arc<Self>, events: impl Stream<Item = Event<Pod>>) {
        let mut events = std::pin::pin!(events);
        while let Some(event) = events.next().await {
            match event {
                Event::Apply(pod) | Event::InitApply(pod) => self.sync(Arc::new(pod)),
                Event::Delete(pod) if !is_mirror(&pod) => {
                    self.started.lock().remove(&name_of(&pod));
                    self.logs.remove(&name_of(&pod));
                }
                Event::Delete(_) | Event::Init | Event::InitDone => {}
            }
        }
    }

    /// Starts running the pods that are bound to `host`.
    pub fn add(self: &Arc<Self>, host: Arc<Host>) {
        self.hosts.lock().insert(host.name.clone(), host.clone());
        self.pods_on(&host).for_each(|pod| self.sync(pod));
    }

    /// Fails the pods of a host that is gone.
    pub async fn remove(&self, host: &Host) {
        self.shut_down(host, |_| true).await;
    }

    /// Fails the pods of a host that may start again, except those that show real processes.
    pub async fn stop(&self, host: &Host) {
        self.shut_down(host, |pod| !is_mirror(pod)).await;
    }

    async fn shut_down(&self, host: &Host, ends: fn(&Pod) -> bool) {
        self.hosts.lock().remove(&host.name);
        let running = |pod: &Arc<Pod>| {
            (pod.status.as_ref()).is_some_and(|status| status.phase.as_deref() == Some("Running"))
        };
        for pod in self.pods_on(host).filter(|pod| running(pod) && ends(pod)) {
            let status = json!({
                "phase": "Failed",
                "reason": "Terminated",
                "message": "The node shut down.",
                "conditions": status::conditions(true, false),
            });
            self.report(&pod, status).await;
        }
    }

    /// The running pods that the control plane marked not Ready while their Node sent no heartbeat.
    pub fn marked_unready_on(&self, node: &str) -> Vec<Arc<Pod>> {
        let mut pods = self.site.pods.state();
        pods.retain(|pod| {
            let conditions = pod
                .status
                .iter()
                .flat_map(|status| status.conditions.iter().flatten());
            let holds = |kind| {
                conditions
                    .clone()
                    .any(|one| one.type_ == kind && one.status == "True")
            };
            node_of(pod).is_some_and(|own| own == node)
                && holds("ContainersReady")
                && !holds("Ready")
        });
        pods
    }

    pub async fn show_ready(&self, pod: &Pod) {
        let status = json!({"conditions": status::conditions(true, true)});
        self.report(pod, status).await;
    }

    fn pods_on<'a>(&self, host: &'a Host) -> impl Iterator<Item = Arc<Pod>> + use<'a> {
        let pods = self.site.pods.state().into_iter();
        pods.filter(|pod| node_of(pod) == Some(&host.name))
    }

    fn sync(self: &Arc<Self>, pod: Arc<Pod>) {
        let kubelet = self.clone();
        if pod.metadata.deletion_timestamp.is_some() {
            if pod.metadata.deletion_grace_period_seconds != Some(0) {
                let confirm = async move { kubelet.confirm_deletion(&pod).await };
                self.tasks.spawn("the kubelet", confirm);
            }
            return;
        }
        let host = node_of(&pod).and_then(|node| self.hosts.lock().get(node).cloned());
        let Some(host) = host.filter(|_| !is_mirror(&pod)) else {
            return;
        };
        if self.started.lock().insert(name_of(&pod), pod.uid()) != Some(pod.uid()) {
            let run = async move { kubelet.run(&pod, &host).await };
            self.tasks.spawn("the kubelet", run);
        }
    }

    async fn confirm_deletion(&self, pod: &Pod) -> anyhow::Result<()> {
        kube_api::delete_now(&self.api(pod), &pod.name_any(), pod.uid()).await
    }

    async fn run(&self, pod: &Pod, host: &Host) -> anyhow::Result<()> {
        let Some(spec) = &pod.spec else {
            return Ok(());
        };
        let addresses = match spec.host_network {
            Some(true) => host.addresses.clone(),
            _ => self.allocate_addresses(host),
        };
        let sandbox = Sandbox::of(self, pod, host, &addresses);
        let finishes = spec.restart_policy.as_deref() != Some("Always");

        let (mut init_statuses, mut initialized) = (Vec::new(), true);
        for container in spec.init_containers.iter().flatten() {
            let sidecar = container.restart_policy.is_some();
            let state = self
                .start(pod, container, &sandbox, initialized, !sidecar)
                .await?;
            initialized &= sidecar || matches!(state, State::Terminated { code: 0, .. });
            init_statuses.push(status_of(container, &state));
        }
        let (mut statuses, mut states) = (Vec::new(), Vec::new());
        for container in &spec.containers {
            let state = self
                .start(pod, container, &sandbox, initialized, finishes)
                .await?;
            statuses.push(status_of(container, &state));
            states.push(state);
        }

        let phase = if !initialized {
            if finishes { "Failed" } else { "Pending" }
        } else if (states.iter()).any(|state| matches!(state, State::Running { .. })) {
            "Running"
        } else if states.iter().any(State::has_failed) {
            "Failed"
        } else {
            "Succeeded"
        };
        let mut status = status::pod(phase, host.addresses.first(), &addresses, &statuses);
        status["initContainerStatuses"] = init_statuses.into();
        if !initialized {
            status["conditions"] = status::conditions(false, false);
        }
        self.report(pod, status).await;
        Ok(())
    }

    async fn start(
        &self,
        pod: &Pod,
        container: &Container,
        sandbox: &Sandbox<'_>,
        initialized: bool,
        finishes: bool,
    ) -> anyhow::Result<State> {
        if !initialized {
            let reason = "PodInitializing";
            return Ok(State::Waiting { reason });
        }
        let words = container.command.iter().chain(&container.args).flatten();
        let words: Vec<&str> = words.map(String::as_str).collect();
        let ended = sandbox.host.off.child_token();
        // A container that is not meant to finish just runs, whatever its command.
        let (log, state) = if finishes && Command::parse(&words) != Some(Command::Forever) {
            let outcome = sandbox.execute(&words).await?;
            let (log, code) = (outcome.both(), outcome.code);
            let message = if code == 0 { "" } else { &log }.to_owned();
            ended.cancel();
            (log, State::Terminated { code, message })
        } else {
            let image = container.image.as_deref().unwrap_or_default();
            let log = format!("This container is simulated: the lab does not run {image}.\n");
            (log, State::running())
        };
        let run = Run::new(Output::Text(log.as_bytes().into()), ended);
        self.logs.start(&name_of(pod), &container.name, run);
        Ok(state)
    }

    async fn report(&self, pod: &Pod, status: Value) {
        let patch = json!({"metadata": {"uid": pod.uid()}, "status": status});
        kube_api::patch_status(&self.api(pod), &pod.name_any(), patch).await;
    }

    fn api(&self, pod: &Pod) -> Api<Pod> {
        Api::namespaced(self.site.client.clone(), &name_of(pod).0)
    }
}

fn status_of(container: &Container, state: &State) -> Value {
    let image = container.image.as_deref().unwrap_or_default();
    status::container(&container.name, image, state)
}

fn name_of(pod: &Pod) -> PodName {
    (pod.namespace().unwrap_or_default(), pod.name_any())
}

fn node_of(pod: &Pod) -> Option<&String> {
    pod.spec.as_ref()?.node_name.as_ref()
}

fn is_mirror(pod: &Pod) -> bool {
    pod.annotations().contains_key(MIRROR_ANNOTATION)
}
