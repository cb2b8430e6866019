//! The real Cluster API, CAPZ and Azure Service Operator as the lab's processes.

use libtest_mimic::Trial;

pub fn tests() -> Vec<Trial> {
    Vec::new()
}
