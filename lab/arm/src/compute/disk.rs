//! Managed disks: those that a client makes, and those that come with a VM.

use std::sync::Arc;

use serde_json::{Value, json};
use uuid::Uuid;

use crate::{
    cloud::Cloud,
    draft::Draft,
    error::{ArmError, Result, not_allowed, refuse},
    json::Json,
    key::{self, Key},
    kind::Kind,
    store::{Link, Resource, Store},
};

const SIZE: &str = "properties/diskSizeGB";
const SOURCE: &str = "properties/creationData/sourceResourceId";

/// The tiers of a premium disk: its largest size in GB, its name, its IOPS and its MB/s.
#[rustfmt::skip]
const PREMIUM: [(u64, &str, u32, u32); 14] = [
    (4, "P1", 120, 25), (8, "P2", 120, 25), (16, "P3", 120, 25), (32, "P4", 120, 25),
    (64, "P6", 240, 50), (128, "P10", 500, 100), (256, "P15", 1100, 125), (512, "P20", 2300, 150),
    (1024, "P30", 5000, 200), (2048, "P40", 7500, 250), (4096, "P50", 7500, 250),
    (8192, "P60", 16_000, 500), (16_384, "P70", 18_000, 750), (32_767, "P80", 20_000, 900),
];

/// The OS disk and the data disks in a VM's properties.
pub fn disks_of(vm: &Value) -> impl Iterator<Item = &Value> {
    let storage = vm.at("storageProfile");
    [storage.at("osDisk")]
        .into_iter()
        .chain(storage.items("dataDisks"))
}

pub fn prepare(store: &Store, draft: &mut Draft) -> Result<()> {
    let before = draft.before(SIZE).as_u64();
    let doc = &mut draft.doc;
    doc.unset("managedBy");
    if let Some(source) = store.get(&Key::new(doc.text(SOURCE))) {
        doc.set(
            "properties/creationData/sourceUniqueId",
            source.guid.to_string(),
        );
        doc.fill(SIZE, source.doc.at(SIZE).clone());
    }
    let size = doc.at(SIZE).as_u64().or(before).filter(|size| *size > 0);
    let tier = size.and_then(|size| PREMIUM.into_iter().find(|(most, ..)| size <= *most));
    let (Some(size), Some((_, tier, iops, rate))) = (size, tier) else {
        return refuse("InvalidParameter", "diskSizeGB must be from 1 to 32767.");
    };
    if before.is_some_and(|before| size < before) {
        return refuse("BadRequest", "The size of a disk can only be increased.");
    }
    doc.fill("sku/name", "Standard_LRS");
    let is_premium = doc.text("sku/name").starts_with("Premium_");
    doc.set("sku/tier", if is_premium { "Premium" } else { "Standard" });
    let (iops, rate) = if is_premium { (iops, rate) } else { (500, 60) };
    let disk = doc.slot("properties");
    disk.set("diskSizeGB", size);
    disk.set("diskSizeBytes", size << 30);
    disk.set("uniqueId", draft.guid.to_string());
    disk.set("diskIOPSReadWrite", iops);
    disk.set("diskMBpsReadWrite", rate);
    if is_premium {
        disk.set("tier", tier);
    }
    Ok(())
}

/// Links a VM to its managed disks, each of which serves one VM.
pub fn attach(store: &Store, draft: &mut Draft) -> Result<()> {
    let disks = disks_of(draft.doc.at("properties")).filter(|disk| disk.has("managedDisk/id"));
    for id in disks.map(|disk| disk.text("managedDisk/id")) {
        let to = Key::new(id);
        if let Some(other) = store
            .referrer(&to, Kind::Vm)
            .filter(|vm| vm.key != draft.key)
        {
            return not_allowed(format!("Disk {id} is attached to VM {}.", other.id));
        }
        draft.links.push(Link {
            from: Arc::clone(&draft.id),
            to,
            ipv6: None,
        });
    }
    Ok(())
}

impl Cloud {
    /// Creates the managed disks that a VM's body asks for, and names each disk in that body.
    pub(super) fn provide_disks(&mut self, id: &str, vm: &mut Value) -> Result<()> {
        let old = self.store.get(&Key::new(id)).cloned();
        let held = Vec::from_iter(
            old.iter()
                .flat_map(|old| disks_of(old.doc.at("properties"))),
        );
        let mut common = json!({});
        for field in ["location", "zones", "tags"]
            .into_iter()
            .filter(|field| vm.has(field))
        {
            common.set(field, vm.at(field).clone());
        }
        let storage = vm.slot("properties/storageProfile");
        let mut provide = |disk: &mut Value, label: &str| {
            disk.fill("deleteOption", "Detach");
            if disk.has("vhd") {
                return Ok(());
            }
            // The OS disk has no LUN.
            let before = held
                .iter()
                .find(|before| before.at("lun") == disk.at("lun"));
            let known = [&*disk]
                .into_iter()
                .chain(before.copied())
                .find(|known| known.has("managedDisk/id"));
            let resource = match known.map(|known| known.text("managedDisk/id")) {
                Some(known) => {
                    let found = self
                        .store
                        .get(&Key::new(known))
                        .filter(|found| found.kind == Kind::Disk);
                    found.cloned().ok_or_else(|| ArmError::missing(known))?
                }
                None => self.create_disk(id, label, disk, common.clone())?,
            };
            disk.set("name", key::name(&resource.id));
            disk.set("managedDisk/id", &*resource.id);
            disk.set(
                "managedDisk/storageAccountType",
                resource.doc.at("sku/name").clone(),
            );
            disk.set("diskSizeGB", resource.doc.at(SIZE).clone());
            Ok(())
        };
        provide(storage.slot("osDisk"), "OsDisk_1")?;
        for (index, disk) in storage.items_mut("dataDisks").iter_mut().enumerate() {
            disk.fill("toBeDetached", false);
            provide(disk, &format!("disk{}", index + 2))?;
        }
        Ok(())
    }

    fn create_disk(
        &mut self,
        vm: &str,
        label: &str,
        disk: &Value,
        mut body: Value,
    ) -> Result<Resource> {
        let guid = Uuid::new_v4().simple();
        let stem: String = key::name(vm).chars().take(38).collect();
        let name = disk
            .at("name")
            .as_str()
            .map_or(format!("{stem}_{label}_{guid}"), Into::into);
        let id = format!(
            "{}/providers/Microsoft.Compute/disks/{name}",
            key::group_id(vm)
        );
        if self.store.require(&id).is_ok() {
            let message =
                format!("Disk {name} already exists. Only the createOption Attach can use it.");
            return Err(ArmError::new(409, "ConflictingUserInput", message));
        }
        body.set(
            "sku/name",
            disk.at("managedDisk/storageAccountType").clone(),
        );
        body.set(SIZE, disk.at("diskSizeGB").clone());
        body.set(
            "properties/creationData/createOption",
            disk.at("createOption").clone(),
        );
        if disk.has("osType") {
            body.set("properties/osType", disk.at("osType").clone());
        }
        self.save(Kind::Disk, &id, body)
    }
}
