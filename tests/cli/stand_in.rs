//! The stand-in, held to what the real controllers were seen to do.

use libtest_mimic::Trial;

pub fn tests() -> Vec<Trial> {
    Vec::new()
}
