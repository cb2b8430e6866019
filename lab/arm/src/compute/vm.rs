//! Standalone virtual machines and their extensions.

use serde_json::{Value, json};

use super::{Guest, profile, sizes::Size};
use crate::{
    cloud::Cloud,
    draft::Draft,
    error::{Result, refuse},
    json::Json,
    key,
    kind::Kind,
    operations::Work,
    quota::{CORES, Meter},
    store::Store,
};

pub fn prepare(store: &Store, draft: &mut Draft) -> Result<()> {
    draft.keep_fixed("properties/osProfile/computerName")?;
    let vm = draft.doc.slot("properties");
    profile::fill_defaults(vm);
    vm.fill("storageProfile/dataDisks", json!([]));
    vm.fill("osProfile/computerName", key::name(&draft.id));
    profile::check_computer_name(vm, "computerName", 0)?;
    if vm.items("networkProfile/networkInterfaces").is_empty() {
        return refuse(
            "InvalidParameter",
            "A virtual machine needs a network interface.",
        );
    }
    for link in &draft.links {
        let Some(nic) = store
            .get(&link.to)
            .filter(|nic| nic.kind != Kind::AvailabilitySet)
        else {
            continue;
        };
        if let Some(other) = store
            .referrers(&nic.key)
            .find(|other| other.owner != draft.key)
        {
            let message = format!(
                "Network Interface {} is used by existing resource {}.",
                nic.id, other.link.from
            );
            return refuse("NicInUse", message);
        }
    }
    meter(draft)
}

/// Gives a VM or an instance its `vmId`, and counts its cores.
pub fn meter(draft: &mut Draft) -> Result<()> {
    draft.doc.set("properties/vmId", draft.guid.to_string());
    let size = Size::named(draft.doc.text("properties/hardwareProfile/vmSize"))?;
    let location = draft.doc.text("location");
    draft.usage = [CORES, &size.family]
        .map(|name| (Meter::new(name, &draft.id, location), size.cores))
        .into();
    Ok(())
}

impl Cloud {
    pub fn write_vm(&mut self, id: &str, body: Value) -> Result<Work> {
        let custom_data = profile::custom_data(body.at("properties"))?;
        let key = self.save(Kind::Vm, id, body)?.key;
        self.store.update(&key, |vm| {
            vm.guest.get_or_insert_with(|| Guest::new(custom_data));
        });
        Ok(Work::on(&key))
    }

    pub fn write_extension(&mut self, id: &str, body: Value) -> Result<Work> {
        let extension = self.save(Kind::Extension, id, body)?;
        let mut work = Work::on(&extension.key);
        if profile::is_bootstrap(&extension.doc) {
            let vm = extension.key.parent();
            self.store.update(&vm, |vm| {
                if let Some(guest) = &mut vm.guest {
                    guest.bootstrap_extension = Some(key::name(id).into());
                }
            });
            work.boots.push(vm);
        }
        Ok(work)
    }
}
