//! What a run on a real subscription needs around it: checks before, a management cluster, and sweeping after.

mod bootstrap;
mod doctor;
mod fitness;
mod prepared;
mod program;
mod remnants;
mod repository;
mod sweep;
mod versions;

pub use doctor::{Checkup, doctor};
pub use prepared::PreparedRun;
pub use sweep::{Remains, Sweep};
