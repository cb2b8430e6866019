//! The client of the Kubernetes API, on JSON, since clusters from 1.20 on and any CRD must do.

mod client;
mod events;
mod mirror;

pub(crate) use client::{Kind, Kube, breaks_schema};
pub(crate) use events::{EventLog, Occurrence};
pub(crate) use mirror::{Contents, Mirror, Selection};
