use kubetrial_model::substitution::{self, lenient, substitute};
use proptest::prelude::*;

use crate::{seeded, variables};

#[test]
fn operators() {
    let set = variables(&[("V", "v1.29.4"), ("P", "a/b/c")]);
    for (text, expected) in [
        ("${ V } $${ V } $${V:=x}", "v1.29.4 ${V} ${V:=x}"),
        ("${X=${Y:-${V#v}}-a}", "1.29.4-a"),
        (
            "${V%%.*} ${V%.?} ${V#[a-z]} ${V#[^a-z]} ${V#[}",
            "v1 v1.29 1.29.4 v1.29.4 v1.29.4",
        ),
        (
            "${P##*/} ${P//\\//} ${P/#a/x} ${P/#a/}",
            "c abc x/b/c a/b/c",
        ),
        ("${V:3:2}|${V:99}|${V:x}", "29||v1.29.4"),
        ("${X#v}", ""),
    ] {
        assert_eq!(substitute("f", text, &set).unwrap(), expected, "{text}");
    }
}

#[test]
fn missing_variables_are_listed_together_unless_lenient() {
    let text = "a\n${Z} ${A:-}\n${D:=${N}} ${Z}";
    let error = substitute("f", text, &variables(&[])).unwrap_err();
    assert!(
        error
            .to_string()
            .starts_with("f:2: missing variables: A, Z;"),
        "{error}"
    );
    assert_eq!(lenient("f", text, &variables(&[])).unwrap(), "a\n \n ");
    assert_eq!(
        Vec::from_iter(substitution::variables(text)),
        ["A", "D", "N", "Z"]
    );
}

#[test]
fn a_syntax_error_shows_its_line_and_expression() {
    let error = substitute("f", "a\n\nb: ${X-d} c", &variables(&[])).unwrap_err();
    assert!(
        error
            .to_string()
            .starts_with("f:3: bad substitution `${X-d}`"),
        "{error}"
    );
}

#[test]
fn runaway_nesting_and_growth_are_refused() {
    let set = variables(&[("A", &"a".repeat(100))]);
    let growing = format!("{}x{}", "${A//a/".repeat(10), "}".repeat(10));
    for text in ["${X:=".repeat(100_000), growing] {
        assert!(
            substitute("f", &text, &set)
                .unwrap_err()
                .message
                .contains("limit")
        );
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn escaped_text_and_values_come_through_untouched(before in "[a$}{:\\\\\né]{0,12}", value in "[a$}{:\\\\\né]{0,12}") {
        let text = format!("{}${{V}}", before.replace('$', "$$"));
        prop_assert_eq!(substitute("f", &text, &variables(&[("V", &value)])).unwrap(), before + &value);
    }

    #[test]
    fn any_text_expands_or_fails_at_one_of_its_lines(text in "(\\$\\{[VX]|[-$}}}:=#%/^,*\\[\\]\\\\1é\n]){0,14}") {
        let set = variables(&[("V", "é1/é")]);
        match substitute("f", &text, &set) {
            Ok(strict) => prop_assert_eq!(strict, lenient("f", &text, &set).unwrap()),
            Err(error) => prop_assert!(text.lines().nth(error.line.unwrap() - 1).unwrap().contains("${"), "{}", error),
        }
    }
}
