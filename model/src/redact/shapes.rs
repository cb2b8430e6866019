//! Secrets that are known by their shape, or by the name in front of them.

use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::{Captures, Regex, RegexBuilder};

use super::SHORTEST;

/// How the names of secret fields end.
const FIELDS: &str = "[cC]lientSecret|client_secret|client_assertion|[pP]assword|PASSWORD|passwd|customData|client-key-data|access_token|accessToken|refresh_token";

static FIELD_NAME: LazyLock<Regex> = LazyLock::new(|| compile(&format!("(?:{FIELDS})$")));

static VARIABLE_NAME: LazyLock<Regex> = LazyLock::new(|| {
    compile("(?i)(SECRET|PASSWORD|PASSWD|_TOKEN|PRIVATE_KEY|_ACCOUNT_KEY|AZURE_JSON)(_B64)?$")
});

/// A field up to its value. The quotes are escaped where JSON stands inside JSON.
static FIELD: LazyLock<Regex> = LazyLock::new(|| {
    compile(&format!(
        r#"(?:{FIELDS})(?<name_quote>\\*["'])?[ \t]*(?<sign>[:=])[ \t]*(?<quote>\\*["'])?"#
    ))
});

/// What may stand on a line of YAML before the ending of a field's name.
static YAML_KEY: LazyLock<Regex> = LazyLock::new(|| compile(r"^( *(?:- )*)[\w.-]*$"));

/// Of each alternative, its group is the secret.
static TOKENS: LazyLock<Regex> = LazyLock::new(|| {
    let patterns = [
        r"Bearer ([\w.~+/=-]{16,})",
        r"(eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]*)",
        r"PRIVATE KEY-----((?:\\+n|\n *|[A-Za-z0-9+/=]){32,})",
        r"token[: =]+([a-z0-9]{6}\.[a-z0-9]{16})",
        r"&sig=([\w%+/=]{16,})",
    ];
    compile(&patterns.join("|"))
});

fn compile(pattern: &str) -> Regex {
    let built = RegexBuilder::new(pattern).unicode(false).build();
    built.expect("the pattern is a constant")
}

pub(super) fn is_secret_field(name: &str) -> bool {
    FIELD_NAME.is_match(name.as_bytes())
}

/// Whether the name of a variable says that its value is secret.
pub fn is_secret_variable(name: &str) -> bool {
    VARIABLE_NAME.is_match(name.as_bytes())
}

pub(super) fn find(text: &[u8]) -> Vec<Range<usize>> {
    let tokens = TOKENS.captures_iter(text);
    let tokens = tokens.filter_map(|groups| Some(groups.iter().skip(1).flatten().next()?.range()));
    let fields = FIELD.captures_iter(text).map(|field| value(text, &field));
    tokens
        .chain(fields.filter(|value| !value.is_empty()))
        .collect()
}

/// Where the line starts of a YAML field whose value may go on after the end of `text`.
pub(super) fn unfinished(text: &[u8]) -> Option<usize> {
    FIELD.captures_iter(text).find_map(|field| {
        let rest = &text[yaml_value(text, &field)?.end..];
        let line = line_start(text, field.get_match().start());
        rest.trim_ascii().is_empty().then_some(line)
    })
}

fn value(text: &[u8], field: &Captures) -> Range<usize> {
    if let Some(value) = yaml_value(text, field) {
        return value;
    }
    let start = field.get_match().end();
    let rest = &text[start..];
    let length = match (field.name("quote"), field.name("name_quote")) {
        (Some(quote), _) => quoted_length(rest, quote.as_bytes()),
        // In JSON, that is null or a reference to a Secret.
        (None, Some(_)) => 0,
        (None, None) => word_length(rest),
    };
    start..start + length
}

/// The rest of a field's line, and the lines below it that are indented more.
fn yaml_value(text: &[u8], field: &Captures) -> Option<Range<usize>> {
    let name = field.get_match().start();
    let depth = YAML_KEY.captures(&text[line_start(text, name)..name])?[1].len();
    let quote = field.name("quote");
    let start = quote.map_or(field.get_match().end(), |quote| quote.start());
    // A mapping there is a reference to a Secret.
    if &field["sign"] != b":" || b"{\r\n".contains(text.get(start)?) {
        return None;
    }
    let mut lines = text[start..].split_inclusive(|byte| *byte == b'\n');
    let continues = |line: &&[u8]| {
        let content = line.trim_ascii_start();
        content.is_empty() || line.len() - content.len() > depth
    };
    let length = lines.next()?.len() + lines.take_while(continues).map(<[u8]>::len).sum::<usize>();
    Some(start..start + text[start..start + length].trim_ascii_end().len())
}

fn line_start(text: &[u8], at: usize) -> usize {
    let newline = text[..at].iter().rposition(|byte| *byte == b'\n');
    newline.map_or(0, |newline| newline + 1)
}

/// Up to the closing `quote`, or else the end of the line. The quote comes with its backslashes.
fn quoted_length(text: &[u8], quote: &[u8]) -> usize {
    let (escapes, mark) = (quote.len() - 1, quote[quote.len() - 1]);
    let mut backslashes = 0;
    for (at, &byte) in text.iter().enumerate() {
        match byte {
            b'\n' => return at,
            // A backslash of the value itself is written as `2 * quote.len()` of them.
            _ if byte == mark && backslashes % (2 * quote.len()) == escapes => return at - escapes,
            b'\\' => backslashes += 1,
            _ => backslashes = 0,
        }
    }
    text.len()
}

/// In the middle of a sentence, a short word or one with braces is no secret.
fn word_length(text: &[u8]) -> usize {
    let word = text
        .iter()
        .take_while(|byte| !b" \t\r\n\"\\{".contains(byte));
    Some(word.count())
        .filter(|length| *length >= SHORTEST)
        .unwrap_or(0)
}
