//! Keeps secrets out of everything that is written or printed.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::{Arc, LazyLock};

use aho_corasick::AhoCorasick;
use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use parking_lot::RwLock;
use regex::bytes::{Regex, RegexBuilder};

const MASK: &[u8] = b"===REDACTED===";

/// Shorter values would mask ordinary words.
const SHORTEST: usize = 6;

/// A stream holds back a line up to this size, and past it, a tail longer than any secret.
const LONGEST_LINE: usize = 1 << 20;
const LONGEST_SECRET: usize = 1 << 17;

/// Secrets that are known by their place or shape. Of each alternative, its group is masked.
static SHAPES: LazyLock<Regex> = LazyLock::new(|| {
    let fields = "aadClientSecret|aadClientCertPassword|clientSecret|client_secret|client_assertion|adminPassword|customData|client-key-data|access_token|accessToken|refresh_token";
    let pattern = [
        &format!(r#"(?:{fields})\\*"?[ \t]*[:=][ \t]*\\*"?([^\s"\\,&{{}}]{{{SHORTEST},}})"#),
        r"Bearer ([\w.~+/=-]{16,})",
        r"(eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]*)",
        r"PRIVATE KEY-----((?:\\+n|[A-Za-z0-9+/=]){32,})",
        r"token[: =]+([a-z0-9]{6}\.[a-z0-9]{16})",
        r"&sig=([\w%+/=]{16,})",
    ];
    RegexBuilder::new(&pattern.join("|"))
        .unicode(false)
        .build()
        .expect("the pattern is a constant")
});

/// The secrets of one run. Clones share them.
#[derive(Clone, Default)]
pub struct Secrets(Arc<RwLock<Known>>);

#[derive(Default)]
struct Known {
    forms: BTreeSet<Vec<u8>>,
    /// Built on first use, since secrets arrive in bursts.
    matcher: std::sync::OnceLock<Option<AhoCorasick>>,
}

impl Secrets {
    /// Masks `secret` from now on: plain, JSON-escaped, URL-encoded, and anywhere inside base64.
    pub fn add(&self, secret: &str) {
        let secret = secret.trim();
        if secret.len() < SHORTEST {
            return;
        }
        let escaped = json_escaped(secret);
        let as_go_escapes = escaped
            .replace('&', r"\u0026")
            .replace('<', r"\u003c")
            .replace('>', r"\u003e");
        let url_encoded = form_urlencoded::byte_serialize(secret.as_bytes()).collect();
        let mut forms = vec![
            json_escaped(&escaped),
            escaped,
            as_go_escapes,
            url_encoded,
            STANDARD.encode(secret),
        ];
        // Streams are redacted line by line.
        forms.extend(secret.lines().map(|line| line.trim().to_owned()));
        forms.extend((0..3).filter_map(|offset| inside_base64(secret.as_bytes(), offset)));
        self.insert(forms);
    }

    /// Learns the value of a Kubernetes Secret, which may be a whole file with harmless lines in it.
    pub(crate) fn add_file(&self, content: &str) {
        if !content.trim().contains('\n') {
            return self.add(content);
        }
        self.insert([STANDARD.encode(content)]);
        for found in shapes_in(content.as_bytes()) {
            self.add(&String::from_utf8_lossy(&content.as_bytes()[found]));
        }
        let keys = content.split("-----BEGIN ").filter_map(|block| {
            block
                .split_once("PRIVATE KEY-----\n")?
                .1
                .split("-----END")
                .next()
        });
        self.insert(keys.flat_map(str::lines).map(|line| line.trim().to_owned()));
    }

    fn insert(&self, forms: impl IntoIterator<Item = String>) {
        let mut known = self.0.write();
        let before = known.forms.len();
        known.forms.extend(
            forms
                .into_iter()
                .filter(|form| form.len() >= SHORTEST)
                .map(String::into_bytes),
        );
        if known.forms.len() > before {
            known.matcher.take();
        }
    }

    /// `text` with its secrets masked.
    pub fn redact<'a>(&self, text: &'a [u8]) -> Cow<'a, [u8]> {
        mask(text, &self.find(text))
    }

    /// `text` with its secrets masked.
    pub fn redact_str(&self, text: &str) -> String {
        String::from_utf8_lossy(&self.redact(text.as_bytes())).into_owned()
    }

    /// Masks the strings inside `value`, which keeps its shape.
    pub fn redact_json(&self, value: &mut serde_json::Value) {
        match value {
            serde_json::Value::String(text) => *text = self.redact_str(text),
            serde_json::Value::Array(items) => {
                items.iter_mut().for_each(|item| self.redact_json(item))
            }
            serde_json::Value::Object(fields) => fields
                .values_mut()
                .for_each(|field| self.redact_json(field)),
            _ => {}
        }
    }

    /// Where the secrets are, in order, with overlapping ones merged.
    fn find(&self, text: &[u8]) -> Vec<Range<usize>> {
        let known = self.0.read();
        let mut found: Vec<Range<usize>> = shapes_in(text).collect();
        match known
            .matcher
            .get_or_init(|| AhoCorasick::new(&known.forms).ok())
        {
            Some(matcher) => {
                found.extend(matcher.find_overlapping_iter(text).map(|hit| hit.range()))
            }
            // Too many secrets to search for: better no text than a leak.
            None => found.push(0..text.len()),
        }
        found.sort_by_key(|range| range.start);
        found.dedup_by(|next, kept| {
            let touches = next.start <= kept.end;
            if touches {
                kept.end = kept.end.max(next.end);
            }
            touches
        });
        found
    }
}

