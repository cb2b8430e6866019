//! The one stream of events, which feeds `events.jsonl`, the console and the reports.

use std::sync::{Arc, Once};
use std::time::Duration;

use kubetrial_report::{EVENTS_FILE, Event, PlannedTest, RESULTS_FILE, Record, Results};
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::Stop;
use super::console::Console;
use crate::artifacts::{Folder, Stream};
use crate::secrets::Secrets;

/// How long the reports on disk may lag behind the events.
const REPORT_INTERVAL: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct Bus(Arc<Shared>);

struct Shared {
    artifacts: Folder,
    secrets: Secrets,
    sinks: Mutex<Sinks>,
    news: Notify,
    stop: Stop,
    stop_told: Once,
    /// Held while reports are written, so that an older state cannot replace a newer one.
    writing: Mutex<()>,
}

struct Sinks {
    file: Stream,
    results: Results,
    console: Console,
}

impl Bus {
    pub fn new(artifacts: &Folder, secrets: &Secrets, console: Console, stop: Stop) -> Self {
        let sinks = Mutex::new(Sinks {
            file: artifacts.create(EVENTS_FILE),
            results: Results::default(),
            console,
        });
        Self(Arc::new(Shared {
            artifacts: artifacts.clone(),
            secrets: secrets.clone(),
            sinks,
            news: Notify::new(),
            stop,
            stop_told: Once::new(),
            writing: Mutex::default(),
        }))
    }

    pub fn emit(&self, event: Event) {
        // The stop comes before the steps of the cleanup that it sets off, and so marks the step that it cut short.
        if matches!(event, Event::Step { .. }) {
            self.tell_of_stop();
        }
        self.record(event);
    }

    /// Fails the run, once, if it has been stopped.
    pub(super) fn tell_of_stop(&self) {
        if let Some(reason) = self.0.stop.reason() {
            let message = reason.to_owned();
            (self.0.stop_told).call_once(|| self.record(Event::RunFailed { message }));
        }
    }

    fn record(&self, event: Event) {
        let record = self.0.secrets.redact_typed(Record {
            time: jiff::Timestamp::now(),
            event,
        });
        let line = format!("{}\n", serde_json::json!(record));
        let Sinks {
            file,
            results,
            console,
        } = &mut *self.0.sinks.lock();
        if matches!(&record.event, Event::Notice { message } if results.notices.contains(message)) {
            return;
        }
        file.write_redacted(line.as_bytes());
        results.apply(&record);
        console.show(&record, results);
        self.0.news.notify_one();
    }

    /// Tells the reader `message`, once.
    pub fn notice(&self, message: impl Into<String>) {
        self.emit(Event::Notice {
            message: message.into(),
        });
    }

    /// Shows progress that is not worth keeping.
    pub fn say(&self, text: &str) {
        let text = self.0.secrets.redact_str(text);
        let sinks = self.0.sinks.lock();
        sinks.console.progress(jiff::Timestamp::now(), &text);
    }

    /// Adds a test that the run has come upon. The first event lists the tests, so the stream is written anew.
    pub fn add_test(&self, test: PlannedTest) {
        let (artifacts, mut sinks) = (&self.0.artifacts, self.0.sinks.lock());
        let path = artifacts.root().join(EVENTS_FILE);
        let Some(events) = artifacts.noting(&path, std::fs::read_to_string(&path)) else {
            return;
        };
        let draft = format!("{EVENTS_FILE}.new");
        let (mut file, mut results) = (artifacts.create(&draft), Results::default());
        let records = events.lines().map(serde_json::from_str::<Record>);
        for mut record in records.flatten() {
            if let Event::RunStarted { tests, .. } = &mut record.event {
                tests.push(PlannedTest {
                    name: test.name.clone(),
                    rerun: self.0.secrets.redact_str(&test.rerun),
                });
            }
            results.apply(&record);
            file.write_redacted(format!("{}\n", serde_json::json!(record)).as_bytes());
        }
        artifacts.rename(&draft, EVENTS_FILE);
        (sinks.file, sinks.results) = (file, results);
    }

    pub fn results(&self) -> Results {
        self.0.sinks.lock().results.clone()
    }

    /// Keeps the reports on disk current, so that a killed run has them too.
    pub async fn keep_reporting(self) {
        loop {
            if tokio::time::timeout(REPORT_INTERVAL, self.0.news.notified())
                .await
                .is_ok()
            {
                self.write_reports().await;
                tokio::time::sleep(REPORT_INTERVAL).await;
            }
            let Sinks {
                results, console, ..
            } = &mut *self.0.sinks.lock();
            console.tick(results);
        }
    }

    pub async fn write_reports(&self) {
        let bus = self.clone();
        let write = move || {
            let (_turn, artifacts) = (bus.0.writing.lock(), &bus.0.artifacts);
            artifacts.noting(
                &artifacts.root().join(RESULTS_FILE),
                kubetrial_report::write_reports(artifacts.root(), &bus.results()),
            );
        };
        if let Err(cause) = tokio::task::spawn_blocking(write).await {
            tracing::error!("the reports were not written: {cause}");
        }
    }
}
