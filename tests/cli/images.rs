//! Programs out of OCI images, from a registry on loopback.

use libtest_mimic::Trial;

pub fn tests() -> Vec<Trial> {
    Vec::new()
}