/// Redacts text that arrives in pieces, wherever the borders fall.
pub(crate) struct Redacting {
    secrets: Secrets,
    held: Vec<u8>,
}

impl Redacting {
    pub fn new(secrets: Secrets) -> Self {
        Self {
            secrets,
            held: Vec::new(),
        }
    }

    /// Takes in `piece`, and returns what is safe to write by now.
    pub fn push(&mut self, piece: &[u8]) -> Vec<u8> {
        self.held.extend_from_slice(piece);
        if let Some(newline) = memchr::memrchr(b'\n', piece) {
            return self.release(self.held.len() - piece.len() + newline + 1);
        }
        if self.held.len() <= LONGEST_LINE {
            return Vec::new();
        }
        let wanted = self.held.len() - LONGEST_SECRET;
        let mut found = self.secrets.find(&self.held);
        found.retain(|range| range.start < wanted);
        let end = found.last().map_or(wanted, |range| range.end.max(wanted));
        let released = mask(&self.held[..end], &found).into_owned();
        self.held.drain(..end);
        released
    }

    /// Returns the rest.
    pub fn finish(&mut self) -> Vec<u8> {
        self.release(self.held.len())
    }

    fn release(&mut self, end: usize) -> Vec<u8> {
        let released = self.secrets.redact(&self.held[..end]).into_owned();
        self.held.drain(..end);
        released
    }
}

fn shapes_in(text: &[u8]) -> impl Iterator<Item = Range<usize>> + '_ {
    SHAPES
        .captures_iter(text)
        .filter_map(|groups| Some(groups.iter().skip(1).flatten().next()?.range()))
}

fn mask<'a>(text: &'a [u8], ranges: &[Range<usize>]) -> Cow<'a, [u8]> {
    if ranges.is_empty() {
        return Cow::Borrowed(text);
    }
    let (mut masked, mut done) = (Vec::with_capacity(text.len()), 0);
    for range in ranges {
        masked.extend_from_slice(&text[done..range.start]);
        masked.extend_from_slice(MASK);
        done = range.end;
    }
    masked.extend_from_slice(&text[done..]);
    Cow::Owned(masked)
}

fn json_escaped(text: &str) -> String {
    let quoted = serde_json::Value::from(text).to_string();
    quoted[1..quoted.len() - 1].to_owned()
}

