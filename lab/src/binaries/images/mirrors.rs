//! Which registry is asked for an image.

use oci_client::Reference;
use url::Url;

use crate::Error;
use crate::binaries::download::is_loopback;

pub const VARIABLE: &str = "KUBETRIAL_IMAGE_MIRROR";

/// `[REGISTRY=]HOST[:PORT][/PREFIX]`, separated by commas.
pub struct Mirrors(Vec<Mirror>);

struct Mirror {
    /// Without one, it stands for every registry that is not on this machine.
    of: Option<String>,
    host: String,
    prefix: String,
    insists_on_tls: bool,
}

/// Where an image is really fetched.
pub struct Location {
    pub image: Reference,
    pub is_plain_http: bool,
}

impl Mirrors {
    pub fn parse(setting: &str) -> Result<Self, Error> {
        let entries = setting.split(',').map(str::trim);
        let mirrors = entries.filter(|entry| !entry.is_empty()).map(Mirror::parse);
        // The entry is not shown, since it may hold a password.
        let refuse = |why| Error::Usage(format!("{VARIABLE}: {why}"));
        mirrors.collect::<Result<_, _>>().map(Self).map_err(refuse)
    }

    pub fn locate(&self, image: &Reference) -> Location {
        let Some(mirror) = self.of(image.registry()) else {
            return Location {
                image: image.clone(),
                is_plain_http: is_local(image.registry()),
            };
        };
        let host = mirror.host.clone();
        let repository = format!("{}{}", mirror.prefix, image.repository());
        let tagged = Reference::with_tag(host, repository, image.tag().unwrap_or("latest").into());
        Location {
            image: match image.digest() {
                Some(digest) => tagged.clone_with_digest(digest.into()),
                None => tagged,
            },
            is_plain_http: is_local(&mirror.host) && !mirror.insists_on_tls,
        }
    }

    /// Its name, and the name that a mirror must have it under.
    pub fn describe(&self, image: &Reference) -> String {
        match self.locate(image).image {
            located if located == *image => image.whole(),
            located => format!("{image} as {located}"),
        }
    }

    fn of(&self, registry: &str) -> Option<&Mirror> {
        let named = |name| self.0.iter().find(|mirror| mirror.of.as_deref() == name);
        named(Some(registry)).or_else(|| named(None).filter(|_| !is_local(registry)))
    }
}

impl Mirror {
    fn parse(entry: &str) -> Result<Self, &'static str> {
        const FORM: &str =
            "write each mirror as HOST[:PORT][/PREFIX], or as REGISTRY=HOST[:PORT][/PREFIX]";
        let (of, place) = match entry.split_once('=') {
            Some((registry, place)) => (Some(registry.trim()), place.trim()),
            None => (None, entry),
        };
        if place.contains('@') {
            return Err("it takes no password; sign in to the mirror with `docker login`");
        }
        let (scheme, place) = place.split_once("://").unwrap_or(("", place));
        let (host, prefix) = place.split_once('/').unwrap_or((place, ""));
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "._-/".contains(c);
        let is_host = |host: &str| !host.contains(['/', '?', '#', '=']) && url_of(host).is_some();
        if !is_host(host) || !of.is_none_or(is_host) || !prefix.chars().all(is_plain) {
            return Err(FORM);
        }
        match scheme {
            "http" if !is_local(host) => return Err("plain HTTP is for loopback only"),
            "" | "http" | "https" => {}
            _ => return Err(FORM),
        }
        let folders = prefix.split('/').filter(|folder| !folder.is_empty());
        Ok(Self {
            of: of.map(str::to_owned),
            host: host.to_owned(),
            prefix: folders.flat_map(|folder| [folder, "/"]).collect(),
            insists_on_tls: scheme == "https",
        })
    }
}

pub fn is_local(host: &str) -> bool {
    url_of(host).is_some_and(|url| is_loopback(&url))
}

fn url_of(host: &str) -> Option<Url> {
    Url::parse(&format!("https://{host}")).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn located(setting: &str, image: &str) -> String {
        let location = Mirrors::parse(setting)
            .unwrap()
            .locate(&image.parse().unwrap());
        let scheme = if location.is_plain_http {
            "http"
        } else {
            "https"
        };
        format!("{scheme}://{}", location.image)
    }

    #[test]
    fn a_registrys_own_mirror_outranks_the_general_one() {
        let setting =
            "https://all.invalid/, a.invalid = m.invalid:8443/proxy/a/,b.invalid=b.invalid";
        for (image, expected) in [
            ("a.invalid/x/y:1", "https://m.invalid:8443/proxy/a/x/y:1"),
            ("b.invalid/x:1", "https://b.invalid/x:1"),
            ("c.invalid/x:1", "https://all.invalid/x:1"),
            ("localhost:5000/x:1", "http://localhost:5000/x:1"),
        ] {
            assert_eq!(located(setting, image), expected);
        }
        let digest = format!("sha256:{}", "0".repeat(64));
        assert_eq!(
            located(setting, &format!("c.invalid/x:1@{digest}")),
            format!("https://all.invalid/x@{digest}")
        );
    }

    #[test]
    fn plain_http_is_for_loopback_only() {
        for (setting, image, expected) in [
            ("", "127.0.0.1:5000/x:1", "http://127.0.0.1:5000/x:1"),
            ("", "127.0.0.1.invalid/x:1", "https://127.0.0.1.invalid/x:1"),
            ("", "localhost.invalid/x:1", "https://localhost.invalid/x:1"),
            ("[::1]:5000", "a.invalid/x:1", "http://[::1]:5000/x:1"),
            (
                "https://localhost",
                "a.invalid/x:1",
                "https://localhost/x:1",
            ),
        ] {
            assert_eq!(located(setting, image), expected);
        }
    }

    #[test]
    fn a_bad_setting_is_refused_without_its_password() {
        for (setting, cause) in [
            ("http://m.invalid", "loopback only"),
            ("https://me:hunter2@m.invalid", "docker login"),
            ("ftp://m.invalid", "write each mirror as"),
            ("m.invalid:port", "write each mirror as"),
            ("a.invalid=", "write each mirror as"),
            ("https://a.invalid=m.invalid", "write each mirror as"),
        ] {
            let message = Mirrors::parse(setting).err().unwrap().to_string();
            assert!(
                message.contains(cause) && !message.contains("hunter2"),
                "{message}"
            );
        }
    }
}
