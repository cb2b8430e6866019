//! Files as people really save them, and the limits on them.

mod encodings;
mod substitution;
mod templates;
mod yaml;

use std::collections::BTreeMap;

use proptest::test_runner::{Config, RngSeed};

fn variables(pairs: &[(&str, &str)]) -> BTreeMap<String, String> {
    pairs
        .iter()
        .map(|(name, value)| (name.to_string(), value.to_string()))
        .collect()
}

fn seeded() -> Config {
    Config {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}
