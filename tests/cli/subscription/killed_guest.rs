//! `sweep` after a run was killed on a cluster that it did not create.

use kubetrial::{JsonExt, Value, json};
use rustix::process::Signal;

use super::records;
use crate::support::{Lab, kube_get, kube_send, kubetrial};

pub fn tests() -> Vec<libtest_mimic::Trial> {
    tests![its_work_is_swept_or_named]
}

const SPEC: &str = "
version: 1
name: killed
steps:
  - create-resource:
      name: address
      id: Microsoft.Network/publicIPAddresses/fixed-name
      body: {sku: {name: Standard}, properties: {publicIPAllocationMethod: Static}}
  - create-object: {apiVersion: v1, kind: ConfigMap, metadata: {name: shared, namespace: default}}
";
const SERVICES: &str = "  - create-service: {name: web}
  - create-service: {name: fixed, address: '${resource.address.address}'}
";
const CHANGE: &str = "  - pick-node: {name: one}
  - change-node: {name: one, labels: {touched: yes-it-was}}
";
const HANG: &str = "  - expect-object: {kind: Secret, name: absent}\n";

fn kill_a_run(lab: &Lab, steps: &str) {
    let mut running =
        kubetrial("run --spec s.yaml --allow-disruption --wait state=10m --kubeconfig")
            .arg(&lab.exports["KUBECONFIG"])
            .against(lab)
            .file("s.yaml", [SPEC, steps, HANG].concat())
            .start();
    running.await_event("Secret absent");
    running.signal(Signal::KILL);
    running.finish();
}

fn its_work_is_swept_or_named() {
    let lab = Lab::up("--flavor vmss");
    let kubeconfig = &lab.exports["KUBECONFIG"];
    let subscription = &lab.exports["AZURE_SUBSCRIPTION_ID"];
    let addresses = format!(
        "/resourcegroups/{}/providers/Microsoft.Network/publicIPAddresses",
        lab.groups()[0]
    );
    let contents = || {
        let names = |list: Value, pointer| {
            Vec::from_iter(
                list.items(pointer)
                    .iter()
                    .map(|item| item.name().to_owned()),
            )
        };
        let (mut in_arm, mut next) = (
            Vec::new(),
            Some(format!("{addresses}?api-version=2023-09-01")),
        );
        while let Some(path) = next {
            let page = lab.arm("GET", &path, None).1;
            let link = page.text("/nextLink");
            next = link.and_then(|link| Some(link.split_once(subscription)?.1.to_owned()));
            in_arm.extend(names(page, "/value"));
        }
        let kinds = ["namespaces", "services", "namespaces/default/configmaps"];
        let objects =
            kinds.map(|kind| names(kube_get(kubeconfig, &format!("/api/v1/{kind}")), "/items"));
        (in_arm, objects)
    };
    let sweep = |flags: &str| kubetrial(&format!("sweep {flags}")).against(&lab).run();
    let (before, recorded) = (contents(), records(&lab));

    kill_a_run(&lab, SERVICES);
    let left = contents();
    assert_eq!(left.0.len(), before.0.len() + 2);
    let listed = sweep("").exits(0);
    assert_eq!(contents(), left);
    sweep("--yes").exits(0).says("Swept 1 of 1 runs");
    assert_eq!((contents(), records(&lab)), (before, recorded));
    listed.says("/namespaces/kubetrial-").says("/fixed-name");

    // Somebody has made an address and a ConfigMap of the same names since.
    kill_a_run(&lab, CHANGE);
    let theirs = json!({"location": lab.exports["AZURE_LOCATION"], "sku": {"name": "Standard"}, "properties": {"publicIPAllocationMethod": "Static"}});
    let path = format!("{addresses}/fixed-name?api-version=2023-09-01");
    assert_eq!(lab.arm("PUT", &path, Some(theirs)).0, 200);
    let path = "/api/v1/namespaces/default/configmaps/shared";
    kube_send(
        "PATCH",
        kubeconfig,
        path,
        &json!({"metadata": {"labels": null}}),
    )
    .unwrap();
    let swept = sweep("--yes")
        .exits(101)
        .says("/fixed-name: it lacks this run's tag")
        .says("it lacks this run's label")
        .says(r#"{"touched":null}"#);
    assert!(!swept.output().contains("Swept"), "{}", swept.output());
    let (in_arm, [namespaces, _, maps]) = contents();
    assert!(in_arm.contains(&"fixed-name".into()) && maps.contains(&"shared".into()));
    assert!(
        !namespaces.concat().contains("kubetrial-"),
        "{namespaces:?}"
    );
    assert_eq!(records(&lab), recorded + 1);
}
