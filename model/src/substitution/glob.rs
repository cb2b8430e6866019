//! The patterns of `${V#pattern}`: `*`, `?`, `[a-z]`, `[^a-z]` and `\`.

use std::iter::Peekable;
use std::ops::RangeInclusive;
use std::str::Chars;

/// The lengths, in characters and ascending, of the prefixes of `text` that match.
/// A malformed pattern matches nothing.
pub(super) fn matching_prefixes(pattern: &str, text: &str) -> Vec<usize> {
    let text: Vec<char> = text.chars().collect();
    let mut pattern = pattern.chars().peekable();
    let mut lengths = vec![0];
    while let (Some(c), Some(&shortest)) = (pattern.next(), lengths.first()) {
        let class = match c {
            '*' => {
                lengths = (shortest..=text.len()).collect();
                continue;
            }
            '?' => Some((true, Vec::new())),
            '[' => class(&mut pattern),
            '\\' => pattern.next().map(|c| (false, vec![c..=c])),
            c => Some((false, vec![c..=c])),
        };
        let Some((negated, ranges)) = class else {
            return Vec::new();
        };
        lengths.retain(|&at| {
            text.get(at)
                .is_some_and(|c| ranges.iter().any(|range| range.contains(c)) != negated)
        });
        lengths.iter_mut().for_each(|length| *length += 1);
    }
    lengths
}

/// Reads what follows `[`: whether the class is negated, and its ranges.
fn class(pattern: &mut Peekable<Chars>) -> Option<(bool, Vec<RangeInclusive<char>>)> {
    let member = |pattern: &mut Peekable<Chars>| match pattern.next()? {
        '\\' => pattern.next(),
        '-' | ']' => None,
        c => Some(c),
    };
    let negated = pattern.next_if_eq(&'^').is_some();
    let mut ranges = Vec::new();
    while ranges.is_empty() || pattern.next_if_eq(&']').is_none() {
        let low = member(pattern)?;
        let high = if pattern.next_if_eq(&'-').is_some() {
            member(pattern)?
        } else {
            low
        };
        ranges.push(low..=high);
    }
    Some((negated, ranges))
}
