//! The shapes of log lines: prefixes, klog headers, continuations and escapes.

use memchr::{memchr, memrchr};

const ESCAPE: u8 = 0x1b;
const KLOG_HEADER: &[u8] = b"0000 00:00:00";

const VERDICTS: &[&[u8]] = &[
    b"FAILED",
    b"FAIL",
    b"Fail",
    b"PANICKED",
    b"TIMEDOUT",
    b"ERROR",
    b"FATAL",
];

/// How a failed test's message begins, in Ginkgo 2 and, without a verdict, in Ginkgo 1.
const TEST_FAILURES: &[&str] = &[
    "[FAILED] ",
    "[PANICKED] ",
    "[TIMEDOUT] ",
    "Timed out after ",
    "Unexpected error:",
    "Expected success, but got an error",
    "Expected an error to have occurred",
];

/// How the later lines of autorest, azcore and Azure CLI errors, and of Go's panics, begin.
const CONTINUATIONS: &[&str] = &[
    "}",
    "]",
    "\"",
    "---",
    "RESPONSE ",
    "ERROR CODE",
    "Code:",
    "Code=",
    "Message:",
    "Message=",
    "Details=",
    "Target:",
    "Exception Details:",
    "Trace ID:",
    "Correlation ID:",
    "Timestamp:",
    "Response contained no body",
    "To troubleshoot",
    "[signal SIG",
    "goroutine ",
    "created by ",
];

/// Escapes of Go, JSON and XML, and the quotes of word processors.
const ESCAPES: &[(&str, char)] = &[
    ("\\n", ' '),
    ("\\r", ' '),
    ("\\t", ' '),
    ("\\\"", '"'),
    ("\\'", '\''),
    ("\\/", '/'),
    ("\\u003c", '<'),
    ("\\u003e", '>'),
    ("\\u0026", '&'),
    ("\\u0027", '\''),
    ("\\u0022", '"'),
    ("\\“", '"'),
    ("\\”", '"'),
    ("“", '"'),
    ("”", '"'),
    ("&#34;", '"'),
    ("&quot;", '"'),
    ("&#39;", '\''),
    ("&#xA;", ' '),
    ("&#x9;", ' '),
    ("&lt;", '<'),
    ("&gt;", '>'),
];

/// Whether `text` starts like `shape`, in which `0` stands for any digit.
fn shaped(text: &[u8], shape: &[u8]) -> bool {
    text.len() >= shape.len()
        && shape.iter().zip(text).all(|(want, byte)| {
            if *want == b'0' {
                byte.is_ascii_digit()
            } else {
                want == byte
            }
        })
}

fn skip_colours(mut text: &[u8]) -> &[u8] {
    while let [ESCAPE, b'[', rest @ ..] = text {
        let parameters = rest
            .iter()
            .take_while(|byte| matches!(byte, b'0'..=b'?'))
            .count();
        text = match &rest[parameters..] {
            [b'@'..=b'~', after @ ..] => after,
            after => after,
        };
    }
    text
}

/// The length of a timestamp, a `[container]` tag or the like at the start of `text`.
fn prefix_length(text: &[u8]) -> Option<usize> {
    let near = || {
        let near = &text[..text.len().min(160)];
        &near[..memchr(b'\n', near).unwrap_or(near.len())]
    };
    let time_at = |start: usize| {
        let is_time = |byte: &&u8| byte.is_ascii_digit() || b":.,+-Z".contains(byte);
        start + text[start..].iter().take_while(is_time).count()
    };
    let dates: [&[u8]; 3] = [b"0000-00-00T00:", b"0000-00-00 00:", b"0000/00/00 00:"];
    match text.first()? {
        b'[' => {
            let tag = &text[1..memchr(b']', near())?];
            // The kernel pads its clock with spaces. Ginkgo's verdicts and levels are no prefix.
            let is_time = tag.trim_ascii_start().first()?.is_ascii_digit();
            let is_verdict = VERDICTS.contains(&tag);
            (is_time || !is_verdict && !tag.iter().any(|byte| b" \"{".contains(byte)))
                .then_some(tag.len() + 2)
        }
        b'0'..=b'9' if dates.iter().any(|date| shaped(text, date)) => Some(time_at(11)),
        b'0'..=b'9' if shaped(text, b"00:00:00") => Some(time_at(0)),
        // Markdown's quotation.
        b'>' if text.starts_with(b"> ") => Some(1),
        // A container runtime's own file.
        b's' if text.starts_with(b"stderr F") || text.starts_with(b"stdout F") => Some(8),
        // `Jun 04 20:22:04`, which the journal follows with `host unit[7]:`.
        b'A'..=b'S' if shaped(text.get(3..)?, b" 00 00:00:00") => {
            let stamp = time_at(7);
            let mut words = near().get(stamp + 1..)?.splitn(3, |byte| *byte == b' ');
            Some(match (words.next(), words.next()) {
                (Some(host), Some(unit)) if unit.ends_with(b"]:") => {
                    stamp + 2 + host.len() + unit.len()
                }
                _ => stamp,
            })
        }
        b'I' | b'W' | b'E' | b'F' if shaped(&text[1..], KLOG_HEADER) => None,
        first if first.is_ascii_alphanumeric() => origin_length(near()),
        _ => None,
    }
}

