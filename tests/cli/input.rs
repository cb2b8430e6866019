//! Bad input gets one clear message and exit status 2, and nothing is provisioned.

use std::collections::BTreeSet;

use crate::support::{Call, checkout, kubetrial};

pub fn tests() -> Vec<libtest_mimic::Trial> {
    tests![
        render_adds_nothing_and_lists_all_that_is_missing,
        templates_give_the_same_tests_however_they_were_saved,
        a_template_gets_the_specs_that_fit_its_shape,
        mistakes_in_a_template_are_located,
        mistakes_in_a_config_file_are_located,
        bad_flags_are_refused,
        azure_gets_few_tests_unless_asked,
        shards_hold_each_test_once_and_each_cluster_whole,
        nextest_may_not_provision_on_azure,
        explain_reads_standard_input,
        completions_name_the_flags,
    ]
}

fn template(flavor: &str) -> String {
    std::fs::read_to_string(checkout().join(format!("templates/cluster-template-{flavor}.yaml")))
        .unwrap()
}

fn listed(call: Call) -> Vec<String> {
    call.arg("--list")
        .run()
        .exits(0)
        .stdout
        .lines()
        .filter_map(|line| line.strip_suffix(": test"))
        .map(str::to_owned)
        .collect()
}

#[track_caller]
fn is_refused(call: Call, message: &str) {
    let ran = call.run().exits(2).says(message);
    assert!(!ran.artifacts().join("clusters").exists());
}

fn render_adds_nothing_and_lists_all_that_is_missing() {
    let render = || {
        kubetrial("render 'my template.yaml'").file(
            "my template.yaml",
            "a: ${B}-${A}-${C:=c} # $$ ${AZURE_SSH_PUBLIC_KEY_B64}\n",
        )
    };
    is_refused(render(), "A, AZURE_SSH_PUBLIC_KEY_B64, B");
    assert_eq!(
        render()
            .env("A", "1")
            .env("B", "2")
            .env("AZURE_SSH_PUBLIC_KEY_B64", "")
            .run()
            .exits(0)
            .stdout,
        "a: 2-1-c # $ \n"
    );
}

fn templates_give_the_same_tests_however_they_were_saved() {
    let plain = template("windows-pool");
    let tests_of = |content: Vec<u8>| {
        listed(kubetrial("run --template 'my cluster.yaml'").file("my cluster.yaml", content))
    };
    let expected = tests_of(plain.clone().into());
    assert!(
        expected.contains(&"my_cluster::lb::external_windows".to_owned()),
        "{expected:?}"
    );
    let windows = format!("\u{feff}---\n# nothing yet\n---\n{plain}\n---\n").replace('\n', "\r\n");
    assert_eq!(
        tests_of(windows.encode_utf16().flat_map(u16::to_le_bytes).collect()),
        expected
    );
    assert_eq!(tests_of(windows.into()), expected);
}

fn a_template_gets_the_specs_that_fit_its_shape() {
    let all = listed(kubetrial("run"));
    let flavors_with = |spec: &str| {
        all.iter()
            .filter_map(|name| name.strip_suffix(spec))
            .collect::<Vec<_>>()
    };
    assert_eq!(flavors_with("::lb::external").len(), 5);
    assert_eq!(
        flavors_with("::lb::internal_windows"),
        ["windows-pool", "standalone-vms"]
    );
    assert_eq!(flavors_with("::lb::internal_ipv6"), ["vmss-dual-stack"]);
    assert!(!flavors_with("::pools::settle").contains(&"standalone-vms"));
    assert!(
        listed(
            kubetrial("run windows-pool::lb::external").env("WINDOWS_WORKER_MACHINE_COUNT", "0")
        )
        .len()
            == 1
    );
}

fn mistakes_in_a_template_are_located() {
    let run = |text: &str| kubetrial("run --template t.yaml").file("t.yaml", text);
    is_refused(run("apiVersion: v1\nkind: [\n"), "t.yaml:");
    is_refused(
        run("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: ${NOT_SET}\n"),
        "NOT_SET",
    );
    is_refused(
        run("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n"),
        "exactly one Cluster",
    );
    let text = template("vmss");
    let line = text
        .lines()
        .position(|line| line == "kind: MachinePool")
        .unwrap();
    is_refused(
        run(&text).env("WORKER_MACHINE_COUNT", "5000"),
        &format!("t.yaml:{line}: MachinePool"),
    );
    is_refused(kubetrial("run --template absent.yaml"), "absent.yaml");
}

