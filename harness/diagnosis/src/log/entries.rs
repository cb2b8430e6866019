//! Picks the entries that may matter out of a stream, without visiting the other lines.

use std::io::{self, Read};

use aho_corasick::AhoCorasick;
use memchr::{memchr, memchr_iter, memrchr};

use super::{line, source};

const BUFFER: usize = 256 << 10;
/// What is read of one entry. The rest of a longer line is skipped.
const MAX_ENTRY: usize = 64 << 10;

/// A line and the lines that continue it.
#[derive(Clone, Copy)]
pub(crate) struct Entry<'a> {
    pub bytes: &'a [u8],
    /// The number of its first line.
    pub line: u64,
}

/// Calls `visit` with each entry in which one of `triggers` occurs.
pub(super) fn scan(
    reader: impl Read,
    triggers: &AhoCorasick,
    mut visit: impl FnMut(Entry),
) -> io::Result<()> {
    let mut reader = source::open(reader)?;
    let mut buffer = vec![0; BUFFER];
    let (mut carried, mut line, mut in_long_line) = (0, 1, false);
    loop {
        let filled = carried + source::fill(&mut reader, &mut buffer[carried..])?;
        let length = source::tidy(&mut buffer[..filled]);
        let start = if in_long_line {
            memchr(b'\n', &buffer[..length]).unwrap_or(length)
        } else {
            0
        };
        let text = &buffer[start..length];
        if filled < BUFFER {
            scan_block(text, line, triggers, &mut visit);
            return Ok(());
        }
        let whole = whole_entries(text);
        in_long_line = whole.is_none();
        let cut = whole.unwrap_or(text.len());
        line = scan_block(&text[..cut], line, triggers, &mut visit);
        buffer.copy_within(start + cut.., 0);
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
    triggers: &AhoCorasick,
    visit: &mut impl FnMut(Entry),
) -> u64 {
    let newlines = |bytes: &[u8]| memchr_iter(b'\n', bytes).count() as u64;
    let (mut done, mut counted) = (0, 0);
    while let Some(hit) = triggers.find(&block[done..]) {
        let start = done + entry_start(&block[done..], hit.start(), MAX_ENTRY / 2);
        let mut end = line_end(block, done + hit.start());
        while end < block.len() && end - start < MAX_ENTRY && line::continues(&block[end..]) {
            end = line_end(block, end);
        }
        line += newlines(&block[counted..start]);
        (counted, done) = (start, end);
        visit(Entry {
            bytes: &block[start..end.min(start + MAX_ENTRY)],
            line,
        });
    }
    line + newlines(&block[counted..])
}

/// The start of the entry that holds `offset`, looking back by about `reach` at most.
fn entry_start(text: &[u8], offset: usize, reach: usize) -> usize {
    let line_start = |offset| memrchr(b'\n', &text[..offset]).map_or(0, |newline| newline + 1);
    let mut start = line_start(offset);
    while start > 0 && line::continues(&text[start..]) {
        match line_start(start - 1) {
            earlier if offset - earlier > reach => break,
            earlier => start = earlier,
        }
    }
    start
}

fn line_end(text: &[u8], offset: usize) -> usize {
    memchr(b'\n', &text[offset..]).map_or(text.len(), |newline| offset + newline + 1)
}
