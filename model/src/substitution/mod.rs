//! `${VARIABLE}` substitution, exactly as clusterctl does it.
//!
//! That is not quite a shell's way: `:?` and `:+` mean `:-`, `$V` is left alone, `$$` is one `$`,
//! and only a variable's first occurrence decides whether it is required.

mod evaluate;
mod glob;
mod syntax;

use std::collections::{BTreeMap, BTreeSet};

use crate::text::{self, InputError, MAX_FILE_BYTES};
use syntax::{Expression, Part};

/// Fills in `text`. Variables that are unset and have no default are reported together.
pub fn substitute(
    name: &str,
    text: &str,
    variables: &BTreeMap<String, String>,
) -> Result<String, InputError> {
    Ok(substitute_traced(name, text, variables)?.text)
}

/// Like [`substitute`], but an unset variable becomes empty, as with `envsubst`.
pub fn lenient(
    name: &str,
    text: &str,
    variables: &BTreeMap<String, String>,
) -> Result<String, InputError> {
    Ok(expand(name, text, &syntax::parse(name, text)?, variables)?.text)
}

/// The names that `text` uses, in defaults too. Text that does not parse uses none.
pub fn variables(text: &str) -> BTreeSet<String> {
    let parts = syntax::parse("", text).unwrap_or_default();
    let mut names = BTreeSet::new();
    let mut pending: Vec<&Part> = parts.iter().map(|(_, part)| part).collect();
    while let Some(part) = pending.pop() {
        if let Part::Expression(expression) = part {
            names.insert(expression.name.to_owned());
            pending.extend(&expression.arguments);
        }
    }
    names
}

/// Substituted text that remembers where its lines came from, since a value may span several.
pub(crate) struct Traced {
    pub text: String,
    /// Where each part starts: its offset in `text`, its offset in the source, and whether it is literal.
    origins: Vec<(usize, usize, bool)>,
}

impl Traced {
    /// The line of `source` that produced `line` of the result.
    pub fn source_line(&self, source: &str, line: usize) -> usize {
        let offset: usize = self
            .text
            .split_inclusive('\n')
            .take(line.saturating_sub(1))
            .map(str::len)
            .sum();
        match self
            .origins
            .iter()
            .rev()
            .find(|(start, ..)| *start <= offset)
        {
            Some(&(start, origin, true)) => {
                text::line_at(source, origin) + line - text::line_at(&self.text, start)
            }
            Some(&(_, origin, false)) => text::line_at(source, origin),
            None => line,
        }
    }
}

pub(crate) fn substitute_traced(
    name: &str,
    text: &str,
    variables: &BTreeMap<String, String>,
) -> Result<Traced, InputError> {
    let parts = syntax::parse(name, text)?;
    let mut first_uses: BTreeMap<&str, (usize, &Expression)> = BTreeMap::new();
    for (offset, part) in &parts {
        if let Part::Expression(expression) = part {
            first_uses
                .entry(expression.name)
                .or_insert((*offset, expression));
        }
    }
    // clusterctl takes any operator's argument for a default.
    first_uses
        .retain(|name, (_, used)| used.arguments.is_empty() && !variables.contains_key(*name));
    let Some(first) = first_uses.values().map(|(offset, _)| *offset).min() else {
        return expand(name, text, &parts, variables);
    };
    let missing = first_uses.into_keys().collect::<Vec<_>>().join(", ");
    Err(InputError::new(
        name,
        Some(text::line_at(text, first)),
        format!("missing variables: {missing}; set them in the environment"),
    ))
}

fn expand(
    name: &str,
    source: &str,
    parts: &[(usize, Part)],
    variables: &BTreeMap<String, String>,
) -> Result<Traced, InputError> {
    let mut traced = Traced {
        text: String::new(),
        origins: Vec::new(),
    };
    for (offset, part) in parts {
        let value = evaluate::part(part, variables)
            .filter(|value| traced.text.len() + value.len() <= MAX_FILE_BYTES)
            .ok_or_else(|| {
                let message = format!("expands past the limit of {} MiB", MAX_FILE_BYTES >> 20);
                InputError::new(name, Some(text::line_at(source, *offset)), message)
            })?;
        traced
            .origins
            .push((traced.text.len(), *offset, matches!(part, Part::Text(_))));
        traced.text.push_str(&value);
    }
    Ok(traced)
}
