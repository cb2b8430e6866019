//! A machine's own logs: whole through a pod on it, or else their ends through run-command.

use futures::future::join_all;
use http::Method;
use kubetrial_model::json::JsonExt;
use kubetrial_model::{ArmId, Os};
use serde_json::{Value, json};

use super::attempt;
use super::azure::Machine;
use crate::artifacts::Folder;
use crate::azure::api_version;
use crate::cluster::workload::Workload;
use crate::context::RunContext;
use crate::context::record::{RUN_LABEL, Remnant};
use crate::kubernetes::Kind;
use crate::settings::{Images, Wait};
use crate::wait::Waiting;
use crate::{Error, Result, ensure};

/// It exists while controllers are down, and pod security lets host pods run there.
const NAMESPACE: &str = "kube-system";

const TRUNCATED: &str =
    "[truncated: no pod can run on this machine, and run-command returns only the last 4 KB]";

/// Each log's name and the command that prints it, the most telling first.
const LINUX_LOGS: &[(&str, &str)] = &[
    ("cloud-init-output", "cat /var/log/cloud-init-output.log"),
    ("kubelet", "journalctl --no-pager -u kubelet"),
    ("containerd", "journalctl --no-pager -u containerd"),
    ("cloud-init", "cat /var/log/cloud-init.log"),
];
const WINDOWS_LOGS: &[(&str, &str)] = &[
    (
        "cloudbase-init",
        r"Get-Content 'C:\Program Files\Cloudbase Solutions\Cloudbase-Init\log\cloudbase-init.log'",
    ),
    ("kubelet", r"Get-Content 'C:\var\log\kubelet\*log*'"),
    (
        "containerd",
        r"Get-Content 'C:\var\log\containerd\containerd.log'",
    ),
];

fn logs_of(os: Os) -> &'static [(&'static str, &'static str)] {
    if os == Os::Windows {
        WINDOWS_LOGS
    } else {
        LINUX_LOGS
    }
}

pub(super) async fn collect(
    context: &RunContext,
    workload: Option<&Workload>,
    machine: &Machine,
    folder: &Folder,
) {
    let workload = workload.filter(|workload| workload.kube.contact.silence().is_none());
    let node = machine.node.as_deref().filter(|node| kubelet_reports(node));
    match (workload.zip(node), machine.id.as_ref().filter(|_| machine.owned)) {
        (Some((workload, node)), _) => through_pod(context, workload, node.name(), machine.os, folder).await,
        // Azure runs one command at a time on a machine. After one that fails, the rest would too.
        (None, Some(id)) => {
            for (name, command) in logs_of(machine.os) {
                let save = async {
                    let output = run_command(context, id, machine.os, command).await?;
                    folder.write(&format!("{name}.log"), format!("{TRUNCATED}\n{output}\n"));
                    Ok(())
                };
                if attempt(context, folder, name, save).await.is_none() {
                    break;
                }
            }
        }
        (None, None) => folder.write(
            "host-logs.missing.txt",
            "its kubelet does not report, and run-command is only for the machines of a cluster's template\n",
        ),
    }
}

/// A kubelet that is not Ready, as without a CNI, still runs a pod on the host's network.
fn kubelet_reports(node: &Value) -> bool {
    let mut conditions = node.items("/status/conditions").iter();
    conditions
        .any(|condition| condition.is("/type", "Ready") && !condition.is("/status", "Unknown"))
}

