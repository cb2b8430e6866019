//! From a v1beta1 status to the v1beta2 one, as Cluster API's conversion webhook does it.

use serde_json::{Map, Value, json};

use crate::json::merged;

pub fn to_v1beta2(status: Value) -> Value {
    let Value::Object(fields) = status else {
        return status;
    };
    let mut converted = Map::new();
    let mut put = |path: &[&str], value: Value| {
        let nest = |value, key: &&str| json!({*key: value});
        let all = Value::Object(std::mem::take(&mut converted));
        if let Value::Object(all) = merged(all, path.iter().rev().fold(value, nest)) {
            converted = all;
        }
    };
    for (field, value) in fields {
        match field.as_str() {
            "v1beta2" => put(&[], value),
            "conditions"
            | "failureReason"
            | "failureMessage"
            | "readyReplicas"
            | "availableReplicas"
            | "unavailableReplicas"
            | "updatedReplicas" => {
                put(&["deprecated", "v1beta1", &field], value);
            }
            "infrastructureReady" => put(&["initialization", "infrastructureProvisioned"], value),
            "bootstrapReady" => put(&["initialization", "bootstrapDataSecretCreated"], value),
            "initialized" | "controlPlaneReady" => {
                put(&["initialization", "controlPlaneInitialized"], value)
            }
            "ready" => {}
            "nodeRef" if value.is_object() => put(&["nodeRef", "name"], value["name"].clone()),
            "failureDomains" if value.is_object() => {
                let domains = value.as_object().into_iter().flatten();
                let named =
                    domains.map(|(name, domain)| merged(json!({"name": name}), domain.clone()));
                put(&[&field], named.collect());
            }
            _ => put(&[&field], value),
        }
    }
    converted.into()
}
