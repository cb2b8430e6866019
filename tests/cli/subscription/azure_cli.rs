//! The Azure CLI reads the lab. Both run in a network namespace that has only loopback.

use std::process::Command;

use libtest_mimic::Trial;

use crate::support::{Call, Lab, only_if};

/// Debian 12's `az vmss` and `az network` crash before they send anything, so `az resource` lists.
const SCRIPT: &str = r#"
set -eu
ip link set lo up
"$1" lab up --dir lab --flavor vmss & lab=$!
trap 'kill $lab; wait' EXIT
until [ -f lab/env ]; do kill -0 $lab; sleep 0.2; done
. lab/env
az login --service-principal -u "$AZURE_CLIENT_ID" -p "$AZURE_CLIENT_SECRET" --tenant "$AZURE_TENANT_ID" -o none
az group list --query '[].name' -o tsv
for kind in Microsoft.Compute/virtualMachineScaleSets Microsoft.Network/loadBalancers; do
  az resource list --resource-type $kind --query '[].name' -o tsv
done
"#;

pub fn tests() -> Vec<Trial> {
    let probe = Command::new("unshare")
        .args(["-rn", "sh", "-c", "ip link set lo up && command -v az"])
        .output();
    let possible = probe.is_ok_and(|output| output.status.success());
    only_if(possible, tests![az_lists_what_the_lab_holds])
}

fn az_lists_what_the_lab_holds() {
    // Inside the namespace, the lab could not download its binaries.
    drop(Lab::up(""));
    let call = Call::of("unshare", "-rn sh script").arg(env!("CARGO_BIN_EXE_kubetrial"));
    let ran = call
        .file("script", SCRIPT)
        .env("CLUSTER_NAME", "seen")
        .run()
        .exits(0);
    assert_eq!(
        Vec::from_iter(ran.stdout.lines()),
        ["seen", "seen-mp-0", "seen-public-lb"]
    );
}
