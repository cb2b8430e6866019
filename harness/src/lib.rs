//! Provisions clusters, runs specs on them, and collects the evidence.
//!
//! There is one code path. A target is only a set of endpoints, credentials and timeouts.

mod artifacts;
mod azure;
mod cluster;
mod collect;
mod error;
mod explore;
mod http;
mod kubernetes;
mod run;
mod scenario;
mod secrets;
mod settings;
mod spec;
mod subscription;
mod trial;
mod wait;

pub use cluster::Feature;
pub use error::{Error, Result};
pub use kubetrial_model::json::JsonExt;
pub use kubetrial_model::topology::{Pool, PoolKind, Topology};
pub use kubetrial_model::{ArmId, ArmState, Family, Frontend, IpConfiguration, Os};
pub use serde_json::{Value, json};
pub use spec::{Need, Spec, Suite};
pub use trial::{Backend, Exposure, Port, Service, Trial};

/// What the `kubetrial` command is built from. Specs need none of it, and it may change in any release.
#[doc(hidden)]
pub mod driver {
    pub use crate::error::UsageError;
    pub use crate::explore::*;
    pub use crate::run::{Plan, Stop};
    pub use crate::secrets::Secrets;
    pub use crate::settings::{
        ClusterArgs, Settings, Shard, Target, TestArgs, Variables, parse_duration,
    };
    pub use crate::subscription::*;
}

/// Six letters and digits. Without vowels they spell nothing, and after a letter YAML reads no number.
fn random_suffix() -> String {
    const ALPHABET: &[u8] = b"bcdfghjklmnpqrstvwxz23456789";
    (0..6)
        .map(|position| {
            char::from(
                ALPHABET[rand::random_range(0..if position == 0 { 20 } else { ALPHABET.len() })],
            )
        })
        .collect()
}
