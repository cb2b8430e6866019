//! Each module of the harness imports only those that `lib.rs` declares before it.

#![expect(clippy::unwrap_used, reason = "in a test, a panic is the verdict")]

use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

fn sources(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries
            .flat_map(|entry| sources(&entry.unwrap().path()))
            .collect(),
        Err(_) => Vec::from_iter(Some(path.with_extension("rs")).filter(|file| file.exists())),
    }
}

#[test]
fn no_import_runs_back_up() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let lib = fs::read_to_string(root.join("lib.rs")).unwrap();
    let declaration = Regex::new(r"(?m)^(?:pub )?mod (\w+);").unwrap();
    let floors = Vec::from_iter(
        declaration
            .captures_iter(&lib)
            .map(|found| found[1].to_owned()),
    );
    assert!(floors.len() > 10, "{floors:?}");
    // A name that the root exports counts as its module.
    let floor_of = |name: &str| {
        let exports = |floor: &String| {
            Regex::new(&format!(r"(?m)^pub use {floor}::.*\b{name}\b"))
                .unwrap()
                .is_match(&lib)
        };
        floors
            .iter()
            .position(|floor| floor == name || exports(floor))
    };
    let import = Regex::new(r"crate::(\w+|\{[^}]*\})").unwrap();
    let mut upward = Vec::new();
    for (level, floor) in floors.iter().enumerate() {
        let files = [
            sources(&root.join(floor)),
            sources(&root.join(format!("{floor}.rs"))),
        ];
        for file in files.concat() {
            let text = fs::read_to_string(&file).unwrap();
            let code = text
                .lines()
                .filter(|line| !line.trim_start().starts_with("//"));
            let code = Vec::from_iter(code).join("\n");
            for found in import.captures_iter(&code) {
                let names =
                    found[1].split(|letter: char| !letter.is_alphanumeric() && letter != '_');
                let names = names.filter(|name| !name.is_empty() && floor_of(name) > Some(level));
                upward.extend(names.map(|name| format!("{} imports {name}", file.display())));
            }
        }
    }
    assert_eq!(upward, [""; 0]);
}
