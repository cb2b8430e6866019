//! Flexible scale sets, whose machines are ordinary VMs with ordinary NICs and disks.

use serde_json::{Value, json};
use uuid::Uuid;

use super::{
    Guest,
    instance::{MODEL_NICS, from_model},
    vm::SCALE_SET,
};
use crate::{
    cloud::Cloud,
    error::Result,
    json::Json,
    key::{self, Key},
    kind::Kind,
    message::{Reply, Request},
    paging::page,
    store::Resource,
};

pub fn is_flexible(set: &Value) -> bool {
    set.is("properties/orchestrationMode", "Flexible")
}

impl Cloud {
    /// A VM as the set's present model makes it. Later changes of the model never reach it.
    pub(super) fn create_flexible_vm(
        &mut self,
        set: &Resource,
        number: u64,
        guest: Guest,
    ) -> Result<Key> {
        let (random, ..) = Uuid::new_v4().as_fields();
        let providers = format!("{}/providers", key::group_id(&set.id));
        let mut nics = Vec::new();
        for configuration in set.doc.items(MODEL_NICS) {
            let name = configuration.text("name");
            let id = format!("{providers}/Microsoft.Network/networkInterfaces/{name}-{random:08x}");
            let mut nic = json!({"location": set.doc.at("location"), "properties": configuration.at("properties")});
            if set.doc.has("tags") {
                nic.set("tags", set.doc.at("tags").clone());
            }
            self.save(Kind::Nic, &id, nic)?;
            let primary = configuration.at("properties/primary");
            nics.push(
                json!({"id": id, "properties": {"primary": primary, "deleteOption": "Delete"}}),
            );
        }
        let mut vm = from_model(set, number, random.into());
        vm.set(SCALE_SET, &*set.id);
        vm.set("properties/networkProfile/networkInterfaces", nics);
        let storage = vm.slot("properties/storageProfile");
        storage.fill("osDisk/deleteOption", "Delete");
        for disk in storage.items_mut("dataDisks") {
            // Each VM's disks need names of their own.
            disk.unset("name");
            disk.fill("deleteOption", "Delete");
        }
        let id = format!(
            "{providers}/Microsoft.Compute/virtualMachines/{}_{random:08x}",
            key::name(&set.id)
        );
        self.save_vm(&id, vm, guest)
    }

    /// `virtualMachines` under a Flexible scale set gives little more than their names.
    pub fn list_flexible_vms(&self, request: &Request, set: &Resource) -> Result<Reply> {
        let vms = self.members(set).map(|vm| (vm.key.as_str(), vm));
        page(request, vms, |vm| {
            let name = key::name(&vm.id);
            json!({
                "id": format!("{}/virtualMachines/{name}", set.id),
                "name": name,
                "instanceId": name,
                "type": Kind::Instance.type_name(),
                "location": vm.doc.at("location"),
            })
        })
    }
}
