//! A Kubernetes object's condition, however a tool printed it.

use std::fmt;
use std::ops::Range;

use kubetrial_model::json::JsonExt;
use memchr::memmem;
use serde_json::Value;

use crate::log::{Form, line};

const UNMET: [&str; 2] = ["False", "Unknown"];
/// How the types end that are wanted `True`. Others, such as `Paused`, are wanted `False`.
const WANTED: &[&str] = &[
    "Applied",
    "Available",
    "Created",
    "Established",
    "Healthy",
    "Initialized",
    "PodScheduled",
    "Probe",
    "Progressing",
    "Provisioned",
    "Ready",
    "Reconciled",
    "Running",
    "Succeeded",
];
/// How the reasons begin that tell of work under way, or of another object's condition.
const UNDER_WAY: &[&str] = &[
    "Creating",
    "Deleting",
    "NotAvailable",
    "NotInitialized",
    "NotReady",
    "Rolling",
    "Scaling",
    "Updating",
    "Waiting",
];
/// The most lines that a condition has on either side of its status.
const REACH: usize = 60;

#[derive(Default)]
pub(crate) struct Condition {
    /// Its type, or in a table the object whose row it is.
    name: String,
    status: String,
    severity: String,
    reason: String,
    message: String,
}

impl Condition {
    pub fn from_json(condition: &Value) -> Self {
        let text = |pointer| condition.text(pointer).unwrap_or_default().to_owned();
        Self {
            name: text("/type"),
            status: text("/status"),
            severity: text("/severity"),
            reason: text("/reason"),
            message: text("/message"),
        }
    }

    /// Reads one of the ranges that [`unmet_in`] gives.
    pub fn from_lines(text: &[u8]) -> Self {
        let lines = || text.split(|&byte| byte == b'\n');
        let column = lines().find_map(unmet_status).map(|status| status.column);
        let mut condition = Self::default();
        let mut skipped = String::new();
        let mut value = &mut skipped;
        for text in lines() {
            let Some(field) = Field::of(text).filter(|field| Some(field.column) == column) else {
                *value += &format!(" {}", line::flatten(text));
                continue;
            };
            value = match &field.key.to_ascii_lowercase()[..] {
                b"type" => &mut condition.name,
                b"status" => &mut condition.status,
                b"severity" => &mut condition.severity,
                b"reason" => &mut condition.reason,
                b"message" => &mut condition.message,
                _ => &mut skipped,
            };
            *value = line::flatten(field.value);
        }
        let Self {
            name,
            status,
            severity,
            reason,
            message,
        } = &mut condition;
        for value in [name, status, severity, reason, message] {
            let text = value
                .trim_start_matches(['|', '>', '-', ' '])
                .trim_end_matches([',', ' ']);
            *value = text.trim_matches(['"', '\'']).to_owned();
        }
        condition
    }

    /// Reads a flattened row of `clusterctl describe`, or of the tables of `kubectl get` and `describe`.
    pub fn from_row(row: &str) -> Option<Self> {
        let words: Vec<&str> = row.splitn(16, ' ').collect();
        let at = words
            .iter()
            .take(10)
            .position(|word| UNMET.contains(word))?;
        let is_name = |word: &&str| word.contains(char::is_alphabetic);
        let mut names = words[..at]
            .iter()
            .map(|word| word.trim_matches(|c: char| !c.is_alphanumeric()))
            .filter(is_name);
        let name = names.next_back()?;
        let (severity, rest) = match &words[at + 1..] {
            [severity @ ("Error" | "Warning" | "Info"), rest @ ..] => (*severity, rest),
            rest => ("", rest),
        };
        let (reason, rest) = match rest {
            [reason, rest @ ..] if is_identifier(reason) => (*reason, rest),
            // A Node's rows have two dates here.
            rest => ("", rest),
        };
        let is_row = !severity.is_empty()
            || name.contains('/')
            || is_identifier(name) && (at == 1 || row.contains('/'));
        is_row.then(|| Self {
            name: name.to_owned(),
            status: words[at].to_owned(),
            severity: severity.to_owned(),
            reason: reason.to_owned(),
            message: rest.join(" "),
        })
    }

    /// `None` if it is as it should be.
    pub fn form(&self) -> Option<Form> {
        let wanted = !self.severity.is_empty()
            || self.name.contains('/')
            || WANTED.iter().any(|end| self.name.ends_with(end));
        let waits = self.severity == "Info"
            || self.message.is_empty() && !self.reason.contains("Fail")
            || UNDER_WAY.iter().any(|start| self.reason.starts_with(start));
        if !wanted || !UNMET.contains(&self.status.as_str()) || self.reason == "PodCompleted" {
            None
        } else if waits {
            Some(Form::Waiting)
        } else {
            Some(Form::Condition)
        }
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} is {}", self.name, self.status)?;
        if !self.reason.is_empty() {
            write!(f, ", {}", self.reason)?;
        }
        if !self.message.is_empty() {
            write!(f, ": {}", self.message)?;
        }
        Ok(())
    }
}

