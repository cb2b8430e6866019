//! The name of a manifest or a blob.

use std::str::FromStr;

use anyhow::ensure;
use sha2::{Digest as _, Sha256};

use crate::binaries::download::hex;

/// `sha256:` and the like, then hexadecimal digits only: it is safe in a path and in a URL.
#[derive(PartialEq)]
pub struct Digest(String);

impl Digest {
    pub fn of(bytes: &[u8]) -> Self {
        Self(format!("sha256:{}", hex(&Sha256::digest(bytes))))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn hex(&self) -> &str {
        self.0.split_once(':').map_or("", |(_, hex)| hex)
    }
}

impl FromStr for Digest {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> anyhow::Result<Self> {
        let (algorithm, hex) = text.split_once(':').unwrap_or_default();
        let has_its_length = matches!(
            (algorithm, hex.len()),
            ("sha256", 64) | ("sha384", 96) | ("sha512", 128)
        );
        ensure!(
            has_its_length && hex.bytes().all(|byte| byte.is_ascii_hexdigit()),
            "{text:?} is not a digest"
        );
        Ok(Self(text.to_owned()))
    }
}
