//! The state of ARM and Kubernetes as it stood at a failure, and what a diagnosis makes of it.

use jiff::Timestamp;
use kubetrial_report::Failure;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{attempt, calls};
use crate::artifacts::Folder;
use crate::azure::{Controls, GroupView};
use crate::cluster::workload::Workload;
use crate::context::RunContext;
use crate::kubernetes::{Kind, Occurrence};
use crate::{Error, Result};

/// The format version of the files in a failure's folder.
const SCHEMA: u32 = 1;

/// Where a test or a cluster failed.
pub(crate) struct Scene<'a> {
    pub cluster: &'a str,
    pub folder: Folder,
    pub workload: Option<&'a Workload>,
    pub group: Option<&'a GroupView>,
    /// The test's namespace.
    pub namespace: Option<&'a str>,
    pub started: Timestamp,
}

pub(crate) async fn failure(context: &RunContext, scene: Scene<'_>, error: &Error) -> Failure {
    let (folder, details) = (&scene.folder, &*error.0);
    folder.write_json(
        "failure.json",
        &kubetrial_diagnosis::Failure {
            schema: SCHEMA,
            message: context.secrets.redact_str(&details.message),
            check: details.check.clone(),
            cluster: scene.cluster.to_owned(),
            namespace: scene.namespace.map(str::to_owned),
            started: scene.started.to_string(),
            ended: Timestamp::now().to_string(),
            packet: details.packet.clone(),
        },
    );
    tokio::join!(
        attempt(context, folder, "arm", arm(context, &scene)),
        attempt(context, folder, "kubernetes", kubernetes(&scene))
    );

    let (root, path, signatures) = (
        folder.root().to_owned(),
        folder.path(),
        context.signatures.clone(),
    );
    let findings = tokio::task::spawn_blocking(move || {
        kubetrial_diagnosis::explain_failure(&root, &path, &signatures)
    });
    Failure {
        message: error.to_string(),
        causes: error.causes(),
        expected: details.expected.clone(),
        last_seen: details.last_seen.clone(),
        evidence: Some(folder.relative().to_string_lossy().into_owned()),
        findings: attempt(context, folder, "findings", async { Ok(findings.await?) })
            .await
            .unwrap_or_default(),
    }
}

async fn arm(context: &RunContext, scene: &Scene<'_>) -> Result {
    let Some((arm, group)) = context.arm.as_ref().zip(scene.group) else {
        return Ok(());
    };
    let state = group.read(arm, Instant::now()).await?;
    let resources: Vec<&Value> = state.resources().map(|(_, resource)| resource).collect();
    scene.folder.write_json(
        "arm.json",
        &json!({"schema": SCHEMA, "resources": resources}),
    );
    let group = &group.id;
    let controls = Controls { arm, group };
    calls::of_failure(controls, scene.started, scene.workload, &scene.folder).await
}

async fn kubernetes(scene: &Scene<'_>) -> Result {
    let Some(workload) = scene.workload else {
        return Ok(());
    };
    let kube = &workload.kube;
    let mut objects = kube.list(&Kind::core("Node"), "").await?;
    if let Some(namespace) = scene.namespace {
        scene.folder.write(
            "events.log",
            workload
                .events
                .about(namespace, |_| true)
                .iter()
                .map(Occurrence::line)
                .collect::<String>(),
        );
        let slices = match kube.kind("discovery.k8s.io/v1", "EndpointSlice").await {
            Ok(kind) => kind,
            Err(_) => {
                kube.kind("discovery.k8s.io/v1beta1", "EndpointSlice")
                    .await?
            }
        };
        for kind in [Kind::core("Service"), slices, Kind::core("Pod")] {
            objects.extend(kube.list(&kind, namespace).await?);
        }
    }
    scene.folder.write_json(
        "kubernetes.json",
        &json!({"schema": SCHEMA, "objects": objects}),
    );
    Ok(())
}
