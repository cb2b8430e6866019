//! Managed disks, which exist only as names in a VM's storage profile.

use crate::{
    cloud::Cloud,
    error::{ArmError, Result},
    json::Json,
    kind::Kind,
    message::Reply,
};

impl Cloud {
    /// A disk goes with its VM, so one that no VM holds is already gone.
    pub fn delete_disk(&self, id: &str, name: &str) -> Result<Reply> {
        self.group(id)?;
        let resources = self.store.below(&crate::key::Key::of_group(id));
        for vm in resources.filter(|found| found.kind == Kind::Vm) {
            let storage = vm.doc.at("properties/storageProfile");
            let mut disks = storage
                .items("dataDisks")
                .iter()
                .chain([storage.at("osDisk")]);
            if let Some(disk) = disks.find(|disk| disk.is("name", name)) {
                let message = format!("Disk {} is attached to VM {}.", disk.text("name"), vm.id);
                return Err(ArmError::new(409, "OperationNotAllowed", message));
            }
        }
        Ok(Reply::empty(204))
    }
}
