//! What a whole input is: how long, whether a log at all, and whether cut short.

use std::sync::LazyLock;

use regex::bytes::Regex;

use super::recency::EXCERPT;

/// A time, a level, an event, a status or a table's head.
static LOG_MARK: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = concat!(
        r#"(?m-u)\d\d:\d\d:\d\d|^\[ *\d+\.\d+\]|^\[[a-z-]+\] |\blevel"?[=:]|"(?:ts|msg)":|\b(?:INFO|STEP|WARNING|ERROR|PASS)\b"#,
        r#"|\b(?:Normal|Warning) +[A-Z]|^ *"?(?:[sS]tatus|Events|[cC]onditions)"?:|^(?:NAME|LAST SEEN)|<testsuite"#,
    );
    Regex::new(pattern).expect("the pattern is a constant")
});

#[derive(Default)]
pub(crate) struct Extent {
    pub lines: u64,
    /// What it is, if not a log.
    stranger: Option<Stranger>,
    cut_short: Option<&'static str>,
}

#[derive(Clone, Copy)]
enum Stranger {
    Empty,
    Binary,
    WebPage,
    OtherText,
}

impl Extent {
    /// `head` is the input's start.
    pub(super) fn begin(head: &[u8]) -> Self {
        let start = &head.trim_ascii_start()[..head.trim_ascii_start().len().min(14)];
        let is_start = |tag: &[u8]| start.to_ascii_lowercase().starts_with(tag);
        let controls = head
            .iter()
            .filter(|byte| byte.is_ascii_control() && !b"\t\n\r\x1b".contains(byte));
        let stranger = match () {
            () if start.is_empty() => Some(Stranger::Empty),
            () if is_start(b"<!doctype html") || is_start(b"<html") => Some(Stranger::WebPage),
            () if controls.count() * 20 > head.len() => Some(Stranger::Binary),
            () if !LOG_MARK.is_match(head) => Some(Stranger::OtherText),
            () => None,
        };
        Self {
            stranger,
            ..Self::default()
        }
    }

    /// `last` is the last entry, and `line` the number of the line after the last newline.
    pub(super) fn end(&mut self, last: &[u8], line: u64, stream_is_cut: bool) {
        let unended = last.last().is_some_and(|byte| !b"\n\r".contains(byte));
        self.lines = line - u64::from(!unended);
        let count = |wanted| last.iter().filter(|byte| **byte == wanted).count();
        let opens_value = memchr::memmem::find(last, b"=<").is_some() && count(b'>') == 0;
        let is_open = count(b'{') > count(b'}') || opens_value || unended && count(b'"') % 2 == 1;
        self.cut_short = match () {
            () if stream_is_cut => Some("its gzip stream breaks off"),
            () if self.stranger.is_some() => None,
            () if is_open => Some("its last entry breaks off"),
            () if unended && self.lines > EXCERPT => Some("its last line has no end"),
            () => None,
        };
    }

    pub fn is_excerpt(&self) -> bool {
        self.lines <= EXCERPT
    }

    /// Why there can be nothing to find in it.
    pub fn unreadable(&self) -> Option<&'static str> {
        match self.stranger? {
            Stranger::Empty => {
                Some("it is empty. For a container that has restarted, try kubectl logs --previous")
            }
            Stranger::Binary => Some("it is not text, so it is no log"),
            Stranger::WebPage => {
                Some("it is a web page, not a log. Save the raw file that the page shows")
            }
            Stranger::OtherText => None,
        }
    }

    /// A sentence on the input `name`, if it is no log.
    pub fn oddity(&self, name: &str) -> Option<String> {
        self.stranger.map(|_| {
            format!("{name} does not look like a log, a list of events or an object's status.")
        })
    }

    /// A sentence on the input `name`, if it is cut short.
    pub fn shortfall(&self, name: &str) -> Option<String> {
        let lines = self.lines;
        self.cut_short.map(|why| format!("{name} seems cut short at line {lines}: {why}. The cause may be in the part that is missing."))
    }
}
