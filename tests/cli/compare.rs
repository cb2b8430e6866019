//! `kubetrial compare`, on runs of real providers.

use kubetrial::{JsonExt, Value};
use libtest_mimic::Trial;

use crate::support::{Call, Ran, kubetrial, only_if};

const RESYNC: &str = "run --exact vmss::lb::resync";

pub fn tests() -> Vec<Trial> {
    let mut tests = tests![two_runs_of_one_build_differ_in_nothing, bad_input_is_named];
    tests.extend(only_if(
        out_of_tree().is_some(),
        tests![two_providers_rewrite_different_resources],
    ));
    tests
}

fn out_of_tree() -> Option<std::path::PathBuf> {
    let paths = std::env::var_os("KUBETRIAL_TEST_CCM")?;
    std::env::split_paths(&paths).find(|path| path.to_string_lossy().contains("1.34.3"))
}

fn compare(flags: &str, a: &Ran, b: &Ran) -> Call {
    let call = kubetrial(&format!("compare {flags}"));
    call.arg(a.artifacts()).arg(b.artifacts())
}

fn two_runs_of_one_build_differ_in_nothing() {
    let [a, b] = [(); 2].map(|()| kubetrial(&format!("{RESYNC} --strict")).start());
    let [a, b] = [a, b].map(|running| running.finish().exits(101));
    let ran = compare("", &a, &b).run().exits(0);
    ran.says("No difference; 1 test is alike.");
    let json: Value = serde_json::from_str(&compare("--json", &a, &b).run().stdout).unwrap();
    let is_rewrite = |calls: &Value| calls.is("/action", "rewrite") && calls["b"] != 0;
    assert!(json.items("/calls").iter().any(is_rewrite), "{json:#}");
}

fn two_providers_rewrite_different_resources() {
    let a = kubetrial(RESYNC).start();
    let b = kubetrial(&format!("{RESYNC} --ccm")).arg(out_of_tree().unwrap());
    let (b, a) = (b.run().exits(0), a.finish().exits(0));
    let text = compare("", &a, &b).run().exits(0).stdout;
    let counts = |resource: &str| {
        let kind = format!("cloud-provider rewrites a {resource} unchanged");
        let row = text.lines().find(|line| line.ends_with(&kind));
        let cells = row.unwrap_or_else(|| panic!("{text}")).split_whitespace();
        Vec::from_iter(cells.take(2).map(|count| count != "0"))
    };
    assert_eq!(counts("public IP"), [true, false], "{text}");
    assert_eq!(counts("security group"), [false, true], "{text}");
    let ran = compare("--markdown", &a, &b).run().exits(0);
    ran.says("| cloud-provider rewrites a public IP unchanged |");
}

fn bad_input_is_named() {
    let ran = kubetrial("compare nowhere .").run().exits(2);
    ran.says("nowhere: there is no such folder");
}
