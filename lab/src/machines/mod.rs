//! The hypervisor: a machine boots because it exists in ARM, and follows its power state there.

mod console;
mod custom_data;
mod image;
mod waiting_room;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use kubetrial_arm_emulator::{Machine, PowerState};
use tokio::sync::watch;
use tokio_util::sync::{CancellationToken, DropGuard};

use self::console::Console;
pub use self::custom_data::{Bootstrap, ClusterConfiguration, Registration};
pub use self::image::kubernetes_in;
use self::waiting_room::WaitingRoom;
use crate::Fault;
use crate::cluster::{Cluster, Member, Power};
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

/// The hypervisor's hold on a machine. Dropping it ends the machine for good.
struct Switch {
    running: watch::Sender<bool>,
    _exists: DropGuard,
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
        let mut powered: HashMap<String, Switch> = HashMap::new();
        loop {
            let mut before = std::mem::take(&mut powered);
            for machine in self.lab.emulator.machines() {
                let (id, runs) = (machine.vm_id.clone(), machine.power == PowerState::Running);
                let switch = before.remove(&id).unwrap_or_else(|| self.power_on(machine));
                (switch.running).send_if_modified(|ran| std::mem::replace(ran, runs) != runs);
                powered.insert(id, switch);
            }
            drop(before);
            tokio::time::sleep(BATCH_PER_MACHINE * powered.len().try_into()?).await;
            changes.changed().await?;
        }
    }

    fn power_on(self: &Arc<Self>, machine: Machine) -> Switch {
        let (off, running) = (CancellationToken::new(), watch::Sender::new(true));
        let name = format!("machine {}", machine.computer_name);
        let life = self.clone().run(machine, running.subscribe(), off.clone());
        self.tasks.spawn(name, life);
        Switch {
            running,
            _exists: off.drop_guard(),
        }
    }

    async fn run(
        self: Arc<Self>,
        machine: Machine,
        running: watch::Receiver<bool>,
        off: CancellationToken,
    ) -> anyhow::Result<()> {
        let delay = tokio::time::sleep(SCALE_OUT_DELAY);
        if machine.scaled_out && off.run_until_cancelled(delay).await.is_none() {
            return Ok(());
        }
        let bootstrap = Bootstrap::parse(&machine.custom_data);
        let console = Console::new(&machine, bootstrap.as_ref().ok());
        let mut bootstrap = match bootstrap {
            Ok(bootstrap) => bootstrap,
            Err(error) => {
                self.report(
                    &machine,
                    &console,
                    Err(format!("The lab cannot boot this machine: {error:#}")),
                );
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
            console.text(&Ok(())),
            running,
            off.clone(),
        );
        let endpoint = &bootstrap.endpoint;
        let found = match &mut bootstrap.cluster {
            Some(config) => {
                let started = off.run_until_cancelled(self.init(endpoint, config)).await;
                (started.transpose()?).map(|(cluster, power)| (cluster, Some(power)))
            }
            None => self.wait_for(endpoint, &off).await.map(|cluster| {
                let power = cluster
                    .power()
                    .filter(|_| member.registration.control_plane);
                (cluster, power)
            }),
        };
        if let Some((cluster, power)) = found {
            let hold_power = async {
                off.cancelled().await;
                drop(power);
            };
            let life = futures::future::join(hold_power, self.join(&cluster, member, &console));
            cluster.stopped().run_until_cancelled(life).await;
        }
        Ok(())
    }

    /// `kubeadm init`. Until its control plane stops, machines can join the cluster and the proxy
    /// reaches it.
    async fn init(
        self: &Arc<Self>,
        endpoint: &str,
        config: &mut ClusterConfiguration,
    ) -> anyhow::Result<(Arc<Cluster>, Power)> {
        let waiting_room = WaitingRoom::open(endpoint, &self.tunnels).await?;
        let (cluster, power) = Cluster::start(&self.lab, endpoint, config, &self.tasks).await?;
        self.tunnels.open(endpoint, cluster.address);
        self.clusters.send_modify(|clusters| {
            clusters.insert(endpoint.to_owned(), cluster.clone());
        });
        let (hypervisor, listed) = (self.clone(), cluster.clone());
        self.tasks.spawn("the hypervisor", async move {
            let admit = waiting_room.admit(listed.address);
            let admitted = listed.stopped().run_until_cancelled(admit).await;
            hypervisor.tunnels.close(listed.address);
            hypervisor.clusters.send_modify(|clusters| {
                clusters.retain(|_, other| !Arc::ptr_eq(other, &listed));
            });
            admitted.unwrap_or(Ok(()))
        });
        Ok((cluster, power))
    }

    /// As `kubeadm join` waits for an API server.
    async fn wait_for(&self, endpoint: &str, off: &CancellationToken) -> Option<Arc<Cluster>> {
        let mut clusters = self.clusters.subscribe();
        let listed = clusters.wait_for(|clusters| clusters.contains_key(endpoint));
        let clusters = off.run_until_cancelled(listed).await?.ok()?;
        clusters.get(endpoint).cloned()
    }

    /// Registers the machine's Node, and keeps it alive until the machine stops.
    async fn join(&self, cluster: &Arc<Cluster>, member: Member, console: &Console) {
        if self.lab.faults.contains(&Fault::NodeWithoutVm) {
            cluster.add_node_without_vm(&member).await;
        }
        let registered = cluster.register(&member).await;
        let outcome =
            registered.map_err(|error| format!("The lab cannot register this node: {error:#}"));
        let joined = outcome.is_ok();
        self.report(&member.machine, console, outcome);
        if joined {
            cluster.keep_alive(&member).await;
        } else {
            cluster.shut_down(&member).await;
        }
    }

    fn report(&self, machine: &Machine, console: &Console, outcome: Result<(), String>) {
        let console = console.text(&outcome);
        self.lab
            .emulator
            .report_boot(&machine.id, &console, outcome);
    }
}
