//! Waits that have a name, end early when they are stuck for good, and say what they saw.

#[cfg(test)]
mod tests;

use std::time::Duration;

use futures::future::{pending, ready, select_all};
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt};
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

use crate::error::ErrorKind;
use crate::http::pauses;
use crate::kubernetes::{Contact, Contents, EventLog, Mirror, Occurrence, SILENT, changed};
use crate::settings::{Timeouts, Wait, spelled};
use crate::{Error, Result};

/// How many of an object's latest events a failed wait quotes.
const QUOTED_EVENTS: usize = 8;

/// A wait that is being set up. With nothing to watch, it polls.
pub struct Waiting<'a> {
    timeouts: &'a Timeouts,
    wait: Wait,
    what: String,
    watches: Vec<watch::Receiver<Contents>>,
    servers: Vec<Contact>,
    witness: Option<Box<dyn Witness + 'a>>,
}

/// A source of errors and events that explain why a wait is stuck.
pub trait Witness: Send + Sync {
    /// Streams that yield when its errors may have changed.
    fn news(&self) -> Vec<News>;
    /// The current error that is the first to have lasted through `grace`.
    fn obstacle(&self, grace: Duration) -> Option<Obstacle>;
    /// The last lines of a failed wait's message.
    fn account(&self) -> String;
}

pub type News = BoxStream<'static, ()>;

/// Yields on every change of `watch`.
pub fn news<T: Send + Sync + 'static>(watch: watch::Receiver<T>) -> News {
    let next =
        |mut watch: watch::Receiver<T>| async { watch.changed().await.ok().map(|()| ((), watch)) };
    stream::unfold(watch, next).boxed()
}

/// An error that ends a wait if it is still there at the time `due`.
pub struct Obstacle {
    pub due: Instant,
    pub message: String,
}

impl From<&Occurrence> for Obstacle {
    fn from(error: &Occurrence) -> Self {
        Self {
            due: error.seen,
            message: error.message.clone(),
        }
    }
}

/// The objects in a workload cluster whose events explain a wait.
pub struct Subject<'a> {
    pub log: &'a EventLog,
    pub namespace: &'a str,
    pub concerns: Box<dyn Fn(&Occurrence) -> bool + Send + Sync + 'a>,
    /// Errors from before this are ignored.
    pub since: Instant,
}

impl Witness for Subject<'_> {
    fn news(&self) -> Vec<News> {
        vec![news(self.log.mirror.changes())]
    }

    fn obstacle(&self, grace: Duration) -> Option<Obstacle> {
        let telling = |occurrence: &Occurrence| {
            (occurrence.warning || occurrence.is_success()) && (self.concerns)(occurrence)
        };
        let occurrences = self.log.about(self.namespace, telling);
        Occurrence::lasting_error(&occurrences, self.since, grace).map(Obstacle::from)
    }

    fn account(&self) -> String {
        quoted(&self.log.about(self.namespace, &self.concerns))
    }
}

/// The latest of `events`, for a failed wait's message.
pub fn quoted(events: &[Occurrence]) -> String {
    if events.is_empty() {
        return "events: none".into();
    }
    let latest = events
        .iter()
        .skip(events.len().saturating_sub(QUOTED_EVENTS));
    let lines: String = latest.map(|event| format!("  {}", event.line())).collect();
    format!("events:\n{}", lines.trim_end())
}

impl<'a> Waiting<'a> {
    /// A wait "for `what`".
    pub fn new(timeouts: &'a Timeouts, wait: Wait, what: impl Into<String>) -> Self {
        Self {
            timeouts,
            wait,
            what: what.into(),
            watches: Vec::new(),
            servers: Vec::new(),
            witness: None,
        }
    }

    /// Looks again whenever `mirror` changes.
    pub fn watching(mut self, mirror: &Mirror) -> Self {
        self.watches.push(mirror.changes());
        self.needing(&mirror.contact)
    }

    /// Gives up when `server` has stopped answering.
    pub fn needing(mut self, server: &Contact) -> Self {
        self.servers.push(server.clone());
        self
    }

    /// Looks again after each pause, whatever it was told to watch.
    pub fn polling(mut self) -> Self {
        self.watches.clear();
        self
    }

    pub fn about(mut self, witness: impl Witness + 'a) -> Self {
        self.witness = Some(Box::new(witness));
        self
    }

    /// Like [`Self::until`], for a look that needs no call.
    pub async fn until_seen<T>(self, mut look: impl FnMut() -> Result<T>) -> Result<T> {
        self.until(|| ready(look())).await
    }

