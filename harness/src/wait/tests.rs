//! Time is paused here, so every duration is exact.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use parking_lot::Mutex;
use tokio::time::sleep;

use super::*;

const LIMIT: u64 = 600;
const GRACE: u64 = 30;
const POLL: u64 = 10;
const PATIENCE: u64 = 60;

fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

fn timeouts() -> Timeouts {
    let waits = [
        (Wait::State, LIMIT),
        (Wait::Grace, GRACE),
        (Wait::Poll, POLL),
    ];
    Timeouts::default().with(waits.map(|(wait, count)| (wait, seconds(count))))
}

fn waiting(timeouts: &Timeouts) -> Waiting<'_> {
    Waiting::new(timeouts, Wait::State, "a thing")
}

/// The second at which the wait ends, and its error. The thing is there from the second `ready`.
async fn outcome(waiting: Waiting<'_>, ready: u64) -> (u64, Option<String>) {
    let began = Instant::now();
    let look = || match began.elapsed().as_secs() {
        now if now >= ready => Ok(()),
        now => Err(Error::new(format!("nothing at {now}"))),
    };
    let error = waiting.until_seen(look).await.err();
    (
        began.elapsed().as_secs(),
        error.map(|error| error.to_string()),
    )
}

fn at(second: u64, action: impl FnOnce() + Send + 'static) {
    tokio::spawn(async move {
        sleep(seconds(second)).await;
        action();
    });
}

#[tokio::test(start_paused = true)]
async fn a_polling_wait_ends_within_one_pause() {
    let (ended, error) = outcome(waiting(&timeouts()), 100).await;
    assert!(
        (100..=100 + POLL).contains(&ended) && error.is_none(),
        "{ended} {error:?}"
    );
}

#[tokio::test(start_paused = true)]
async fn the_last_look_is_at_the_deadline() {
    assert_eq!(outcome(waiting(&timeouts()), LIMIT).await, (LIMIT, None));
    let message =
        "timed out after 10m (wait `state`) waiting for a thing\nlast seen: nothing at 600";
    assert_eq!(
        outcome(waiting(&timeouts()), LIMIT + 1).await,
        (LIMIT, Some(message.into()))
    );
}

