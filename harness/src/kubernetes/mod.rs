//! The client of the Kubernetes API, on JSON, since clusters from 1.20 on and any CRD must do.

mod client;
mod controllers;
mod events;
mod logs;
mod mirror;

pub use client::{Kind, Kube, breaks_schema};
pub use controllers::is_controller;
pub use events::{EventLog, Occurrence};
pub use logs::LogStreams;
pub use mirror::{Contents, Mirror, Selection, changed};
