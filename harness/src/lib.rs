//! Provisions clusters, runs specs on them, and collects the evidence.
//!
//! There is one code path. A target is only a set of endpoints, credentials and timeouts.
//!
//! The modules are floors: each imports only those that are declared before it. The hidden ones
//! serve kubetrial's other crates, and may change in any release.

#[doc(hidden)]
pub mod error;

#[doc(hidden)]
pub use kubetrial_model::redact as secrets;

#[doc(hidden)]
pub mod settings;

#[doc(hidden)]
pub mod artifacts;

#[doc(hidden)]
pub mod http;

#[doc(hidden)]
pub mod azure;

#[doc(hidden)]
pub mod kubernetes;

#[doc(hidden)]
pub mod wait;

#[doc(hidden)]
pub mod context;

#[doc(hidden)]
pub mod cluster;

#[doc(hidden)]
pub mod need;

mod collect;

#[doc(hidden)]
pub mod provision;

#[doc(hidden)]
pub mod trial;

#[doc(hidden)]
pub mod spec;

#[doc(hidden)]
pub mod run;

pub use cluster::Feature;
pub use error::{Error, Result};
pub use kubetrial_model::call::ArmCall;
pub use kubetrial_model::json::JsonExt;
pub use kubetrial_model::topology::{Pool, PoolKind, Topology};
pub use kubetrial_model::{ArmId, ArmState, Family, Frontend, IpConfiguration, Os};
pub use need::Need;
pub use serde_json::{Value, json};
pub use spec::{Spec, Suite};
pub use trial::{ArmFault, Backend, Exposure, InjectedFault, Port, Service, Trial};

/// What the `kubetrial` command is built from. Specs need none of it, and it may change in any release.
#[doc(hidden)]
pub mod driver {
    pub use crate::context::Stop;
    pub use crate::error::UsageError;
    pub use crate::run::Plan;
    pub use crate::secrets::Secrets;
    pub use crate::settings::{
        ClusterArgs, Settings, Shard, Target, TestArgs, Variables, parse_duration,
    };
}

/// Six letters and digits. There are no vowels, so it spells no word, and the first is a letter, so YAML reads it as text.
#[doc(hidden)]
pub fn random_suffix() -> String {
    const ALPHABET: &[u8] = b"bcdfghjklmnpqrstvwxz23456789";
    (0..6)
        .map(|position| {
            char::from(
                ALPHABET[rand::random_range(0..if position == 0 { 20 } else { ALPHABET.len() })],
            )
        })
        .collect()
}
