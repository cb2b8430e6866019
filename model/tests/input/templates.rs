use kubetrial_model::template::render;

use crate::variables;

#[test]
fn namespaced_objects_move() {
    let text = "
{apiVersion: v1, kind: Secret, metadata: {name: a, namespace: default}}
---
{apiVersion: v1, kind: ClusterRoleBinding, metadata: {name: b}, subjects: [{namespace: default}]}
";
    let moved = render("f", text, &variables(&[]), Some("mine")).unwrap();
    assert_eq!(moved[0]["metadata"]["namespace"], "mine");
    assert!(moved[1]["metadata"]["namespace"].is_null());
    assert_eq!(moved[1]["subjects"][0]["namespace"], "mine");
    assert_eq!(
        render("f", text, &variables(&[]), None).unwrap()[0]["metadata"]["namespace"],
        "default"
    );
}

#[test]
fn errors_give_the_templates_line_after_a_value_of_several_lines() {
    let head = "apiVersion: v1\nkind: Secret\nmetadata: {name: a}\ndata: ${DATA}\n---\n";
    let error = |data, tail| {
        render(
            "f",
            &format!("{head}{tail}"),
            &variables(&[("DATA", data)]),
            None,
        )
        .unwrap_err()
        .to_string()
    };
    let data = "\n  a: b\n  c: d";
    assert_eq!(
        error(data, "# note\napiVersion: v1\nkind: Secret\n"),
        "f:7: this object has no metadata.name"
    );
    assert_eq!(error(data, "a: 1\na: 2\n"), "f:7: duplicate key `a`");
    assert_eq!(error("\n  a: b\n  a: d", ""), "f:4: duplicate key `a`");
    assert!(error(data, "- a\n").starts_with("f:6: this document is not"));
}