/// The base64 digits that depend on `secret` alone, when it starts `offset` bytes into a group.
fn inside_base64(secret: &[u8], offset: usize) -> Option<String> {
    let encoded = STANDARD_NO_PAD.encode([&[0; 2][..offset], secret].concat());
    encoded
        .get((offset * 8).div_ceil(6)..(offset + secret.len()) * 8 / 6)
        .map(str::to_owned)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn knowing(secrets: &[&str]) -> Secrets {
        let known = Secrets::default();
        secrets.iter().for_each(|secret| known.add(secret));
        known
    }

    #[test]
    fn masks_every_spelling() {
        let secret = r#"p"a\ss&w0rd~"#;
        let known = knowing(&[secret]);
        let mut spellings = vec![
            secret.to_owned(),
            r#"p\"a\\ss&w0rd~"#.into(),
            r#"p\"a\\ss\u0026w0rd~"#.into(),
            "p%22a%5Css%26w0rd%7E".into(),
        ];
        spellings.extend(
            ["", "a", "ab"].map(|prefix| STANDARD.encode(format!("{prefix}{secret} and more"))),
        );
        for spelling in spellings {
            assert!(
                known.redact_str(&spelling).contains("===REDACTED==="),
                "{spelling}"
            );
        }
        assert_eq!(known.redact_str("nothing to hide"), "nothing to hide");
    }

    #[test]
    fn overlapping_secrets_leave_no_remainder() {
        assert_eq!(
            knowing(&["abcdefgh", "efghijkl"]).redact_str("<abcdefghijkl>"),
            "<===REDACTED===>"
        );
    }

    #[test]
    fn knows_some_secrets_by_their_place() {
        let masked = Secrets::default().redact_str(
            r#"{\"adminPassword\": \"hunter2222\", "name": "win"} Bearer abcdefghijklmnopqrstu"#,
        );
        assert_eq!(
            masked,
            r#"{\"adminPassword\": \"===REDACTED===\", "name": "win"} Bearer ===REDACTED==="#
        );
    }

    #[test]
    fn a_file_gives_up_only_its_secret_parts() {
        let known = Secrets::default();
        known.add_file(
            "{\n\"resourceGroup\": \"my-group\",\n\"aadClientSecret\": \"s3cr3t-value\"\n}",
        );
        known.add_file(
            "-----BEGIN EC PRIVATE KEY-----\nMHcCAQEEIBody\n-----END EC PRIVATE KEY-----\n",
        );
        assert_eq!(
            known.redact_str("my-group s3cr3t-value MHcCAQEEIBody"),
            "my-group ===REDACTED=== ===REDACTED==="
        );
    }

    #[test]
    fn an_endless_line_is_released_without_splitting_a_secret() {
        let mut stream = Redacting::new(knowing(&["abcdefgh"]));
        let mut line = vec![b'.'; LONGEST_LINE + 1];
        let border = line.len() - LONGEST_SECRET;
        line[border - 4..border + 4].copy_from_slice(b"abcdefgh");
        assert!(stream.push(&line).ends_with(b".===REDACTED==="));
        assert!(stream.finish().iter().all(|byte| *byte == b'.'));
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 128, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() })]
        #[test]
        fn borders_between_pieces_change_nothing(
            words in prop::collection::vec(prop::sample::select(vec!["abcdefgh", "efghijkl", "ijkl", "\n", " ", "x"]), 0..24),
            size in 1usize..12,
        ) {
            let (known, text) = (knowing(&["abcdefgh", "efghijkl"]), words.concat());
            let mut stream = Redacting::new(known.clone());
            let mut streamed: Vec<u8> = text.as_bytes().chunks(size).flat_map(|piece| stream.push(piece)).collect();
            streamed.extend(stream.finish());
            let streamed = String::from_utf8(streamed).unwrap();
            prop_assert!(!streamed.contains("efgh"));
            prop_assert_eq!(streamed, known.redact_str(&text));
        }
    }
}
