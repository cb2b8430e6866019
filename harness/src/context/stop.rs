//! Ends a run early, yet leaves it the time to clean up.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::error::ErrorKind;
use crate::{Error, Result};

/// Prow kills a job 15 s after its signal. These leave time to start deleting before that.
const TIME_FOR_TEST_CLEANUP: Duration = Duration::from_secs(3);
const TIME_FOR_EVIDENCE: Duration = Duration::from_secs(7);

/// The request to stop a run. Clones are the same request, and only its first cause counts.
#[derive(Clone, Default)]
pub struct Stop {
    token: CancellationToken,
    cause: Arc<OnceLock<Cause>>,
}

struct Cause {
    reason: String,
    at: Instant,
    target_lost: bool,
}

impl Stop {
    /// A request that SIGINT, SIGTERM and SIGHUP make. Further signals change nothing, since Prow
    /// sends two in a row.
    pub fn on_signals() -> std::io::Result<Self> {
        let stop = Self::default();
        #[cfg(unix)]
        {
            use tokio::signal::unix::{SignalKind, signal};
            for (kind, name) in [
                (SignalKind::interrupt(), "SIGINT"),
                (SignalKind::terminate(), "SIGTERM"),
                (SignalKind::hangup(), "SIGHUP"),
            ] {
                let (mut signals, stop) = (signal(kind)?, stop.clone());
                tokio::spawn(async move {
                    signals
                        .recv()
                        .await
                        .map(|()| stop.request(format!("interrupted by {name}")))
                });
            }
        }
        #[cfg(windows)]
        {
            let (mut signals, stop) = (tokio::signal::windows::ctrl_c()?, stop.clone());
            tokio::spawn(async move {
                signals
                    .recv()
                    .await
                    .map(|()| stop.request("interrupted by Ctrl-C"))
            });
        }
        Ok(stop)
    }

    /// Stops the tests; evidence is still collected and the clusters deleted.
    pub fn request(&self, reason: impl Into<String>) {
        self.begin(reason.into(), false);
    }

    /// Stops everything, because the endpoints of the run are gone and the clusters with them.
    pub fn abandon(&self, reason: impl Into<String>) {
        self.begin(reason.into(), true);
    }

    /// A request that also follows this one, but that can be made alone.
    #[must_use]
    pub fn child(&self) -> Self {
        let (child, parent) = (Self::default(), self.clone());
        let follower = child.clone();
        tokio::spawn(
            async move { follower.begin(parent.requested().await, parent.target_is_lost()) },
        );
        child
    }

    /// Why the run is stopping, if it is.
    pub fn reason(&self) -> Option<&str> {
        self.cause.get().map(|cause| cause.reason.as_str())
    }

    /// Resolves with the reason.
    pub async fn requested(&self) -> String {
        self.token.cancelled().await;
        self.reason().unwrap_or_default().to_owned()
    }

    fn begin(&self, reason: String, target_lost: bool) {
        self.cause.get_or_init(|| Cause {
            reason,
            at: Instant::now(),
            target_lost,
        });
        self.token.cancel();
    }

    /// Whether it was [abandoned](Self::abandon).
    pub fn target_is_lost(&self) -> bool {
        self.cause.get().is_some_and(|cause| cause.target_lost)
    }

    pub async fn unless_stopped<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::select! {
            biased;
            reason = self.requested() => Err(Error::of(ErrorKind::Interrupted, reason)),
            outcome = work => outcome,
        }
    }

    pub(crate) async fn out_of_time_for_test_cleanup(&self) {
        self.after(TIME_FOR_TEST_CLEANUP).await;
    }

    pub(crate) async fn out_of_time_for_evidence(&self) {
        self.after(TIME_FOR_EVIDENCE).await;
    }

    async fn after(&self, allowance: Duration) {
        self.token.cancelled().await;
        if let Some(cause) = self.cause.get() {
            tokio::time::sleep_until(cause.at + allowance).await;
        }
    }
}
