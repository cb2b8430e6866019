//! What all the clusters and tests of one run share.

use std::sync::{Arc, OnceLock};

use kubetrial_diagnosis::Signatures;
use kubetrial_report::{Event, PlannedTest, Results, SCHEMA};
use parking_lot::Mutex;
use serde_json::Value;
use tokio_util::task::AbortOnDropHandle;

use super::bus::Bus;
use super::console::Console;
use super::names::Names;
use super::record::RunRecord;
use super::{Options, Plan, Stop};
use crate::artifacts::Folder;
use crate::azure::Arm;
use crate::cluster::Management;
use crate::cluster::flavor::{Flavor, Source};
use crate::error::UsageError;
use crate::secrets::Secrets;
use crate::settings::{Settings, spelled};
use crate::subscription::{Bootstrap, Demands};
use crate::{Error, Result, collect};

pub(crate) struct Session {
    /// The run's id: its time, and a random suffix.
    pub id: String,
    pub started: jiff::Timestamp,
    pub settings: Settings,
    pub secrets: Secrets,
    pub artifacts: Folder,
    pub bus: Bus,
    pub stop: Stop,
    pub signatures: Arc<Signatures>,
    /// Absent only for an existing cluster without Azure credentials.
    pub arm: Option<Arm>,
    pub record: RunRecord,
    /// How many machines of a cluster evidence is collected from.
    pub evidence_machines: usize,
    /// Present if the run provisions.
    demands: Option<Demands>,
    /// How `doctor`'s checks ended.
    checks: Result,
    /// Present if the run must make its own management cluster.
    bootstrap: Option<Bootstrap>,
    management: OnceLock<Management>,
    /// `CLUSTER_NAME`, until it is used. It can name one cluster only.
    given_names: Mutex<Option<Names>>,
    _background: [AbortOnDropHandle<()>; 2],
}

impl Session {
    /// Starts a run. An error means that nothing was created.
    pub async fn open(
        plan: &Plan,
        secrets: Secrets,
        stop: Stop,
        verdicts: bool,
    ) -> Result<Arc<Self>, UsageError> {
        let mut settings = plan.settings.clone();
        let variables = &plan.settings.variables;
        variables.disclose_to(&secrets);
        let started = jiff::Timestamp::now();
        let id = format!(
            "{}-{}",
            started.strftime("%Y%m%d-%H%M%S"),
            crate::random_suffix()
        );
        let Options {
            timeout,
            evidence_machines,
            ..
        } = Options::of(plan)?;
        let provisions = plan
            .batches
            .iter()
            .any(|batch| matches!(batch.flavor.source, Source::Template(_)));
        let mut demands = provisions.then(|| Demands::of(plan)).transpose()?;
        let needs_kind = provisions && variables.get("KUBETRIAL_MANAGEMENT_KUBECONFIG").is_none();
        let has_credentials =
            !plan.batches.is_empty() && variables.get("AZURE_SUBSCRIPTION_ID").is_some();
        let arm = (provisions || has_credentials)
            .then(|| Arm::new(variables, &settings.timeouts, &secrets))
            .transpose()?;
        let bootstrap = needs_kind.then(|| Bootstrap::new(&settings)).transpose()?;
        let record = RunRecord::new(&id, &settings, arm.as_ref(), timeout)?;

        let artifacts = Folder::open(settings.artifacts.as_deref(), &id, secrets.clone())?;
        if provisions {
            record.write(|_| {}).map_err(UsageError::new)?;
        }
        let console = Console::new(
            &plan.args.libtest,
            artifacts.root().to_owned(),
            plan.filtered_out,
        );
        let bus = Bus::new(
            &artifacts,
            &secrets,
            if verdicts {
                console
            } else {
                console.without_verdicts()
            },
        );
        let tests = plan.batches.iter().flat_map(|batch| {
            batch.tests.iter().map(|test| PlannedTest {
                name: test.name.clone(),
                rerun: plan.rerun_command(batch, test),
            })
        });
        let simulated = variables.get("KUBETRIAL_SIMULATED").map(str::to_owned);
        bus.emit(Event::RunStarted {
            schema: SCHEMA,
            run: id.clone(),
            target: settings.target.name.clone(),
            simulated,
            tests: tests.collect(),
        });
        if arm.is_none() && !plan.batches.is_empty() {
            bus.notice("AZURE_SUBSCRIPTION_ID is not set, so the checks in ARM are skipped");
        }
        let background = [
            tokio::spawn(bus.clone().keep_reporting()),
            tokio::spawn(report_stop(bus.clone(), stop.clone(), timeout)),
        ];
        let checks = async {
            let Some((demands, arm)) = demands.as_mut().zip(arm.as_ref()) else {
                return Ok(());
            };
            let checkup = demands.examine(arm, &mut settings, &secrets).await;
            checkup.notices().for_each(|notice| bus.notice(notice));
            checkup.verdict()
        };
        let checks = stop.unless_stopped(checks).await;
        Ok(Arc::new(Self {
            checks,
            evidence_machines,
            demands,
            bootstrap,
            started,
            record,
            given_names: Mutex::new(plan.given_names.clone()),
            signatures: plan.signatures.clone(),
            management: OnceLock::new(),
            _background: background.map(AbortOnDropHandle::new),
            id,
            settings,
            secrets,
            artifacts,
            bus,
            stop,
            arm,
        }))
    }

