//! What GET shows of machines and scale sets.

use serde_json::{Value, json};

use super::profile;
use crate::{
    json::Json,
    key,
    kind::Kind,
    render::render,
    store::{Resource, State, Store},
};

/// Hides secrets, and adds what depends on other resources.
pub fn present(store: &Store, resource: &Resource, body: &mut Value) {
    let properties = body.slot("properties");
    profile::redact(properties);
    if let Some(model) = properties.at_mut("virtualMachineProfile") {
        profile::redact(model);
    }
    match (resource.kind, &resource.guest) {
        (Kind::Instance, Some(guest)) => {
            let fleet = store
                .get(&resource.key.parent())
                .and_then(|set| set.fleet.as_ref());
            properties.set(
                "latestModelApplied",
                fleet.is_some_and(|fleet| fleet.model == guest.model),
            );
        }
        (Kind::Vm, _) => {
            let extensions: Vec<_> = store
                .below(&resource.key)
                .map(|found| render(store, found))
                .collect();
            if !extensions.is_empty() {
                body.set("resources", extensions);
            }
        }
        _ => {}
    }
}

fn status(code: &str, text: &str) -> Value {
    let level = if code.contains("failed") {
        "Error"
    } else {
        "Info"
    };
    json!({"code": code, "level": level, "displayStatus": text})
}

fn provisioning(state: State) -> Value {
    let state = state.name().to_lowercase();
    status(
        &format!("ProvisioningState/{state}"),
        &format!("Provisioning {state}"),
    )
}

pub fn instance_view(store: &Store, resource: &Resource) -> Value {
    let Some(guest) = &resource.guest else {
        return scale_set_view(store, resource);
    };
    let vm = resource.doc.at("properties");
    let domain = key::name(&resource.id).parse::<u64>().unwrap_or_default() % 5;
    let power = guest.power.name();
    let mut view = json!({
        "computerName": vm.text("osProfile/computerName"),
        "osName": vm.text("storageProfile/osDisk/osType"),
        "platformFaultDomain": if resource.doc.has("zones") { 0 } else { domain },
        "platformUpdateDomain": domain,
        "bootDiagnostics": {},
        "statuses": [provisioning(resource.state), status(&format!("PowerState/{power}"), &format!("VM {power}"))],
    });
    if let Some(name) = guest.bootstrap_extension.as_deref() {
        let status = match guest.boot.as_ref().map(|boot| &boot.outcome) {
            None => status("ProvisioningState/transitioning", "Transitioning"),
            Some(Ok(())) => provisioning(State::Succeeded),
            Some(Err(reason)) => {
                let mut status = provisioning(State::Failed);
                status.set("message", format!("Enable failed: {reason}"));
                status
            }
        };
        view.set(
            "extensions",
            json!([{"name": name, "type": name, "statuses": [status]}]),
        );
    }
    view
}

fn scale_set_view(store: &Store, set: &Resource) -> Value {
    let mut counts = std::collections::BTreeMap::<_, u32>::new();
    for instance in store
        .below(&set.key)
        .filter(|found| found.kind == Kind::Instance)
    {
        *counts
            .entry(instance.state.name().to_lowercase())
            .or_default() += 1;
    }
    let summary = counts.iter().map(
        |(state, count)| json!({"code": format!("ProvisioningState/{state}"), "count": count}),
    );
    json!({
        "virtualMachine": {"statusesSummary": Value::from_iter(summary)},
        "statuses": [provisioning(set.state)],
    })
}
