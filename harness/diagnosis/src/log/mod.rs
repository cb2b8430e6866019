//! Reads logs of any size in bounded memory, and folds their errors into findings.

mod entries;
mod extent;
mod form;
mod guesses;
pub(crate) mod line;
mod reader;
mod recency;
mod source;
mod tally;

pub(crate) use entries::Entry;
pub(crate) use form::Form;
pub(crate) use reader::{LogReader, Observation};
pub(crate) use tally::{Ranked, Tally};
