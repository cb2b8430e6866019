//! The emulator, through a real HTTPS client.

// Helpers outside `#[test]` functions fail their test by unwrapping too.
#![allow(clippy::unwrap_used)]

mod access;
mod bodies;
mod capz;
mod catalog;
mod client;
mod controls;
mod deletes;
mod derived;
mod disks;
mod etags;
mod faults;
mod flexible;
mod machines;
mod power;
mod protocol;
mod roles;
mod scale_sets;
mod shapes;
mod subscriptions;
mod validation;
mod versions;
