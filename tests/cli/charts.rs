//! The Helm charts of the add-ons, rendered with our values.

use libtest_mimic::Trial;

pub fn tests() -> Vec<Trial> {
    Vec::new()
}
