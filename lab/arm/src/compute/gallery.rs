//! The community gallery that holds CAPZ's default images. Its versions are invented.

use serde_json::json;

use crate::{
    error::{ArmError, Result, not_emulated},
    message::{Reply, Request},
    paging::page,
};

const GALLERY: &str = "ClusterAPI-f72ceb4f-5159-4c26-a0fe-2ea738f0d019";
/// The newest patch of each minor release of Kubernetes 1. It has an image for Linux only.
const NEWEST: [(u32, u32); 7] = [
    (29, 15),
    (30, 14),
    (31, 13),
    (32, 9),
    (33, 6),
    (34, 4),
    (35, 2),
];

/// `images/{image}` and the routes under it.
pub fn gallery_image(
    request: &Request,
    location: &str,
    gallery: &str,
    image: &str,
    rest: &[&str],
) -> Result<Reply> {
    let missing = || {
        ArmError::new(
            404,
            "NotFound",
            format!(
                "The entity {} is not among the versions that the lab's ARM emulator invents.",
                request.path
            ),
        )
    };
    let windows = match image {
        _ if !gallery.eq_ignore_ascii_case(GALLERY) => {
            return not_emulated("it has only CAPZ's community gallery");
        }
        "capi-ubun2-2204" | "capi-ubun2-2404" => false,
        "capi-win-2019-containerd" | "capi-win-2022-containerd" => true,
        _ => return not_emulated("its gallery has only CAPZ's Ubuntu and Windows images"),
    };
    let id = format!("/CommunityGalleries/{GALLERY}/Images/{image}");
    let mut versions = NEWEST.into_iter().flat_map(|(minor, newest)| {
        (0..=newest - u32::from(windows)).map(move |patch| format!("1.{minor}.{patch}"))
    });
    let describe = |version: String| {
        json!({
            "name": version,
            "location": location,
            "type": "Microsoft.Compute/locations/communityGalleries/images/versions",
            "identifier": {"uniqueId": format!("{id}/Versions/{version}")},
            "properties": {"publishedDate": "2025-01-01T00:00:00Z", "excludeFromLatest": false},
        })
    };
    match rest {
        [] => Ok(Reply::ok(json!({
            "name": image,
            "location": location,
            "identifier": {"uniqueId": id},
            "properties": {"osType": if windows { "Windows" } else { "Linux" }, "osState": "Generalized"},
        }))),
        ["versions"] => page(
            request,
            versions.map(|version| (version.clone(), version)),
            describe,
        ),
        ["versions", "latest"] => versions
            .next_back()
            .map(describe)
            .map(Reply::ok)
            .ok_or_else(missing),
        ["versions", wanted] => versions
            .find(|version| version == wanted)
            .map(describe)
            .map(Reply::ok)
            .ok_or_else(missing),
        _ => request.unknown_route(),
    }
}
