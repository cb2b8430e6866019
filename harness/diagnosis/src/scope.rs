//! Sorts log entries by whose they are, since tests and clusters share their controllers.

use std::collections::HashSet;
use std::fs::File;
use std::path::Path;
use std::sync::LazyLock;

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use memchr::memmem;
use regex::Regex;

use crate::azure_error::pattern;
use crate::files::{files_in, is_log, relative};
use crate::json_file::JsonFile;
use crate::log::{Entry, Form, LogReader, Observation, Ranked, Tally, line};
use crate::status::read_status;
use crate::{Failure, Signatures};

/// Allows for clocks that differ, and for times given in whole seconds.
const CLOCK_SLACK: SignedDuration = SignedDuration::from_secs(2);

static TIME: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"(?:^|^\[[\w./-]+\] |"(?:eventTimestamp|time|ts)": ?")(\d{4}-\d\d-\d\dT[\d:.]+(?:Z|[+-]\d\d:\d\d))|"ts": ?(\d{10})"#,
    )
});

/// What the logs hold about one failure.
pub(crate) struct Logged {
    /// From entries that name the failed test's namespace, or the failed cluster.
    pub own: Vec<Ranked>,
    /// From entries of its time span that name nobody, unless a neighbour had the same error.
    pub shared: Vec<Ranked>,
}

#[derive(Clone, Copy, PartialEq)]
enum Log {
    /// The failure's own events.
    Own,
    Management,
    Workload,
    /// Boot and activity logs.
    Azure,
}

struct Sorter<'a> {
    failure: &'a Failure,
    /// `None` if the cluster itself failed.
    test_namespace: Option<&'a str>,
    span: Option<(Timestamp, Timestamp)>,
    own: Tally<'a>,
    shared: Tally<'a>,
    /// The codes of other tests' errors, or for lack of one, their signatures' ids.
    neighbours: HashSet<String>,
    signatures: &'a Signatures,
}

pub(crate) fn read_logs(
    artifacts: &Path,
    folder: &Path,
    failure: &Failure,
    record: &JsonFile,
    signatures: &Signatures,
) -> Logged {
    let mut reader = LogReader::new(signatures);
    let mut sorter = Sorter {
        failure,
        test_namespace: failure
            .namespace
            .as_deref()
            .filter(|namespace| *namespace != failure.cluster),
        span: failure.started.parse().ok().zip(failure.ended.parse().ok()),
        own: Tally::new(signatures),
        shared: Tally::new(signatures),
        neighbours: HashSet::new(),
        signatures,
    };
    let management = artifacts.join("clusters/bootstrap");
    let resources = management.join("resources").join(&failure.cluster);
    let workload = folder.ancestors().nth(2).unwrap_or(folder);
    let mut logs = vec![(Log::Own, folder.join("events.log"))];
    for path in files_in(workload)
        .into_iter()
        .filter(|path| !path.starts_with(workload.join("failures")))
    {
        let from_azure =
            path.ends_with("boot.log") || path.starts_with(workload.join("azure-activity-logs"));
        logs.push((
            if from_azure {
                Log::Azure
            } else {
                Log::Workload
            },
            path,
        ));
    }
    logs.extend(
        files_in(&management.join("logs"))
            .into_iter()
            .map(|path| (Log::Management, path)),
    );
    logs.push((Log::Management, resources.join("events.log")));
    for (log, path) in logs.into_iter().filter(|(_, path)| is_log(path)) {
        let name = relative(artifacts, &path);
        // Evidence is collected from a cluster in trouble, so any file may be missing or damaged.
        let extent = File::open(&path).ok().and_then(|file| {
            let sort = |entry: Entry, seen: &Observation| sorter.sort(log, &name, entry, seen);
            reader.read(&name, file, sort).ok()
        });
        let lines = extent.map_or(u64::MAX, |extent| extent.lines);
        sorter.own.end_file(lines);
        sorter.shared.end_file(lines);
    }
    if sorter.test_namespace.is_none() {
        for path in files_in(&resources).iter().filter(|path| {
            path.extension()
                .is_some_and(|extension| extension == "yaml")
        }) {
            read_status(&relative(artifacts, path), path, &reader, &mut sorter.own).ok();
        }
    }
    if let Some(seen) = reader
        .observe(&failure.message, Form::FailedTest)
        .filter(|seen| seen.error.is_some())
    {
        sorter
            .own
            .add_with(&seen, |focus| record.evidence_near("\"message\"", focus));
    }
    let mut shared = sorter.shared.ranked();
    shared.retain(|Ranked { finding, .. }| {
        !sorter
            .neighbours
            .contains(finding.code.as_ref().unwrap_or(&finding.id))
    });
    let mut own = sorter.own.ranked();
    for ranked in [&mut own, &mut shared] {
        ranked.retain(|ranked| !ranked.healed);
    }
    Logged { own, shared }
}