/// The length of Docker Compose's `name  |`, of a console's `unit[7]:`, or of the job and step before a time in `gh run view`.
fn origin_length(line: &[u8]) -> Option<usize> {
    let is_name = |byte: &&u8| byte.is_ascii_alphanumeric() || b"_.-".contains(byte);
    let after_name = &line[line.iter().take_while(is_name).count()..];
    if let Some(process) = after_name.strip_prefix(b"[") {
        let digits = process
            .iter()
            .take_while(|byte| byte.is_ascii_digit())
            .count();
        return process[digits..]
            .strip_prefix(b"]:")
            .map(|rest| line.len() - rest.len());
    }
    if let Some([b'|', rest @ ..]) = after_name.strip_prefix(b" ").map(<[u8]>::trim_ascii_start) {
        return Some(line.len() - rest.len());
    }
    let after_step = memchr::memchr_iter(b'\t', line).nth(1)? + 1;
    shaped(&line[after_step..], b"0000-00-00T").then_some(after_step)
}

/// Drops what log collectors and terminals put before the line that `text` starts with.
pub(crate) fn without_prefixes(text: &[u8]) -> &[u8] {
    let mut text = skip_colours(text);
    while let Some(length) = prefix_length(text) {
        let rest = skip_colours(&text[length..]);
        text = skip_colours(rest.strip_prefix(b" ").unwrap_or(rest));
    }
    text
}

/// `text` from the level letter of the klog header in its first line, if it has one.
pub(crate) fn klog(text: &[u8]) -> Option<&[u8]> {
    let first_line = text.iter().take(200).take_while(|&&byte| byte != b'\n');
    first_line.enumerate().find_map(|(at, byte)| {
        (matches!(byte, b'I' | b'W' | b'E' | b'F') && shaped(&text[at + 1..], KLOG_HEADER))
            .then(|| &text[at..])
    })
}

/// Whether the line that `text` starts with belongs to the entry before it.
pub(super) fn continues(text: &[u8]) -> bool {
    let line = without_prefixes(text);
    let content = skip_colours(
        &line[line
            .iter()
            .take_while(|byte| matches!(byte, b' ' | b'\t'))
            .count()..],
    );
    match content {
        [b'I' | b'W' | b'E' | b'F', rest @ ..] if shaped(rest, KLOG_HEADER) => false,
        [] | [b'\r' | b'\n', ..] => true,
        [b'{' | b'[', rest @ ..] if matches!(skip_colours(rest), [] | [b'\r' | b'\n', ..]) => true,
        // klog indents a value of several lines with tabs, and closes it with ` >`.
        _ if line.starts_with(b"\t") || line.starts_with(b" >") => true,
        _ if is_stack_frame(content) => true,
        _ => CONTINUATIONS
            .iter()
            .any(|start| content.starts_with(start.as_bytes())),
    }
}

/// Whether `text` starts with `package.function(0x1, ...)` or `/path/file.go:1`.
fn is_stack_frame(text: &[u8]) -> bool {
    let text = &text[..text.len().min(400)];
    let line = text[..end_of(text, 0)].trim_ascii_end();
    let word = line.split(|&byte| byte == b' ').next().unwrap_or_default();
    let is_call = line.ends_with(b")")
        && word.contains(&b'(')
        && (word.contains(&b'.') || word.starts_with(b"panic("));
    is_call || word.starts_with(b"/") && memchr::memmem::find(word, b".go:").is_some()
}

/// Whether `line` is the first of a failed test's message, and not one that only tells where or when.
pub(super) fn begins_test_failure(line: &[u8]) -> bool {
    let content = skip_colours(without_prefixes(line).trim_ascii_start());
    let content = content
        .strip_prefix(b"{")
        .unwrap_or(content)
        .trim_ascii_start();
    let mut rests = TEST_FAILURES
        .iter()
        .filter_map(|start| content.strip_prefix(start.as_bytes()));
    // systemd marks a unit that failed in the same way.
    let others = ["in [", "[", "Failed to start ", "Failed to mount "];
    rests.any(|rest| {
        !others
            .iter()
            .any(|other| rest.starts_with(other.as_bytes()))
    })
}

