//! The client of Azure Resource Manager.

mod client;
pub mod cloud;
mod controls;
pub mod credential;
mod groups;
mod sdk;
mod snapshot;

pub use client::{Arm, Content, api_version};
pub use controls::{Controls, Reads};
pub use groups::Group;
pub use snapshot::GroupView;
