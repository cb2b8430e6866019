//! Picks the entries that may matter out of a stream, without visiting the other lines.

use std::io::{self, Read};

use aho_corasick::AhoCorasick;
use memchr::{memchr, memchr_iter, memrchr};

use super::extent::Extent;
use super::{line, source};
use crate::condition;

const BUFFER: usize = 256 << 10;
/// What is read of one entry. The rest of a longer line is skipped.
const MAX_ENTRY: usize = 64 << 10;
/// At least this much of a log's end is in its last block.
const TAIL: usize = 32 << 10;
/// What is read of a failed test's message.
const MAX_MESSAGE_LINES: usize = 40;

/// A line and the lines that continue it.
#[derive(Clone, Copy)]
pub(crate) struct Entry<'a> {
    pub bytes: &'a [u8],
    /// The number of its first line.
    pub line: u64,
    pub shape: Shape,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Shape {
    Logged,
    Condition,
    /// The message of a failed Ginkgo test.
    FailedTest,
}

impl Entry<'_> {
    pub fn last_line(&self) -> u64 {
        self.line + newlines(self.bytes.strip_suffix(b"\n").unwrap_or(self.bytes))
    }
}

/// Calls `visit` with each unmet condition, and each entry in which one of `triggers` occurs.
/// With `whole_end`, the entries of the last block need no trigger.
pub(super) fn scan(
    reader: impl Read,
    triggers: &AhoCorasick,
    whole_end: bool,
    mut visit: impl FnMut(Entry),
) -> io::Result<Extent> {
    let mut source = source::open(reader)?;
    let mut buffer = vec![0; BUFFER];
    let (mut carried, mut line, mut in_long_line) = (0, 1, false);
    let mut extent = None;
    loop {
        let filled = carried + source.fill(&mut buffer[carried..])?;
        let length = source::tidy(&mut buffer[..filled]);
        let start = if in_long_line {
            memchr(b'\n', &buffer[..length]).unwrap_or(length)
        } else {
            0
        };
        let text = &buffer[start..length];
        let so_far = extent.get_or_insert_with(|| Extent::begin(text));
        if filled < BUFFER {
            line = scan_block(
                text,
                line,
                Some(triggers).filter(|_| !whole_end),
                &mut visit,
            );
            let last = entry_start(text, text.trim_ascii_end().len(), MAX_ENTRY);
            so_far.end(&text[last..], line, source.is_cut);
            return Ok(std::mem::take(so_far));
        }
        let whole =
            whole_entries(&text[..text.len().saturating_sub(TAIL)]).or_else(|| whole_entries(text));
        in_long_line = whole.is_none();
        let cut = whole.unwrap_or(text.len());
        line = scan_block(&text[..cut], line, Some(triggers), &mut visit);
        buffer.copy_within(start + cut..length, 0);
        carried = length - start - cut;
    }
}

/// The length of what the next read cannot continue. `None` if `text` is part of a single line.
fn whole_entries(text: &[u8]) -> Option<usize> {
    let lines = memrchr(b'\n', text)? + 1;
    Some(match entry_start(&text[..lines], lines - 1, MAX_ENTRY) {
        0 => lines,
        start => start,
    })
}

/// Returns the number of the line after the block.
fn scan_block(
    block: &[u8],
    mut line: u64,
    triggers: Option<&AhoCorasick>,
    visit: &mut impl FnMut(Entry),
) -> u64 {
    let mut done = 0;
    for range in condition::unmet_in(block) {
        line = scan_entries(&block[done..range.start], line, triggers, visit);
        visit(Entry {
            bytes: &block[range.start..range.end.min(range.start + MAX_ENTRY)],
            line,
            shape: Shape::Condition,
        });
        line += newlines(&block[range.clone()]);
        done = range.end;
    }
    scan_entries(&block[done..], line, triggers, visit)
}

fn scan_entries(
    text: &[u8],
    mut line: u64,
    triggers: Option<&AhoCorasick>,
    visit: &mut impl FnMut(Entry),
) -> u64 {
    let next_hit = |rest: &[u8]| match triggers {
        Some(triggers) => triggers.find(rest).map(|hit| hit.start()),
        None => (!rest.is_empty()).then_some(0),
    };
    let (mut done, mut counted) = (0, 0);
    while let Some(hit) = next_hit(&text[done..]) {
        let start = done + entry_start(&text[done..], hit, MAX_ENTRY / 2);
        let mut end = line::end_of(text, done + hit);
        let mut shape = Shape::Logged;
        if line::begins_test_failure(&text[start..end]) {
            shape = Shape::FailedTest;
            let rest = text[end..]
                .split_inclusive(|&byte| byte == b'\n')
                .take(MAX_MESSAGE_LINES);
            end += rest
                .take_while(|next| !line::follows_test_failure(next))
                .map(<[u8]>::len)
                .sum::<usize>();
        }
        while end < text.len() && end - start < MAX_ENTRY && line::continues(&text[end..]) {
            end = line::end_of(text, end);
        }
        line += newlines(&text[counted..start]);
        (counted, done) = (start, end);
        visit(Entry {
            bytes: &text[start..end.min(start + MAX_ENTRY)],
            line,
            shape,
        });
    }
    line + newlines(&text[counted..])
}

/// The start of the entry that holds `offset`, looking back by about `reach` at most.
fn entry_start(text: &[u8], offset: usize, reach: usize) -> usize {
    let mut start = line::start_of(text, offset);
    while start > 0 && line::continues(&text[start..]) {
        match line::start_of(text, start - 1) {
            earlier if offset - earlier > reach => break,
            earlier => start = earlier,
        }
    }
    start
}

fn newlines(bytes: &[u8]) -> u64 {
    memchr_iter(b'\n', bytes).count() as u64
}
