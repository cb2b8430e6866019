//! The lab where it cannot run.

use std::collections::BTreeMap;
use std::env::consts::{ARCH, OS};

use crate::{Error, Options};

/// A running lab, of which there is none on this platform.
pub enum Lab {}

impl Lab {
    /// Says that the lab cannot run here.
    pub async fn start(_: Options) -> Result<Lab, Error> {
        Err(Error::Usage(format!(
            "the lab runs only on Linux, and this is {OS} on {ARCH}; \
             use a Linux VM or container, or --target azure"
        )))
    }

    /// The variables that point a client at the lab.
    pub fn environment(&self) -> BTreeMap<String, String> {
        match *self {}
    }

    /// Resolves when a part of the lab dies.
    pub async fn crashed(&self) -> String {
        match *self {}
    }

    /// Ends the lab.
    pub async fn stop(self) {
        match self {}
    }
}
