//! What GET shows of machines and scale sets.

use serde_json::{Value, json};

use super::{PowerState, disk::disks_of, flexible::is_flexible, profile};
use crate::{
    error::{Result, refuse},
    json::Json,
    key,
    kind::Kind,
    render::{View, render},
    store::{Resource, State, Store},
};

/// The api-version from which VMs, scale sets and instances show an etag.
pub const ETAGS_SINCE: &str = "2023-09-01";

/// Hides secrets, and adds what depends on other resources or on the api-version.
pub fn present(store: &Store, resource: &Resource, view: View, body: &mut Value) {
    let is_machines = matches!(resource.kind, Kind::Vm | Kind::Instance | Kind::ScaleSet);
    if !(is_machines && view.is_since(ETAGS_SINCE)) {
        body.unset("etag");
    }
    let properties = body.slot("properties");
    if resource.kind == Kind::Disk || is_machines && view.is_since("2021-11-01") {
        properties.set("timeCreated", resource.created.to_string());
    }
    profile::redact(properties);
    if let Some(model) = properties.at_mut("virtualMachineProfile") {
        profile::redact(model);
        if view.is_since(ETAGS_SINCE) {
            model.set("timeCreated", resource.created.to_string());
        }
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
            if let Some((sets, name)) = properties.text("availabilitySet/id").rsplit_once('/') {
                properties.set(
                    "availabilitySet/id",
                    format!("{sets}/{}", name.to_uppercase()),
                );
            }
            let extensions = store
                .below(&resource.key)
                .map(|found| render(store, found, view));
            let extensions: Vec<_> = extensions.collect();
            if !extensions.is_empty() {
                body.set("resources", extensions);
            }
        }
        (Kind::AvailabilitySet, _) if view.is_read => properties.fill("virtualMachines", json!([])),
        (Kind::Disk, _) => {
            let vm = store.referrer(&resource.key, Kind::Vm);
            let state = match vm.and_then(|vm| vm.guest.as_ref()) {
                None => "Unattached",
                Some(guest) if guest.power == PowerState::Deallocated => "Reserved",
                Some(_) => "Attached",
            };
            properties.set("diskState", state);
            if let Some(vm) = vm {
                body.set("managedBy", &*vm.id);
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

/// The `instanceView` of a VM or an instance.
pub fn machine_view(resource: &Resource) -> Value {
    let Some(guest) = &resource.guest else {
        return Value::Null;
    };
    let vm = resource.doc.at("properties");
    let domain = key::name(&resource.id).parse::<u64>().unwrap_or_default() % 5;
    let dated = |mut status: Value| {
        status.set("time", resource.created.to_string());
        status
    };
    let disks = disks_of(vm).map(|disk| json!({"name": disk.at("name"), "statuses": [dated(provisioning(State::Succeeded))]}));
    let power = guest.power.name();
    let mut view = json!({
        "computerName": vm.text("osProfile/computerName"),
        "osName": vm.text("storageProfile/osDisk/osType"),
        "hyperVGeneration": "V1",
        "platformFaultDomain": if resource.doc.has("zones") { 0 } else { domain },
        "platformUpdateDomain": domain,
        "bootDiagnostics": {},
        "disks": Value::from_iter(disks),
        "statuses": [dated(provisioning(resource.state)), status(&format!("PowerState/{power}"), &format!("VM {power}"))],
    });
    if guest.power != PowerState::Deallocated {
        let mut agent = dated(status("ProvisioningState/succeeded", "Ready"));
        agent.set("message", "Guest Agent is running");
        view.set(
            "vmAgent",
            json!({"statuses": [agent], "extensionHandlers": []}),
        );
    }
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

pub fn scale_set_view(store: &Store, set: &Resource) -> Result<Value> {
    if is_flexible(&set.doc) {
        let message = "Operation 'VirtualMachineScaleSets.instanceView.GET' is not allowed on a Flexible scale set.";
        return refuse("BadRequest", message);
    }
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
    Ok(json!({
        "virtualMachine": {"statusesSummary": Value::from_iter(summary)},
        "statuses": [provisioning(set.state)],
    }))
}
