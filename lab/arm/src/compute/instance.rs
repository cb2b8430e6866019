//! The instances of a scale set, and their NICs.

use std::{
    collections::BTreeSet,
    hash::{DefaultHasher, Hash, Hasher},
};

use serde_json::{Value, json};

use super::{Guest, profile, scale_set::PROFILE};
use crate::{
    cloud::Cloud,
    error::{Result, refuse},
    json::{Json, reference},
    key::{self, Key},
    kind::Kind,
    operations::Work,
    store::{Resource, State},
};

pub const MODEL_NICS: &str =
    "properties/virtualMachineProfile/networkProfile/networkInterfaceConfigurations";
const OWN_NICS: &str = "properties/networkProfileConfiguration/networkInterfaceConfigurations";
const CONFIGURATIONS: &str = "properties/ipConfigurations";

/// Fingerprints of a model. The network has its own, since an instance can be given another.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Model {
    pub machine: u64,
    network: u64,
}

impl Model {
    pub fn of(set: &Resource) -> Self {
        let mut machine = set.doc.at(PROFILE).clone();
        machine.unset("networkProfile");
        Self {
            machine: fingerprint((machine, set.doc.text("sku/name"))),
            network: network_fingerprint(set.doc.items(MODEL_NICS)),
        }
    }
}

