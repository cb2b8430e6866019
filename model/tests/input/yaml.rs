use kubetrial_model::yaml;
use proptest::prelude::*;
use serde::Deserialize;
use serde_json::json;

use crate::seeded;

#[test]
fn documents_read_as_in_kubernetes() {
    let text = "---\n# nothing\n---\nbase: &base {mode: 0644, a: yes}\nmore:\n  <<: *base\n  a: Off\n  b: 'no'\n  80: 1.29.4\n---\n---\nc: True\n";
    let documents = yaml::documents("f", text).unwrap();
    assert_eq!(
        documents
            .iter()
            .map(|document| document.line)
            .collect::<Vec<_>>(),
        [4, 12]
    );
    assert_eq!(
        documents[0].value,
        json!({"base": {"mode": 420, "a": true}, "more": {"mode": 420, "a": false, "b": "no", "80": "1.29.4"}})
    );
}

#[test]
fn limits_are_named() {
    let mut aliases = "a0: &a0 [x, x, x, x, x, x, x, x, x]\n".to_owned();
    for level in 1..12 {
        aliases += &format!(
            "a{level}: &a{level} [{}]\n",
            format!("*a{}, ", level - 1).repeat(9)
        );
    }
    let long = format!(
        "a: &a {}\nb: [{}]",
        "x".repeat(100_000),
        "*a, ".repeat(1000)
    );
    for text in [
        aliases,
        long,
        "[".repeat(100_000),
        "- ".repeat(100_000),
        "---\na\n".repeat(10_001),
    ] {
        let error = yaml::documents("f", &text).unwrap_err();
        assert!(
            error.message.contains("limit") && error.line.is_some(),
            "{error}"
        );
    }
}

#[derive(Debug, Default, Deserialize, PartialEq)]
#[serde(default, deny_unknown_fields)]
struct Settings {
    version: String,
    target: Option<Target>,
}

#[derive(Debug, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Target {
    Lab,
    Azure,
}

#[test]
fn typed_files_explain_their_mistakes() {
    let parse = |text| yaml::parse::<Settings>("f", text).map_err(|error| error.to_string());
    assert_eq!(parse("# nothing yet\n"), Ok(Settings::default()));
    assert_eq!(
        parse("---\n---\nversion: 1.30\n---\n").unwrap().version,
        "1.30"
    );
    assert_eq!(
        parse("version: a\ntraget: lab").unwrap_err(),
        "f:2: unknown key `traget`; did you mean `target`?"
    );
    assert_eq!(
        parse("\ntarget: Azur").unwrap_err(),
        "f:2: unknown value `Azur`; did you mean `azure`?"
    );
    assert_eq!(
        parse("target: x").unwrap_err(),
        "f:1: unknown value `x`; expected one of: lab, azure"
    );
    assert!(
        parse("version: a\n---\nversion: b")
            .unwrap_err()
            .starts_with("f:3: a second document")
    );
}

#[test]
fn a_wrong_shape_is_told_in_plain_words() {
    assert_eq!(
        [
            yaml::parse::<Vec<u32>>("f", "a: 1").unwrap_err().message,
            yaml::parse::<Vec<u32>>("f", "[two]").unwrap_err().message,
            yaml::parse::<Settings>("f", "[a]").unwrap_err().message,
        ],
        [
            "expected a list",
            "expected a whole number, 0 or more",
            "expected keys with values"
        ]
    );
}

#[test]
fn strings_that_look_like_other_types_are_quoted() {
    for text in [
        "yes", "N", "on", "0644", "1e3", "1_000", "0x1F", "0b11", "1.20", "~", "null", "", ".inf",
        "<<",
    ] {
        let written = yaml::to_string(&json!({ text: text })).unwrap();
        assert_eq!(written.matches(['"', '\'']).count(), 4, "{written}");
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn written_text_reads_back_the_same(text in "([a1 :#\n\t\r'\"-]|word word word word word ){0,12}") {
        let value = json!({"list": [{"text": text}]});
        prop_assert_eq!(&yaml::documents("f", &yaml::to_string(&value).unwrap()).unwrap()[0].value, &value);
    }
}
