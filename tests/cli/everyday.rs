//! A provider developer's loop: choosing tests, accepting failures, and a lab that is kept.

use std::fs;

use kubetrial::{JsonExt, Value};
use libtest_mimic::Trial;

use crate::bugs::out_of_tree::provider_binary;
use crate::support::{Call, Lab, kubetrial, only_if};

pub fn tests() -> Vec<Trial> {
    let mut tests = tests![
        a_test_runs_if_it_fits_any_filter,
        a_folder_stands_for_its_specs,
        a_baseline_accepts_its_failures_and_no_others,
        a_target_that_would_be_ignored_is_refused,
        a_kept_lab_shows_its_resources,
    ];
    let has_provider = provider_binary("v1.34.3").is_some();
    tests.extend(only_if(has_provider, tests![a_provider_can_be_run_by_hand]));
    tests
}

fn listed(call: Call) -> Vec<String> {
    let ran = call.arg("--list").run().exits(0);
    let names = ran
        .stdout
        .lines()
        .filter_map(|it| it.strip_suffix(": test"));
    names.map(str::to_owned).collect()
}

fn a_test_runs_if_it_fits_any_filter() {
    let call = kubetrial("run --flavor vmss lb::udp nodes::labels lb::resync --skip resync");
    assert_eq!(listed(call), ["vmss::lb::udp", "vmss::nodes::labels"]);
    let call = kubetrial("run --exact lb::udp vmss::lb::external");
    assert_eq!(listed(call), ["vmss::lb::external"]);
}

fn a_folder_stands_for_its_specs() {
    let spec = |name| format!("version: 1\nname: {name}\nsteps: [{{pause: 1s}}]\n");
    let call = || kubetrial("run --flavor vmss --spec .").file("notes.txt", "");
    call().run().exits(2).says("has no .yaml or .yml file");
    let call = call().file("b.YML", spec("b")).file("a.yaml", spec("a"));
    let call = call.file("._a.yaml", [0, 5, 22, 7]);
    assert_eq!(listed(call), ["vmss::yaml::a", "vmss::yaml::b"]);
}

fn a_baseline_accepts_its_failures_and_no_others() {
    let run = |known: &str| {
        let call = kubetrial("run --flavor vmss lb::changed_probe lb::udp");
        (call.file("known.yaml", known)).env("KUBETRIAL_KNOWN_FAILURES", "known.yaml")
    };
    let misspelt = run("version: 1\nwithdrawn: [probe-change-ignord]").run();
    misspelt.exits(2).says(
        "known.yaml:2: no built-in known failure is called `probe-change-ignord`; did you mean",
    );
    let withdrawn = "withdrawn: [probe-change-ignored]";
    let red = run(&format!("version: 1\n{withdrawn}")).run().exits(101);
    let baseline = kubetrial("baseline")
        .arg(red.artifacts())
        .run()
        .exits(0)
        .stdout;

    // The entry for a spec that passes does no harm.
    let accepted = baseline.replace("- lb::changed_probe", "- lb::*") + withdrawn;
    let green = run(&accepted).run().exits(0);
    assert_eq!(green.test("lb::changed_probe")["status"], "known-failure");
    assert_eq!(green.test("lb::udp")["status"], "passed");
    run(&accepted.replace("request-path", "interval"))
        .run()
        .exits(101);
}

fn a_target_that_would_be_ignored_is_refused() {
    for command in ["matrix --kubernetes-version 1.29", "lab up --dir lab"] {
        let ran = kubetrial(&format!("{command} --target azure")).run();
        ran.exits(2).says("works only in the lab");
    }
}

fn a_kept_lab_shows_its_resources() {
    let get = |what: &str| kubetrial("lab get").arg(what);
    get("loadBalancers").run().exits(2).says("points at no lab");
    let lab = Lab::up("--flavor vmss");
    let json = |what: &str| -> Value {
        get(what)
            .against(&lab)
            .run()
            .exits(0)
            .stdout
            .parse()
            .unwrap()
    };
    let all = json("virtualmachinescalesets");
    let one = json(all.text("/0/id").unwrap());
    assert_eq!(one["sku"]["capacity"], 2);
    let misspelt = get("loadBalancer").against(&lab).run();
    misspelt.exits(2).says("`loadBalancers`");
}

fn a_provider_can_be_run_by_hand() {
    let binary = provider_binary("v1.34.3").unwrap();
    let binary = shell_words::quote(binary.to_str().unwrap());
    let lab = Lab::up(&format!("--flavor vmss --by-hand --ccm {binary}"));
    let run = |flags: &str| {
        let call = kubetrial(&format!("run {flags} --kubeconfig"));
        call.arg(&lab.exports["KUBECONFIG"]).against(&lab).run()
    };
    run("lb::udp --wait service=2s --wait delete-service=2s").exits(101);
    let script = lab.process().dir().join("lab/provider.sh");
    assert!(
        fs::read_to_string(&script)
            .unwrap()
            .contains("--cloud-config=")
    );
    let _provider = Call::of(script, "").start();
    let ran = run("lb::udp fault::failed_address").exits(0);
    assert_eq!(ran.test("fault::failed_address")["status"], "skipped");
}
