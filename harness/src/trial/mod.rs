//! What a spec works with. Deadlines, retries, evidence and cleanup are taken care of here.

mod backend;
mod balancing;
mod cleanup;
mod client_pod;
mod conduct;
mod crashes;
mod faults;
pub mod internals;
mod invariants;
mod leftovers;
mod nodes;
mod objects;
mod origin;
mod outage;
mod perturbation;
mod power;
mod provider;
mod reach;
mod refusal;
mod remnants;
mod replacement;
mod replay;
mod request;
mod resources;
mod service;
mod subnet_rules;
mod verdicts;
mod wiring;
mod writes;

use std::collections::BTreeMap;
use std::fmt::Display;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use kubetrial_model::check::baseline::Baseline;
use kubetrial_model::check::footprint::Footprint;
use kubetrial_model::check::ownership::Owner;
use kubetrial_model::known_failure::KnownFailure;
use kubetrial_model::provider_config::ProviderConfig;
use kubetrial_model::steering::Wish;
use kubetrial_model::topology::Topology;
use kubetrial_model::{ArmState, Family};
use kubetrial_report::Event;
use parking_lot::Mutex;
use tokio::time::Instant;

pub use backend::Backend;
use cleanup::Undo;
pub use faults::{ArmFault, InjectedFault};
use leftovers::ServiceRecord;
pub(crate) use perturbation::Unperturbed;
pub use service::{Exposure, Port, Service};

use crate::azure::Arm;
use crate::cluster::workload::Workload;
use crate::cluster::{Cluster, Feature};
use crate::context::RunContext;
use crate::kubernetes::Occurrence;
use crate::need::NeedName;
use crate::settings::{Timeouts, Wait, spelled};
use crate::wait::{Subject, Waiting};
use crate::{Error, Result};

/// One attempt of one spec on one cluster, in a namespace of its own.
///
/// Whatever it creates is deleted when the spec ends, however that ends. Clones are the same trial.
#[derive(Clone)]
pub struct Trial(Arc<Inner>);

struct Inner {
    context: Arc<RunContext>,
    cluster: Arc<Cluster>,
    test: String,
    liberties: Liberties,
    started: jiff::Timestamp,
    namespace: String,
    namespace_created: tokio::sync::OnceCell<()>,
    client: tokio::sync::Mutex<client_pod::Client>,
    timeouts: Timeouts,
    arm: Option<Arm>,
    ledger: Mutex<Ledger>,
}

/// What the spec's needs and the known failures allow a trial.
pub(crate) struct Liberties {
    pub may_disrupt: bool,
    pub controls_provider: bool,
    /// Whether no other test is on the cluster meanwhile.
    pub is_alone: bool,
    /// The known failures that may happen in any spec, and do not fail this one.
    pub tolerated: Vec<KnownFailure<NeedName>>,
}

/// What the trial has done to the cluster.
#[derive(Default)]
struct Ledger {
    /// By name, until their deletion is confirmed.
    services: BTreeMap<String, ServiceRecord>,
    deleted_services: Vec<Owner>,
    /// Oldest first.
    undo: Vec<Undo>,
    /// The ARM resources that it made as a user would.
    resources: Baseline,
    skipped_checks: Vec<String>,
    /// How it has the provider run.
    wish: Wish,
    /// The settings that it has had before those.
    earlier_configs: Vec<ProviderConfig>,
    /// The names of the faults that are set.
    faults: Vec<String>,
    /// Where its calls begin in the lab's record.
    first_call: i64,
    /// Where the calls of the build under test begin, if an earlier build ran first.
    upgraded_at: Option<i64>,
    /// Whether it has changed or deleted in ARM what it had not made.
    has_meddled: bool,
    /// Whether it has given the provider input that ARM may refuse.
    expects_refusal: bool,
    /// Under `--perturb`, those of the Services that it has deleted.
    footprints: Option<Vec<Footprint>>,
}

impl Trial {
    pub(crate) fn new(
        context: &Arc<RunContext>,
        cluster: &Arc<Cluster>,
        test: &str,
        spec: &str,
        liberties: Liberties,
    ) -> Self {
        Self(Arc::new(Inner {
            context: context.clone(),
            cluster: cluster.clone(),
            test: test.to_owned(),
            liberties,
            started: jiff::Timestamp::now(),
            namespace: format!("kubetrial-{}", crate::random_suffix()),
            namespace_created: Default::default(),
            client: Default::default(),
            timeouts: context.settings.timeouts_of(spec),
            arm: context.arm.as_ref().map(|arm| arm.for_test(test)),
            ledger: Mutex::default(),
        }))
    }

    /// Its namespace. The name also suits anything else that must not collide with other tests.
    pub fn namespace(&self) -> &str {
        &self.0.namespace
    }

    /// The cluster's shape, with the replicas that each pool should have now.
    pub fn topology(&self) -> Topology {
        self.0.cluster.topology.lock().clone()
    }

    /// The family of a plain Service: IPv4, unless the cluster has only IPv6.
    pub fn family(&self) -> Family {
        self.0
            .cluster
            .topology
            .lock()
            .families
            .iter()
            .copied()
            .min()
            .unwrap_or(Family::V4)
    }

    /// Whether the cloud provider has `feature`.
    pub fn provider_has(&self, feature: Feature) -> bool {
        self.0.cluster.provider.has(feature)
    }

