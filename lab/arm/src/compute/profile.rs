//! What a VM's properties and a scale set's `virtualMachineProfile` have in common.

use std::sync::Arc;

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};

use crate::{
    error::{Result, refuse},
    json::Json,
};

const LARGEST_CUSTOM_DATA: usize = 65_535;

pub fn is_windows(profile: &Value) -> bool {
    profile.is("storageProfile/osDisk/osType", "Windows")
        || profile.has("osProfile/windowsConfiguration")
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

pub fn fill_defaults(profile: &mut Value) {
    let os = if is_windows(profile) {
        "Windows"
    } else {
        "Linux"
    };
    profile.fill("storageProfile/osDisk/osType", os);
    profile.fill("storageProfile/osDisk/createOption", "FromImage");
    profile.fill("storageProfile/osDisk/caching", "ReadWrite");
    profile.fill("osProfile/secrets", json!([]));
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