fn fingerprint(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// Covers what is connected to what, since clients drop the fields that they do not know.
fn network_fingerprint(nics: &[Value]) -> u64 {
    let mut connections = BTreeSet::new();
    for nic in nics {
        for configuration in nic.items(CONFIGURATIONS) {
            let pools = configuration.items("properties/loadBalancerBackendAddressPools");
            for target in pools.iter().chain([configuration.at("properties/subnet")]) {
                let ends = [
                    nic.text("name"),
                    configuration.text("name"),
                    target.text("id"),
                ];
                connections.insert(ends.map(str::to_lowercase));
            }
        }
    }
    fingerprint(connections)
}

pub fn fill_nic_defaults(nics: &mut [Value]) -> Result<()> {
    let usable = |nic: &Value| {
        let (name, configurations) = (nic.text("name"), nic.items(CONFIGURATIONS));
        !name.is_empty() && !name.contains('/') && !configurations.is_empty()
    };
    if nics.is_empty() || !nics.iter().all(usable) {
        let message = "A scale set needs network interface configurations, each with a name and an IP configuration.";
        return refuse("InvalidParameter", message);
    }
    let only = nics.len() == 1;
    for nic in nics {
        nic.fill("properties/primary", only);
        nic.fill("properties/enableIPForwarding", false);
        nic.fill("properties/enableAcceleratedNetworking", false);
        nic.fill("properties/disableTcpStateTracking", false);
        nic.fill("properties/dnsSettings/dnsServers", json!([]));
        for configuration in nic.items_mut(CONFIGURATIONS) {
            configuration.fill("properties/privateIPAddressVersion", "IPv4");
        }
    }
    Ok(())
}

/// The six base-36 digits that end a computer name.
fn suffix(number: u64) -> String {
    let digit = |place| char::from_digit((number / 36u64.pow(place) % 36) as u32, 36);
    (0..6)
        .rev()
        .filter_map(digit)
        .collect::<String>()
        .to_uppercase()
}

pub fn check_instance_id(id: &str) -> Result<()> {
    match id.parse::<u64>() {
        Ok(_) => Ok(()),
        Err(_) => refuse(
            "InvalidParameter",
            "Virtual Machine Scale Set VM instanceId must be a number.",
        ),
    }
}

/// The set's `number`th machine as its present model would make it. `serial` ends its computer name.
pub fn from_model(set: &Resource, number: u64, serial: u64) -> Value {
    let model = set.doc.at(PROFILE);
    let mut properties = json!({"hardwareProfile": {"vmSize": set.doc.at("sku/name")}});
    for part in ["osProfile", "storageProfile", "diagnosticsProfile"] {
        if model.has(part) {
            properties.set(part, model.at(part).clone());
        }
    }
    profile::redact(&mut properties);
    let prefix = properties
        .unset("osProfile/computerNamePrefix")
        .unwrap_or_default();
    properties.set(
        "osProfile/computerName",
        format!("{}{}", prefix.text(""), suffix(serial)),
    );
    properties.fill("storageProfile/dataDisks", json!([]));
    let mut body = json!({"location": set.doc.at("location"), "properties": properties});
    if set.doc.has("tags") {
        body.set("tags", set.doc.at("tags").clone());
    }
    let zones = set.doc.items("zones");
    if let Some(zone) = zones.get(number as usize % zones.len().max(1)) {
        body.set("zones", json!([zone]));
    }
    body
}

fn instance_from_model(set: &Resource, number: u64) -> Value {
    let mut body = from_model(set, number, number);
    body.set("instanceId", number.to_string());
    body.set(
        "sku",
        json!({"name": set.doc.at("sku/name"), "tier": "Standard"}),
    );
    body.set(
        "properties/modelDefinitionApplied",
        "VirtualMachineScaleSet",
    );
    body.set(OWN_NICS, set.doc.at(MODEL_NICS).clone());
    // An instance's disk has an id, but is no resource of the group.
    let (name, guid) = (key::name(&set.id), set.guid.simple());
    let disk = body.slot("properties/storageProfile/osDisk");
    if disk.has("managedDisk") {
        let name = format!("{name}_{name}_{number}_OsDisk_1_{guid}");
        disk.set(
            "managedDisk/id",
            format!(
                "{}/providers/Microsoft.Compute/disks/{name}",
                key::group_id(&set.id)
            ),
        );
        disk.set("name", name);
    }
    body
}

impl Cloud {
    pub fn create_instance(&mut self, set: &Resource, number: u64, guest: Guest) -> Result<Key> {
        let id = format!("{}/virtualMachines/{number}", set.id);
        Ok(self
            .save_instance(&id, instance_from_model(set, number), guest)?
            .key)
    }

    /// Brings instances to the set's present model.
    pub fn upgrade(&mut self, set: &Resource, instances: &[Key], work: &mut Work) -> Result<()> {
        let model = Model::of(set);
        for key in instances {
            let Some(instance) = self
                .store
                .get(key)
                .filter(|found| found.kind == Kind::Instance && found.state != State::Deleting)
            else {
                continue;
            };
            let Some(guest) = instance.guest.clone().filter(|guest| guest.model != model) else {
                continue;
            };
            let id = instance.id.clone();
            let body = instance_from_model(set, key::name(&id).parse().unwrap_or_default());
            self.save_instance(&id, body, Guest { model, ..guest })?;
            work.settles.push(key.clone());
        }
        Ok(())
    }

    /// PUT of an instance, which changes only what it names of the little that may change.
    pub fn write_instance(&mut self, old: &Resource, changes: &Value) -> Result<Work> {
        let mut body = Value::clone(&old.doc);
        let changeable = [
            OWN_NICS,
            "properties/storageProfile/dataDisks",
            "properties/protectionPolicy",
        ];
        for path in changeable.into_iter().filter(|path| changes.has(path)) {
            body.set(path, changes.at(path).clone());
        }
        fill_nic_defaults(body.items_mut(OWN_NICS))?;
        if let Some(mut guest) = old.guest.clone() {
            guest.model.network = network_fingerprint(body.items(OWN_NICS));
            self.save_instance(&old.id, body, guest)?;
        }
        Ok(Work {
            touches: vec![old.key.parent()],
            ..Work::on(&old.key)
        })
    }

    fn save_instance(&mut self, id: &str, mut body: Value, guest: Guest) -> Result<Resource> {
        let mut nics = Vec::new();
        for configuration in body.items(OWN_NICS) {
            let nic = format!("{id}/networkInterfaces/{}", configuration.text("name"));
            nics.push(
                self.save(Kind::InstanceNic, &nic, configuration.clone())?
                    .key,
            );
        }
        let nested = self.store.below(&Key::new(id)).map(|nic| nic.key.clone());
        let (kept, dropped): (Vec<_>, Vec<_>) = nested.partition(|nic| nics.contains(nic));
        if kept.len() != nics.len() {
            return refuse(
                "InvalidParameter",
                "Two network interface configurations have the same name.",
            );
        }
        dropped.iter().for_each(|nic| self.erase(nic));
        let references = nics.iter().map(|nic| reference(nic.as_str()));
        body.set(
            "properties/networkProfile/networkInterfaces",
            Value::from_iter(references),
        );
        let mut instance = self.save(Kind::Instance, id, body)?;
        instance.guest = Some(guest);
        self.store.put(instance.clone());
        Ok(instance)
    }
}
