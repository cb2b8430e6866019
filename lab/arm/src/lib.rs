//! An emulator of Azure Resource Manager for kubetrial's lab.
//!
//! It serves two subscriptions over HTTPS on loopback, to the real Azure cloud provider among
//! others. `docs/arm-emulator.md` lists its routes, its rules and its faults.

mod activity;
mod catalog;
mod cloud;
mod compute;
mod config;
mod conflicts;
mod controls;
mod defaults;
mod delete;
mod dns;
mod draft;
mod emulator;
mod error;
mod groups;
mod json;
mod key;
mod kind;
mod message;
mod network;
mod operations;
mod paging;
mod quota;
mod read;
mod references;
mod render;
mod roles;
mod router;
mod server;
mod sign_in;
mod store;
mod tags;
mod throttle;
mod write;

pub use compute::{Machine, PowerState};
pub use config::{Config, Fault, Principal, Quota};
pub use emulator::Emulator;
