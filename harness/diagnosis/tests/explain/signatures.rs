use kubetrial_diagnosis::{Signatures, explain_reader};

use crate::{autorest, ids, sync_failed};

fn extended(text: &str) -> Result<Signatures, String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    let mut signatures = Signatures::built_in();
    signatures
        .extend_from(file.path())
        .map_err(|error| format!("{:?}: {}", error.line, error.message))?;
    Ok(signatures)
}

#[test]
fn a_users_signatures_come_first_and_see_every_line() {
    let signatures = extended(
        r#"
version: 1
signatures:
  - {id: moon, text: ['the "moon" is full'], blame: azure, summary: Tides, next_step: Wait}
  - {id: expected, codes: [SubnetIsFull], ignore: true}
"#,
    )
    .unwrap();
    let log = sync_failed("a/web", &autorest(400, "SubnetIsFull", "Full."))
        + r#"msg="THE \"MOON\" IS FULL""#;
    assert_eq!(
        ids(&explain_reader("log", log.as_bytes(), &signatures)
            .unwrap()
            .findings),
        ["moon"]
    );
}

#[test]
fn mistakes_are_located() {
    for (text, expected) in [
        (
            "version: 2\nnovelty: 1",
            "Some(1): this kubetrial reads version 1",
        ),
        (
            "version: 1\nsignatures:\n- id: a\n  sumary: b",
            "Some(4): unknown key `sumary`; did you mean `summary`?",
        ),
        (
            "version: 1\nsignatures:\n- id: a\n  ignore: true",
            "Some(3): signature 1 (`a`): it needs `codes`",
        ),
        (
            "version: 1\nsignatures:\n- {id: a, ignore: true, text: ['']}",
            "Some(3): signature 1 (`a`): a phrase needs",
        ),
    ] {
        let error = extended(text).unwrap_err();
        assert!(error.starts_with(expected), "{error}");
    }
}
