//! What a run on a real subscription needs around it: checks before, a management cluster, and sweeping after.

mod bootstrap;
mod doctor;
mod fitness;
mod program;
mod repository;
mod sweep;
mod tagging;
mod versions;

pub(crate) use bootstrap::Bootstrap;
pub use doctor::Checkup;
pub(crate) use doctor::Demands;
pub use sweep::{Remains, Sweep};
pub(crate) use tagging::{check_group_is_free, keep_tagged};
