//! The client of Azure Resource Manager.

mod client;
pub(crate) mod cloud;
pub(crate) mod credential;
mod groups;
mod sdk;
mod snapshot;

pub(crate) use client::{Arm, api_version};
pub(crate) use groups::Group;
pub(crate) use snapshot::GroupView;
