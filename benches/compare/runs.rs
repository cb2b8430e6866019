//! The rows that time whole runs, each beside the start of a bare control plane.

use kubetrial::JsonExt;

use crate::bare::Bare;
use crate::measure::{cost, medians, quantile};
use crate::support::{Call, Lab, kubetrial};
use crate::table::{figure, given, row};

const BARE: &str = "bare control plane";
const ONE_TEST: &str = "lb::external";
/// A build of the out-of-tree provider.
const CCM: &str = "BENCH_CCM";
/// An earlier build of kubetrial.
const EARLIER: &str = "BENCH_EARLIER";

pub fn one_test(repeats: usize) {
    let bare = Bare::find();
    let times = medians(repeats, || {
        let call = kubetrial(&format!("run --exact vmss::{ONE_TEST}"));
        [cost(call).seconds, bare.seconds_until_ready()]
    });
    row(
        "One test, start to exit",
        times.into(),
        "s",
        BARE,
        "at most 1.7",
    );
}

pub fn on_kept_lab(repeats: usize) {
    let (bare, lab) = (Bare::find(), Lab::up("--flavor vmss"));
    let times = medians(repeats, || {
        let call = kubetrial(&format!("run --exact existing::{ONE_TEST} --kubeconfig"));
        let run = cost(call.arg(&lab.exports["KUBECONFIG"]).against(&lab));
        [run.seconds, bare.seconds_until_ready()]
    });
    row(
        "One test on a kept lab",
        times.into(),
        "s",
        BARE,
        "at most 0.5",
    );
}

pub fn default_run(repeats: usize) {
    whole_run(repeats, "The default run", "at most 0.10", || {
        kubetrial("run")
    });
}

pub fn catalogue(repeats: usize) {
    let work = "The catalogue with `--ccm`";
    if let Some([ccm]) = given(work, [CCM]) {
        whole_run(repeats, work, "at most 0.2", || {
            kubetrial("run --ccm").arg(&ccm)
        });
    }
}

fn whole_run(repeats: usize, work: &str, target: &str, call: impl Fn() -> Call) {
    let bare = Bare::find();
    let [seconds, beside, memory, tests, clusters, typical, most] = medians(repeats, || {
        let run = cost(call());
        let results = run.ran.results();
        // A skipped test has no attempt.
        let reads: Vec<f64> = results
            .items("/tests")
            .iter()
            .filter_map(|test| test["attempts"][0]["arm_reads"].as_f64())
            .collect();
        [
            run.seconds,
            medians(3, || [bare.seconds_until_ready()])[0],
            run.tree_megabytes,
            reads.len() as f64,
            results.items("/clusters").len() as f64,
            quantile(0.5, reads.clone()),
            quantile(1.0, reads),
        ]
    });
    let per_test = format!("{work}, for each test that runs");
    row(&per_test, (seconds / tests, beside), "s", BARE, target);
    let whole = format!("{seconds:.0} s, for {tests} tests on {clusters} clusters");
    figure("The whole of it", &whole, "");
    figure(
        "Its memory, all processes",
        &format!("{memory:.0} MB"),
        "under 4 GB",
    );
    let reads = format!("median {typical}, most {most}");
    figure("The harness's ARM reads per test", &reads, "");
}

pub fn exploring(repeats: usize) {
    let work = "explore's steps a second";
    let Some([ccm, earlier]) = given(work, [CCM, EARLIER]) else {
        return;
    };
    let line = "explore --flavor vmss --budget 1m --ccm";
    let speeds = medians(repeats, || {
        [kubetrial(line), Call::of(&earlier, line)].map(|call| steps_a_second(call.arg(&ccm)))
    });
    row(
        work,
        speeds.into(),
        "steps",
        "the earlier build",
        "at least 3",
    );
}

/// A search that finds a bug exits with a failure, and still tells its speed.
fn steps_a_second(search: Call) -> f64 {
    let output = search.run().says("searched for").output();
    let (before, _) = output.rsplit_once(" steps/s").unwrap();
    before.rsplit(' ').next().unwrap().parse().unwrap()
}