    /// Connects to the management cluster, which provisioning needs, or first creates one.
    pub async fn connect(&self) -> Result {
        self.checks.clone()?;
        let work = async {
            let Some(demands) = &self.demands else {
                return Ok(());
            };
            let kubeconfig = match &self.bootstrap {
                Some(bootstrap) => bootstrap.create(self, demands.blueprints()).await?,
                None => (self
                    .settings
                    .variables
                    .path("KUBETRIAL_MANAGEMENT_KUBECONFIG"))
                .ok_or_else(|| Error::new("there is no management cluster"))?,
            };
            let management = Management::connect(&kubeconfig, self).await?;
            let management = self.management.get_or_init(|| management);
            if self.bootstrap.is_some() {
                Bootstrap::await_controllers(management, &self.settings).await?;
            }
            (demands.check_management(&management.kube, &kubeconfig, &self.settings)).await
        };
        self.stop.unless_stopped(work).await
    }

    /// Ends the run and writes its reports.
    pub async fn close(&self) -> Results {
        if let Some(management) = self.management.get() {
            collect::attempt(self, &management.folder, "logs", async {
                management.logs.finish().await;
                Ok(())
            })
            .await;
        }
        self.bus.write_reports().await;
        if let Some(bootstrap) = &self.bootstrap {
            bootstrap.remove(self).await;
        }
        self.record.close();
        if let Some(message) = self.artifacts.first_error() {
            self.bus.emit(Event::RunFailed {
                message: message.to_owned(),
            });
        }
        self.bus.emit(Event::RunEnded);
        self.bus.write_reports().await;
        self.bus.results()
    }

    pub fn arm(&self) -> Result<&Arm> {
        self.arm
            .as_ref()
            .ok_or_else(|| Error::new("there are no Azure credentials"))
    }

    pub fn management(&self) -> Result<&Management> {
        self.management
            .get()
            .ok_or_else(|| Error::new("there is no management cluster"))
    }

    pub fn management_controllers(&self) -> Vec<Arc<Value>> {
        self.management
            .get()
            .map(Management::controllers)
            .unwrap_or_default()
    }

    /// The name of a new cluster, and its namespace in the management cluster.
    pub fn name_cluster(&self, flavor: &Flavor) -> (String, String) {
        if matches!(flavor.source, Source::Existing(_)) {
            return (flavor.name.clone(), String::new());
        }
        let given = self.given_names.lock().take();
        let names = given.unwrap_or_else(|| Names::generate(&flavor.name));
        (names.cluster, names.namespace)
    }
}

/// The reports are written first of all, since the run may be killed at any moment after a signal.
async fn report_stop(bus: Bus, stop: Stop, timeout: std::time::Duration) {
    if tokio::time::timeout(timeout, stop.requested())
        .await
        .is_err()
    {
        stop.request(format!("the run timed out after {}", spelled(timeout)));
    }
    bus.emit(Event::RunFailed {
        message: stop.requested().await,
    });
    bus.write_reports().await;
}
