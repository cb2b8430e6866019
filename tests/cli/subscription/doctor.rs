//! The checks before a run.

use kubetrial::json;
use libtest_mimic::Trial;

use super::{records, vmss_with};
use crate::support::{Call, Lab, kube_get, kubetrial};

pub fn tests() -> Vec<Trial> {
    tests![
        a_name_that_azure_refuses_is_refused_first,
        names_what_is_missing_and_how_to_get_it,
        signs_in_by_workload_identity_and_resolves_releases,
        fails_on_a_setting_that_the_run_refuses,
        fails_whenever_the_run_would,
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

    // The API server's, one Service's, and a NAT gateway's, a load balancer's or both.
    for (flavor, addresses) in [("vmss", 3), ("vmss-ipv6", 3), ("standalone-vms", 4)] {
        let ran = doctor(&format!("--flavor {flavor}")).run().exits(0);
        let mut lines = ran.stdout.lines();
        let line = lines.find(|line| line.contains("Addresses in")).unwrap();
        assert!(line.contains(&format!(": {addresses} needed")), "{line}");
    }
    let everything = doctor("").env("KUBETRIAL_RUN_EVERYTHING", "true");
    everything.run().exits(0).says("6 clusters with");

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
        ("", "", "", "stable-1.35 is v1.35.1"),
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

fn fails_on_a_setting_that_the_run_refuses() {
    for name in [
        "KUBETRIAL_TIMEOUT",
        "KUBETRIAL_RETRIES",
        "KUBETRIAL_EVIDENCE_MACHINES",
        "KUBETRIAL_ANY_IMAGES",
        "KUBETRIAL_HTTP_PROXY",
        "GINKGO_NODES",
        "GINKGO_FOCUS",
    ] {
        for command in ["doctor", "run --target azure"] {
            kubetrial(command)
                .env(name, "a (b")
                .run()
                .exits(2)
                .says(name);
        }
    }
    let nothing = kubetrial("doctor no-such-test").run();
    nothing.exits(2).says("no test is selected");
    for name in ["ARTIFACTS", "KUBETRIAL_STATE_DIR"] {
        let call = kubetrial("doctor").file("file", "").env(name, "file/below");
        call.run().exits(101).says("FAILED  folders: cannot write");
    }
}

fn fails_whenever_the_run_would() {
    let lab = Lab::up("");
    let call = |command: &str, template: &str| -> Call {
        let call = kubetrial(&format!("{command} --template t.yaml")).against(&lab);
        let call = call.env("KUBETRIAL_IGNORE_CHECKS", "");
        call.file("t.yaml", template)
    };
    let both = |template: &str, variables: &[(&str, &str)], status, expected: &str| {
        for command in ["doctor", "run --target azure"] {
            let mut call = call(command, template);
            call.command.envs(variables.iter().copied());
            call.run().exits(status).says(expected);
        }
        assert_eq!((lab.groups().len(), records(&lab)), (0, 0));
    };
    let plain = vmss_with("", "");
    let with = |object: &str| format!("{plain}---\n{object}\n");
    let release = |release| [("KUBERNETES_VERSION", release)];

    let unserved =
        with("{apiVersion: addons.cluster.x-k8s.io/v9, kind: Gadget, metadata: {name: g}}");
    both(
        &unserved,
        &[],
        101,
        "does not serve Gadget of addons.cluster.x-k8s.io/v9",
    );
    both(
        &plain,
        &[("MANAGER_IMAGE", "capz:mine")],
        101,
        "capz:mine was asked for",
    );
    both(&plain, &release("v1.34.99"), 101, "1.34.99 lacks images");
    both(&plain, &release("v1.21.2"), 101, "Cluster API needs 1.22");
    both(
        &plain,
        &release("v1.37.0"),
        101,
        "set IMAGE_TAG_CCM and IMAGE_TAG_CNM",
    );
    let reference = "    kind: AzureClusterIdentity\n    name: ";
    let borrows = vmss_with(reference, &format!("{reference}elsewhere # "));
    both(
        &borrows,
        &[],
        101,
        "needs the AzureClusterIdentity elsewhere",
    );
    let own_secret = vmss_with(
        "${AZURE_CLUSTER_IDENTITY_SECRET_NAME:=cluster-identity-secret}",
        "theirs",
    );
    both(
        &own_secret,
        &[],
        101,
        "needs the Secret theirs, which the template",
    );
    let class = include_str!("../../../templates/cluster-template-clusterclass.yaml");
    both(class, &release("v1.37.0"), 101, "none for 1.37.0");
    let fixed_name = plain.replace("${CLUSTER_NAME}", "my-windows");
    both(
        &fixed_name,
        &[],
        2,
        "t.yaml: the API server's address: `my-windows` holds",
    );

    // With its own images, a template can have any release.
    let own_images = plain.replace("      vmSize:", "      image: {id: mine}\n      vmSize:");
    let newest = || call("doctor", &own_images).env("KUBERNETES_VERSION", "v1.37.0");
    let one_tag = || newest().env("IMAGE_TAG_CCM", "v1.37.0");
    one_tag().run().exits(101).says("none for 1.37.0");
    one_tag().env("IMAGE_TAG_CNM", "v1.37.0").run().exits(0);
    let newer_chart = newest().env("CLOUD_PROVIDER_CHART_VERSION", "1.37.0").run();
    newer_chart.exits(0).says("warning release-support");

    // A flag is judged by the release that `stable-1.35` turns out to be.
    let flag = "        kubeletExtraArgs:\n";
    let removed = vmss_with(flag, &format!("{flag}          network-plugin: cni\n"));
    let refused = call("doctor", &removed).env("KUBERNETES_VERSION", "").run();
    refused
        .exits(101)
        .says("FAILED  template")
        .says("network-plugin");

    let misspelled = with("{apiVersion: v1, kind: ConfigMap, metadata: {name: c}, dta: {a: b}}");
    let refused = call("doctor --wait api=1s", &misspelled).run().exits(101);
    refused.says("its ConfigMap is refused").says("dta");
    let green = call("doctor", &plain).run().exits(0);
    green.says("t.yaml passes the management cluster's dry run");
    let management = &lab.exports["KUBETRIAL_MANAGEMENT_KUBECONFIG"];
    let stored = kube_get(management, "/apis/cluster.x-k8s.io/v1beta1/clusters");
    assert_eq!(stored["items"], json!([]));

    let not_on_azure = kubetrial("doctor --kubeconfig")
        .arg(management)
        .against(&lab);
    not_on_azure.run().exits(101).says("has no Node on Azure");

    let owned = json!({"sigs.k8s.io_cluster-api-provider-azure_cluster_taken": "owned"});
    lab.create_group("taken", owned);
    for command in ["doctor", "run --target azure"] {
        let ran = call(command, &plain).env("CLUSTER_NAME", "taken").run();
        ran.exits(101).says("so CAPZ would delete it");
    }
}
