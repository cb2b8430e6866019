//! Tells a file, an image and a release apart.

use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::bail;
use kubetrial_model::version::Version;
use oci_client::Reference;

/// What `--ccm` or `--capz` names.
#[derive(Debug, PartialEq)]
pub enum Source {
    /// An executable, by its absolute path.
    File(PathBuf),
    Image(Reference),
    Release(Version),
}

impl Source {
    /// A file that exists wins. An image must name its registry, and a tag or a digest, so that a
    /// mistyped path is never sent anywhere.
    pub fn of(given: &Path) -> anyhow::Result<Self> {
        let text = given.to_string_lossy();
        let found = fs::metadata(given);
        if let Some(file) = found.as_ref().ok().filter(|found| found.is_file()) {
            if file.permissions().mode() & 0o111 == 0 {
                bail!("it is not executable; `chmod +x` makes it so");
            }
            return Ok(Self::File(fs::canonicalize(given)?));
        }
        if let Ok(release) = Version::parse(text.strip_prefix('v').unwrap_or(&text)) {
            return Ok(Self::Release(release));
        }
        match found {
            Ok(_) => bail!("it is not a file; name the program itself"),
            Err(_) if has_the_form_of_an_image(&text) => match text.parse() {
                Ok(image) => Ok(Self::Image(image)),
                Err(cause) => bail!("there is no such file, and it is no image's name: {cause}"),
            },
            Err(cause) if cause.kind() == ErrorKind::NotFound => bail!(
                "there is no such file. An image is written in full, as REGISTRY/NAME:TAG \
                 (docker.io/NAME:TAG on Docker Hub), and a release as vX.Y.Z"
            ),
            Err(cause) => Err(cause.into()),
        }
    }
}

fn has_the_form_of_an_image(text: &str) -> bool {
    let Some((first, rest)) = text.split_once('/') else {
        return false;
    };
    let is_host = first == "localhost"
        || (first.contains(['.', ':']) && first.starts_with(|c: char| c.is_ascii_alphanumeric()));
    let name = rest.rsplit('/').next().unwrap_or(rest);
    is_host && name.contains(':') && !Path::new(first).is_dir()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(given: impl AsRef<Path>) -> String {
        Source::of(given.as_ref()).unwrap_err().to_string()
    }

    #[test]
    fn a_mistyped_path_is_no_image() {
        for given in [
            "ccm",
            "bin/ccm",
            "bin/ccm:dev",
            "me/ccm:v1.34.3",
            "./out/ccm:dev",
            "../out/ccm:dev",
            "/opt/ccm:dev",
            "~/ccm:dev",
            ".build/ccm:dev",
            "release-1.34/ccm",
            "example.invalid/ccm",
            "localhost:5000/ccm",
            "v1.34",
        ] {
            assert!(
                refusal(given).starts_with("there is no such file. "),
                "{given}"
            );
        }
        assert!(refusal("example.invalid/CCM:dev").contains("no image's name"));
    }

    #[test]
    fn images_and_releases_are_known_by_their_form() {
        let pinned = format!("example.invalid/a/ccm@sha256:{}", "0".repeat(64));
        for given in ["localhost/ccm:dev", "127.0.0.1:5000/ccm:dev", &pinned] {
            let image = Source::Image(given.parse().unwrap());
            assert_eq!(Source::of(Path::new(given)).unwrap(), image);
        }
        for given in ["v1.34.3", "1.34.3"] {
            let release = Source::Release(Version::new(1, 34, 3));
            assert_eq!(Source::of(Path::new(given)).unwrap(), release);
        }
    }

    #[test]
    fn a_file_must_be_a_program() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().canonicalize().unwrap().join("ccm:dev");
        fs::write(&file, "").unwrap();
        assert!(refusal(&file).contains("chmod +x"));
        assert!(refusal(&folder).contains("not a file"));
        fs::set_permissions(&file, fs::Permissions::from_mode(0o755)).unwrap();
        assert_eq!(Source::of(&file).unwrap(), Source::File(file));
    }
}
