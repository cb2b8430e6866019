//! What a VM's properties and a scale set's `virtualMachineProfile` have in common.

use std::sync::Arc;

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};

use super::sizes::Size;
use crate::{
    error::{Result, refuse},
    json::{Json, fill_from},
};

const LARGEST_CUSTOM_DATA: usize = 65_535;

/// The emulator has no images, so where nothing else says it, an image's name decides.
pub fn is_windows(profile: &Value) -> bool {
    match profile.text("storageProfile/osDisk/osType") {
        "" if profile.has("osProfile/linuxConfiguration") => false,
        "" => {
            let image = image(profile).to_lowercase();
            profile.has("osProfile/windowsConfiguration")
                || image.contains("windows")
                || image.contains("capi-win")
        }
        os => os.eq_ignore_ascii_case("Windows"),
    }
}

pub fn image(profile: &Value) -> String {
    let image = profile.at("storageProfile/imageReference");
    if image.has("publisher") {
        let urn = ["publisher", "offer", "sku", "version"];
        return urn.map(|part| image.text(part)).join(":");
    }
    let ids = ["communityGalleryImageId", "sharedGalleryImageId", "id"];
    let id = ids.into_iter().find(|field| image.has(field));
    id.map_or("", |field| image.text(field)).into()
}

pub fn fill_defaults(profile: &mut Value, size: &Size) {
    let (os, gigabytes, configuration) = if is_windows(profile) {
        let configuration = json!({"provisionVMAgent": true, "enableAutomaticUpdates": true});
        (
            "Windows",
            127,
            json!({"windowsConfiguration": configuration}),
        )
    } else {
        let configuration =
            json!({"provisionVMAgent": true, "disablePasswordAuthentication": false});
        ("Linux", 30, json!({"linuxConfiguration": configuration}))
    };
    let guest = profile.slot("osProfile");
    fill_from(guest, &configuration);
    fill_from(
        guest,
        &json!({"secrets": [], "allowExtensionOperations": true, "requireGuestProvisionSignal": true}),
    );
    let account = if size.has_premium_storage() {
        "Premium_LRS"
    } else {
        "Standard_LRS"
    };
    let fill_disk = |disk: &mut Value| {
        disk.fill("caching", "None");
        let is_blob = disk.has("vhd") || disk.has("vhdContainers");
        if !is_blob && !disk.is("createOption", "Attach") {
            disk.fill("managedDisk/storageAccountType", account);
        }
    };
    profile
        .items_mut("storageProfile/dataDisks")
        .iter_mut()
        .for_each(fill_disk);
    let disk = profile.slot("storageProfile/osDisk");
    disk.fill("osType", os);
    disk.fill("createOption", "FromImage");
    if !disk.is("createOption", "Attach") {
        disk.fill("diskSizeGB", gigabytes);
    }
    fill_disk(disk);
    for extension in profile.items_mut("extensionProfile/extensions") {
        extension.fill("properties/autoUpgradeMinorVersion", false);
    }
}

/// Checks the computer name, or its prefix if Azure appends `suffix` characters to it.
pub fn check_computer_name(profile: &Value, field: &str, suffix: usize) -> Result<()> {
    let name = profile.at("osProfile").text(field);
    let (os, limit) = if is_windows(profile) {
        ("Windows", 15)
    } else {
        ("Linux", 64)
    };
    let limit = limit - suffix;
    let allowed = |c: char| c.is_ascii_alphanumeric() || c == '-' || (c == '.' && os == "Linux");
    if (1..=limit).contains(&name.len()) && name.chars().all(allowed) {
        return Ok(());
    }
    let message = format!(
        "{os} {field} '{name}' cannot be empty, be more than {limit} characters long, or contain special characters."
    );
    refuse("InvalidParameter", message)
}

pub fn custom_data(profile: &Value) -> Result<Arc<str>> {
    match STANDARD.decode(profile.text("osProfile/customData")) {
        Ok(data) if data.len() <= LARGEST_CUSTOM_DATA => Ok(String::from_utf8_lossy(&data).into()),
        _ => refuse(
            "InvalidParameter",
            "Custom data in OSProfile must be in Base64 encoding and with a maximum length of 87380 characters.",
        ),
    }
}

pub fn redact(profile: &mut Value) {
    for secret in [
        "osProfile/customData",
        "osProfile/adminPassword",
        "userData",
        "protectedSettings",
    ] {
        profile.unset(secret);
    }
    for extension in profile.items_mut("extensionProfile/extensions") {
        extension.unset("properties/protectedSettings");
    }
}

/// Whether an extension is CAPZ's, which waits until the machine has bootstrapped.
pub fn is_bootstrap(extension: &Value) -> bool {
    ["name", "properties/type"]
        .iter()
        .any(|path| extension.text(path).ends_with("Bootstrapping"))
}
