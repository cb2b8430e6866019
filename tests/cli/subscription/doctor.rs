//! The checks before a run.

use kubetrial::json;
use libtest_mimic::Trial;

use super::{records, vmss_with};
use crate::support::{Lab, kubetrial};

pub fn tests() -> Vec<Trial> {
    tests![
        a_name_that_azure_refuses_is_refused_first,
        names_what_is_missing_and_how_to_get_it,
        signs_in_by_workload_identity_and_resolves_releases
    ]
}

fn a_name_that_azure_refuses_is_refused_first() {
    let long = "a".repeat(45);
    for (name, namespace, expected) in [
        ("my-windows", "", "`my-windows` holds `windows`"),
        ("microsoft1", "", "holds `microsoft`"),
        ("login-test", "", "starts with `login`"),
        ("1st", "", "starts with a digit"),
        ("My_Cluster", "", "CLUSTER_NAME: `My_Cluster` must be small"),
        (&long, "", "longer than 44"),
        ("mine", "mine-", "CLUSTER_NAMESPACE: `mine-` must be small"),
    ] {
        for command in ["doctor", "run --target azure"] {
            let call = kubetrial(command).env("CLUSTER_NAME", name);
            let call = call.env("CLUSTER_NAMESPACE", namespace);
            call.run().exits(2).says(expected);
        }
    }
}

fn names_what_is_missing_and_how_to_get_it() {
    kubetrial("doctor")
        .run()
        .exits(101)
        .says("set AZURE_SUBSCRIPTION_ID");
    let lab = Lab::up("");
    let doctor = |flags: &str| kubetrial(&format!("doctor {flags}")).against(&lab);
    let green = doctor("--flavor vmss --flavor windows-pool --max-clusters 1")
        .run()
        .exits(0);
    green
        .says("2 clusters with 8 VMs and 16 cores")
        .says(": 10 needed, 20000 of 20000 free");

    let red = doctor("")
        .env("AZURE_CLIENT_SECRET", "not-the-secret")
        .run()
        .exits(101);
    red.says("FAILED  credential")
        .says("az ad sp create-for-rbac");
    let red = doctor("")
        .env("AZURE_NODE_MACHINE_TYPE", "Standard_Z9")
        .run()
        .exits(101);
    red.says("has no VM size Standard_Z9");
    doctor("")
        .env("KUBETRIAL_IGNORE_CHECKS", "qouta")
        .run()
        .exits(2);

    let identity =
        "/resourceGroups/ci/providers/Microsoft.ManagedIdentity/userAssignedIdentities/nodes";
    let assigned = format!(
        "kind: AzureMachineTemplate\napiVersion: infrastructure.cluster.x-k8s.io/v1beta1\nmetadata: {{name: more}}\n\
         spec: {{template: {{spec: {{userAssignedIdentities: [{{providerID: 'azure:///subscriptions/${{AZURE_SUBSCRIPTION_ID}}{identity}'}}]}}}}}}\n"
    );
    let template = vmss_with("\n---\n", &format!("\n---\n{assigned}---\n"));
    let with_identity = || {
        doctor("--template t.yaml")
            .file("t.yaml", &template)
            .env("KUBETRIAL_IGNORE_CHECKS", "")
            .run()
    };
    with_identity()
        .exits(101)
        .says("az identity create --resource-group ci --name nodes");

    let huge = |line: &str| {
        let call = kubetrial(line)
            .against(&lab)
            .env("WORKER_MACHINE_COUNT", "1000");
        call.env("AZURE_NODE_MACHINE_TYPE", "Standard_E64s_v3")
            .run()
            .exits(101)
    };
    huge("doctor")
        .says("FAILED  quota: standardESv3Family")
        .says("--limit-object value=64002");
    let refused = huge("run --target azure").says("nothing was created");
    assert_eq!(refused.test("lb::external")["status"], "blocked");
    assert_eq!((lab.groups().len(), records(&lab)), (0, 0));

    lab.create_group("ci", json!({}));
    lab.arm(
        "PUT",
        &format!("{identity}?api-version=2023-01-31"),
        Some(json!({"location": "westus2"})),
    );
    with_identity().exits(0).says("ci/nodes exists");
}

fn signs_in_by_workload_identity_and_resolves_releases() {
    let lab = Lab::up("");
    let federated = |token: &str| {
        let call = kubetrial("doctor").against(&lab).file("token", token);
        call.env("AZURE_FEDERATED_TOKEN_FILE", "token")
            .env("KUBETRIAL_CREDENTIAL", "workload-identity")
    };
    let token = &lab.exports["AZURE_CLIENT_SECRET"];
    federated(token)
        .run()
        .exits(0)
        .says("with workload identity")
        .says("ok      capz-identity");
    federated("another token")
        .run()
        .exits(101)
        .says("FAILED  credential");
    let without_secret = federated(token)
        .env("AZURE_CLIENT_SECRET", "")
        .run()
        .exits(101);
    without_secret
        .says("ok      credential")
        .says("FAILED  capz-identity")
        .says("az ad sp create-for-rbac");

    // In the lab's gallery, the newest patch of each release has no Windows image.
    let doctor = |flags: &str, release: &str, windows: &str| {
        let call = kubetrial(&format!("doctor {flags}")).against(&lab);
        call.env("KUBERNETES_VERSION", release)
            .env("TEST_WINDOWS", windows)
            .run()
    };
    for (flags, release, windows, expected) in [
        ("", "", "", "latest is v1.35.1"),
        ("", "stable-1.34", "true", "is v1.34.3"),
        ("", "1.34", "false", "is v1.34.4"),
        ("--flavor windows-pool", "latest", "false", "is v1.35.1"),
        ("", "1.12.3", "", "is v1.12.3"),
    ] {
        doctor(flags, release, windows).exits(0).says(expected);
    }
    doctor("", "1.12", "")
        .exits(101)
        .says("no such release has images")
        .says("1.34, 1.35");
    doctor("", "newest", "").exits(2).says("is no release");
}
