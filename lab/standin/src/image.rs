//! The image that CAPZ gives a machine.

use serde_json::{Value, json};

use crate::compute::is_windows;
use crate::json::{Json, non_empty};
use crate::network::layout::reference;

const GALLERY: &str = "ClusterAPI-f72ceb4f-5159-4c26-a0fe-2ea738f0d019";

/// The releases whose images are still in the marketplace, each with the day on which its Linux
/// and its Windows image were built.
#[rustfmt::skip]
const MARKETPLACE: [(&str, u32, Option<u32>); 26] = [
    ("1.27.14", 240517, Some(240515)), ("1.27.15", 240612, None), ("1.27.16", 240717, None),
    ("1.28.1", 230829, Some(230830)), ("1.28.2", 230918, Some(230918)), ("1.28.3", 231023, Some(231023)),
    ("1.28.4", 231130, Some(231122)), ("1.28.5", 240102, Some(240102)), ("1.28.6", 240201, Some(240201)),
    ("1.28.7", 240223, Some(240223)), ("1.28.8", 240327, Some(240327)), ("1.28.9", 240418, Some(240418)),
    ("1.28.10", 240517, Some(240515)), ("1.28.11", 240612, Some(240612)), ("1.28.12", 240717, Some(240717)),
    ("1.29.1", 240206, Some(240201)), ("1.29.2", 240223, Some(240223)), ("1.29.3", 240327, Some(240327)),
    ("1.29.4", 240418, Some(240418)), ("1.29.5", 240517, Some(240515)), ("1.29.6", 240612, Some(240612)),
    ("1.29.7", 240717, Some(240717)), ("1.30.0", 240506, Some(240418)), ("1.30.1", 240517, Some(240515)),
    ("1.30.2", 240612, Some(240612)), ("1.30.3", 240717, Some(240717)),
];

/// The machine's own `image`, or else the default for its system and release.
pub fn chosen(machine: &Value, annotations: &Value, version: &str) -> Value {
    if machine["image"].is_object() {
        return machine["image"].clone();
    }
    let (release, windows) = (version.trim_start_matches('v'), is_windows(machine));
    let old = MARKETPLACE.iter().find(|(listed, ..)| *listed == release);
    let built = old.and_then(|(_, linux, other)| if windows { *other } else { Some(*linux) });
    if let Some(built) = built {
        let (offer, sku) = if windows {
            ("capi-windows", "windows-2019-containerd-gen1")
        } else {
            ("capi", "ubuntu-2204-gen1")
        };
        let version = format!("{}.20{built}", release.replacen('.', "", 1));
        return json!({"marketplace": {
            "publisher": "cncf-upstream", "offer": offer, "sku": sku, "version": version,
        }});
    }
    let name = if windows {
        let server = annotations.text_or_empty("/windowsServerVersion");
        let year = server.strip_prefix("windows-").unwrap_or("2022");
        format!("capi-win-{year}-containerd")
    } else {
        "capi-ubun2-2404".into()
    };
    json!({"computeGallery": {"gallery": GALLERY, "name": name, "version": release}})
}

/// An `image` as ARM's `imageReference`.
pub fn to_arm(image: &Value) -> Value {
    if let Some(id) = image["id"].as_str() {
        return reference(id);
    }
    if let Some(offer) = image.get("marketplace") {
        let fields = ["publisher", "offer", "sku", "version"].into_iter();
        return fields.map(|field| (field, offer[field].clone())).collect();
    }
    let source = image
        .get("sharedGallery")
        .unwrap_or(&image["computeGallery"]);
    let [gallery, name, version, subscription, group] = [
        "/gallery",
        "/name",
        "/version",
        "/subscriptionID",
        "/resourceGroup",
    ]
    .map(|field| source.text_or_empty(field));
    match non_empty(subscription).and(non_empty(group)) {
        Some(_) => reference(format!(
            "/subscriptions/{subscription}/resourceGroups/{group}/providers/Microsoft.Compute\
             /galleries/{gallery}/images/{name}/versions/{version}"
        )),
        None => json!({
            "communityGalleryImageId": format!("/CommunityGalleries/{gallery}/Images/{name}/Versions/{version}"),
        }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_default_follows_the_release_and_the_windows_server_version() {
        let (linux, windows) = (Value::Null, json!({"osDisk": {"osType": "Windows"}}));
        for (machine, server, version, expected) in [
            (
                &linux,
                "",
                "v1.29.4",
                r#""ubuntu-2204-gen1","version":"129.4.20240418""#,
            ),
            (&linux, "", "v1.29.8", "capi-ubun2-2404/Versions/1.29.8"),
            (
                &windows,
                "windows-2022",
                "v1.30.0",
                r#""windows-2019-containerd-gen1","version":"130.0.20240418""#,
            ),
            (
                &windows,
                "",
                "v1.34.3",
                "capi-win-2022-containerd/Versions/1.34.3",
            ),
            (
                &windows,
                "windows-2019",
                "v1.34.3",
                "capi-win-2019-containerd/Versions/1.34.3",
            ),
        ] {
            let annotations = json!({"windowsServerVersion": server});
            let image = to_arm(&chosen(machine, &annotations, version)).to_string();
            assert!(image.contains(expected), "{image}");
        }
    }

    #[test]
    fn a_gallery_in_a_subscription_is_named_by_its_id() {
        let image = json!({"computeGallery": {
            "gallery": "g", "name": "n", "version": "1.0.0", "subscriptionID": "s", "resourceGroup": "r",
        }});
        assert_eq!(
            to_arm(&image)["id"],
            "/subscriptions/s/resourceGroups/r/providers/Microsoft.Compute/galleries/g/images/n/versions/1.0.0"
        );
    }
}
