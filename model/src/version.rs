//! Release numbers as people write them.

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

#[cfg(test)]
mod tests {
    use super::*;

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
