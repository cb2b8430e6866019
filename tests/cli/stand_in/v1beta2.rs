//! A flavor's objects, as someone would write them in Cluster API's v1beta2.

use kubetrial::{JsonExt, Value, json};

pub fn convert(object: &mut Value) {
    let api_version = object.text("/apiVersion").unwrap().to_owned();
    if !api_version.ends_with("cluster.x-k8s.io/v1beta1")
        || api_version.starts_with("infrastructure.")
    {
        return;
    }
    object["apiVersion"] = api_version.replace("v1beta1", "v1beta2").into();
    rewrite(&mut object["spec"]);
    if let Some(template) = object.pointer_mut("/spec/machineTemplate") {
        *template = json!({"spec": template.take()});
    }
}

fn rewrite(value: &mut Value) {
    for (name, field) in value.as_object_mut().into_iter().flatten() {
        if let Some((group, _)) = field
            .text("/apiVersion")
            .and_then(|text| text.split_once('/'))
        {
            *field = json!({"apiGroup": group, "kind": field["kind"], "name": field["name"]});
        } else if matches!(name.as_str(), "extraArgs" | "kubeletExtraArgs") {
            let arguments = field.as_object().unwrap().iter();
            *field = arguments
                .map(|(name, value)| json!({"name": name, "value": value}))
                .collect();
        } else {
            rewrite(field);
        }
    }
}