impl Sorter<'_> {
    fn sort(&mut self, log: Log, file: &str, entry: Entry, seen: &Observation) {
        let is_routine = |index| self.signatures.get(index).routine;
        match &seen.error {
            // The machines that other tests add and remove cause these.
            Some(error)
                if is_routine(error.index) && self.test_namespace.is_some() && log != Log::Own =>
            {
                return;
            }
            None if !seen.success && seen.cures.is_empty() => return,
            _ => {}
        }
        // Anyone's success shows that an error which names nobody has passed.
        if log == Log::Workload
            && seen.success
            && seen.namespace.is_some()
            && self.in_span(entry.bytes) == Some(true)
        {
            self.shared.add(file, entry, seen);
        }
        let tally = match (log, self.test_namespace) {
            (Log::Own, _) => &mut self.own,
            (Log::Management, _) if !names(entry.bytes, &self.failure.cluster) => return,
            (Log::Workload, Some(namespace)) if names(entry.bytes, namespace) => &mut self.own,
            (Log::Workload, _)
                if seen
                    .namespace
                    .as_deref()
                    .is_some_and(|namespace| namespace != "kube-system") =>
            {
                if let Some(error) = &seen.error {
                    let id = &self.signatures.get(error.index).id;
                    self.neighbours
                        .insert(error.code.as_ref().unwrap_or(id).clone());
                }
                return;
            }
            (Log::Management | Log::Azure, None) if self.in_span(entry.bytes) != Some(false) => {
                &mut self.own
            }
            _ if self.in_span(entry.bytes) == Some(true) => &mut self.shared,
            _ => return,
        };
        tally.add(file, entry, seen);
    }

    /// `None` if the entry or the failure has no time.
    fn in_span(&self, entry: &[u8]) -> Option<bool> {
        let (started, ended) = self.span?;
        let within = |time: Timestamp| {
            started.duration_since(time) <= CLOCK_SLACK && time.duration_since(ended) <= CLOCK_SLACK
        };
        let text = line::plain(entry);
        let stamped = TIME.captures(&text).and_then(|time| match time.get(1) {
            Some(stamp) => stamp.as_str().parse().ok(),
            None => Timestamp::from_second(time.get(2)?.as_str().parse().ok()?).ok(),
        });
        if let Some(time) = stamped {
            return Some(within(time));
        }
        // klog gives no year and no zone. Controllers run in UTC.
        let stamp = std::str::from_utf8(line::klog(entry)?.get(1..14)?).ok()?;
        let in_year_of = |time: Timestamp| {
            let dated = format!("{} {stamp} +0000", time.to_zoned(TimeZone::UTC).year());
            Timestamp::strptime("%Y %m%d %H:%M:%S %z", dated).is_ok_and(within)
        };
        Some(in_year_of(started) || in_year_of(ended))
    }
}

/// Whether `name` occurs whole, and not as part of a longer name.
fn names(entry: &[u8], name: &str) -> bool {
    let in_name =
        |byte: Option<&u8>| byte.is_some_and(|byte| byte.is_ascii_alphanumeric() || *byte == b'-');
    memmem::find_iter(entry, name)
        .any(|at| !in_name(entry[..at].last()) && !in_name(entry.get(at + name.len())))
}
