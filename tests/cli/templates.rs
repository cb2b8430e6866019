//! Other people's templates: each runs, or is told what it lacks.

use libtest_mimic::Trial;

use crate::support::{Call, Lab, kubetrial};

const IDENTITY_REF: &str = include_str!("templates/identity-ref-namespace.yaml");
const REMOVED_FLAGS: &str = include_str!("templates/zones-removed-flags.yaml");
const K0S: &str = include_str!("templates/k0s-control-plane.yaml");
const V1BETA2: &str = include_str!("templates/v1beta2.yaml");

pub fn tests() -> Vec<Trial> {
    tests![
        each_runs_or_is_told_what_it_lacks,
        removed_flags_are_named_before_anything_starts,
    ]
}

fn run(flags: &str, template: &str) -> Call {
    kubetrial(&format!(
        "run {flags} --template theirs.yaml --exact theirs::lb::external"
    ))
    .file("theirs.yaml", template)
}

fn each_runs_or_is_told_what_it_lacks() {
    let lab = Lab::up("");
    let start = |template: &str| run("--target azure", template).against(&lab).start();
    let running = [IDENTITY_REF, V1BETA2].map(start);

    let elsewhere = "name: team-identity, namespace: default}\n  location";
    for (template, status, lack) in [
        (K0S.to_owned(), 101, "the lab boots only kubeadm machines"),
        (
            IDENTITY_REF.replace(
                elsewhere,
                "name: central, namespace: identities}\n  location",
            ),
            101,
            "needs the AzureClusterIdentity central in namespace identities",
        ),
        (
            IDENTITY_REF
                .replace("${AZURE_CLUSTER_IDENTITY_SECRET_NAME}", "their-secret")
                .replace("${AZURE_CLUSTER_IDENTITY_SECRET_NAMESPACE}", "identities"),
            101,
            "AzureClusterIdentity team-identity needs the Secret their-secret",
        ),
        (
            IDENTITY_REF.replace(
                "${AZURE_SUBSCRIPTION_ID}",
                "12345678-1234-1234-1234-123456789012",
            ),
            2,
            "has the subscriptionID 12345678-1234-1234-1234-123456789012, which is not this run's",
        ),
    ] {
        start(&template).finish().exits(status).says(lack);
    }
    for run in running {
        assert_eq!(
            run.finish().exits(0).test("lb::external")["status"],
            "passed"
        );
    }
    assert_eq!(lab.groups(), [""; 0]);
}

fn removed_flags_are_named_before_anything_starts() {
    let ran = run("", REMOVED_FLAGS)
        .env("KUBERNETES_VERSION", "v1.34.3")
        .run();
    let ran = ran
        .exits(2)
        .says("KubeadmConfig gives kubelet v1.34.3 the flag --azure-container-registry-config, which 1.30 removed")
        .says("KubeadmControlPlane gives kube-apiserver v1.34.3 the flag --cloud-provider, which 1.33 removed");
    assert!(!ran.artifacts().join("clusters").exists());
}
