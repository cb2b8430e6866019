//! The hypervisor: a machine boots because it exists in ARM, and stops when it is deleted there.

mod console;
mod custom_data;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use kubetrial_arm_emulator::Machine;
use tokio::sync::watch;
use tokio_util::sync::{CancellationToken, DropGuard};

pub use self::custom_data::{Bootstrap, ClusterConfiguration, Registration};
use crate::Fault;
use crate::cluster::{Cluster, Member};
use crate::context::Context;
use crate::proxy::Tunnels;
use crate::tasks::Tasks;

/// How long an instance that was added to a scale set is in ARM but not in Kubernetes. The
/// provider has had bugs in just that gap.
const SCALE_OUT_DELAY: Duration = Duration::from_secs(2);
/// Listing machines takes time in proportion to their number, so changes are taken in batches.
const BATCH_PER_MACHINE: Duration = Duration::from_micros(500);

pub struct Hypervisor {
    lab: Context,
    tunnels: Tunnels,
    tasks: Tasks,
    /// By the endpoint of their API server.
    clusters: watch::Sender<HashMap<String, Arc<Cluster>>>,
}

impl Hypervisor {
    pub fn start(lab: Context, tunnels: Tunnels, tasks: &Tasks) {
        let hypervisor = Arc::new(Self {
            lab,
            tunnels,
            tasks: tasks.clone(),
            clusters: Default::default(),
        });
        tasks.spawn("the hypervisor", hypervisor.follow_arm());
    }

    async fn follow_arm(self: Arc<Self>) -> anyhow::Result<()> {
        let mut changes = self.lab.emulator.changes();
        let mut powered: HashMap<String, DropGuard> = HashMap::new();
        loop {
            let mut before = std::mem::take(&mut powered);
            for machine in self.lab.emulator.machines() {
                let id = machine.vm_id.clone();
                let power = before.remove(&id).unwrap_or_else(|| self.power_on(machine));
                powered.insert(id, power);
            }
            drop(before);
            tokio::time::sleep(BATCH_PER_MACHINE * powered.len().try_into()?).await;
            changes.changed().await?;
        }
    }

    /// Dropping the result switches the machine off.
    fn power_on(self: &Arc<Self>, machine: Machine) -> DropGuard {
        let off = CancellationToken::new();
        let name = format!("machine {}", machine.computer_name);
        self.tasks
            .spawn(name, self.clone().run(machine, off.clone()));
        off.drop_guard()
    }

    async fn run(self: Arc<Self>, machine: Machine, off: CancellationToken) -> anyhow::Result<()> {
        let delay = tokio::time::sleep(SCALE_OUT_DELAY);
        if machine.scaled_out && off.run_until_cancelled(delay).await.is_none() {
            return Ok(());
        }
        let bootstrap = Bootstrap::parse(&machine.custom_data);
        let console = console::boot(&machine, bootstrap.as_ref().ok());
        let mut bootstrap = match bootstrap {
            Ok(bootstrap) => bootstrap,
            Err(error) => {
                self.report(&machine, &console, Err(format!("{error:#}")));
                return Ok(());
            }
        };
        if self.lab.faults.contains(&Fault::BootstrapFailure)
            && !bootstrap.registration.control_plane
        {
            self.report(&machine, &console, Err(console::PREFLIGHT_FAILURE.into()));
            return Ok(());
        }
        let member = Member::new(
            machine,
            bootstrap.registration,
            console::finished(&console, &Ok(())),
            off.clone(),
        );
        match &mut bootstrap.cluster {
            Some(config) => {
                let life = self.lead(&bootstrap.endpoint, config, member, &console);
                off.run_until_cancelled(life).await.unwrap_or(Ok(()))
            }
            None => {
                if let Some(cluster) = self.wait_for(&bootstrap.endpoint, &off).await {
                    self.join(&cluster, member, &console).await;
                }
                Ok(())
            }
        }
    }

    /// The life of the machine that runs `kubeadm init`. Dropping it ends the control plane.
    async fn lead(
        &self,
        endpoint: &str,
        config: &mut ClusterConfiguration,
        member: Member,
        console: &str,
    ) -> anyhow::Result<()> {
        let tasks = self.tasks.child();
        let _stop = tasks.stop.clone().drop_guard();
        let cluster = Cluster::start(&self.lab, endpoint, config, &member, tasks).await?;
        let _listed = Listing::new(self, endpoint, &cluster);
        self.join(&cluster, member, console).await;
        std::future::pending().await
    }

    /// As `kubeadm join` waits for an API server.
    async fn wait_for(&self, endpoint: &str, off: &CancellationToken) -> Option<Arc<Cluster>> {
        let mut clusters = self.clusters.subscribe();
        let listed = clusters.wait_for(|clusters| clusters.contains_key(endpoint));
        let clusters = off.run_until_cancelled(listed).await?.ok()?;
        clusters.get(endpoint).cloned()
    }

    /// Registers the machine's Node, and keeps it alive until the machine or the cluster stops.
    async fn join(&self, cluster: &Arc<Cluster>, member: Member, console: &str) {
        let life = async {
            if self.lab.faults.contains(&Fault::NodeWithoutVm) {
                cluster.add_node_without_vm(&member).await;
            }
            let registered = cluster.register(&member).await;
            let outcome =
                registered.map_err(|error| format!("cannot register the node: {error:#}"));
            let joined = outcome.is_ok();
            self.report(&member.machine, console, outcome);
            if joined {
                cluster.keep_alive(&member).await;
            }
        };
        cluster.stopped().run_until_cancelled(life).await;
    }

    fn report(&self, machine: &Machine, boot: &str, outcome: Result<(), String>) {
        let console = console::finished(boot, &outcome);
        self.lab
            .emulator
            .report_boot(&machine.id, &console, outcome);
    }
}

/// While this lives, machines can join the cluster and the proxy reaches it.
struct Listing<'a> {
    hypervisor: &'a Hypervisor,
    cluster: &'a Arc<Cluster>,
}

impl<'a> Listing<'a> {
    fn new(hypervisor: &'a Hypervisor, endpoint: &str, cluster: &'a Arc<Cluster>) -> Self {
        hypervisor.tunnels.open(endpoint, cluster.address);
        hypervisor.clusters.send_modify(|clusters| {
            clusters.insert(endpoint.to_owned(), cluster.clone());
        });
        Self {
            hypervisor,
            cluster,
        }
    }
}

impl Drop for Listing<'_> {
    fn drop(&mut self) {
        self.hypervisor.tunnels.close(self.cluster.address);
        self.hypervisor.clusters.send_modify(|clusters| {
            clusters.retain(|_, listed| !Arc::ptr_eq(listed, self.cluster));
        });
    }
}
