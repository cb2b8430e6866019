//! Notices when an API server stops answering. A watch cannot: it is silent too when nothing changes.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use crate::Error;
use crate::settings::spelled;

/// The check that a failure names when its cause is an API server's silence.
pub const SILENT: &str = "api-server-silent";

const SHORTEST_INTERVAL: Duration = Duration::from_millis(200);
const SHORTEST_TIMEOUT: Duration = Duration::from_secs(3);

/// Whether one API server answers. The probing ends when the last clone is dropped.
#[derive(Clone)]
pub struct Contact {
    silence: watch::Receiver<Option<Silence>>,
    _probing: Arc<AbortOnDropHandle<()>>,
}

struct Silence {
    message: String,
    /// Whether it has outlasted the patience, which a restart or a roll does not.
    is_lasting: bool,
}

impl Contact {
    /// Silence counts only after a first answer, since a new cluster's server takes its time.
    pub fn start<F>(
        server: String,
        patience: Duration,
        probe: impl Fn() -> F + Send + 'static,
    ) -> Self
    where
        F: Future<Output = Result<(), String>> + Send,
    {
        let (sender, silence) = watch::channel(None);
        let limit = SHORTEST_TIMEOUT.max(patience / 6);
        let probing = async move {
            let (mut answered, mut first_failure) = (None, None::<Instant>);
            loop {
                let outcome = timeout(limit, probe()).await;
                let outcome =
                    outcome.unwrap_or_else(|_| Err(format!("no answer in {}", spelled(limit))));
                match (outcome, answered, first_failure) {
                    (Ok(()), ..) => {
                        (answered, first_failure) = (Some(Timestamp::now()), None);
                        sender.send_if_modified(|silence| silence.take().is_some());
                    }
                    (Err(_), None, _) => {}
                    // One failure may be chance, or this process may have been suspended.
                    (Err(_), _, None) => first_failure = Some(Instant::now()),
                    (Err(cause), Some(since), Some(first)) => {
                        sender.send_replace(Some(Silence {
                            message: format!("the API server at {server} has not answered since {since:.0}: {cause}"),
                            is_lasting: first.elapsed() >= patience,
                        }));
                    }
                }
                sleep(SHORTEST_INTERVAL.max(patience / 30)).await;
            }
        };
        Self {
            silence,
            _probing: Arc::new(AbortOnDropHandle::new(tokio::spawn(probing))),
        }
    }

    /// Says so if the server does not answer now. It may yet come back.
    pub fn silence(&self) -> Option<String> {
        let silence = self.silence.borrow();
        silence.as_ref().map(|silence| silence.message.clone())
    }

    /// Resolves once the server has been silent for longer than the patience.
    pub async fn lost(&self) -> Error {
        let mut silence = self.silence.clone();
        let is_lasting = |now: &Option<Silence>| now.as_ref().is_some_and(|now| now.is_lasting);
        let lasting = silence.wait_for(is_lasting).await;
        let message = lasting
            .ok()
            .and_then(|now| Some(now.as_ref()?.message.clone()));
        Error::for_good(message.unwrap_or_default()).check(SILENT)
    }
}
