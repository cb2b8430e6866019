//! The specs that look at CAPZ, where there is no real one.

use kubetrial::{JsonExt, json};

use crate::support::{Lab, kube_get, kube_send, kubetrial, wait_for};

pub fn tests() -> Vec<libtest_mimic::Trial> {
    tests![
        the_stand_in_skips_what_only_capz_does,
        a_capz_that_writes_on_each_pass_is_red_though_it_makes_none_unasked,
    ]
}

fn the_stand_in_skips_what_only_capz_does() {
    let ran = kubetrial("run").env("GINKGO_FOCUS", "capz::|^vmss::nodes::provider_ids");
    let ran = ran.run().exits(0).says("1 passed");
    for test in [
        "vmss::capz::roll_machine_pool",
        "clusterclass::capz::cluster_class",
    ] {
        let result = ran.test(test);
        assert_eq!(result["status"], "skipped");
        assert!(
            result
                .text("/message")
                .unwrap()
                .contains("--controllers real"),
            "{result}"
        );
    }
    let results = ran.results();
    assert_eq!(
        results.items("/clusters").len(),
        1,
        "no cluster is made for skipped tests"
    );
    assert!(
        results
            .to_string()
            .contains("Templates met no schema or webhook")
    );
}

/// The test plays that CAPZ, beside the stand-in.
fn a_capz_that_writes_on_each_pass_is_red_though_it_makes_none_unasked() {
    const POOLS: &str =
        "/apis/infrastructure.cluster.x-k8s.io/v1beta1/namespaces/demo/azuremachinepools";
    const SCALE_SET: &str = "/resourceGroups/demo/providers/Microsoft.Compute/virtualMachineScaleSets/demo-mp-0?api-version=2024-03-01";
    let lab = Lab::up("");
    let kubeconfig = &lab.exports["KUBETRIAL_MANAGEMENT_KUBECONFIG"];
    let pod = "/api/v1/namespaces/capz-system/pods/capz-controller-manager-standin";
    let unlabel = json!({"metadata": {"labels": {"kubetrial.io/stand-in": null}}});
    kube_send("PATCH", kubeconfig, pod, &unlabel).unwrap();
    let run =
        kubetrial("run --target azure --exact vmss::pools::settle --wait state=3s").against(&lab);
    let run = run
        .env("CLUSTER_NAME", "demo")
        .env("CLUSTER_NAMESPACE", "demo");
    let run = std::thread::spawn(|| run.run());
    wait_for("the run to end", || {
        let pool = &kube_get(kubeconfig, POOLS)["items"][0];
        if pool.flag("/status/ready") && pool.text("/status/provisioningState").is_none() {
            // It changes nothing, so the scale set keeps its etag.
            lab.arm("PATCH", SCALE_SET, Some(json!({})));
            let done = json!({"status": {"provisioningState": "Succeeded"}});
            kube_send(
                "PATCH",
                kubeconfig,
                &format!("{POOLS}/demo-mp-0/status"),
                &done,
            )
            .ok();
        }
        run.is_finished().then_some(())
    });
    let result = run.join().unwrap().exits(101).test("pools::settle");
    assert_eq!(
        result["findings"][0]["id"], "scale-set-patch-loop",
        "{result:#}"
    );
}