    /// Names what the spec does next, for the reports. The methods here name their own steps.
    pub fn step(&self, text: impl Display) {
        self.0.context.bus.emit(Event::Step {
            test: self.0.test.clone(),
            text: text.to_string(),
        });
    }

    /// The cluster's ARM resources as they are now. Without Azure credentials, the spec is skipped.
    pub async fn arm(&self) -> Result<Arc<ArmState>> {
        let (arm, group) = self.azure()?;
        group.read(arm, Instant::now()).await
    }

    /// Creates or changes a Service, and expects it to be wired in ARM and to answer. Returns its addresses.
    pub async fn serve(&self, service: &Service) -> Result<Vec<IpAddr>> {
        let addresses = self.apply_service(service).await?;
        self.expect_reachable(service).await?;
        Ok(addresses)
    }

    /// Waits for `what`: repeats `look` until it succeeds, within the `state` timeout.
    /// Its last error is reported as what was last seen.
    pub async fn eventually<T, F: Future<Output = Result<T>>>(
        &self,
        what: &str,
        look: impl FnMut() -> F,
    ) -> Result<T> {
        let limit = self.0.timeouts.of(Wait::State);
        self.eventually_within(what, limit, look).await
    }

    /// Like [`Trial::eventually`], within `limit`.
    pub async fn eventually_within<T, F: Future<Output = Result<T>>>(
        &self,
        what: &str,
        limit: Duration,
        look: impl FnMut() -> F,
    ) -> Result<T> {
        self.step(format!("wait for {what}"));
        let timeouts = self.0.timeouts.with([(Wait::State, limit)]);
        Waiting::new(&timeouts, Wait::State, what)
            .needing(&self.workload().kube.contact)
            .about(self.services_since(Instant::now()))
            .until(look)
            .await
    }

    /// Expects `what`: `look` must keep succeeding for `period`, or else for the `quiet` timeout.
    pub async fn throughout<F: Future<Output = Result>>(
        &self,
        what: &str,
        period: Option<Duration>,
        mut look: impl FnMut() -> F,
    ) -> Result {
        let (began, period) = (
            Instant::now(),
            period.unwrap_or(self.0.timeouts.of(Wait::Quiet)),
        );
        self.step(format!("expect {what} throughout {}", spelled(period)));
        loop {
            let last = began.elapsed() >= period;
            if let Err(mut error) = look().await {
                (error.0.expected, error.0.last_seen) =
                    (Some(what.to_owned()), Some(error.to_string()));
                return Err(error.context(format!(
                    "expected {what}, but after {}",
                    spelled(began.elapsed())
                )));
            }
            if last {
                return Ok(());
            }
            tokio::time::sleep(
                self.0
                    .timeouts
                    .of(Wait::Poll)
                    .min(period.saturating_sub(began.elapsed())),
            )
            .await;
        }
    }

    /// Lets `period` pass, for a timer of the provider's whose turn shows nowhere.
    pub async fn pause(&self, period: Duration) {
        self.step(format!("pause for {}", spelled(period)));
        tokio::time::sleep(period).await;
    }

    pub(crate) fn arm_reads(&self) -> u64 {
        self.0.arm.as_ref().map_or(0, Arm::reads)
    }

    /// Fails unless the spec may do `what`, which other tests and the cluster's owner would feel.
    fn need_disruption(&self, what: impl Display) -> Result {
        if self.0.liberties.may_disrupt {
            return Ok(());
        }
        Err(Error::for_good(format!(
            "to {what} disturbs the cluster, so the spec must state Need::Disruption (in YAML, `needs: [disruption]`)"
        )))
    }

    fn workload(&self) -> &Workload {
        &self.0.cluster.workload
    }

    fn azure(&self) -> Result<(&Arm, &crate::azure::GroupView)> {
        self.0
            .arm
            .as_ref()
            .zip(self.0.cluster.group.as_ref())
            .ok_or_else(|| Error::skip("needs Azure credentials"))
    }

    /// Whether ARM can be asked. If not, the report says that `check` was left out.
    fn can_check_in_arm(&self, check: &str) -> bool {
        self.azure()
            .inspect_err(|_| {
                self.skip_check(format!("{check} in ARM: there are no Azure credentials"))
            })
            .is_ok()
    }

    fn skip_check(&self, text: String) {
        let mut ledger = self.0.ledger.lock();
        if !ledger.skipped_checks.contains(&text) {
            ledger.skipped_checks.push(text.clone());
            self.0.context.bus.emit(Event::CheckSkipped {
                test: self.0.test.clone(),
                text,
            });
        }
    }

    fn waiting(&self, wait: Wait, what: impl Into<String>) -> Waiting<'_> {
        Waiting::new(&self.0.timeouts, wait, what).needing(&self.workload().kube.contact)
    }

    fn subject<'a>(
        &'a self,
        since: Instant,
        concerns: impl Fn(&Occurrence) -> bool + Send + Sync + 'a,
    ) -> Subject<'a> {
        Subject {
            log: &self.workload().events,
            namespace: self.namespace(),
            concerns: Box::new(concerns),
            since,
        }
    }

    fn services_since(&self, since: Instant) -> Subject<'_> {
        self.subject(since, |event| event.kind == "Service")
    }
}
