//! The variables that say where programs are kept and fetched.

use std::env;
use std::path::PathBuf;

use rattler_conda_types::{Channel, ChannelConfig};
use url::Url;

use super::download::is_loopback;
use crate::Error;

/// Empty means unset.
pub fn path(name: &str) -> Option<PathBuf> {
    let value = env::var_os(name).filter(|value| !value.is_empty());
    value.map(PathBuf::from)
}

pub fn text(name: &str) -> Option<String> {
    path(name).map(|value| value.to_string_lossy().into_owned())
}

pub fn cache_root() -> Result<PathBuf, Error> {
    let standard = path("XDG_CACHE_HOME").filter(|path| path.is_absolute());
    let standard = standard.or_else(|| Some(env::home_dir()?.join(".cache")));
    path("KUBETRIAL_CACHE")
        .or_else(|| Some(standard?.join("kubetrial")))
        .and_then(|root| std::path::absolute(root).ok())
        .ok_or_else(|| Error::Usage("there is no home folder; set KUBETRIAL_CACHE".into()))
}

pub fn channel() -> Result<Url, Error> {
    let Some(mirror) = text("KUBETRIAL_MIRROR") else {
        let config = ChannelConfig::default_with_root_dir(PathBuf::new());
        return Ok(Channel::from_name("conda-forge", &config).base_url.into());
    };
    let url = Url::parse(&mirror).ok();
    url.filter(|url| matches!(url.scheme(), "http" | "https"))
        .ok_or_else(|| {
            Error::Usage("KUBETRIAL_MIRROR must be the http(s) URL of a conda channel".into())
        })
}

/// No checksum is pinned for what comes from here, so it does not cross a network in the clear.
pub fn github() -> Result<Url, Error> {
    let mirror = text("KUBETRIAL_GITHUB_MIRROR");
    let url = Url::parse(mirror.as_deref().unwrap_or("https://github.com")).ok();
    url.filter(|url| url.scheme() == "https" || (url.scheme() == "http" && is_loopback(url)))
        .ok_or_else(|| {
            Error::Usage("KUBETRIAL_GITHUB_MIRROR must be an https URL, or http on loopback".into())
        })
}

/// Where `docker login` leaves credentials.
pub fn docker_config() -> Option<PathBuf> {
    let folder = path("DOCKER_CONFIG").or_else(|| Some(env::home_dir()?.join(".docker")));
    Some(folder?.join("config.json"))
}
