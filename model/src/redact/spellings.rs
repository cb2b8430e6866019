//! The ways in which one secret can appear in text.

use std::collections::BTreeSet;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};

/// `secret` as it is, escaped once or twice, and anywhere inside base64.
pub(super) fn of(secret: &str) -> BTreeSet<String> {
    let once = BTreeSet::from(escapes(secret));
    let twice = once.iter().flat_map(|text| escapes(text));
    twice
        .chain(once.iter().flat_map(|text| base64(text)))
        .collect()
}

fn escapes(text: &str) -> [String; 9] {
    let json = inside_quotes(&serde_json::Value::from(text).to_string());
    let as_go_writes_json = json
        .replace('&', r"\u0026")
        .replace('<', r"\u003c")
        .replace('>', r"\u003e");
    let form: String = form_urlencoded::byte_serialize(text.as_bytes()).collect();
    [
        text.to_owned(),
        json,
        as_go_writes_json,
        inside_quotes(&format!("{text:?}")),
        form.replace('+', "%20"),
        form,
        // Between single quotes, in YAML and in a shell.
        text.replace('\'', "''"),
        text.replace('\'', r"'\''"),
        // Findings quote a log with its spaces joined.
        Vec::from_iter(text.split_whitespace()).join(" "),
    ]
}

fn inside_quotes(quoted: &str) -> String {
    quoted[1..quoted.len() - 1].to_owned()
}

/// `text` encoded alone, and the digits that depend only on it at each place in a longer text.
fn base64(text: &str) -> impl Iterator<Item = String> {
    let inside = (0..3).filter_map(move |offset| {
        let encoded = STANDARD_NO_PAD.encode([&[0; 2][..offset], text.as_bytes()].concat());
        let digits = (offset * 8).div_ceil(6)..(offset + text.len()) * 8 / 6;
        encoded.get(digits).map(str::to_owned)
    });
    inside.chain([STANDARD.encode(text)])
}
