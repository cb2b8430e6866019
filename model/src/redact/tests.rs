use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::learn::LONGEST_WHOLE;
use super::stream::{LONGEST_SECRET, MOST_HELD};
use super::*;
use crate::{template, yaml};

fn knowing(secrets: &[&str]) -> Secrets {
    let known = Secrets::default();
    secrets.iter().for_each(|secret| known.add(secret));
    known
}

/// Each text has what must be masked in it between `«` and `»`.
#[track_caller]
fn assert_masks(secrets: &Secrets, texts: &[&str]) {
    for text in texts {
        let parts = text.split(['«', '»']).enumerate();
        let expected: String = parts.map(|(at, part)| [part, MASK][at % 2]).collect();
        let text = text.replace(['«', '»'], "");
        assert_eq!(secrets.redact_str(&text), expected, "{text}");
    }
}

fn streamed(secrets: &Secrets, text: &str, size: usize) -> String {
    let mut stream = Redacting::new(secrets.clone());
    let pieces = text.as_bytes().chunks(size);
    let mut written: Vec<u8> = pieces.flat_map(|piece| stream.push(piece)).collect();
    written.extend(stream.finish());
    String::from_utf8(written).unwrap()
}

#[test]
fn every_spelling_is_masked() {
    assert_masks(
        &knowing(&["p\"a\\s  s&'<w>\u{7f}", "0123456789", "six666", "five5"]),
        &[
            "(«p\"a\\s  s&'<w>\u{7f}»)",
            "(«p\\\"a\\\\s  s&'<w>\u{7f}»)",
            "(«p\\\\\\\"a\\\\\\\\s  s&'<w>\u{7f}»)",
            "(«p\\\"a\\\\s  s\\u0026'\\u003cw\\u003e\u{7f}»)",
            "(«p\\\"a\\\\s  s&'<w>\\u{7f}»)",
            "(«p%22a%5Cs++s%26%27%3Cw%3E%7F»)",
            "(«p%22a%5Cs%20%20s%26%27%3Cw%3E%7F»)",
            "(«p\"a\\s  s&''<w>\u{7f}»)",
            "(«p\"a\\s  s&'\\''<w>\u{7f}»)",
            "(«p\"a\\s s&'<w>\u{7f}»)",
            // In base64: alone, and with `z` around it at each offset.
            "«MDEyMzQ1Njc4OQ==»",
            "«MDEyMzQ1Njc4O»Xp6",
            "ej«AxMjM0NTY3OD»l6",
            "eno«wMTIzNDU2Nzg5»eg==",
            "«six666» five5 Zml2ZTU=",
        ],
    );
}

#[test]
fn overlapping_secrets_leave_no_remainder() {
    assert_masks(
        &knowing(&["abcdefgh", "efghijkl", "bcdefg"]),
        &["<«abcdefghijkl»> «abcdefghabcdefgh»"],
    );
}

#[test]
fn a_secret_field_is_masked_to_its_end_in_any_syntax() {
    assert_masks(
        &Secrets::default(),
        &[
            r#"{"adminPassword": "«a,b&c 'd»", "name": "win"}"#,
            r#"{"adminPassword": "«a\"b\\»", "name": "win"}"#,
            r#"{\"adminPassword\": \"«a\\\"b\\\\»\", \"name\": \"win\"}"#,
            r#"{\\\"customData\\\":\\\"«a\\\\\\\"b\\\\\\\\»\\\"}"#,
            "{'password': '«a b»'} cut short: password=\"«a b»\nnext",
            "cut short: password=\"«a b»",
            "POST client_secret=«a,b&cd» failed",
            "PASSWORD=«abcdef» ./run",
            "os:\n  adminPassword: «a, b & c»\n  name: win",
            "- adminPassword: «\"a b\n   c\"»\n  name: win",
            "vm:\n  customData: «|\n    one\n\n      two»\n\n  name: win\n   more",
            "customData: «>-\r\n one»\r\nname: win",
            "Bearer «abcdefghijklmnopqrstu» and --token «abcdef.0123456789abcdef»",
            "«eyJ0eXAiOiJK.eyJhdWQiOiJo.c2ln» ?sv=1&sig=«0123456789abcdef%3D»",
            "-----BEGIN PRIVATE KEY-----«\n  0123456789abcdef\n  0123456789abcdef\n  »-----END",
            // These hold no secret.
            r#"{"customData":null,"name":"win","clientSecret":{"name":"identity"},"password":""}"#,
            "clientSecret:\n  name: identity\nclientSecret: {name: identity}\npassword:",
            "the password: short and clientSecret:{Name:identity}",
        ],
    );
}

