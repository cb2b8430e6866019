//! Pure logic that kubetrial's harness and lab share.

pub mod arm;
mod arm_id;
mod arm_state;
pub mod call;
pub mod cause;
pub mod check;
pub mod flags;
pub mod json;
pub mod known_failure;
pub mod kube;
pub mod kube_state;
pub mod path;
mod platform;
pub mod provider_config;
pub mod providers;
pub mod redact;
pub mod references;
pub mod server;
pub mod status;
pub mod steering;
pub mod substitution;
pub mod template;
pub mod text;
pub mod topology;
pub mod version;
mod view;
pub mod yaml;

pub use arm_id::{ArmId, InvalidArmId};
pub use arm_state::{ArmState, Frontend, IpConfiguration};
pub use kube_state::KubeState;
pub use platform::{Family, Os};
pub use view::Unreadable;
