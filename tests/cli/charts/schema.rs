//! Checks an object against a CustomResourceDefinition, whose server would drop an unknown field in silence.

use kubetrial::{JsonExt, Value};

/// The paths of the unknown fields of `object`'s spec, and of its values that are not among those allowed.
pub fn faults(object: &Value, definitions: &[Value]) -> Vec<String> {
    let (group, version) = object.text("/apiVersion").unwrap().split_once('/').unwrap();
    let definition = definitions.iter().find(|definition| {
        definition.is("/spec/group", group) && definition["spec"]["names"]["kind"] == object["kind"]
    });
    let mut versions = definition.unwrap().items("/spec/versions").iter();
    let version = versions.find(|served| served.name() == version).unwrap();
    let schema = &version["schema"]["openAPIV3Schema"]["properties"]["spec"];
    faults_at("spec", &object["spec"], schema)
}

fn faults_at(path: &str, value: &Value, schema: &Value) -> Vec<String> {
    let allowed = schema.items("/enum");
    if schema.is_null() || !(allowed.is_empty() || allowed.contains(value)) {
        return vec![path.to_owned()];
    }
    match value {
        Value::Array(items) => items
            .iter()
            .flat_map(|item| faults_at(path, item, &schema["items"]))
            .collect(),
        Value::Object(fields) => fields
            .iter()
            .flat_map(|(name, field)| {
                let known = schema["properties"].get(name);
                let schema = known.unwrap_or(&schema["additionalProperties"]);
                faults_at(&format!("{path}.{name}"), field, schema)
            })
            .collect(),
        _ => Vec::new(),
    }
}
