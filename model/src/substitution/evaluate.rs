//! What each operator makes of a value.

use std::collections::BTreeMap;

use super::glob;
use super::syntax::{Occurrence, Operator, Part};
use crate::text::MAX_FILE_BYTES;

/// The text that `part` stands for, or `None` if that outgrows the size limit.
pub(super) fn part(part: &Part, variables: &BTreeMap<String, String>) -> Option<String> {
    let expression = match part {
        Part::Text(text) => return Some(text.clone()),
        Part::Expression(expression) => expression,
    };
    let mut arguments = Vec::new();
    let mut room = MAX_FILE_BYTES;
    for argument in &expression.arguments {
        let argument = self::part(argument, variables)?;
        room = room.checked_sub(argument.len())?;
        arguments.push(argument);
    }
    let value = variables.get(expression.name).map_or("", String::as_str);
    let first = arguments.first().map_or("", String::as_str);
    let second = arguments.get(1).map(String::as_str);
    Some(match expression.operator {
        Operator::Default if value.is_empty() => arguments.concat(),
        Operator::Value | Operator::Default => value.to_owned(),
        Operator::Length => value.len().to_string(),
        Operator::Substring => substring(value, first, second).unwrap_or_else(|| value.to_owned()),
        Operator::Case { upper, all } => change_case(value, upper, all),
        Operator::Trim {
            suffix: false,
            longest,
        } => trim_prefix(value, first, longest),
        Operator::Trim {
            suffix: true,
            longest,
        } => reversed(&trim_prefix(&reversed(value), &reversed(first), longest)),
        Operator::Replace(occurrence) => replace(value, first, second, occurrence)?,
    })
}

/// Counts in bytes. `None` if an argument is not a number.
fn substring(value: &str, position: &str, length: Option<&str>) -> Option<String> {
    let position: isize = position.parse().ok()?;
    let start =
        usize::try_from(position).unwrap_or_else(|_| value.len().saturating_add_signed(position));
    let length = length.map_or(Ok(usize::MAX), str::parse).ok()?;
    let bytes: Vec<u8> = value.bytes().skip(start).take(length).collect();
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

fn change_case(value: &str, upper: bool, all: bool) -> String {
    let change = |(index, c): (usize, char)| {
        let changed: Vec<char> = if upper {
            c.to_uppercase().collect()
        } else {
            c.to_lowercase().collect()
        };
        // Go maps letter to letter, so `ß` does not become `SS`.
        match changed[..] {
            [changed] if all || index == 0 => changed,
            _ => c,
        }
    };
    value.chars().enumerate().map(change).collect()
}

fn trim_prefix(value: &str, pattern: &str, longest: bool) -> String {
    let mut lengths = glob::matching_prefixes(pattern, value)
        .into_iter()
        .filter(|&length| length > 0);
    let length = if longest {
        lengths.next_back()
    } else {
        lengths.next()
    };
    value.chars().skip(length.unwrap_or(0)).collect()
}

fn reversed(text: &str) -> String {
    text.chars().rev().collect()
}

fn replace(value: &str, old: &str, new: Option<&str>, occurrence: Occurrence) -> Option<String> {
    let anchored = match (occurrence, new) {
        (Occurrence::First, _) => return Some(value.replacen(old, new.unwrap_or_default(), 1)),
        (Occurrence::All, _) => {
            let new = new.unwrap_or_default();
            let added = value.matches(old).count().checked_mul(new.len())?;
            return (added <= MAX_FILE_BYTES).then(|| value.replace(old, new));
        }
        (Occurrence::Prefix, Some(new)) => {
            value.strip_prefix(old).map(|rest| format!("{new}{rest}"))
        }
        (Occurrence::Suffix, Some(new)) => {
            value.strip_suffix(old).map(|rest| format!("{rest}{new}"))
        }
        // clusterctl ignores an anchored replacement by nothing.
        (_, None) => None,
    };
    Some(anchored.unwrap_or_else(|| value.to_owned()))
}
