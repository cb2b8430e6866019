//! Chooses the lines that go into the page, in one pass over logs of any size.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::Path;

use memchr::memchr;

use super::activity;
use super::files::{File, Kind, Line};
use super::pool::{Place, Pool, Worth};
use super::spans::{self, Slices};
use super::stamp::{Level, Stamps};
use crate::Results;

/// The bytes of log text in a page.
const BUDGET: usize = 6 << 20;
/// The bytes that are read, in all, of logs that concern no failure. It keeps green runs quick.
const HEALTHY_READ: u64 = 16 << 20;
/// The bytes of a line that are looked at, and that are shown.
const LINE_READ: usize = 32 << 10;
const LINE_SHOWN: usize = 2000;
/// The same for the summary of an ARM operation that did not fail.
const SUMMARY_SHOWN: usize = 300;
/// What a line costs beside its text.
const LINE_OVERHEAD: usize = 30;
/// The lines on each side of one that a finding cites.
const CONTEXT: u64 = 5;

/// Fills in the lines of `files`. One that cannot be read is marked so, and stays a link.
pub(super) fn embed(dir: &Path, results: &Results, files: &mut [File]) {
    let (spans, cited) = (spans::of(results), cited_lines(results, CONTEXT));
    let mut pool = Pool::new(BUDGET);
    let mut healthy_read = HEALTHY_READ;
    let mut order: Vec<_> = files.iter_mut().enumerate().collect();
    order.retain(|(_, file)| match file.kind {
        Kind::State => cited.contains_key(file.path.as_str()),
        kind => kind != Kind::Calls,
    });
    // Small files go first, and leave what they do not need of `healthy_read` to the large ones.
    order.sort_by_key(|(_, file)| file.bytes);
    for (files_left, (index, file)) in (1..=order.len() as u64).rev().zip(order) {
        let mut chooser = Chooser {
            file: index,
            kind: file.kind,
            cited: cited
                .get(file.path.as_str())
                .map(|lines| lines.iter().rev().copied().collect())
                .unwrap_or_default(),
            slices: Slices::new(&spans, file.cluster()),
            stamps: Stamps::new(results.started),
            groups: Vec::new(),
            pool: &mut pool,
        };
        let mut limit = file.bytes;
        if chooser.slices.is_empty() && chooser.cited.is_empty() {
            limit = limit.min(healthy_read / files_left);
            healthy_read -= limit;
        }
        let outcome = each_line(&dir.join(&file.path), limit, |offset, line| {
            file.read += 1;
            chooser.consider(file.read, offset, line);
        });
        file.unread = !outcome.is_ok_and(|reached| reached >= file.bytes);
    }
    let mut places = vec![Vec::new(); files.len()];
    for group in pool.groups() {
        files[group.file].cut |= group.cut;
        places[group.file].extend(group.places());
    }
    for (file, places) in files
        .iter_mut()
        .zip(places)
        .filter(|(_, places)| !places.is_empty())
    {
        file.unread |= fetch(dir, file, places).is_err();
    }
}

/// By file, the lines that findings cite and `context` lines on each side.
pub(super) fn cited_lines(results: &Results, context: u64) -> HashMap<&str, BTreeSet<u64>> {
    let attempts = results.tests.iter().flat_map(|test| &test.attempts);
    let failures = attempts.flat_map(|attempt| &attempt.failure).chain(
        results
            .clusters
            .iter()
            .flat_map(|cluster| &cluster.failures),
    );
    let findings = failures
        .flat_map(|failure| &failure.findings)
        .chain(results.tests.iter().flat_map(|test| &test.findings));
    let mut cited = HashMap::<_, BTreeSet<_>>::new();
    for evidence in findings.flat_map(|finding| &finding.evidence) {
        let lines =
            evidence.line.saturating_sub(context).max(1)..=evidence.line.saturating_add(context);
        cited
            .entry(evidence.file.as_str())
            .or_default()
            .extend(lines);
    }
    cited
}