fn is_identifier(word: &str) -> bool {
    word.starts_with(char::is_uppercase) && word.chars().all(char::is_alphanumeric)
}

/// A line of YAML, of indented JSON or of `kubectl describe` that has a key.
struct Field<'a> {
    column: usize,
    /// Whether a dash before it begins an item of a list.
    begins_item: bool,
    key: &'a [u8],
    value: &'a [u8],
}

impl<'a> Field<'a> {
    fn of(text: &'a [u8]) -> Option<Self> {
        let text = line::without_prefixes(text).trim_ascii_end();
        let indented = text.trim_ascii_start();
        let content = indented.strip_prefix(b"- ").unwrap_or(indented);
        let colon = content.iter().take(32).position(|&byte| byte == b':')?;
        let key = &content[..colon];
        let key = key
            .strip_prefix(b"\"")
            .and_then(|key| key.strip_suffix(b"\""))
            .unwrap_or(key);
        key.iter()
            .all(|byte| byte.is_ascii_alphabetic() || *byte == b' ')
            .then(|| Self {
                column: text.len() - content.len(),
                begins_item: content.len() < indented.len(),
                key,
                value: content[colon + 1..].trim_ascii(),
            })
    }
}

fn unmet_status(text: &[u8]) -> Option<Field<'_>> {
    Field::of(text).filter(|field| {
        let word = field.value.iter().filter(|byte| !b"\"',".contains(byte));
        field.key.eq_ignore_ascii_case(b"status")
            && UNMET.iter().any(|unmet| word.clone().eq(unmet.as_bytes()))
    })
}

/// Where `text` has a condition of several lines that is not `True`, in order.
pub(crate) fn unmet_in(text: &[u8]) -> Vec<Range<usize>> {
    let follows_key = |&at: &usize| {
        let mut before = text[..at].iter().rev().take(40);
        before.find(|byte| !b" \t\"'".contains(byte)) == Some(&b':')
    };
    let mut hits: Vec<usize> = UNMET
        .iter()
        .flat_map(|word| memmem::find_iter(text, word))
        .filter(follows_key)
        .collect();
    hits.sort_unstable();
    let mut ranges: Vec<Range<usize>> = Vec::new();
    let mut seen = 0;
    for hit in hits {
        if hit >= seen {
            let done = ranges.last().map_or(0, |range| range.end);
            let found = around(&text[done..], hit - done);
            ranges.extend(found.map(|range| done + range.start..done + range.end));
            seen = line::end_of(text, hit).max(ranges.last().map_or(0, |range| range.end));
        }
    }
    ranges
}

/// The lines of the condition whose status is at `offset`.
fn around(text: &[u8], offset: usize) -> Option<Range<usize>> {
    let mut range = line::start_of(text, offset)..line::end_of(text, offset);
    let status = unmet_status(&text[range.clone()])?;
    let sibling = |line| Field::of(line).filter(|field| field.column == status.column);
    let is_type = |line| sibling(line).is_some_and(|field| field.key.eq_ignore_ascii_case(b"type"));
    let begins_item = |line| sibling(line).is_some_and(|field| field.begins_item);
    // `kubectl describe` sets no condition off from the next, and does not indent a message's
    // later lines. It sorts the keys, so each condition ends with its type.
    let described = status.key == b"Status";
    let is_outside = |line: &[u8]| {
        let line = line::without_prefixes(line);
        let content = line.trim_ascii();
        match described {
            true => content == b"Conditions:",
            false => {
                !content.is_empty() && line.len() - line.trim_ascii_start().len() < status.column
            }
        }
    };
    let mut first = &text[range.clone()];
    for _ in 0..REACH {
        if range.start == 0 || begins_item(first) {
            break;
        }
        let start = line::start_of(text, range.start - 1);
        first = &text[start..range.start];
        if described && is_type(first) || is_outside(first) && !begins_item(first) {
            break;
        }
        range.start = start;
    }
    for _ in 0..if described { 1 } else { REACH } {
        let next = &text[range.end..line::end_of(text, range.end)];
        if is_outside(next) {
            break;
        }
        range.end += next.len();
    }
    text[range.clone()]
        .split(|&byte| byte == b'\n')
        .any(is_type)
        .then_some(range)
}