/// Whether `line` comes after a failed test's message.
pub(super) fn follows_test_failure(line: &[u8]) -> bool {
    let content = flatten(line);
    let is_next = ["In [", "STEP", "INFO: ", "Full Stack Trace"]
        .iter()
        .any(|start| content.starts_with(start));
    content.is_empty() || is_next || klog(line).is_some()
}

/// The start of the line that holds `offset`.
pub(crate) fn start_of(text: &[u8], offset: usize) -> usize {
    memrchr(b'\n', &text[..offset]).map_or(0, |newline| newline + 1)
}

/// The start of the line after the one that holds `offset`.
pub(crate) fn end_of(text: &[u8], offset: usize) -> usize {
    memchr(b'\n', &text[offset..]).map_or(text.len(), |newline| offset + newline + 1)
}

/// An entry's klog level, and the entry without the parts that change from one repeat to the next.
pub(super) fn body(entry: &[u8]) -> (Option<u8>, &[u8]) {
    let entry = without_prefixes(entry);
    match klog(entry) {
        Some(header @ [level, ..]) => {
            let stamp = header[1..]
                .iter()
                .take_while(|byte| byte.is_ascii_digit() || b" :.".contains(byte))
                .count();
            (Some(*level), &header[1 + stamp..])
        }
        _ => (None, entry),
    }
}

/// Makes one plain line of an entry: no prefixes, colours or escapes, and single spaces.
pub(crate) fn flatten(entry: &[u8]) -> String {
    let mut flat = String::with_capacity(entry.len());
    for line in entry.split(|&byte| byte == b'\n') {
        let line = plain(without_prefixes(line));
        let mut rest = line.as_str();
        loop {
            let special = rest
                .bytes()
                .position(|byte| matches!(byte, b'\\' | b'&' | b'\t' | 0xe2))
                .unwrap_or(rest.len());
            push_spaced(&mut flat, &rest[..special]);
            rest = &rest[special..];
            // Each level of quoting doubles the backslashes.
            rest = &rest[rest
                .bytes()
                .take_while(|&byte| byte == b'\\')
                .count()
                .saturating_sub(1)..];
            let Some(next) = rest.chars().next() else {
                break;
            };
            let escape = ESCAPES.iter().find(|(escape, _)| rest.starts_with(escape));
            let (length, c) =
                escape.map_or((next.len_utf8(), next), |(escape, c)| (escape.len(), *c));
            push_spaced(
                &mut flat,
                if c == '\t' { ' ' } else { c }.encode_utf8(&mut [0; 4]),
            );
            rest = &rest[length..];
        }
        push_spaced(&mut flat, " ");
    }
    flat.truncate(flat.trim_end().len());
    flat
}

fn push_spaced(flat: &mut String, text: &str) {
    for (index, piece) in text.split("  ").enumerate() {
        if index > 0 && !flat.is_empty() && !flat.ends_with(' ') {
            flat.push(' ');
        }
        flat.push_str(if flat.is_empty() || flat.ends_with(' ') {
            piece.trim_start_matches(' ')
        } else {
            piece
        });
    }
}

/// A line as text, without colours or its line ending.
pub(crate) fn plain(line: &[u8]) -> String {
    let mut text = String::with_capacity(line.len());
    let mut rest = line.trim_ascii_end();
    while let Some(at) =
        memchr::memchr_iter(ESCAPE, rest).find(|&at| rest.get(at + 1) == Some(&b'['))
    {
        text.push_str(&String::from_utf8_lossy(&rest[..at]));
        rest = skip_colours(&rest[at..]);
    }
    text + &String::from_utf8_lossy(rest)
}

/// At most `limit` bytes of `text`.
pub(crate) fn clip(text: &str, limit: usize) -> &str {
    &text[..text.floor_char_boundary(limit)]
}

/// The part of a line to show as evidence: all of it, or of a long one the stretch with `focus`.
pub(crate) fn excerpt(line: &str, focus: &str) -> String {
    const LIMIT: usize = 600;
    let at = line
        .to_ascii_lowercase()
        .find(&focus.to_ascii_lowercase())
        .unwrap_or(0);
    let start = if at + focus.len() < LIMIT * 3 / 4 {
        0
    } else {
        line.floor_char_boundary(at.saturating_sub(LIMIT / 4))
    };
    clip(&line[start..], LIMIT).trim().to_owned()
}