fn mistakes_in_a_config_file_are_located() {
    let run =
        |text: &str| kubetrial("run --list --config 'my config.yaml'").file("my config.yaml", text);
    is_refused(
        run("variables:\r\n  A: 1\r\n  SKIP_LOG_COLLECTION: maybe\r\n"),
        "my config.yaml:3: SKIP_LOG_COLLECTION: `maybe` is neither true nor false",
    );
    is_refused(
        run("intervals:\n  default/wait-job: [15]\n"),
        "my config.yaml:2: `15` is not a duration",
    );
    is_refused(
        kubetrial("run --config c.yaml").file("c.yaml", "variables:\n  KUBERNETES_VERSION: new\n"),
        "c.yaml:2: KUBERNETES_VERSION: `new` is not a release",
    );
    is_refused(
        kubetrial("run --list --cloud-config c.json").file("c.json", "\n[1]"),
        "c.json:2: expected keys with values",
    );
}

fn bad_flags_are_refused() {
    for (line, message) in [
        ("run --flavor vmms", "Did you mean `vmss`?"),
        ("run no_such_test", "no test is selected"),
        ("run --fault gremlins", "stale-lb-reference"),
        (
            "run --target azure --fault throttling",
            "--fault works only in the lab",
        ),
        ("run --target azure --ccm x", "--ccm works only in the lab"),
        ("run --management-kubeconfig x", "needs --target azure"),
        ("run --target azure", "AZURE_SUBSCRIPTION_ID"),
        ("run --kubernetes-version 1.19", "1.20.1"),
        ("run --kubernetes-version 1.34.3", "--ccm"),
        ("run --shard 0/2", "from 1 to N"),
        ("run --timeout 15", "with a unit"),
        ("run --wait servise=1m", "did you mean `service`?"),
        ("matrix", "name what to compare"),
    ] {
        is_refused(kubetrial(line), message);
    }
    is_refused(
        kubetrial("run --artifacts taken/below").file("taken", ""),
        "cannot write artifacts to taken/below",
    );
}

fn azure_gets_few_tests_unless_asked() {
    assert_eq!(
        listed(kubetrial("run --target azure")),
        ["vmss::lb::external", "vmss::lb::internal"]
    );
    assert_eq!(
        listed(kubetrial("run --target azure --flavor windows-pool")).len(),
        4
    );
    assert_eq!(
        listed(kubetrial("run --target azure lb::udp")),
        ["vmss::lb::udp"]
    );
    assert_eq!(
        listed(kubetrial(
            "run --target azure --exact standalone-vms::lb::udp"
        )),
        ["standalone-vms::lb::udp"]
    );
}

fn shards_hold_each_test_once_and_each_cluster_whole() {
    let shards: Vec<Vec<String>> = (1..=3)
        .map(|index| listed(kubetrial(&format!("run --shard {index}/3"))))
        .collect();
    let sorted = |mut names: Vec<String>| {
        names.sort();
        names
    };
    assert_eq!(sorted(shards.concat()), sorted(listed(kubetrial("run"))));
    let flavors = shards.iter().map(|shard| {
        shard
            .iter()
            .map(|name| name.split("::").next())
            .collect::<BTreeSet<_>>()
            .len()
    });
    assert_eq!(flavors.collect::<Vec<_>>(), [2, 2, 2]);
    kubetrial("run --shard 7/7").run().exits(0).says("0 passed");
}

fn nextest_may_not_provision_on_azure() {
    is_refused(
        crate::runner::program("--target azure --exact vmss::own::passes").env("NEXTEST", "1"),
        "nextest would provision",
    );
    // Cargo hands a filter to every test program, so here it is no error to match nothing.
    crate::runner::program("no_such_test")
        .run()
        .exits(0)
        .says("0 passed");
}

fn explain_reads_standard_input() {
    let log = "E0102 03:04:05.000000 1 controller.go:1] error processing service a/b: Code=\"SomethingNew\" Message=\"It broke.\"\n";
    let mut call = kubetrial("explain --json -").file("log", log);
    call.command
        .stdin(std::fs::File::open(call.dir.path().join("log")).unwrap());
    let findings: kubetrial::Value = serde_json::from_str(&call.run().exits(0).stdout).unwrap();
    assert_eq!(findings["findings"][0]["code"], "SomethingNew");
    is_refused(kubetrial("explain absent.log"), "absent.log");
}

fn completions_name_the_flags() {
    kubetrial("completions bash")
        .run()
        .exits(0)
        .says("--kubernetes-version");
}
