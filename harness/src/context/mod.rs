//! What all the clusters and tests of one run share. It knows nothing of them.

mod bus;
mod console;
mod recap;
pub mod record;
mod stop;

use std::sync::Arc;
use std::time::Duration;

use kubetrial_diagnosis::Signatures;
use kubetrial_report::{Event, PlannedTest, Results, SCHEMA, Status};
use tokio_util::task::AbortOnDropHandle;

pub use bus::Bus;
use console::Console;
use record::RunRecord;
pub use stop::Stop;

use crate::artifacts::Folder;
use crate::azure::Arm;
use crate::error::UsageError;
use crate::secrets::Secrets;
use crate::settings::{Settings, spelled};
use crate::{Error, Result};

pub struct RunContext {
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
    _background: [AbortOnDropHandle<()>; 2],
}

/// What is known of a run before it starts.
pub struct Opening<'a> {
    pub settings: Settings,
    pub signatures: Arc<Signatures>,
    pub arm: Option<Arm>,
    pub timeout: Duration,
    pub provisions: bool,
    pub tests: Vec<PlannedTest>,
    pub filtered_out: usize,
    pub libtest: &'a libtest_mimic::Arguments,
    /// Whether the console prints verdicts, or only progress.
    pub verdicts: bool,
}

impl RunContext {
    /// Starts a run. An error means that nothing was created.
    pub fn open(opening: Opening<'_>, secrets: Secrets, stop: Stop) -> Result<Self, UsageError> {
        let Opening {
            settings,
            arm,
            timeout,
            ..
        } = opening;
        let started = jiff::Timestamp::now();
        let id = format!(
            "{}-{}",
            started.strftime("%Y%m%d-%H%M%S"),
            crate::random_suffix()
        );
        let record = RunRecord::new(&id, &settings, arm.as_ref(), timeout)?;
        let artifacts = Folder::open(settings.artifacts.as_deref(), &id, secrets.clone())?;
        if opening.provisions {
            record.write(|_| {}).map_err(UsageError::new)?;
        }
        let mut console = Console::new(
            opening.libtest,
            artifacts.root().to_owned(),
            opening.filtered_out,
        );
        if !opening.verdicts {
            console = console.without_verdicts();
        }
        let bus = Bus::new(&artifacts, &secrets, console, stop.clone());
        bus.emit(Event::RunStarted {
            schema: SCHEMA,
            run: id.clone(),
            target: settings.target.name.clone(),
            simulated: settings.options.simulated.clone(),
            tests: opening.tests,
        });
        let background = [
            tokio::spawn(bus.clone().keep_reporting()),
            tokio::spawn(report_stop(bus.clone(), stop.clone(), timeout)),
        ];
        Ok(Self {
            signatures: opening.signatures,
            _background: background.map(AbortOnDropHandle::new),
            id,
            started,
            settings,
            secrets,
            artifacts,
            bus,
            stop,
            arm,
            record,
        })
    }

    /// Ends the run and writes its reports.
    pub async fn close(&self) -> Results {
        self.record.close();
        if let Some(message) = self.artifacts.first_error() {
            self.fail(message);
        }
        self.bus.emit(Event::RunEnded);
        self.bus.write_reports().await;
        self.bus.results()
    }

    /// Turns the run red for something that is no test's and no cluster's failure.
    pub fn fail(&self, message: impl ToString) {
        let message = message.to_string();
        self.bus.emit(Event::RunFailed { message });
    }

    /// Turns the run red if it has tests and skipped them all.
    pub fn require_a_verdict(&self) {
        let results = self.bus.results();
        if !results.tests.is_empty() && results.count(Status::Skipped) == results.tests.len() {
            self.fail("nothing was tested: every selected test was skipped");
        }
    }

    pub fn arm(&self) -> Result<&Arm> {
        self.arm
            .as_ref()
            .ok_or_else(|| Error::new("there are no Azure credentials"))
    }
}

/// The reports are written first of all, since the run may be killed at any moment after a signal.
async fn report_stop(bus: Bus, stop: Stop, timeout: Duration) {
    if tokio::time::timeout(timeout, stop.requested())
        .await
        .is_err()
    {
        stop.request(format!("the run timed out after {}", spelled(timeout)));
    }
    bus.tell_of_stop();
    bus.write_reports().await;
}