    /// Repeats `look` until it succeeds. An error means "not yet", unless it is final.
    pub async fn until<T, F: Future<Output = Result<T>>>(
        mut self,
        look: impl FnMut() -> F,
    ) -> Result<T> {
        let (began, servers) = (Instant::now(), std::mem::take(&mut self.servers));
        let losses = servers.iter().map(|server| server.lost().boxed());
        let error = tokio::select! {
            biased;
            (lost, ..) = select_all(losses.chain([pending().boxed()])) => lost,
            outcome = self.repeat(look) => match (outcome, servers.iter().find_map(Contact::silence)) {
                // What it last saw is out of date.
                (Err(error), Some(silence)) if error.kind() == ErrorKind::Failed => Error::new(silence).check(SILENT),
                (outcome, _) => return outcome,
            },
        };
        Err(self.cut_short(error, began))
    }

    fn cut_short(&self, mut error: Error, began: Instant) -> Error {
        let waited = spelled(began.elapsed());
        error.0.message += &format!("\ngave up after {waited} waiting for {}", self.what);
        error.0.expected = Some(self.what.clone());
        error
    }

    async fn repeat<T, F: Future<Output = Result<T>>>(
        &mut self,
        mut look: impl FnMut() -> F,
    ) -> Result<T> {
        let (began, limit) = (Instant::now(), self.timeouts.of(self.wait));
        let mut polls = pauses(Duration::from_millis(25), self.timeouts.of(Wait::Poll));
        let mut news =
            stream::select_all(self.witness.iter().flat_map(|witness| witness.news())).boxed();
        loop {
            // The last look starts after the deadline, so that a slow machine alone fails no wait.
            let (expired, stuck) = (began.elapsed() >= limit, self.lasting_error());
            let seen = match look().await {
                Ok(value) => return Ok(value),
                Err(seen) => seen,
            };
            let waited = || spelled(began.elapsed());
            let ending = match (seen.kind(), stuck) {
                (ErrorKind::Skipped | ErrorKind::Blocked | ErrorKind::Interrupted, _) => {
                    return Err(seen);
                }
                (ErrorKind::FailedForGood, _) if seen.0.check.as_deref() == Some(SILENT) => {
                    return Err(self.cut_short(seen, began));
                }
                (ErrorKind::FailedForGood, _) => {
                    format!("gave up after {} waiting for {}", waited(), self.what)
                }
                (_, Some(error)) => format!(
                    "gave up after {} waiting for {}, since this error keeps coming: {}",
                    waited(),
                    self.what,
                    error.message
                ),
                _ if expired => format!(
                    "timed out after {} (wait `{}`) waiting for {}",
                    spelled(limit),
                    self.wait.name(),
                    self.what
                ),
                _ => {
                    let poll = polls
                        .next()
                        .filter(|_| self.watches.is_empty())
                        .map(|pause| Instant::now() + pause);
                    self.pause(poll.unwrap_or(began + limit).min(began + limit), &mut news)
                        .await;
                    continue;
                }
            };
            return Err(self.failure(&ending, seen));
        }
    }

    async fn pause(&mut self, until: Instant, news: &mut News) {
        loop {
            let due = self.obstacle().map_or(until, |obstacle| obstacle.due);
            if due <= Instant::now() {
                return;
            }
            tokio::select! {
                () = sleep_until(until.min(due)) => return,
                () = any_changed(&mut self.watches) => return,
                Some(()) = news.next() => {}
            }
        }
    }

    fn obstacle(&self) -> Option<Obstacle> {
        self.witness
            .as_ref()?
            .obstacle(self.timeouts.of(Wait::Grace))
    }

    fn lasting_error(&self) -> Option<Obstacle> {
        self.obstacle()
            .filter(|obstacle| obstacle.due <= Instant::now())
    }

    fn failure(&self, ending: &str, mut seen: Error) -> Error {
        let details = &mut *seen.0;
        let last_seen = details
            .last_seen
            .take()
            .unwrap_or_else(|| details.message.clone());
        details.message = format!("{ending}\nlast seen: {last_seen}");
        if let Some(witness) = &self.witness {
            details.message += &format!("\n{}", witness.account());
        }
        (details.expected, details.last_seen) = (Some(self.what.clone()), Some(last_seen));
        seen
    }
}

async fn any_changed(watches: &mut [watch::Receiver<Contents>]) {
    let changes = watches.iter_mut().map(|watch| changed(Some(watch)).boxed());
    select_all(changes.chain([pending().boxed()])).await;
}
