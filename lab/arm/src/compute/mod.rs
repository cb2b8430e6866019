//! The defaults and rules of Microsoft.Compute.

mod console;
mod disk;
mod extension;
mod flexible;
mod gallery;
mod guest;
mod instance;
mod power;
mod profile;
mod scale_set;
mod sizes;
mod skus;
mod view;
mod vm;

pub use self::{
    disk::disks_of,
    flexible::is_flexible,
    gallery::gallery_image,
    guest::{Guest, Machine},
    instance::check_instance_id,
    power::PowerState,
    scale_set::Fleet,
    skus::{families, list_skus},
    view::{ETAGS_SINCE, machine_view, present, scale_set_view},
};
use crate::{draft::Draft, error::Result, json::Json, kind::Kind, store::Store};

pub fn prepare(store: &Store, tenant: &str, draft: &mut Draft) -> Result<()> {
    if draft.doc.text("identity/type").contains("SystemAssigned") {
        draft
            .doc
            .set("identity/principalId", draft.guid.to_string());
        draft.doc.set("identity/tenantId", tenant);
    }
    if draft.doc.is("identity/type", "None") {
        draft.doc.unset("identity");
    }
    match draft.kind {
        Kind::Disk => disk::prepare(store, draft),
        Kind::Vm => vm::prepare(store, draft),
        Kind::Instance => vm::meter(draft),
        Kind::ScaleSet => scale_set::prepare(store, draft),
        Kind::AvailabilitySet => {
            draft.doc.fill("sku/name", "Classic");
            draft.doc.fill("properties/platformFaultDomainCount", 3);
            draft.doc.fill("properties/platformUpdateDomainCount", 5);
            Ok(())
        }
        _ => Ok(()),
    }
}