/// Offers the lines of one file to the pool.
struct Chooser<'a> {
    file: usize,
    kind: Kind,
    /// The cited lines that are still to come, the next one last.
    cited: Vec<u64>,
    slices: Slices<'a>,
    stamps: Stamps,
    /// The pool's group for each worth: first outside all slices, then in each.
    groups: Vec<[Option<usize>; 4]>,
    pool: &'a mut Pool,
}

impl Chooser<'_> {
    fn consider(&mut self, number: u64, offset: u64, line: &[u8]) {
        let (time, level) = self.stamps.of(line);
        let on_timeline = level == Level::Error || matches!(self.kind, Kind::Events | Kind::Arm);
        let (row, worth) = if self.cited.pop_if(|next| *next == number).is_some() {
            (0, Worth::Cited)
        } else if self.kind == Kind::State {
            return;
        } else {
            match time.and_then(|time| self.slices.place(time, line)) {
                Some((slice, _)) if on_timeline => (slice + 1, Worth::Timeline),
                Some((slice, true)) => (slice + 1, Worth::Own),
                Some((slice, false)) => (slice + 1, Worth::Ordinary),
                None if on_timeline => (0, Worth::Timeline),
                // A boot log has no times, and may be all that a failed machine leaves.
                None if time.is_none() && !self.slices.is_empty() => (0, Worth::Ordinary),
                None => return,
            }
        };
        if self.groups.len() <= row {
            self.groups.resize(row + 1, [None; 4]);
        }
        let [ordinary, own, timeline, cited] = &mut self.groups[row];
        let group = match worth {
            Worth::Ordinary => ordinary,
            Worth::Own => own,
            Worth::Timeline => timeline,
            Worth::Cited => cited,
        };
        let group = *group.get_or_insert_with(|| self.pool.group(self.file, worth));
        let cost = LINE_OVERHEAD + line.len().min(shown(self.kind, level));
        self.pool.add(
            group,
            Place {
                number,
                offset,
                length: line.len(),
                time,
                level,
                cost,
            },
        );
    }
}

fn shown(kind: Kind, level: Level) -> usize {
    if kind == Kind::Arm && level == Level::Info {
        SUMMARY_SHOWN
    } else {
        LINE_SHOWN
    }
}

/// Gives `visit` the offset and the beginning of each line that starts before `limit`. Returns where it stopped.
fn each_line(path: &Path, limit: u64, mut visit: impl FnMut(u64, &[u8])) -> io::Result<u64> {
    let mut reader = BufReader::with_capacity(256 << 10, fs::File::open(path)?);
    let (mut offset, mut long) = (0, Vec::new());
    while offset < limit {
        let buffer = reader.fill_buf()?;
        let length = if let Some(end) = memchr(b'\n', buffer) {
            visit(offset, &buffer[..end.min(LINE_READ)]);
            reader.consume(end + 1);
            end + 1
        } else if buffer.is_empty() {
            break;
        } else {
            long.clear();
            let mut length = reader
                .by_ref()
                .take(LINE_READ as u64)
                .read_until(b'\n', &mut long)?;
            if long.pop_if(|last| *last == b'\n').is_none() {
                length += reader.skip_until(b'\n')?;
            }
            visit(offset, &long);
            length
        };
        offset += length as u64;
    }
    Ok(offset)
}

fn fetch(dir: &Path, file: &mut File, mut places: Vec<&Place>) -> io::Result<()> {
    places.sort_unstable_by_key(|place| place.number);
    let mut source = fs::File::open(dir.join(&file.path))?;
    for place in places {
        let mut bytes = vec![0; place.length];
        source.seek(SeekFrom::Start(place.offset))?;
        source.read_exact(&mut bytes)?;
        let summary = (file.kind == Kind::Arm)
            .then(|| activity::summary(&bytes))
            .flatten();
        let mut text =
            summary.unwrap_or_else(|| String::from_utf8_lossy(&bytes).trim_end().to_owned());
        let limit = shown(file.kind, place.level);
        if text.len() > limit {
            text = format!(
                "{}… [cut; see the raw file]",
                &text[..text.floor_char_boundary(limit)]
            );
        }
        file.lines
            .push(Line(place.number, place.time, place.level as u8, text));
    }
    Ok(())
}
