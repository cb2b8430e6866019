//! Chooses the calls to ARM that go into the page.

use std::collections::BTreeSet;
use std::path::Path;

use jiff::Timestamp;
use kubetrial_model::call::{ArmCall, CallError, Change};
use serde::Serialize;
use serde_json::Value;

use super::excerpts::cited_lines;
use super::files::{File, Kind, is_of_failure};
use super::spans::{self, Slices};
use crate::Results;
use crate::calls::{each_call, target};

/// The bytes of calls in a page.
const BUDGET: usize = 4 << 20;

/// A call as the page needs it.
#[derive(Serialize)]
pub(super) struct Call {
    line: u64,
    time: Timestamp,
    caller: String,
    method: String,
    target: String,
    status: u16,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    read: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    injected: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    test: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<CallError>,
    #[serde(skip_serializing_if = "Option::is_none")]
    changes: Option<Vec<Change>>,
    /// Only of a write that failed. Of any other, the changes say more.
    #[serde(skip_serializing_if = "Option::is_none")]
    request: Option<Value>,
}

/// The order in which calls get their room.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    Cited,
    WriteAtFailure,
    WriteOfTest,
    ReadAtFailure,
    OtherWrite,
}

/// Fills in the calls of each record. One that is damaged keeps those before the damage.
pub(super) fn embed(dir: &Path, results: &Results, files: &mut [File]) {
    let (spans, cited) = (spans::of(results), cited_lines(results, 0));
    let mut records = Vec::from_iter(files.iter_mut().filter(|file| file.kind == Kind::Calls));
    // A failure's record repeats part of its cluster's, which a killed run lacks.
    let of_clusters = records.iter().filter(|file| !is_of_failure(&file.path));
    let recorded = BTreeSet::from_iter(of_clusters.map(|file| file.cluster().map(str::to_owned)));
    // Small files go first, and leave the room that they do not need to the large ones.
    records.sort_by_key(|file| file.bytes);
    let mut budget = BUDGET;
    for (files_left, file) in (1..=records.len()).rev().zip(records) {
        let mut slices = Slices::new(&spans, file.cluster());
        let (cited, mut wanted) = (cited.get(file.path.as_str()), Vec::new());
        let is_repeat =
            is_of_failure(&file.path) && recorded.contains(&file.cluster().map(str::to_owned));
        let outcome = each_call(&dir.join(&file.path), |line, call| {
            file.read = line;
            let at_failure = slices.place(call.time.as_millisecond(), b"").is_some();
            let rank = match (call.is_read(), at_failure) {
                _ if cited.is_some_and(|lines| lines.contains(&line)) => Rank::Cited,
                _ if is_repeat => return,
                (false, true) => Rank::WriteAtFailure,
                (false, false) if call.test.is_some() => Rank::WriteOfTest,
                (false, false) => Rank::OtherWrite,
                (true, true) if !call.is_poll() => Rank::ReadAtFailure,
                (true, _) => return,
            };
            wanted.push((rank, Call::new(line, call)));
        });
        file.unread = outcome.is_err();
        wanted.sort_by_key(|(rank, _)| *rank);
        let (mut room, mut kept) = (budget / files_left, Vec::new());
        for (rank, call) in wanted {
            let cost = serde_json::to_vec(&call).map_or(0, |json| json.len());
            if cost <= room || rank == Rank::Cited {
                (room, budget) = (room.saturating_sub(cost), budget.saturating_sub(cost));
                kept.push(call);
            } else {
                file.cut = true;
            }
        }
        kept.sort_by_key(|call| (call.time, call.line));
        file.calls = Some(kept);
    }
}

impl Call {
    fn new(line: u64, call: ArmCall) -> Self {
        Self {
            line,
            target: target(&call).to_owned(),
            read: call.is_read(),
            request: call.request.filter(|_| call.error.is_some()),
            time: call.time,
            caller: call.caller,
            method: call.method,
            status: call.status,
            injected: call.injected,
            test: call.test,
            error: call.error,
            changes: call.changes,
        }
    }
}
