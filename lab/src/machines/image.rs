//! The Kubernetes release that a machine's image holds, as far as its name tells.

use kubetrial_model::version::{self, Version};

/// Images of other makers have versions such as 1.0.0, and Cluster API supports nothing this old.
const OLDEST_MINOR: u64 = 16;

/// `image` is a gallery version's id, or the marketplace's `publisher:offer:sku:version`.
pub fn kubernetes_in(image: &str) -> Option<Version> {
    let image = image.to_lowercase();
    let release = match image.split(':').collect::<Vec<_>>()[..] {
        // Before 2022 each release had a SKU, such as k8s-1dot22dot4-ubuntu-2004.
        [_, _, sku, _] if sku.starts_with("k8s-") => {
            version::parse(&sku.split('-').nth(1)?.replace("dot", "."))?
        }
        // 129.4.20240418 is 1.29.4, built on that day.
        ["cncf-upstream", _, _, version] => {
            let Version { major, minor, .. } = version::parse(version)?;
            Version::new(major / 100, major % 100, minor)
        }
        _ => version::parse(image.rsplit_once("/versions/")?.1)?,
    };
    (release.major == 1 && release.minor >= OLDEST_MINOR && release.patch < 100).then_some(release)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_name_that_tells_a_release_gives_one() {
        for (image, release) in [
            (
                "/CommunityGalleries/G/Images/capi-ubun2-2404/Versions/1.34.3",
                "1.34.3",
            ),
            (
                "cncf-upstream:capi:ubuntu-2204-gen1:129.4.20240418",
                "1.29.4",
            ),
            (
                "cncf-upstream:capi-windows:windows-2019-containerd-gen1:130.0.20240506",
                "1.30.0",
            ),
            (
                "cncf-upstream:capi:k8s-1dot22dot4-ubuntu-2004:latest",
                "1.22.4",
            ),
            ("cncf-upstream:capi:ubuntu-2204-gen1:latest", ""),
            ("Canonical:ubuntu:server:122.04.202404", ""),
            (
                "/CommunityGalleries/G/Images/capi-ubun2-2404/Versions/latest",
                "",
            ),
            ("/subscriptions/s/galleries/g/images/own/versions/1.0.0", ""),
            (
                "/subscriptions/s/galleries/g/images/own/versions/1.24.1651499183",
                "",
            ),
            ("", ""),
        ] {
            assert_eq!(kubernetes_in(image), version::parse(release), "{image}");
        }
    }
}
