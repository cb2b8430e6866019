//! Shows a run as it goes. Verdicts go to standard output, as libtest prints them; progress goes to
//! standard error, live on a terminal and as timestamped lines elsewhere.

use std::io::{IsTerminal, Write};
use std::path::PathBuf;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use jiff::Timestamp;
use kubetrial_report::{ClusterEnd, Event, Record, Results, Status, Step, TestResult, harmless};
use libtest_mimic::{Arguments, ColorSetting, FormatSetting};
use serde_json::json;

use super::recap::recap;

/// A log that is no terminal hears this often of steps that last.
const HEARTBEAT_SECONDS: i64 = 60;

/// The most tests that the live display names.
const LIVE_LINES: usize = 8;

pub struct Console {
    format: Option<FormatSetting>,
    color: bool,
    every_step: bool,
    artifacts: PathBuf,
    live: Option<ProgressBar>,
    last_heartbeat: Timestamp,
    filtered_out: usize,
}

impl Console {
    pub fn new(args: &Arguments, artifacts: PathBuf, filtered_out: usize) -> Self {
        let color = match args.color {
            Some(ColorSetting::Always) => true,
            Some(ColorSetting::Never) => false,
            _ => std::io::stdout().is_terminal() && std::env::var_os("NO_COLOR").is_none(),
        };
        let live = std::io::stderr().is_terminal().then(|| {
            let style = ProgressStyle::with_template("{spinner} {elapsed} {pos}/{len} tests{msg}")
                .unwrap_or_else(|_| ProgressStyle::default_spinner());
            let bar = ProgressBar::new(0).with_style(style);
            bar.enable_steady_tick(Duration::from_millis(150));
            bar
        });
        let format = Some(if args.quiet {
            FormatSetting::Terse
        } else {
            args.format.unwrap_or_default()
        });
        Self {
            format,
            color,
            every_step: args.nocapture,
            artifacts,
            live,
            last_heartbeat: Timestamp::now(),
            filtered_out,
        }
    }

    /// A console that shows progress and no verdicts, for commands that print their own.
    pub fn without_verdicts(self) -> Self {
        Self {
            format: None,
            ..self
        }
    }

    pub fn show(&mut self, record: &Record, results: &Results) {
        match &record.event {
            Event::RunStarted {
                target,
                simulated,
                tests,
                ..
            } => {
                self.progress(
                    record.time,
                    &format!(
                        "target: {target}{}",
                        simulated
                            .as_ref()
                            .map(|text| format!(". {text}"))
                            .unwrap_or_default()
                    ),
                );
                self.verdict(
                    &format!("\nrunning {} tests\n", tests.len()),
                    None,
                    json!({"type": "suite", "event": "started", "test_count": tests.len()}),
                );
            }
            Event::Notice { message } => self.progress(record.time, &format!("note: {message}")),
            Event::RunFailed { message } => {
                self.progress(record.time, &format!("ERROR: {message}"))
            }
            Event::ClusterStarted {
                cluster, flavor, ..
            } => self.progress(
                record.time,
                &format!("cluster {cluster}: starting, flavor {flavor}"),
            ),
            Event::ClusterProgress { cluster, message } if self.live.is_none() => {
                self.progress(record.time, &format!("cluster {cluster}: {message}"))
            }
            Event::ClusterReady {
                cluster,
                provider,
                kubernetes_version,
                ..
            } => {
                self.progress(record.time, &format!("cluster {cluster}: ready, Kubernetes {kubernetes_version}, provider {provider}"));
            }
            Event::ClusterFailed { cluster, failure } => self.progress(
                record.time,
                &format!("ERROR: cluster {cluster}: {}", first_line(&failure.message)),
            ),
            Event::ClusterEnded { cluster, end } => {
                let words = match end {
                    ClusterEnd::Deleted => "deleted, and ARM confirms it",
                    ClusterEnd::Kept => "left as it is",
                    ClusterEnd::Leaked => "not deleted",
                };
                self.progress(record.time, &format!("cluster {cluster}: {words}"));
            }
            Event::AttemptStarted { test, .. } => self.verdict(
                "",
                None,
                json!({"type": "test", "event": "started", "name": test}),
            ),
            Event::Step { test, text } if self.every_step => {
                self.progress(record.time, &format!("{test}: {text}"))
            }
            Event::TestEnded { test, .. } => results
                .test(test)
                .into_iter()
                .for_each(|test| self.test_ended(test)),
            Event::RunEnded => self.run_ended(results),
            _ => {}
        }
        if let Some(bar) = &self.live {
            bar.set_length(results.tests.len() as u64);
            let lines = under_way(results).take(LIVE_LINES).map(|(name, step)| {
                harmless(&format!("\n  {name}: {}", step.text))
                    .chars()
                    .take(110)
                    .collect::<String>()
            });
            bar.set_message(lines.collect::<String>());
        }
    }

