//! Reads logs of any size in bounded memory, and folds their errors into findings.

mod entries;
pub(crate) mod line;
mod reader;
mod source;
mod tally;

pub(crate) use entries::Entry;
pub(crate) use reader::{LogReader, Observation};
pub(crate) use tally::{Ranked, Tally};
