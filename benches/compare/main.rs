//! Measures kubetrial beside what its users would otherwise use. `scripts/bench` runs it.

#![expect(
    clippy::unwrap_used,
    reason = "a benchmark that cannot measure has nothing better to do"
)]

mod bare;
mod measure;
mod parts;
mod runs;
mod specs;
#[path = "../../tests/cli/support.rs"]
#[expect(dead_code, reason = "the tests use the rest")]
mod support;
mod table;

use std::process::ExitCode;

/// Measures a row, in so many rounds, and prints it.
type Row = fn(usize);

const ROWS: [(&str, Row); 11] = [
    ("one", runs::one_test),
    ("kept", runs::on_kept_lab),
    ("default", runs::default_run),
    ("catalogue", runs::catalogue),
    ("explore", runs::exploring),
    ("latency", parts::latency),
    ("collect", parts::collecting),
    ("explain", parts::explaining),
    ("nodes", parts::more_nodes),
    ("services", parts::more_services),
    ("logs", parts::more_logs),
];

fn main() -> ExitCode {
    if std::env::var_os(specs::AS_TEST_PROGRAM).is_some() {
        return kubetrial::main(specs::suite());
    }
    let wanted: Vec<String> = std::env::args()
        .skip(1)
        .filter(|argument| argument != "--bench")
        .collect();
    if let Some(unknown) = wanted
        .iter()
        .find(|name| !ROWS.iter().any(|(row, _)| row == name))
    {
        eprintln!(
            "there is no row `{unknown}`; the rows are {}",
            ROWS.map(|(row, _)| row).join(", ")
        );
        return ExitCode::from(2);
    }
    let repeats = std::env::var("REPEATS").map_or(3, |count| count.parse().unwrap());
    println!("| Work | Measured | Beside | Ratio | Target |\n|---|---|---|---|---|");
    for (_, row) in ROWS
        .iter()
        .filter(|(name, _)| wanted.is_empty() || wanted.iter().any(|wanted| wanted == name))
    {
        row(repeats);
    }
    ExitCode::SUCCESS
}