    pub fn tick(&mut self, results: &Results) {
        let now = Timestamp::now();
        let age = |time: Timestamp| now.duration_since(time).as_secs();
        if self.live.is_none() && age(self.last_heartbeat) >= HEARTBEAT_SECONDS {
            self.last_heartbeat = now;
            for (name, step) in under_way(results) {
                self.progress(
                    now,
                    &format!("{name}: {} (for {}s now)", step.text, age(step.time)),
                );
            }
        }
    }

    fn test_ended(&self, test: &TestResult) {
        let (word, letter, color, event) = match test.status {
            Status::Passed => ("ok", ".", 32, "ok"),
            Status::Flaky => ("flaky", "f", 33, "ok"),
            Status::Failed => ("FAILED", "F", 31, "failed"),
            Status::Blocked => ("blocked", "B", 31, "failed"),
            Status::KnownFailure => ("known-failure", "k", 33, "ignored"),
            Status::Skipped => ("skipped", "i", 33, "ignored"),
        };
        let word = if self.color {
            format!("\x1b[{color}m{word}\x1b[0m")
        } else {
            word.to_owned()
        };
        let reason = test
            .message
            .as_deref()
            .filter(|_| test.status != Status::Failed)
            .map(|message| format!(", {}", first_line(message)));
        let line = format!(
            "test {} ... {word}{}\n",
            harmless(&test.name),
            harmless(&reason.unwrap_or_default())
        );
        self.verdict(&line, Some(letter), json!({"type": "test", "event": event, "name": test.name, "status": test.status, "stdout": test.message}));
        self.live.iter().for_each(|bar| bar.inc(1));
    }

    fn run_ended(&mut self, results: &Results) {
        self.live
            .take()
            .iter()
            .for_each(ProgressBar::finish_and_clear);
        let count = |statuses: &[Status]| {
            statuses
                .iter()
                .map(|status| results.count(*status))
                .sum::<usize>()
        };
        let (passed, failed, ignored) = (
            count(&[Status::Passed, Status::Flaky]),
            count(&[Status::Failed, Status::Blocked]),
            count(&[Status::Skipped, Status::KnownFailure]),
        );
        let (word, event) = if results.is_red() {
            ("FAILED", "failed")
        } else {
            ("ok", "ok")
        };
        let text = format!(
            "{}\ntest result: {word}. {passed} passed; {failed} failed; {ignored} ignored; 0 measured; {} filtered out; finished in {:.2}s\n\n",
            harmless(&recap(results, &self.artifacts)),
            self.filtered_out,
            results.duration_s
        );
        let counts = json!({"type": "suite", "event": event, "passed": passed, "failed": failed, "ignored": ignored, "measured": 0, "filtered_out": self.filtered_out, "exec_time": results.duration_s});
        self.verdict(&text, None, counts);
    }

    /// A closed pipe must not stop a run that has clusters to delete, so errors are dropped.
    fn verdict(&self, pretty: &str, terse: Option<&str>, json: serde_json::Value) {
        let text = match self.format {
            Some(FormatSetting::Pretty) => pretty.to_owned(),
            Some(FormatSetting::Terse) => terse.unwrap_or(pretty).to_owned(),
            Some(FormatSetting::Json) => format!("{json}\n"),
            None => return,
        };
        self.above_live_display(|| {
            drop(
                std::io::stdout()
                    .write_all(text.as_bytes())
                    .and_then(|()| std::io::stdout().flush()),
            )
        });
    }

    pub fn progress(&self, time: Timestamp, text: &str) {
        self.above_live_display(|| {
            drop(writeln!(
                std::io::stderr(),
                "{} {}",
                time.strftime("%H:%M:%S"),
                harmless(text)
            ))
        });
    }

    fn above_live_display(&self, print: impl FnOnce()) {
        match &self.live {
            Some(bar) => bar.suspend(print),
            None => print(),
        }
    }
}

/// The clusters and tests that are in the middle of a step.
fn under_way(results: &Results) -> impl Iterator<Item = (&str, &Step)> {
    let clusters = results
        .clusters
        .iter()
        .filter(|cluster| cluster.end.is_none());
    let clusters = clusters.filter_map(|cluster| {
        Some((
            cluster.name.as_str(),
            cluster.steps.last().filter(|step| step.text != "ready")?,
        ))
    });
    let tests = results.tests.iter().filter_map(|test| {
        Some((
            test.name.as_str(),
            test.attempts
                .last()
                .filter(|attempt| attempt.ended.is_none())?
                .steps
                .last()?,
        ))
    });
    clusters.chain(tests)
}

fn first_line(text: &str) -> &str {
    text.lines().next().unwrap_or_default()
}
