//! What a run on a real subscription needs around it: checks before, a management cluster, and sweeping after.

mod program;
mod sweep;
mod tagging;

pub use sweep::{Remains, Sweep};
pub(crate) use tagging::keep_tagged;
