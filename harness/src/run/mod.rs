//! A run: planned, scheduled, reported.

pub(crate) mod attempt;
mod bus;
mod console;
mod flavors;
pub(crate) mod known;
pub(crate) mod names;
mod options;
pub(crate) mod plan;
pub(crate) mod record;
mod schedule;
mod session;
mod stop;

use futures::future::join_all;
use kubetrial_report::{Event, Results};
use tokio::sync::Semaphore;

pub(crate) use flavors::with_placeholders;
pub(crate) use options::Options;
pub use plan::Plan;
use schedule::Scheduler;
pub(crate) use session::Session;
pub use stop::Stop;

use crate::cluster::Holding;
use crate::error::{Kind, UsageError};
use crate::secrets::Secrets;

impl Plan {
    /// Runs the tests, printing their `verdicts` or only progress. An error means that nothing was created.
    pub async fn run(
        self,
        secrets: Secrets,
        stop: Stop,
        verdicts: bool,
    ) -> Result<Results, UsageError> {
        let Options {
            retries, threads, ..
        } = Options::of(&self)?;
        let session = Session::open(&self, secrets, stop, verdicts).await?;
        let scheduler = Scheduler {
            session: session.clone(),
            known: self.known.clone(),
            strict: self.args.strict,
            retries,
            clusters: Semaphore::new(self.settings.max_clusters),
            tests: Semaphore::new(threads.unwrap_or(usize::MAX).min(Semaphore::MAX_PERMITS)),
        };
        let provisions = self.batches.iter().any(|batch| batch.topology.is_some());
        match if provisions {
            session.connect().await
        } else {
            Ok(())
        } {
            Ok(()) => drop(join_all(self.batches.iter().map(|batch| scheduler.run(batch))).await),
            Err(error) => {
                if error.kind() != Kind::Interrupted {
                    session.bus.emit(Event::RunFailed {
                        message: error.to_string(),
                    });
                }
                self.batches
                    .iter()
                    .for_each(|batch| scheduler.block(&batch.tests, &error.to_string(), &[]));
            }
        }
        Ok(session.close().await)
    }

    /// Provisions the clusters and leaves them standing. Returns each one's flavor and kubeconfig,
    /// or nothing if one did not come up.
    pub async fn provision(
        self,
        secrets: Secrets,
        stop: Stop,
    ) -> Result<Option<Vec<(String, String)>>, UsageError> {
        if self.batches.is_empty() {
            return Ok(Some(Vec::new()));
        }
        let session = Session::open(&self, secrets, stop, false).await?;
        if let Err(error) = session.connect().await {
            session.close().await;
            return Err(UsageError::new(error));
        }
        let provisioning = self.batches.iter().map(async |batch| {
            let cluster = Holding::provision(&session, &batch.flavor).await.1.ok()?;
            Some((
                batch.flavor.name.clone(),
                cluster.objects.as_ref()?.kubeconfig()?,
            ))
        });
        let clusters = join_all(provisioning).await;
        session.close().await;
        Ok(clusters.into_iter().collect())
    }
}
