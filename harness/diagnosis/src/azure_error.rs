//! Finds Azure's error in a message, whichever SDK or tool printed it.

use std::cmp::Reverse;
use std::sync::LazyLock;

use regex::Regex;

use crate::log::line::clip;

/// Codes that say little, and often wrap one that says more.
const WRAPPERS: &[&str] = &[
    "BadRequest",
    "Canceled",
    "Conflict",
    "DeploymentFailed",
    "Failed",
    "Forbidden",
    "InvalidParameter",
    "InvalidRequest",
    "InvalidTemplateDeployment",
    "MultipleErrorsOccurred",
    "NotFound",
    "OperationNotAllowed",
    "PreconditionFailed",
    "ResourceDeploymentFailure",
    "ResourceOperationFailure",
    "RetryableError",
    "Unauthorized",
    "Unknown",
];
/// Values of a `code` field that are not errors.
const SUCCESSES: &[&str] = &[
    "Accepted",
    "Created",
    "NoContent",
    "Ok",
    "Succeeded",
    "Success",
];
const MAX_MESSAGE: usize = 400;

/// Compiles a pattern whose classes are ASCII, which is much quicker.
pub(crate) fn pattern(source: &str) -> Regex {
    Regex::new(&format!("(?-u){source}")).expect("the pattern is a constant")
}

static CODE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r#"\b(?i:(?:error[ _]?)?code)"? ?[:=] ?["']?(?:ProvisioningState/failed/)?([A-Z][A-Za-z0-9_]{2,119}(?:\.[A-Z]\w{1,60})?)"#,
        r"|\b(AADSTS\d{4,9})",
        r"|(?:^|ERROR: )\(([A-Z][a-z]+[A-Z][A-Za-z0-9]{1,100})\) ",
        r"|\) with error: ([A-Z][A-Za-z0-9]{2,119}): ",
    ))
});
static MESSAGE: LazyLock<Regex> = LazyLock::new(|| pattern(r#"\b(?i:message)"? ?[:=] ?"?"#));
static MESSAGE_END: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"" ?(?:[,}\]"]|\w+=|$)| Trace ID:| Target: | Exception Details:"#));
static STATUS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r#"(?:(?i:status(?: ?code)?)"?(?: ?[:=] ?| )['"]?|RESPONSE |HTTP )([1-5]\d\d)\b"#)
});
static ID_PREFIX: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?i)/subscriptions/[\w=*-]+/resourceGroups/[\w.()-]+/providers/Microsoft\.\w+/")
});

/// What Azure answered, as far as a message tells.
pub(crate) struct AzureError<'a> {
    /// Every code, the most specific first, each with the offset of its end.
    codes: Vec<(&'a str, usize)>,
    text: &'a str,
}

impl<'a> AzureError<'a> {
    /// `text` is [flattened](crate::log::line::flatten).
    pub fn find(text: &'a str) -> Self {
        let mut found = Vec::new();
        let (mut depth, mut counted) = (0i32, 0);
        for captures in CODE.captures_iter(text).take(32) {
            let Some(code) = captures.iter().skip(1).flatten().next() else {
                continue;
            };
            for byte in text[counted..code.start()].bytes() {
                depth += i32::from(byte == b'{') - i32::from(byte == b'}');
            }
            counted = code.start();
            let (name, after) = (code.as_str(), &text[code.end()..]);
            let sign_in = name.starts_with("AADSTS");
            // gRPC prints `code = Internal desc = ...`, and an instance view has `PowerState/running`.
            let foreign = after.starts_with(" desc")
                || after.starts_with('/')
                || !name.contains(char::is_lowercase);
            if sign_in || !(foreign || SUCCESSES.contains(&name)) {
                found.push((
                    !sign_in,
                    WRAPPERS.contains(&name),
                    Reverse(depth),
                    code.end(),
                    name,
                ));
            }
        }
        found.sort_unstable();
        Self {
            codes: found
                .into_iter()
                .map(|(.., end, name)| (name, end))
                .collect(),
            text,
        }
    }

    /// An error whose code stands in `text` with no label, ending at `end`.
    pub fn bare(text: &'a str, code: &'a str, end: usize) -> Self {
        Self {
            codes: vec![(code, end)],
            text,
        }
    }

    pub fn codes(&self) -> impl Iterator<Item = &'a str> {
        self.codes.iter().map(|(code, _)| *code)
    }

    /// The words that go with the most specific code that has any, with resource ids shortened.
    pub fn message(&self) -> Option<String> {
        self.codes.iter().find_map(|&(_, end)| {
            let after = &self.text[end..];
            let rest = match after
                .strip_prefix(": ")
                .or_else(|| after.strip_prefix(") "))
            {
                Some(rest) => rest,
                None => &after[MESSAGE.find(after)?.end()..],
            };
            let message = MESSAGE_END
                .find(rest)
                .map_or(rest, |end| &rest[..end.start()])
                .trim();
            (!message.is_empty() && !message.starts_with('{')).then(|| shorten(message))
        })
    }
}

/// Text fit for a summary.
pub(crate) fn shorten(message: &str) -> String {
    let message = ID_PREFIX.replace_all(message, "");
    let clipped = clip(&message, MAX_MESSAGE);
    format!(
        "{clipped}{}",
        if clipped.len() < message.len() {
            "..."
        } else {
            ""
        }
    )
}

/// The HTTP statuses that `text` reports.
pub(crate) fn statuses(text: &str) -> Vec<u16> {
    STATUS
        .captures_iter(text)
        .filter_map(|captures| captures[1].parse().ok())
        .collect()
}
