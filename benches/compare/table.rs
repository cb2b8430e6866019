//! Prints the table's lines.

use std::path::PathBuf;

pub fn row(work: &str, (ours, beside): (f64, f64), unit: &str, other: &str, target: &str) {
    println!(
        "| {work} | {ours:.2} {unit} | {beside:.2} {unit}, {other} | {:.2} | {target} |",
        ours / beside
    );
}

pub fn figure(work: &str, value: &str, target: &str) {
    println!("| {work} | {value} | | | {target} |");
}

/// The files that `variables` name. Without one of them, the row says what it lacks.
pub fn given<const N: usize>(work: &str, variables: [&str; N]) -> Option<[PathBuf; N]> {
    let file = |variable| std::path::absolute(std::env::var_os(variable)?).ok();
    let files: Option<Vec<PathBuf>> = variables.into_iter().map(file).collect();
    if files.is_none() {
        let needed = variables.join(" and ");
        figure(work, &format!("not measured: set {needed}"), "");
    }
    files?.try_into().ok()
}
