//! The provider's `azure.json`: the machine's, then the lab's settings, then the user's.

use std::path::Path;

use kubetrial_arm_emulator::Principal;
use kubetrial_model::{text, yaml};
use serde_json::{Map, Value, json};

use crate::Error;

pub type Settings = Map<String, Value>;

/// Settings that decide which hosts the provider calls, with the values that keep it on loopback.
/// Null stands for absent.
fn pinned() -> [(&'static str, Value); 15] {
    [
        // Only for Azure Stack does the provider read its endpoints from a file.
        ("cloud", json!("AzureStackCloud")),
        ("disableAzureStackCloud", json!(true)),
        // Any other tenant is looked up at Microsoft's login host.
        ("tenantId", json!("adfs")),
        // Otherwise a Secret in the cluster could override all of this.
        ("cloudConfigType", json!("file")),
        ("useInstanceMetadata", json!(false)),
        ("useManagedIdentityExtension", json!(false)),
        ("useFederatedWorkloadIdentityExtension", json!(false)),
        ("resourceManagerEndpoint", Value::Null),
        ("identitySystem", Value::Null),
        ("networkResourceTenantID", Value::Null),
        ("userAssignedIdentityID", Value::Null),
        ("aadClientCertPath", Value::Null),
        ("aadFederatedTokenFile", Value::Null),
        ("aadMSIDataPlaneIdentityPath", Value::Null),
        ("auxiliaryTokenProvider", Value::Null),
    ]
}

/// Reads `--cloud-config`.
pub fn read_overlay(path: &Path) -> Result<Settings, Error> {
    let name = path.display().to_string();
    let text = text::read(path).map_err(|error| Error::Usage(error.to_string()))?;
    let overlay: Settings =
        yaml::parse(&name, &text).map_err(|error| Error::Usage(error.to_string()))?;
    if let Some(key) = unpinned(&overlay) {
        let line = text.lines().position(|line| line.contains(key));
        let error = text::InputError::new(name, line.map(|index| index + 1), why_pinned(key));
        return Err(Error::Usage(error.to_string()));
    }
    Ok(overlay)
}

/// The first key with which `overlay` would change a pinned setting.
pub fn unpinned(overlay: &Settings) -> Option<&str> {
    let pinned = pinned();
    let unpins = |(key, value): &(&String, &Value)| {
        (pinned.iter()).any(|(name, fixed)| same_key(key, name) && *value != fixed)
    };
    overlay.iter().find(unpins).map(|(key, _)| key.as_str())
}

pub fn why_pinned(key: &str) -> String {
    format!(
        "`{key}` cannot be changed: the lab sets it to keep the provider on its emulator, \
         away from Azure and the metadata address. Remove it"
    )
}

/// The settings that the provider gets, and a notice for each feature of `machine`'s that is lost.
pub fn compose(
    mut machine: Settings,
    principal: &Principal,
    overlay: &Settings,
) -> (Settings, Vec<String>) {
    let credentials = [
        ("aadClientId", json!(principal.client_id)),
        ("aadClientSecret", json!(principal.secret)),
    ];
    let mut notices = Vec::new();
    for (key, value) in pinned().into_iter().chain(credentials) {
        if value == false && get(&machine, key) == Some(&Value::Bool(true)) {
            notices.push(format!(
                "azure.json has {key}: true; the lab sets it to false"
            ));
        }
        set(&mut machine, key, value);
    }
    for (key, value) in overlay {
        set(&mut machine, key, value.clone());
    }
    (machine, notices)
}

/// The cluster's own resource group.
pub fn home(settings: &Settings) -> Option<&str> {
    get(settings, "resourceGroup")?.as_str()
}

/// The resource groups in which the provider makes or changes things.
pub fn groups(settings: &Settings) -> impl Iterator<Item = &str> {
    let groups = (settings.iter()).filter(|(key, _)| folded(key).ends_with("RESOURCEGROUP"));
    groups.filter_map(|(_, value)| value.as_str())
}

fn get<'a>(settings: &'a Settings, key: &str) -> Option<&'a Value> {
    let mut entries = settings.iter();
    entries.find_map(|(name, value)| same_key(name, key).then_some(value))
}

fn set(settings: &mut Settings, key: &str, value: Value) {
    settings.retain(|name, _| !same_key(name, key));
    if !value.is_null() {
        settings.insert(key.to_owned(), value);
    }
}

fn same_key(one: &str, other: &str) -> bool {
    folded(one) == folded(other)
}

/// Go matches JSON keys by Unicode case folding, under which `ſ` is `s` and the Kelvin sign `k`.
fn folded(key: &str) -> String {
    key.to_lowercase().to_uppercase()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn overlay(content: &str) -> Result<Settings, Error> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, content).unwrap();
        read_overlay(file.path())
    }

    #[test]
    fn an_overlay_cannot_move_the_provider_off_the_emulator() {
        for setting in [
            "useInstanceMetadata: true",
            "USEMANAGEDIDENTITYEXTENSION: true",
            "uſeInstanceMetadata: true",
            "cloud: AzurePublicCloud",
            "cloud: null",
            "resourceManagerEndpoint: https://arm.invalid",
        ] {
            let Err(Error::Usage(message)) = overlay(&format!("vmType: vmss\n{setting}")) else {
                panic!("{setting} was accepted");
            };
            assert!(message.contains(":2") && message.contains("cannot be changed"));
        }
        assert!(overlay(r#"{"useInstanceMetadata": false}"#).is_ok());
        assert!(matches!(overlay("[1]"), Err(Error::Usage(_))));
    }

    #[test]
    fn later_layers_win_in_any_case() {
        let mut machine = overlay("{VMTYPE: vmss, location: x}").unwrap();
        machine.insert("UseInstanceMetadata".into(), true.into());
        machine.insert(
            "resourcemanagerendpoint".into(),
            "https://arm.invalid".into(),
        );
        let user = overlay("vmType: standard").unwrap();
        let (settings, notices) = compose(machine, &Principal::new("id", "secret"), &user);

        assert_eq!(get(&settings, "vmtype"), Some(&json!("standard")));
        assert_eq!(get(&settings, "useInstanceMetadata"), Some(&json!(false)));
        assert_eq!(get(&settings, "resourceManagerEndpoint"), None);
        assert_eq!(settings["location"], "x");
        assert_eq!(notices.len(), 1, "{notices:?}");
    }
}
