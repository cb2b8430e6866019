//! Release numbers as people write them.

use semver::BuildMetadata;
pub use semver::{Version, VersionReq};

/// Reads `v1.29.4`, `1.29.4` or `1.29` (as `1.29.0`). A suffix such as `-rc.1` is dropped, so that
/// a pre-release or a build from source compares as the release that it is named after.
pub fn parse(text: &str) -> Option<Version> {
    let text = text.trim();
    let core = text
        .strip_prefix(['v', 'V'])
        .unwrap_or(text)
        .split(['-', '+', '_'])
        .next()?;
    let numbers: Vec<u64> = core
        .split('.')
        .map(|part| part.parse().ok())
        .collect::<Option<_>>()?;
    match numbers[..] {
        [major, minor] => Some(Version::new(major, minor, 0)),
        [major, minor, patch] => Some(Version::new(major, minor, patch)),
        _ => None,
    }
}

/// As [`parse`], but it keeps the suffix, as build metadata, which no range looks at.
/// A build from source without a tag calls itself v0.0.0, and has no version.
pub fn parse_build(text: &str) -> Option<Version> {
    let mut version = parse(text).filter(|version| *version != Version::new(0, 0, 0))?;
    if let Some((_, suffix)) = text.trim().split_once(['-', '+', '_']) {
        version.build = BuildMetadata::new(&suffix.replace(['+', '_'], "-")).unwrap_or_default();
    }
    Some(version)
}

/// Such as `v1.34.3` or `v1.34.3-12-gabcdef012`.
pub fn name(version: &Version) -> String {
    format!("v{version}").replace('+', "-")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_build_keeps_its_name_and_counts_as_its_release() {
        for text in [
            "v1.34.3",
            "v1.34.3-12-gabcdef012",
            "v1.34.3-alpha.0-1-g0a-dirty",
        ] {
            let build = parse_build(text).unwrap();
            assert_eq!(name(&build), text);
            assert!(VersionReq::parse("=1.34.3").unwrap().matches(&build));
        }
        assert_eq!(parse_build("v0.0.0-master+$Format:%H$"), None);
    }

    #[test]
    fn reads_the_usual_spellings() {
        for text in ["v1.29.4", "1.29.4", " v1.29.4-rc.1+abc "] {
            assert_eq!(parse(text), Some(Version::new(1, 29, 4)), "{text}");
        }
        assert_eq!(parse("1.29"), Some(Version::new(1, 29, 0)));
        for text in ["", "1", "latest", "1.x", "1.2.3.4"] {
            assert_eq!(parse(text), None, "{text}");
        }
    }
}
