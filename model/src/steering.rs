//! How a spec steers the provider of a lab's cluster: through a ConfigMap that the lab follows.

use serde::{Deserialize, Serialize};

use crate::provider_config::Written;

/// The ConfigMap's namespace.
pub const NAMESPACE: &str = "kube-system";
/// Its name. A cluster without it cannot be steered.
pub const NAME: &str = "kubetrial-provider";
/// The key under which a spec writes its [`Wish`].
pub const WISH: &str = "wish";
/// The key under which the lab writes its [`Answer`].
pub const ANSWER: &str = "answer";

/// How the provider shall run. Settings, flags and build count from its next start.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Wish {
    /// Tells it from earlier ones.
    pub id: String,
    /// Laid over its `azure.json`.
    pub settings: Written,
    /// After the lab's own.
    pub flags: Vec<String>,
    /// Whether the build from before an upgrade runs.
    pub earlier_build: bool,
    /// Whether its connections to the API server fail.
    pub cut_off: bool,
}

/// What the lab can do, and what it made of the latest wish.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Answer {
    /// That of the wish.
    pub id: String,
    /// Why it was not granted.
    pub refusal: Option<String>,
    /// Whether it has a build to upgrade from.
    pub has_earlier_build: bool,
}
