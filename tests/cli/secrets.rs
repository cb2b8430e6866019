//! Secrets that are awkward to find again reach neither the artifacts nor the console.

use std::fs;

use kubetrial::json;

use crate::support::{Ran, checkout, files_in, kubetrial};

pub fn tests() -> Vec<libtest_mimic::Trial> {
    tests![in_a_template, in_a_usage_error]
}

/// Every word of every secret here starts with this, so any form of one shows.
const MARK: &str = "hush";

const PASSPHRASE: &str = "hush1 hush2 hush3 hush4 hush5 hush6 hush7 hush8 hush9 hush10 hush11 hush12 hush13 hush14 hush15";

#[track_caller]
fn assert_tells_nothing(ran: &Ran) {
    let mut texts = vec![("the console".to_owned(), ran.output())];
    if ran.artifacts().exists() {
        let read = |file: &std::path::PathBuf| {
            let text = String::from_utf8_lossy(&fs::read(file).unwrap()).into_owned();
            (file.display().to_string(), text)
        };
        texts.extend(files_in(&ran.artifacts()).iter().map(read));
    }
    let leaks = texts.iter().flat_map(|(place, text)| {
        let lines = text.lines().filter(|line| line.contains(MARK));
        lines.map(move |line| format!("{place}: {line:.200}"))
    });
    assert_eq!(Vec::from_iter(leaks).join("\n"), "");
}

fn in_a_template() {
    let flavor = fs::read_to_string(checkout().join("templates/cluster-template-vmss.yaml"));
    let commands = "
  preKubeadmCommands:
    - in-plain-sight is a command that is long enough to be folded, and logs in with ${MY_PASSWORD} here
    - register --key hush-own,hush&hush hush
  joinConfiguration:
";
    let more = r#"
---
apiVersion: v1
kind: Secret
metadata: {name: own}
stringData:
  key: hush-own,hush&hush hush
  # A secret may be spelt as a word of the reports is.
  word: failed
---
apiVersion: v1
kind: ConfigMap
metadata: {name: machine}
data:
  adminPassword: hush,hush&hush hush
  customData: |
    hush-first-line
    hush-second-line
  embedded: |
    {"adminPassword": "hush-a,hush&hush hush"}
"#;
    let commands = format!("spec:{commands}");
    let template = flavor
        .unwrap()
        .replacen("spec:\n  joinConfiguration:\n", &commands, 1)
        + more;
    let said = format!("{PASSPHRASE} and hush-own,hush&hush hush");
    let step = json!({"expect-object": {"kind": "ConfigMap", "match": {"data": {"said": said}}}});
    let spec = json!({"version": 1, "name": "quotes", "steps": [step]});
    let ran = kubetrial("run --template t.yaml --spec s.yaml --wait state=1s --nocapture")
        .file("t.yaml", template)
        .file("s.yaml", spec.to_string())
        .env("MY_PASSWORD", PASSPHRASE)
        .env("WORKER_MACHINE_COUNT", "1")
        .run()
        .exits(101);
    assert_tells_nothing(&ran);
    assert_eq!(ran.test("quotes")["status"], "failed");
    let files = files_in(&ran.artifacts());
    let with_command = files
        .iter()
        .filter(|file| fs::read_to_string(file).is_ok_and(|text| text.contains("in-plain-sight")));
    assert!(
        with_command.count() >= 2,
        "the template and its KubeadmConfig"
    );
    ran.says("===REDACTED=== and ===REDACTED===");
}

fn in_a_usage_error() {
    let template = "apiVersion: v1\nkind: Thing\nmetadata:\n  name: [${MY_PASSWORD}]\n";
    let twice = "${MY_PASSWORD}: 1\n${MY_PASSWORD}: 2\n";
    let config = "variables: {MY_PASSWORD: hush-in-config}\n";
    for (line, secret) in [
        ("run --template t.yaml", "hush-in-env"),
        ("run --template t.yaml --config c.yaml", ""),
        ("doctor --template t.yaml", "hush-in-env"),
        ("render twice.yaml", "hush-in-env"),
        ("render twice.yaml --config c.yaml", ""),
        ("run --retries hush-in-env", "hush-in-env"),
    ] {
        let mut call = kubetrial(line).file("t.yaml", template);
        if !secret.is_empty() {
            call = call.env("MY_PASSWORD", secret);
        }
        let ran = call.file("twice.yaml", twice).file("c.yaml", config).run();
        assert_tells_nothing(&ran);
        ran.exits(2).says("===REDACTED===");
    }
}
