//! Keeps a template's references whole when its objects move to another namespace.

use serde_json::Value;

use crate::json::JsonExt;

/// Points the references among `documents`, which are all in `namespace` now, at that namespace.
/// `written` holds the same objects where their author put them. A reference to anything else stays.
pub fn follow_move(documents: &mut [Value], written: &[Value], namespace: &str) {
    let has_moved = |kind: Option<&str>, name: &str, from: &str| {
        written.iter().any(|object| {
            object.name() == name
                && kind.is_none_or(|kind| object.is("/kind", kind))
                && object
                    .text("/metadata/namespace")
                    .is_none_or(|home| home == from)
        })
    };
    for document in documents {
        if let Some(spec) = document.get_mut("spec") {
            repoint(spec, namespace, &has_moved);
        }
        if document.is("/kind", "AzureClusterIdentity") {
            allow(document, namespace);
        }
    }
}

fn repoint(
    value: &mut Value,
    namespace: &str,
    has_moved: &impl Fn(Option<&str>, &str, &str) -> bool,
) {
    let fields = match value {
        Value::Array(items) => {
            return items
                .iter_mut()
                .for_each(|item| repoint(item, namespace, has_moved));
        }
        Value::Object(fields) => fields,
        _ => return,
    };
    for (field, inner) in fields {
        let (kind, name, home) = match field.as_str() {
            "clientSecret" => (Some("Secret"), "/name", "/namespace"),
            "classRef" => (Some("ClusterClass"), "/name", "/namespace"),
            "topology" => (Some("ClusterClass"), "/class", "/classNamespace"),
            "ref" | "infrastructureTemplate" => (inner.text("/kind"), "/name", "/namespace"),
            _ if field.ends_with("Ref") => (inner.text("/kind"), "/name", "/namespace"),
            _ => (None, "/", "/"),
        };
        let moved = inner.text(name).zip(inner.text(home));
        if moved.is_some_and(|(name, from)| has_moved(kind, name, from))
            && let Some(home) = inner.pointer_mut(home)
        {
            *home = namespace.into();
        }
        repoint(inner, namespace, has_moved);
    }
}

/// An identity that lists or selects the namespaces of its clusters cannot have foreseen this one.
fn allow(identity: &mut Value, namespace: &str) {
    let Some(Value::Object(allowed)) = identity.pointer_mut("/spec/allowedNamespaces") else {
        return;
    };
    if allowed.values().all(Value::is_null) {
        return;
    }
    match allowed.entry("list").or_insert(Value::Null) {
        Value::Array(list) if list.iter().any(|listed| listed == namespace) => {}
        Value::Array(list) => list.push(namespace.into()),
        list @ Value::Null => *list = Value::from([namespace]),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn moved(spec: Value) -> Value {
        let object =
            |kind, name| json!({"kind": kind, "metadata": {"name": name, "namespace": "team"}});
        let written = [
            object("AzureClusterIdentity", "id"),
            object("Secret", "key"),
            object("ClusterClass", "class"),
        ];
        let mut documents = [json!({"kind": "AzureClusterIdentity", "spec": spec})];
        follow_move(&mut documents, &written, "new");
        documents[0]["spec"].take()
    }

    #[test]
    fn references_to_the_templates_own_objects_move_with_them() {
        let spec = |namespace| {
            json!({
                "template": {"spec": {"identityRef": {"kind": "AzureClusterIdentity", "name": "id", "namespace": namespace}}},
                "clientSecret": {"name": "key", "namespace": namespace},
                "topology": {"class": "class", "classNamespace": namespace, "classRef": {"name": "class", "namespace": namespace}},
            })
        };
        assert_eq!(moved(spec("team")), spec("new"));
        assert_eq!(moved(spec("other")), spec("other"));
        let elsewhere = json!({
            "identityRef": {"kind": "AzureClusterIdentity", "name": "shared", "namespace": "team"},
            "release": {"name": "key", "namespace": "team"},
        });
        assert_eq!(moved(elsewhere.clone()), elsewhere);
    }

    #[test]
    fn an_identity_that_limits_its_namespaces_allows_the_new_one() {
        let allowed = |rule| moved(json!({"allowedNamespaces": rule}))["allowedNamespaces"].take();
        assert_eq!(allowed(json!({})), json!({}));
        assert_eq!(
            allowed(json!({"list": ["team"]})),
            json!({"list": ["team", "new"]})
        );
        assert_eq!(allowed(json!({"selector": {}}))["list"], json!(["new"]));
    }
}
