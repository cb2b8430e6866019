//! The checks that every spec gets, as pure functions of a snapshot.
//!
//! What they expect comes from the provider's documentation and from Kubernetes.

pub mod baseline;
pub mod conduct;
pub mod footprint;
pub mod health;
pub mod ownership;
pub mod wiring;

use std::fmt::Display;

use crate::path::Packet;

/// Something that a check found wrong.
pub trait Verdict: Display {
    /// The name by which signatures and known failures know the check.
    fn check(&self) -> &'static str;

    /// The packet whose way shows the fault.
    fn packet(&self) -> Option<&Packet> {
        None
    }

    /// Whether it says that the check cannot judge, and so blames nobody.
    fn is_inconclusive(&self) -> bool {
        false
    }
}