#[test]
fn a_file_gives_up_only_its_secret_parts() {
    let known = Secrets::default();
    let file = "{\n\"resourceGroup\": \"my-group\",\n\"aadClientSecret\": \"s3cr3t, \\u0026\"\n}";
    known.add_file(file);
    known.add_file(r#"{"location": "westus2", "aadClientSecret": "on one line"}"#);
    known.add_file("users:\n- client-key-data: 'quoted key'\n");
    known.add_file("a single line\n");
    known.add_file("-----BEGIN EC PRIVATE KEY-----\nMHcCAQEEIBody\n0123456789abcdef0123\n-----END");
    assert_masks(
        &known,
        &[
            "my-group westus2 «s3cr3t, &» «on one line» «quoted key» «MHcCAQEEIBody» users:",
            "«a single line»",
            &format!("«{}»", STANDARD.encode(file)),
        ],
    );
}

#[test]
fn a_variable_is_secret_by_its_name() {
    let known = Secrets::default();
    for (name, value) in [
        ("AZURE_LOCATION", "westus2"),
        ("my_token", "first line\nsecond line"),
        ("KEY_SECRET_B64", &STANDARD.encode("decoded")),
        ("KEY_SECRET", &STANDARD.encode("unasked")),
        ("A_PASSWORD", "before: middle #comment,behind"),
        ("B_PASSWORD", r"it''s\there"),
        (
            "AZURE_JSON",
            r#"{"location": "eastus2", "cloud": "public"}"#,
        ),
    ] {
        known.add_variable(name, value);
    }
    assert_masks(
        &known,
        &[
            "westus2 unasked «second line» «decoded»",
            "«before» «middle» «comment» «behind»",
            "«it's\\there» «it''s\there»",
            r#""location": "eastus2" and «{"location": "eastus2", "cloud": "public"}»"#,
        ],
    );
}

#[test]
fn an_object_tells_its_secrets() {
    let known = Secrets::default();
    let long = |length: usize| format!("{:x<length$}", format!("a: {length}\nb: "));
    let (whole, too_long) = (long(LONGEST_WHOLE), long(LONGEST_WHOLE + 1));
    let secret = json!({
        "kind": "Secret",
        "data": {"a": STANDARD.encode("in base64"), "b": "not base64!", "CLIENT_ID": STANDARD.encode("some-id")},
        "stringData": {"c": "in clear", "d": "one: field\n# remark", "e": "kind: Thing\nsize: large", "format": "cloud-config", "f": whole, "g": too_long},
    });
    known.add_object(&secret);
    known.add_object(&json!({
        "kind": "Pod",
        "stringData": {"c": "no Secret"},
        "spec": [{"adminPassword": 12345678, "user": "azureuser"}, {"name": "MY_TOKEN", "value": "from env"}],
    }));
    known.add_stored_secret(&json!({"kind": "Secret", "data": {
        "value": STANDARD.encode("#!/bin/sh\njoin --token abcdef.0123456789abcdef\n"),
    }}));
    assert_masks(
        &known,
        &[
            "«in base64» «not base64!» «in clear» «# remark» «12345678» «from env»",
            "«kind: Thing\nsize: large» but kind: Thing",
            "some-id cloud-config no Secret azureuser MY_TOKEN #!/bin/sh",
            "«abcdef.0123456789abcdef»",
            &format!("«{whole}» {too_long}"),
        ],
    );
}

#[test]
fn values_keep_their_shape() {
    let mut value = json!([
        {"kind": "Secret", "metadata": {"name": "s"}, "data": {"a": "x"}, "stringData": {"b": "y"}},
        {"kind": "ConfigMap", "data": {"a": "x", "key 12345678": 12345678, "count": 1234567}},
        {"adminPassword": "a", "password": "", "clientSecret": {"name": "s"}, "on": true},
        [{"name": "MY_SECRET", "value": "a"}, {"name": "SIZE", "value": "a"}],
    ]);
    knowing(&["12345678"]).redact_json(&mut value);
    let expected = json!([
        {"kind": "Secret", "metadata": {"name": "s"}, "data": {"a": MASK}, "stringData": {"b": MASK}},
        {"kind": "ConfigMap", "data": {"a": "x", format!("key {MASK}"): MASK, "count": 1234567}},
        {"adminPassword": MASK, "password": "", "clientSecret": {"name": "s"}, "on": true},
        [{"name": "MY_SECRET", "value": MASK}, {"name": "SIZE", "value": "a"}],
    ]);
    assert_eq!(value, expected);
}

#[test]
fn a_typed_value_survives_a_secret_that_is_one_of_its_words() {
    let value = |text: &str| {
        let texts = BTreeMap::from([("a/~b".to_owned(), vec![text.to_owned(); 2])]);
        (crate::Os::Windows, 12345678, texts)
    };
    let known = knowing(&["windows", "12345678"]);
    assert_eq!(known.redact_typed(value("windows")), value(MASK));
}

#[test]
fn a_stream_holds_back_only_what_may_go_on() {
    let mut stream = Redacting::new(Secrets::default());
    assert_eq!(stream.push(b"one\ntw"), b"one\n");
    assert_eq!(stream.push(b"o\n customData: |\n  a\n"), b"two\n");
    let released = stream.push(b"  b\n name: c\n");
    assert_eq!(released, b" customData: ===REDACTED===\n name: c\n");
}

#[test]
fn an_endless_line_is_released_without_splitting_a_secret() {
    let border = MOST_HELD + 1 - LONGEST_SECRET;
    for (at, released) in [(border - 4, border - 4 + MASK.len()), (border, border)] {
        let mut stream = Redacting::new(knowing(&["abcdefgh"]));
        let mut line = vec![b'.'; MOST_HELD];
        line[at..at + 8].copy_from_slice(b"abcdefgh");
        assert!(stream.push(&line).is_empty());
        let mut written = stream.push(b".");
        assert_eq!(written.len(), released);
        written.extend(stream.finish());
        written.retain(|byte| *byte != b'.');
        assert_eq!(written, MASK.as_bytes());
    }
}

/// Places for a secret: `${MY_PASSWORD}` is filled in, and `@` is the secret as a YAML string.
const PLACES: [&str; 10] = [
    "command: a long command that the YAML writer has to fold somewhere, login ${MY_PASSWORD} and more after it",
    "command: \"login ${MY_PASSWORD}\"",
    "command: 'login ${MY_PASSWORD}'",
    "command: |\n  login ${MY_PASSWORD}\n  next",
    "command: >\n  login ${MY_PASSWORD}\n  next",
    "command: [login, ${MY_PASSWORD}]",
    "adminPassword: @\nagain: @",
    "customData: @",
    "env: [{name: A_TOKEN, value: @}]",
    "commands: [@]\n---\n{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {key: @}}",
];

/// No escaping changes these words, so they show a secret in any form but base64.
const CORES: [&str; 2] = ["QQ0123", "ZZ4567"];

fn any_secret() -> impl Strategy<Value = String> {
    let awkward = prop::sample::select(vec![
        " ", "  ", "\n", "\t", "\"", "'", "''", "\\", "\\n", ",", "&", ": ", " #", "{", "é", ":",
        "*", "!",
    ]);
    let piece =
        prop_oneof![3 => awkward.prop_map(String::from), 1 => any::<char>().prop_map(String::from)];
    let glue = prop::collection::vec(piece, 0..4).prop_map(|pieces| pieces.concat());
    [glue.clone(), glue.clone(), glue]
        .prop_map(|[a, b, c]| [&a, CORES[0], &b, CORES[1], &c].concat())
}

/// All that a run makes of an object: files, and text that quotes it in a log, an error or an event.
fn outputs(known: &Secrets, object: &Value) -> Vec<String> {
    let mut masked = object.clone();
    known.redact_json(&mut masked);
    let message = known.redact_typed(format!("refused: {object}"));
    vec![
        yaml::to_string(&masked).unwrap(),
        format!("{masked:#}"),
        message,
        streamed(known, &json!({"body": object.to_string()}).to_string(), 7),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_secret_planted_in_a_template_is_in_no_output(secret in any_secret()) {
        for place in PLACES {
            let known = Secrets::default();
            if place.contains('$') {
                known.add_variable("MY_PASSWORD", &secret);
            }
            let literal = Value::from(secret.as_str()).to_string().replace('$', "$$");
            let text = format!("apiVersion: v1\nkind: Thing\nmetadata: {{name: t}}\n{}\n", place.replace('@', &literal));
            let variables = BTreeMap::from([("MY_PASSWORD".to_owned(), secret.clone())]);
            let texts = match template::render("t.yaml", &text, &variables, None) {
                Ok(objects) => {
                    objects.iter().for_each(|object| known.add_object(object));
                    objects.iter().flat_map(|object| outputs(&known, object)).collect()
                }
                Err(error) => vec![known.redact_str(&error.to_string())],
            };
            for text in texts {
                prop_assert!(!CORES.iter().any(|core| text.contains(core)), "{place} gave {text}");
            }
        }
    }

    #[test]
    fn borders_between_pieces_change_nothing(
        words in prop::collection::vec(prop::sample::select(vec!["abcdefgh", "efghijkl", "ijkl", "\n", " ", "x", "\ncustomData: |"]), 0..24),
        size in 1usize..12,
    ) {
        let (known, text) = (knowing(&["abcdefgh", "efghijkl"]), words.concat());
        let written = streamed(&known, &text, size);
        prop_assert!(!written.contains("efgh"));
        prop_assert_eq!(written, known.redact_str(&text));
    }
}
