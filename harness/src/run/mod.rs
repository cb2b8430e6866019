//! A run: planned, scheduled, reported.

pub mod attempt;
mod clusters;
mod flavors;
pub mod known;
mod limits;
mod perturb;
pub mod plan;
mod rerun;
mod schedule;
mod verdict;

use std::sync::Arc;

use futures::future::join_all;
use kubetrial_report::{PlannedTest, Status};
use tokio::sync::Semaphore;

use clusters::Provisioned;
pub use flavors::with_placeholders;
use plan::Batch;
pub use plan::Plan;
use schedule::Scheduler;

use crate::azure::Arm;
use crate::context::{Opening, RunContext, Stop};
use crate::error::UsageError;
use crate::provision::{HeldCluster, Provisioner};
use crate::secrets::Secrets;

impl Plan {
    /// Starts the run, whose console prints its `verdicts` or only progress. An error means that nothing was created.
    pub fn open(
        &self,
        secrets: Secrets,
        stop: Stop,
        verdicts: bool,
    ) -> Result<RunContext, UsageError> {
        let (settings, provisions) = (self.settings.clone(), self.provisions());
        let has_clusters = !self.batches.is_empty();
        let has_credentials = settings.variables.get("AZURE_SUBSCRIPTION_ID").is_some();
        let arm = (provisions || has_clusters && has_credentials)
            .then(|| Arm::new(&settings.variables, &settings.timeouts, &secrets))
            .transpose()?;
        let tests = self.batches.iter().flat_map(|batch| {
            batch.tests.iter().map(|test| PlannedTest {
                name: test.name.clone(),
                rerun: self.rerun_command(batch, test),
            })
        });
        let opening = Opening {
            signatures: self.signatures.clone(),
            timeout: self.timeout(),
            tests: tests.collect(),
            filtered_out: self.filtered_out,
            libtest: &self.args.libtest,
            settings,
            arm,
            provisions,
            verdicts,
        };
        let context = RunContext::open(opening, secrets, stop)?;
        if context.arm.is_none() && has_clusters {
            let notice = "AZURE_SUBSCRIPTION_ID is not set, so the checks in ARM are skipped";
            context.bus.notice(notice);
        }
        Ok(context)
    }

    /// Runs the tests.
    pub async fn run(&self, provisioner: &Arc<Provisioner>) {
        let threads = self.threads().unwrap_or(usize::MAX);
        let readiness = provisioner.report_readiness();
        let is_stand_in = match provisioner.management() {
            Ok(management) if readiness.is_ok() => management.is_stand_in().await,
            _ => false,
        };
        let scheduler = Scheduler {
            context: &provisioner.context,
            clusters: Provisioned {
                provisioner,
                is_stand_in,
            },
            known: &self.known,
            strict: self.args.strict,
            retries: self.retries(),
            cluster_slots: Semaphore::new(self.settings.max_clusters),
            test_slots: Semaphore::new(threads.min(Semaphore::MAX_PERMITS)),
        };
        match readiness {
            Ok(()) => {
                let runs = self
                    .batches
                    .iter()
                    .map(|batch| self.run_batch(&scheduler, batch));
                join_all(runs).await;
            }
            Err(error) => (self.batches.iter())
                .for_each(|batch| scheduler.block(&batch.tests, &error.to_string(), &[])),
        }
    }

    async fn run_batch(&self, scheduler: &Scheduler<'_, Provisioned<'_>>, batch: &Batch) {
        let Some(kind) = self.args.perturb else {
            return scheduler.run(batch).await;
        };
        let (mut batch, originals) = perturb::observing(batch);
        scheduler.run(&batch).await;
        batch.tests.clear();
        let bus = &scheduler.context.bus;
        for original in originals {
            let status = bus
                .results()
                .test(&original.test().name)
                .map(|it| it.status);
            if status != Some(Status::Passed) {
                continue;
            }
            for test in original.perturbed(kind) {
                bus.add_test(PlannedTest {
                    name: test.name.clone(),
                    rerun: self.rerun_command(&batch, original.test()),
                });
                batch.tests.push(test);
            }
        }
        scheduler.run(&batch).await;
    }

    /// Provisions the clusters and leaves them standing. Returns each one's flavor and kubeconfig,
    /// or nothing if one did not come up.
    pub async fn provision(
        &self,
        provisioner: &Arc<Provisioner>,
    ) -> Result<Option<Vec<(String, String)>>, UsageError> {
        provisioner.readiness().map_err(UsageError::new)?;
        let provisioning = self.batches.iter().map(async |batch| {
            let cluster = HeldCluster::provision(provisioner, &batch.flavor)
                .await
                .1
                .ok()?;
            Some((
                batch.flavor.name.clone(),
                cluster.objects.as_ref()?.kubeconfig()?,
            ))
        });
        Ok(join_all(provisioning).await.into_iter().collect())
    }
}
