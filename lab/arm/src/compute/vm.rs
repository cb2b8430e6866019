//! Virtual machines, alone or in a Flexible scale set.

use serde_json::{Value, json};

use super::{Guest, PowerState, disk, flexible::is_flexible, profile, sizes::Size};
use crate::{
    cloud::Cloud,
    draft::Draft,
    error::{ArmError, Result, not_allowed, refuse},
    json::{Json, fill_from},
    key::{self, Key},
    kind::Kind,
    operations::Work,
    quota::{CORES, Meter},
    store::Store,
};

const SIZE: &str = "properties/hardwareProfile/vmSize";
pub const SCALE_SET: &str = "properties/virtualMachineScaleSet/id";

pub fn prepare(store: &Store, draft: &mut Draft) -> Result<()> {
    draft.keep_fixed("properties/osProfile/computerName")?;
    draft.keep_fixed(SCALE_SET)?;
    check_spot_settings(draft)?;
    let vm = draft.doc.slot("properties");
    vm.fill("osProfile/computerName", key::name(&draft.id));
    profile::check_computer_name(vm, "computerName", 0)?;
    if vm.items("networkProfile/networkInterfaces").is_empty() {
        return refuse(
            "InvalidParameter",
            "A virtual machine needs a network interface.",
        );
    }
    for target in draft.links.iter().filter_map(|link| store.get(&link.to)) {
        match (target.kind, store.referrer(&target.key, Kind::Vm)) {
            (Kind::Nic, Some(other)) if other.key != draft.key => {
                let message = format!(
                    "Network Interface {} is used by existing resource {}.",
                    target.id, other.id
                );
                return refuse("NicInUse", message);
            }
            (Kind::ScaleSet, _) if !is_flexible(&target.doc) => {
                return refuse(
                    "BadRequest",
                    format!(
                        "A VM can join only a Flexible scale set, and {} is Uniform.",
                        target.id
                    ),
                );
            }
            _ => {}
        }
    }
    disk::attach(store, draft)?;
    meter(draft)
}

/// A VM stays regular or evictable, and its price changes only while it is deallocated.
fn check_spot_settings(draft: &Draft) -> Result<()> {
    let Some(old) = &draft.old else { return Ok(()) };
    let is_evictable =
        |vm: &Value| vm.is("properties/priority", "Spot") || vm.is("properties/priority", "Low");
    if is_evictable(&old.doc) != is_evictable(&draft.doc) {
        let message = "Changing property 'priority' is not allowed.";
        return Err(ArmError::new(409, "PropertyChangeNotAllowed", message));
    }
    let price = |vm: &Value| vm.at("properties/billingProfile/maxPrice").as_f64();
    let has_host = (old.guest.as_ref()).is_some_and(|guest| guest.power != PowerState::Deallocated);
    if has_host && price(&old.doc) != price(&draft.doc) {
        return not_allowed(format!(
            "The billing profile of {} can change only while it is deallocated.",
            old.id
        ));
    }
    Ok(())
}

/// Gives a VM or an instance its `vmId`, and counts its cores.
pub fn meter(draft: &mut Draft) -> Result<()> {
    draft.doc.set("properties/vmId", draft.guid.to_string());
    let size = Size::named(draft.doc.text(SIZE))?;
    let location = draft.doc.text("location");
    draft.usage = [CORES, &size.family]
        .map(|name| (Meter::new(name, &draft.id, location), size.cores))
        .into();
    Ok(())
}

fn fill_defaults(vm: &mut Value, size: &Size) {
    vm.fill("storageProfile/osDisk/caching", "ReadWrite");
    vm.fill("storageProfile/dataDisks", json!([]));
    profile::fill_defaults(vm, size);
    let (configuration, mode) = match vm
        .at("osProfile/windowsConfiguration/enableAutomaticUpdates")
        .as_bool()
    {
        Some(true) => ("windowsConfiguration", "AutomaticByOS"),
        Some(false) => ("windowsConfiguration", "Manual"),
        None => ("linuxConfiguration", "ImageDefault"),
    };
    let patching = json!({configuration: {"patchSettings": {"patchMode": mode, "assessmentMode": "ImageDefault"}}});
    fill_from(vm.slot("osProfile"), &patching);
}

impl Cloud {
    pub fn write_vm(&mut self, id: &str, body: Value) -> Result<Work> {
        let guest = Guest::new(profile::custom_data(body.at("properties"))?);
        let set = body.text(SCALE_SET).to_owned();
        let work = Work::on(&self.save_vm(id, body, guest)?);
        if !set.is_empty() {
            self.recount(&Key::new(&set), &[]);
        }
        Ok(work)
    }

    /// Saves a VM with its disks. One that exists keeps its guest.
    pub(super) fn save_vm(&mut self, id: &str, mut body: Value, guest: Guest) -> Result<Key> {
        let size = Size::named(body.text(SIZE))?;
        fill_defaults(body.slot("properties"), &size);
        self.provide_disks(id, &mut body)?;
        let key = self.save(Kind::Vm, id, body)?.key;
        self.store.update(&key, |vm| {
            vm.guest.get_or_insert(guest);
        });
        Ok(key)
    }
}
