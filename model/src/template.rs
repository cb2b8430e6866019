//! Turns a Cluster API template into Kubernetes objects.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::text::InputError;
use crate::{substitution, yaml};

/// The kinds that clusterctl leaves without a namespace.
const CLUSTER_SCOPED: &[&str] = &[
    "CSIDriver",
    "CSINode",
    "CertificateSigningRequest",
    "ClusterRole",
    "ClusterRoleBinding",
    "CustomResourceDefinition",
    "MutatingWebhookConfiguration",
    "Namespace",
    "Node",
    "PersistentVolume",
    "PodSecurityPolicy",
    "PriorityClass",
    "RuntimeClass",
    "StorageClass",
    "ValidatingWebhookConfiguration",
    "VolumeAttachment",
];

/// Fills in the variables and parses the objects. With a `namespace`, moves them there as
/// `clusterctl generate cluster` does. Errors give the template's own line.
pub fn render(
    name: &str,
    text: &str,
    variables: &BTreeMap<String, String>,
    namespace: Option<&str>,
) -> Result<Vec<Value>, InputError> {
    let filled = substitution::substitute_traced(name, text, variables)?;
    let in_template = |error: InputError| InputError {
        line: error.line.map(|line| filled.source_line(text, line)),
        ..error
    };
    let mut objects = Vec::new();
    for mut document in yaml::documents(name, &filled.text).map_err(in_template)? {
        check(&document.value)
            .map_err(|message| in_template(InputError::new(name, Some(document.line), message)))?;
        if let Some(namespace) = namespace {
            move_to(namespace, &mut document.value);
        }
        objects.push(document.value);
    }
    if objects.is_empty() {
        return Err(InputError::new(name, None, "the template holds no objects"));
    }
    Ok(objects)
}

fn check(object: &Value) -> Result<(), String> {
    if !object.is_object() {
        return Err("this document is not a Kubernetes object: expected a mapping".into());
    }
    for (field, pointer) in [
        ("apiVersion", "/apiVersion"),
        ("kind", "/kind"),
        ("metadata.name", "/metadata/name"),
    ] {
        match object.pointer(pointer) {
            Some(Value::String(text)) if !text.is_empty() => {}
            None | Some(Value::Null | Value::String(_)) => {
                return Err(format!("this object has no {field}"));
            }
            Some(other) => {
                return Err(format!(
                    "this object's {field} must be a string, not {other}; quote it"
                ));
            }
        }
    }
    Ok(())
}

/// `object` has passed [`check`], so it and its metadata are mappings.
fn move_to(namespace: &str, object: &mut Value) {
    let kind = object["kind"].as_str().unwrap_or_default().to_owned();
    let original = object["metadata"]["namespace"].clone();
    if kind == "Namespace" {
        object["metadata"]["name"] = namespace.into();
    } else if !CLUSTER_SCOPED.contains(&kind.as_str()) {
        object["metadata"]["namespace"] = namespace.into();
    }
    let subjects = object.get_mut("subjects").and_then(Value::as_array_mut);
    for subject in subjects
        .into_iter()
        .flatten()
        .filter_map(|subject| subject.get_mut("namespace"))
    {
        if (kind == "ClusterRoleBinding" && *subject != "")
            || (kind == "RoleBinding" && *subject == original)
        {
            *subject = namespace.into();
        }
    }
}
