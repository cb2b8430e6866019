//! Logs from the field must get the code and the blame that `expected.tsv` gives them.

use std::path::{Path, PathBuf};
use std::{env, fs};

use kubetrial_diagnosis::{Signatures, explain};
use libtest_mimic::{Arguments, Failed, Trial};

/// Words of the real fix, where the advice for the error in general would miss it.
const FIXES: &[(&str, &str)] = &[
    ("aso-federated-subject.log", "azureserviceoperator-default"),
    ("both-source-ranges.log", "Remove either"),
    ("kubelet-removed-flag.log", "kubeletExtraArgs"),
    ("no-cloud-provider.log", "install cloud-provider-azure"),
    ("pip-prefix-join.log", "linked scope"),
    ("policy-denies-public-ip.log", "Make the Service internal"),
    ("windows-node-manager-imds.log", "HostProcess"),
    ("zone-lacks-size.log", "failureDomains"),
];

fn main() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let shared = env::var_os("KUBETRIAL_SHARED").map_or("../shared".into(), PathBuf::from);
    let logs = root.join(shared).join("logs");
    let absent = !logs.is_dir();
    let trial = Trial::test("each_log_gets_its_code_and_blame", move || check(&logs));
    libtest_mimic::run(
        &Arguments::from_args(),
        vec![trial.with_ignored_flag(absent)],
    )
    .exit();
}

fn check(logs: &Path) -> Result<(), Failed> {
    let table = fs::read_to_string(logs.join("expected.tsv"))?;
    assert!(table.lines().count() > 1);
    for row in table.lines().skip(1) {
        let [file, code, blames, ..] = row.split('\t').collect::<Vec<_>>()[..] else {
            return Err(format!("malformed row: {row}").into());
        };
        let findings = explain(&logs.join(file), &Signatures::built_in())?.findings;
        let first = findings.first().ok_or(format!("{file}: no finding"))?;
        assert_eq!(first.code.as_deref().unwrap_or("-"), code, "{file}");
        assert!(
            blames
                .split('|')
                .any(|blame| blame == first.blame.to_string()),
            "{file}: {first}"
        );
        let fix = FIXES.iter().find(|(name, _)| *name == file);
        assert!(
            fix.is_none_or(|(_, fix)| first.next_step.contains(fix)),
            "{file}: {first}"
        );
        let log = fs::read_to_string(logs.join(file))?;
        for evidence in &first.evidence {
            let line = log
                .lines()
                .nth(evidence.line as usize - 1)
                .unwrap_or_default();
            assert!(line.contains(&evidence.text), "{file}: {first}");
        }
    }
    Ok(())
}