#[tokio::test(start_paused = true)]
async fn a_look_that_outlasts_the_deadline_is_not_the_last() {
    let looks = AtomicU32::new(0);
    let look = || async {
        sleep(seconds(LIMIT * 2)).await;
        crate::ensure!(looks.fetch_add(1, Ordering::Relaxed) > 0, "not yet");
        Ok(())
    };
    waiting(&timeouts()).until(look).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_watching_wait_looks_only_after_a_change() {
    let (timeouts, (sender, watch)) = (timeouts(), watch::channel(Contents::default()));
    let mut waiting = waiting(&timeouts);
    waiting.watches.push(watch);
    at(77, move || sender.send_modify(|_| {}));
    assert_eq!(outcome(waiting, 1).await, (77, None));
}

#[tokio::test(start_paused = true)]
async fn some_errors_end_a_wait_at_once() {
    for (error, message) in [
        (Error::skip("not here"), "not here"),
        (
            Error::for_good("broken"),
            "gave up after 0s waiting for a thing\nlast seen: broken",
        ),
    ] {
        let ended = waiting(&timeouts())
            .until_seen::<()>(|| Err(error.clone()))
            .await;
        assert_eq!(ended.unwrap_err().to_string(), message);
    }
}

/// Knows since when an error stands.
struct Complaint(watch::Receiver<Option<Instant>>);

impl Witness for Complaint {
    fn news(&self) -> Vec<News> {
        vec![news(self.0.clone())]
    }

    fn obstacle(&self, grace: Duration) -> Option<Obstacle> {
        Some(Obstacle {
            due: (*self.0.borrow())? + grace,
            message: "no quota".into(),
        })
    }

    fn account(&self) -> String {
        "its account".into()
    }
}

fn complaint(from: u64, until: u64) -> Complaint {
    let (raises, watch) = watch::channel(None);
    let clears = raises.clone();
    at(from, move || {
        raises.send_modify(|since| *since = Some(Instant::now()))
    });
    at(until, move || clears.send_modify(|since| *since = None));
    Complaint(watch)
}

#[tokio::test(start_paused = true)]
async fn only_an_error_that_outlasts_the_grace_ends_a_wait() {
    let timeouts = timeouts();
    let message = "gave up after 35s waiting for a thing, since this error keeps coming: no quota\nlast seen: nothing at 35\nits account";
    let lasting = waiting(&timeouts).about(complaint(5, LIMIT));
    assert_eq!(
        outcome(lasting, 100).await,
        (5 + GRACE, Some(message.into()))
    );
    let passing = waiting(&timeouts).about(complaint(5, 4 + GRACE));
    assert_eq!(outcome(passing, 100).await.1, None);
}

/// An API server that refuses connections, or else `hangs`, during the seconds of `outages`.
fn server(outages: &[(u64, u64)], hangs: bool) -> Contact {
    let (began, outages) = (Instant::now(), outages.to_vec());
    Contact::start("URL".into(), seconds(PATIENCE), move || {
        let now = began.elapsed().as_secs();
        let is_down = outages
            .iter()
            .any(|(from, until)| (*from..*until).contains(&now));
        async move {
            match (is_down, hangs) {
                (false, _) => Ok(()),
                (true, false) => Err("refused".into()),
                (true, true) => pending().await,
            }
        }
    })
}

#[tokio::test(start_paused = true)]
async fn a_dead_api_server_ends_a_wait_and_each_later_one_at_once() {
    let timeouts = timeouts();
    for (hangs, latest, cause) in [(false, 72, "refused"), (true, 82, "no answer in 10s")] {
        let server = server(&[(10, u64::MAX)], hangs);
        let (ended, error) = outcome(waiting(&timeouts).needing(&server), LIMIT).await;
        let error = error.unwrap();
        assert!((10 + PATIENCE..=latest).contains(&ended), "{ended}");
        assert!(
            error.starts_with("the API server at URL has not answered since 2"),
            "{error}"
        );
        assert!(
            error.contains(cause) && !error.contains("last seen"),
            "{error}"
        );
        // What a watch last showed is out of date, so it may not pass either.
        let (ended, error) = outcome(waiting(&timeouts).needing(&server), 0).await;
        assert_eq!((ended, error.is_some()), (0, true));
    }
}

#[tokio::test(start_paused = true)]
async fn short_outages_and_a_late_start_fail_no_wait() {
    let timeouts = timeouts();
    for outages in [&[(10, 65), (80, 135), (150, 195)][..], &[(0, 190)]] {
        for hangs in [false, true] {
            let waiting = waiting(&timeouts).needing(&server(outages, hangs));
            assert_eq!(outcome(waiting, 200).await.1, None);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_server_that_comes_back_is_used_again() {
    let server = server(&[(10, 100)], false);
    server.lost().await;
    sleep(seconds(40)).await;
    assert_eq!(
        outcome(waiting(&timeouts()).needing(&server), 0).await,
        (0, None)
    );
}

#[tokio::test(start_paused = true)]
async fn a_wait_that_times_out_during_an_outage_blames_the_outage() {
    let (timeouts, server) = (timeouts(), server(&[(LIMIT - 20, u64::MAX)], false));
    let (ended, error) = outcome(waiting(&timeouts).needing(&server), u64::MAX).await;
    let error = error.unwrap();
    assert_eq!(ended, LIMIT);
    assert!(
        error.starts_with("the API server at URL") && !error.contains("last seen"),
        "{error}"
    );
}

#[tokio::test(start_paused = true)]
async fn a_process_that_was_suspended_does_not_blame_the_server() {
    // The one probe that was under way gets no answer, and time jumps.
    let first_two = Arc::new(Mutex::new(vec![true, false]));
    let server = Contact::start("URL".into(), seconds(PATIENCE), move || {
        let hangs = first_two.lock().pop().unwrap_or(false);
        async move { if hangs { pending().await } else { Ok(()) } }
    });
    sleep(seconds(3)).await;
    tokio::time::advance(seconds(3600)).await;
    assert_eq!(
        outcome(waiting(&timeouts()).needing(&server), 50).await.1,
        None
    );
}
