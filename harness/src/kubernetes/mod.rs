//! The client of the Kubernetes API, on JSON, since clusters from 1.20 on and any CRD must do.

mod client;
mod connect;
mod contact;
mod controllers;
mod events;
mod exec;
mod kind;
mod logs;
mod mirror;

pub use client::{Kube, breaks_schema};
pub use contact::{Contact, SILENT};
pub use controllers::is_controller;
pub use events::{EventLog, Occurrence};
pub use exec::Executed;
pub use kind::Kind;
pub use logs::LogStreams;
pub use mirror::{Contents, Mirror, Selection, changed};