async fn through_pod(
    context: &RunContext,
    workload: &Workload,
    node: &str,
    os: Os,
    folder: &Folder,
) {
    let mut pod = host_pod(node, os, &context.settings.options.images);
    pod["metadata"]["labels"][RUN_LABEL] = context.id.clone().into();
    let (kube, path) = (
        &workload.kube,
        Kind::core("Pod").path(NAMESPACE, pod.name()),
    );
    // In a cluster that the run did not create, `sweep` must know of the pod.
    let remnant = Some(Remnant::object(kube, &path));
    let remnant = remnant.filter(|_| context.record.entry().clusters.is_empty());
    let creation = async {
        if let Some(remnant) = &remnant {
            context.record.add_remnant(remnant.clone(), kube)?;
        }
        kube.create(&pod).await
    };
    if attempt(context, folder, "host-logs", creation)
        .await
        .is_some()
    {
        let (pod, path) = (&pod, &path);
        let saving = logs_of(os).iter().map(|(name, _)| {
            attempt(context, folder, name, async move {
                let what = format!("the pod that reads the logs of {node}");
                let status = Waiting::new(&context.settings.timeouts, Wait::Job, what)
                    .watching(&workload.pods)
                    .until_seen(|| {
                        exit_status(workload.pods.get(NAMESPACE, pod.name()).as_deref(), name)
                    })
                    .await?;
                let log = kube.text(&format!("{path}/log?container={name}")).await?;
                ensure!(status == 0, "reading it ended with status {status}: {log}");
                folder.write(&format!("{name}.log"), log);
                Ok(())
            })
        });
        join_all(saving).await;
    }
    // A stopped run waits one more second for the deletion, so that the pod is not left behind.
    let removal = tokio::time::timeout(context.settings.timeouts.of(Wait::Api), kube.delete(&path));
    let left = tokio::select! {
        outcome = removal => !matches!(outcome, Ok(Ok(()))),
        () = async {
            context.stop.out_of_time_for_evidence().await;
            tokio::time::sleep(std::time::Duration::from_secs(1)).await;
        } => true,
    };
    if left {
        folder.write(
            "host-pod.txt",
            format!("the pod {NAMESPACE}/{} may be left\n", pod.name()),
        );
    } else if let Some(remnant) = &remnant {
        context.record.remove_remnant(remnant);
    }
}

fn exit_status(pod: Option<&Value>, container: &str) -> Result<i64> {
    let pod = pod.ok_or_else(|| Error::new("it does not exist"))?;
    let mut statuses = pod.items("/status/containerStatuses").iter();
    let state = statuses
        .find(|status| status.name() == container)
        .map_or(&Value::Null, |status| &status["state"]);
    let hopeless =
        pod.is("/status/phase", "Failed") || state.is("/waiting/reason", "ImagePullBackOff");
    match state.number("/terminated/exitCode") {
        Some(status) => Ok(status),
        None if hopeless => Err(Error::for_good(&pod["status"])),
        None => Err(Error::new(&pod["status"])),
    }
}

fn host_pod(node: &str, os: Os, images: &Images) -> Value {
    let container = |(name, command): &(&str, &str)| match os {
        Os::Windows => json!({
            "name": name,
            "image": images.windows_host,
            "command": ["powershell", "-Command", command],
        }),
        Os::Linux => json!({
            "name": name,
            "image": images.host,
            "command": Vec::from_iter(["chroot", "/host"].into_iter().chain(command.split(' '))),
            "securityContext": {"privileged": true, "runAsUser": 0},
            "volumeMounts": [{"name": "host", "mountPath": "/host", "readOnly": true}],
        }),
    };
    let mut spec = json!({
        "nodeName": node,
        "hostNetwork": true,
        "restartPolicy": "Never",
        "automountServiceAccountToken": false,
        "terminationGracePeriodSeconds": 0,
        "tolerations": [{"operator": "Exists"}],
        "containers": Vec::from_iter(logs_of(os).iter().map(container)),
    });
    match os {
        Os::Windows => {
            spec["securityContext"] = json!({"windowsOptions": {"hostProcess": true, "runAsUserName": r"NT AUTHORITY\SYSTEM"}});
        }
        Os::Linux => spec["volumes"] = json!([{"name": "host", "hostPath": {"path": "/"}}]),
    }
    let name = format!("kubetrial-host-logs-{}", crate::random_suffix());
    let labels = json!({"app.kubernetes.io/managed-by": "kubetrial"});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "namespace": NAMESPACE, "labels": labels}, "spec": spec})
}

async fn run_command(context: &RunContext, id: &ArmId, os: Os, command: &str) -> Result<String> {
    let arm = context.arm()?;
    let shell = if os == Os::Windows {
        "RunPowerShellScript"
    } else {
        "RunShellScript"
    };
    let url = arm.url(&format!("{id}/runCommand"), api_version(id.as_str()));
    let answer = arm
        .write(
            Method::POST,
            url,
            Some(&json!({"commandId": shell, "script": [command]})),
        )
        .await?;
    // Azure-AsyncOperation answers with a status that holds the result; Location answers with the result itself.
    let statuses = answer
        .pointer("/properties/output")
        .unwrap_or(&answer)
        .items("/value");
    ensure!(!statuses.is_empty(), "run-command gave no output: {answer}");
    let messages: Vec<&str> = statuses
        .iter()
        .filter_map(|status| status.text("/message"))
        .collect();
    Ok(messages.join("\n"))
}
