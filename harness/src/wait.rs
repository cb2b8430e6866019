//! Waits that have a name, end early when they are stuck for good, and say what they saw.

use std::time::Duration;

use futures::FutureExt;
use futures::future::{pending, ready, select_all};
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

use crate::error::Kind;
use crate::http::pauses;
use crate::kubernetes::{Contents, EventLog, Mirror, Occurrence};
use crate::settings::{Timeouts, Wait, spelled};
use crate::{Error, Result};

/// How many of an object's latest events a failed wait quotes.
const QUOTED_EVENTS: usize = 8;

/// A wait that is being set up. With nothing to watch, it polls.
pub(crate) struct Waiting<'a> {
    timeouts: &'a Timeouts,
    wait: Wait,
    what: String,
    watches: Vec<watch::Receiver<Contents>>,
    subject: Option<Subject<'a>>,
}

/// The objects whose events explain a wait.
pub(crate) struct Subject<'a> {
    pub log: &'a EventLog,
    pub namespace: &'a str,
    pub concerns: Box<dyn Fn(&Occurrence) -> bool + Send + Sync + 'a>,
    /// Errors from before this are history.
    pub since: Instant,
}

impl<'a> Waiting<'a> {
    /// A wait "for `what`".
    pub fn new(timeouts: &'a Timeouts, wait: Wait, what: impl Into<String>) -> Self {
        Self {
            timeouts,
            wait,
            what: what.into(),
            watches: Vec::new(),
            subject: None,
        }
    }

    /// Looks again whenever `mirror` changes.
    pub fn watching(mut self, mirror: &Mirror) -> Self {
        self.watches.push(mirror.changes());
        self
    }

    pub fn about(mut self, subject: Subject<'a>) -> Self {
        self.subject = Some(subject);
        self
    }

    /// Like [`Self::until`], for a look that needs no call.
    pub async fn until_seen<T>(self, mut look: impl FnMut() -> Result<T>) -> Result<T> {
        self.until(|| ready(look())).await
    }

    /// Repeats `look` until it succeeds. Its errors are what it saw, unless they are for good.
    pub async fn until<T, F: Future<Output = Result<T>>>(
        mut self,
        mut look: impl FnMut() -> F,
    ) -> Result<T> {
        let (began, limit) = (Instant::now(), self.timeouts.of(self.wait));
        let mut polls = pauses(Duration::from_millis(25), self.timeouts.of(Wait::Poll));
        let mut news = self
            .subject
            .as_ref()
            .map(|subject| subject.log.mirror.changes());
        loop {
            // The last look starts after the deadline, so that a slow machine alone fails no wait.
            let (expired, stuck) = (began.elapsed() >= limit, self.lasting_error());
            let seen = match look().await {
                Ok(value) => return Ok(value),
                Err(seen) => seen,
            };
            let waited = || spelled(began.elapsed());
            let ending = match (seen.kind(), stuck) {
                (Kind::Skipped | Kind::Interrupted, _) => return Err(seen),
                (Kind::FailedForGood, _) => {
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
                    self.pause(
                        poll.unwrap_or(began + limit).min(began + limit),
                        news.as_mut(),
                    )
                    .await;
                    continue;
                }
            };
            return Err(self.failure(&ending, seen));
        }
    }

    async fn pause(&mut self, until: Instant, mut news: Option<&mut watch::Receiver<Contents>>) {
        loop {
            let never = pending().boxed();
            let watches = self
                .watches
                .iter_mut()
                .map(|watch| changed(Some(watch)).boxed())
                .chain([never]);
            tokio::select! {
                () = sleep_until(until) => return,
                _ = select_all(watches) => return,
                () = changed(news.as_deref_mut()) => {}
            }
            if self.lasting_error().is_some() {
                return;
            }
        }
    }

    fn lasting_error(&self) -> Option<Occurrence> {
        let subject = self.subject.as_ref()?;
        let telling = |occurrence: &Occurrence| {
            (occurrence.warning || occurrence.is_success()) && (subject.concerns)(occurrence)
        };
        let occurrences = subject.log.about(subject.namespace, telling);
        Occurrence::lasting_error(&occurrences, subject.since, self.timeouts.of(Wait::Grace))
            .cloned()
    }

    fn failure(&self, ending: &str, mut seen: Error) -> Error {
        let events = self
            .subject
            .as_ref()
            .map(|subject| subject.log.about(subject.namespace, &subject.concerns))
            .unwrap_or_default();
        let quoted: String = events
            .iter()
            .skip(events.len().saturating_sub(QUOTED_EVENTS))
            .map(|event| format!("  {}", event.line()))
            .collect();
        let details = &mut *seen.0;
        let last_seen = details
            .last_seen
            .take()
            .unwrap_or_else(|| details.message.clone());
        details.message = format!("{ending}\nlast seen: {last_seen}");
        if self.subject.is_some() {
            details.message += &if quoted.is_empty() {
                "\nevents: none".into()
            } else {
                format!("\nevents:\n{}", quoted.trim_end())
            };
        }
        (details.expected, details.last_seen) = (Some(self.what.clone()), Some(last_seen));
        seen
    }
}

/// Never resolves without a watch, or once that has ended.
pub(crate) async fn changed(watch: Option<&mut watch::Receiver<Contents>>) {
    if let Some(watch) = watch
        && watch.changed().await.is_ok()
    {
        return;
    }
    pending().await
}
