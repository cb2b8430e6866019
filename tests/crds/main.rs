//! Our templates, and what the stand-in writes, against the real CRDs.
//!
//! The CRDs are other projects' files, found in `KUBETRIAL_SHARED`. Without them, this is ignored.

#[path = "../../lab/standin/tests/standin/bench.rs"]
mod bench;
mod strict;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use kube::api::{Api, DynamicObject, WatchEvent};
use kubetrial_model::json::JsonExt;
use libtest_mimic::{Arguments, Trial};
use serde_json::{Value, json};

use crate::bench::{Bench, eventually, resource_of_kind};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const FLAVORS: [&str; 6] = [
    "vmss",
    "vmss-flex",
    "vmss-dual-stack",
    "vmss-ipv6",
    "windows-pool",
    "standalone-vms",
];
const ADDONS: [&str; 3] = ["cni", "cloud-provider", "windows"];
const WRITTEN: [&str; 8] = [
    "AzureCluster",
    "AzureMachine",
    "AzureMachinePool",
    "Cluster",
    "KubeadmControlPlane",
    "Machine",
    "MachineDeployment",
    "MachinePool",
];

fn main() -> ExitCode {
    let shared = std::env::var_os("KUBETRIAL_SHARED")
        .map_or(Path::new(ROOT).join("../shared"), PathBuf::from);
    let crds = shared.join("upstream/crds");
    let absent = !crds.is_dir();
    let strict = move || {
        let outcome = tokio::runtime::Runtime::new()?.block_on(validate_all(&crds));
        outcome.map_err(|error| format!("{error:#}").into())
    };
    let trials = vec![
        Trial::test("flavors_hold_the_same_addons", || {
            Ok(flavors_hold_the_same_addons()?)
        }),
        Trial::test("templates_and_statuses_pass_strict_validation", strict)
            .with_ignored_flag(absent),
    ];
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}

fn flavor(name: &str) -> PathBuf {
    Path::new(ROOT).join(format!("templates/cluster-template-{name}.yaml"))
}

fn addon(name: &str) -> PathBuf {
    Path::new(ROOT).join(format!("templates/addons/{name}.yaml"))
}

/// A flavor must be one file to be of use to clusterctl, so it repeats its add-ons.
fn flavors_hold_the_same_addons() -> Result<()> {
    for name in FLAVORS {
        let text = std::fs::read_to_string(flavor(name))?;
        for part in ADDONS {
            let needed = part != "windows" || text.contains("osType: Windows");
            let held = text.contains(&std::fs::read_to_string(addon(part))?);
            ensure!(
                held == needed,
                "flavor {name} is out of step with addons/{part}.yaml"
            );
        }
    }
    Ok(())
}

async fn validate_all(crds: &Path) -> Result<()> {
    let bench = Bench::start(Default::default()).await?;
    let outcome = async {
        strict::install(&bench.client, crds).await?;
        mistakes_are_refused(&bench).await?;
        for template in FLAVORS.map(flavor).into_iter().chain(ADDONS.map(addon)) {
            for object in bench
                .cluster("kt-ab12cd-standalone-vms")
                .render(&template, &[])?
            {
                let valid = strict::validate(&bench.client, &object).await;
                valid.with_context(|| template.display().to_string())?;
            }
        }
        everything_written_is_valid(&bench).await
    };
    let outcome = outcome.await;
    bench.stop().await;
    outcome
}

async fn mistakes_are_refused(bench: &Bench) -> Result<()> {
    let objects = bench.cluster("wrong").render(&flavor("vmss"), &[])?;
    let pool = objects
        .iter()
        .find(|object| object["kind"] == "MachinePool")
        .context("no pool")?;
    for (part, field, value) in [
        ("spec", "replicaCount", json!(1)),
        ("status", "readyReplica", json!(1)),
        ("status", "conditions", json!([{"type": "Ready"}])),
    ] {
        let mut wrong = pool.clone();
        wrong[part][field] = value;
        let refusal = strict::validate(&bench.client, &wrong).await.err();
        let refusal = format!(
            "{:#}",
            refusal.with_context(|| format!("{part}.{field} was accepted"))?
        );
        ensure!(
            refusal.contains(field),
            "{part}.{field} was refused for another reason: {refusal}"
        );
    }
    Ok(())
}

/// Validates every revision of every object, while clusters come up, fail, are refused and go.
async fn everything_written_is_valid(bench: &Bench) -> Result<()> {
    let mut watches = Vec::new();
    for kind in WRITTEN {
        let api = Api::<DynamicObject>::all_with(bench.client.clone(), &resource_of_kind(kind));
        watches.push(api.watch(&Default::default(), "0").await?.boxed());
    }
    let check = async {
        let mut revisions = stream::select_all(watches);
        let (mut with_status, mut phases, mut deleted) = (BTreeSet::new(), BTreeSet::new(), 0);
        while deleted < 3 {
            match revisions.try_next().await?.context("the watches ended")? {
                WatchEvent::Added(object) | WatchEvent::Modified(object) => {
                    let object = json!(object);
                    strict::validate(&bench.client, &object).await?;
                    let kind = object.text("/kind").unwrap_or_default().to_owned();
                    if kind == "Cluster" {
                        phases.extend(object.text("/status/phase").map(str::to_owned));
                    }
                    with_status.extend(object.get("status").map(|_| kind));
                }
                WatchEvent::Deleted(object) if json!(object)["kind"] == "Cluster" => deleted += 1,
                _ => {}
            }
        }
        ensure!(
            with_status.iter().eq(WRITTEN),
            "saw statuses only of {with_status:?}"
        );
        ensure!(
            phases
                .iter()
                .eq(["Deleting", "Failed", "Provisioned", "Provisioning"]),
            "saw {phases:?}"
        );
        Ok(())
    };
    tokio::try_join!(check, exercise(bench)).map(drop)
}

async fn exercise(bench: &Bench) -> Result<()> {
    let healthy = bench.cluster("healthy");
    let mut objects = healthy.render(&flavor("standalone-vms"), &[])?;
    let pools = healthy.render(&flavor("windows-pool"), &[])?.into_iter();
    objects.extend(pools.filter(|object| object.name().contains("-mp-")));
    healthy.apply(&objects).await?;
    healthy.ready().await?;
    healthy.delete().await?;

    let size = [("AZURE_CONTROL_PLANE_MACHINE_TYPE", "Enormous")];
    for (name, sign) in [("failing", "ERROR CODE"), ("refused", "failureMessage")] {
        let cluster = bench.cluster(name);
        let mut objects = cluster.render(&flavor("vmss-dual-stack"), &size)?;
        let pools = objects
            .iter_mut()
            .filter(|object| object["kind"] == "MachinePool");
        for pool in pools.filter(|_| name == "refused") {
            pool["spec"]["template"]["spec"]["bootstrap"]["configRef"]["kind"] =
                json!("TalosConfig");
        }
        cluster.apply(&objects).await?;
        let look = async || Ok(Value::from(cluster.list("Cluster").await?).to_string());
        eventually(look, |clusters| clusters.contains(sign)).await?;
        cluster.delete().await?;
    }
    Ok(())
}
