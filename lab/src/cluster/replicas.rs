//! One real process, shown as a static pod on each control-plane machine.
//!
//! The pod on the oldest machine has the process's log and its crashes. The others stand by, as
//! the losers of a leader election do, so that nothing is seen twice.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use k8s_openapi::api::core::v1::Node;
use serde_json::json;
use tokio::sync::{Mutex, Notify};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::control_plane::ApiServer;
use crate::control_plane::controllers::Component;
use crate::kubelet::{Excerpt, Host, MirrorPod, Mirrored, Witness};
use crate::process::Exit;
use crate::tasks::Tasks;

pub const NAMESPACE: &str = "kube-system";

pub struct Replicas {
    component: Component,
    tasks: Tasks,
    has_node: Notify,
    /// Tells the supervisor to start the process again. Absent where there is none.
    restart: Option<Notify>,
    state: Mutex<State>,
}

struct State {
    /// The log of the process's latest life.
    log: PathBuf,
    /// Oldest first.
    replicas: Vec<Replica>,
}

struct Replica {
    host: Arc<Host>,
    pod: MirrorPod,
    excerpt: Arc<Excerpt>,
    /// Ends the streams of those who follow `excerpt`.
    running: Option<DropGuard>,
}

pub fn pod_name(component: &str, host: &Host) -> String {
    format!("{component}-{}", host.name)
}

impl Replicas {
    /// For a process that a [`Supervisor`](crate::kubelet::Supervisor) restarts.
    pub fn supervised(component: Component, log: PathBuf, tasks: &Tasks) -> Arc<Self> {
        Self::new(component, log, Some(Notify::new()), tasks)
    }

    /// For a process that goes on running when its pod is deleted.
    pub fn shown(component: Component, log: PathBuf, tasks: &Tasks) -> Arc<Self> {
        Self::new(component, log, None, tasks)
    }

    fn new(
        component: Component,
        log: PathBuf,
        restart: Option<Notify>,
        tasks: &Tasks,
    ) -> Arc<Self> {
        let replicas = Vec::new();
        Arc::new(Self {
            component,
            tasks: tasks.clone(),
            has_node: Notify::new(),
            restart,
            state: Mutex::new(State { log, replicas }),
        })
    }

    pub async fn add(self: &Arc<Self>, server: &ApiServer, host: &Arc<Host>) -> anyhow::Result<()> {
        let Component {
            name,
            image,
            program,
        } = &self.component;
        let pod = Mirrored {
            namespace: NAMESPACE,
            name: pod_name(name, host),
            labels: json!({"component": name, "tier": "control-plane"}),
            container: name,
            image: image.clone(),
            command: [name.to_string()]
                .into_iter()
                .chain(program.args.clone())
                .collect(),
        };
        let mut state = self.state.lock().await;
        let excerpt = match state.replicas.first() {
            None => whole(&state.log),
            Some(oldest) => Excerpt::after(format!(
                "The lab runs one {name} for all control-plane machines. Its log is in pod {}, \
                 and moves on when that machine goes.\n",
                pod_name(name, &oldest.host)
            )),
        };
        let mut replica = Replica {
            host: host.clone(),
            pod: MirrorPod::create(server, host, pod).await?,
            excerpt,
            running: None,
        };
        replica.start(&self.tasks.stop).await;
        state.replicas.push(replica);
        let (replicas, host) = (self.clone(), host.clone());
        self.tasks.spawn("the kubelet", async move {
            let replacing = async { while replicas.replace_once_deleted(&host).await.is_some() {} };
            host.off.run_until_cancelled(replacing).await;
            Ok(())
        });
        Ok(())
    }

    /// `None` if the pod on `host` is gone for good.
    async fn replace_once_deleted(&self, host: &Arc<Host>) -> Option<()> {
        let state = self.state.lock().await;
        let deleted = state.replicas[state.index_of(host)?].pod.deleted();
        drop(state);
        deleted.await;
        let mut state = self.state.lock().await;
        let index = state.index_of(host)?;
        let replica = &mut state.replicas[index];
        replica.pod.replace().await.then_some(())?;
        match &self.restart {
            Some(restart) if index == 0 => restart.notify_one(),
            _ => replica.start(&self.tasks.stop).await,
        }
        Some(())
    }

    /// Makes the pod on `host` go when its Node goes.
    pub async fn tie_to(&self, host: &Arc<Host>, node: &Node) {
        let mut state = self.state.lock().await;
        if let Some(index) = state.index_of(host) {
            state.replicas[index].pod.tie_to(node).await;
            self.has_node.notify_one();
        }
    }

    pub async fn remove(&self, host: &Arc<Host>) {
        let mut state = self.state.lock().await;
        let Some(index) = state.index_of(host) else {
            return;
        };
        let gone = state.replicas.remove(index);
        if let (0, Some(heir)) = (index, state.replicas.first()) {
            heir.excerpt.begin(&state.log, gone.excerpt.end());
        }
    }
}

impl Witness for Arc<Replicas> {
    async fn starts(&mut self, log: &Path, _: CancellationToken) {
        let mut state = self.state.lock().await;
        if state.log == log {
            // An early crash needs a pod to show it, and that pod's log needs a Node.
            drop(state);
            return self.has_node.notified().await;
        }
        state.log = log.to_owned();
        if let Some(oldest) = state.replicas.first_mut() {
            oldest.excerpt = whole(log);
            oldest.start(&self.tasks.stop).await;
        }
    }

    async fn dies(&mut self, exit: Exit, backs_off: bool) {
        if let Some(oldest) = self.state.lock().await.replicas.first_mut() {
            oldest.running = None;
            oldest.pod.dies(exit, backs_off).await;
        }
    }

    async fn is_replaced(&mut self) {
        match &self.restart {
            Some(restart) => restart.notified().await,
            None => std::future::pending().await,
        }
    }
}

impl State {
    fn index_of(&self, host: &Arc<Host>) -> Option<usize> {
        (self.replicas.iter()).position(|replica| Arc::ptr_eq(&replica.host, host))
    }
}

impl Replica {
    async fn start(&mut self, stopped: &CancellationToken) {
        let ended = stopped.child_token();
        self.running = Some(ended.clone().drop_guard());
        self.pod.started_with(self.excerpt.clone(), ended).await;
    }
}

fn whole(log: &Path) -> Arc<Excerpt> {
    let excerpt = Excerpt::after(String::new());
    excerpt.begin(log, 0);
    excerpt
}
