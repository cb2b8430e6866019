//! Evidence. It is gathered before anything is cleaned up, and one collector that hangs or fails
//! costs only its own file.

mod azure;
mod boots;
mod calls;
mod failure;
mod hosts;
mod objects;

use std::sync::OnceLock;

use futures::future::{OptionFuture, join_all};
use tokio::sync::Semaphore;

pub(crate) use boots::Boots;
pub(crate) use failure::{Scene, failure};
pub(crate) use objects::template;

use crate::Result;
use crate::artifacts::Folder;
use crate::cluster::Objects;
use crate::cluster::workload::Workload;
use crate::context::RunContext;
use crate::settings::{Wait, spelled};

/// As much of a cluster as exists.
pub(crate) struct ClusterParts<'a> {
    pub folder: &'a Folder,
    pub workload: Option<&'a Workload>,
    pub objects: Option<&'a Objects>,
    pub group: Option<&'a str>,
}

/// How many machines of a cluster are asked at once.
const MACHINES_AT_ONCE: usize = 8;

/// Collects all about a cluster that is not streamed, and ends the streams.
pub(crate) async fn cluster(context: &RunContext, parts: ClusterParts<'_>, failure: bool) {
    let folder = parts.folder;
    let of_management = parts.objects.map(|objects| {
        attempt(
            context,
            folder,
            "management-objects",
            objects::of_management(objects),
        )
    });
    let of_workload = parts.workload.map(|workload| {
        attempt(
            context,
            folder,
            "objects",
            objects::of_workload(workload, folder),
        )
    });
    let (groups, activity) = (azure::groups(&parts), folder.join("azure-activity-logs"));
    let calls = calls::of_cluster(context, &groups, parts.workload, folder);
    let groups = groups.iter().filter(|_| context.arm.is_some());
    let activity = groups.map(|group| {
        attempt(
            context,
            &activity,
            group,
            azure::activity_log(context, group, &activity),
        )
    });
    tokio::join!(
        OptionFuture::from(of_management),
        OptionFuture::from(of_workload),
        join_all(activity),
        attempt(context, folder, "arm-calls", calls),
        logs_and_machines(context, &parts, failure),
    );
}

async fn logs_and_machines(context: &RunContext, parts: &ClusterParts<'_>, failure: bool) {
    let mut machines = azure::joined(parts.workload);
    let owned = context.arm.as_ref().zip(parts.group).zip(parts.objects);
    let owned = owned.map(|((arm, group), objects)| {
        attempt(
            context,
            parts.folder,
            "machines",
            azure::add_owned(arm, group, &objects.name, &mut machines),
        )
    });
    // The streams end first, or they would follow the host pods too.
    let logs = parts.workload.map(|workload| {
        attempt(context, parts.folder, "logs", async {
            workload.logs.finish().await;
            Ok(())
        })
    });
    tokio::join!(OptionFuture::from(owned), OptionFuture::from(logs));
    let (all, most) = (machines.len(), context.settings.options.evidence_machines);
    if all > most {
        let note = format!(
            "evidence was collected from {most} of {all} machines; KUBETRIAL_EVIDENCE_MACHINES sets how many"
        );
        parts
            .folder
            .write("machines.omitted.txt", format!("{note}\n"));
        context.bus.notice(note);
    }
    let turns = [(); 2].map(|()| Semaphore::new(MACHINES_AT_ONCE));
    let (storage, with_logs) = (OnceLock::new(), !context.settings.skip_log_collection);
    let machines = azure::most_telling(machines, most);
    let collectors = machines.iter().map(async |machine| {
        let folder = machine.folder(parts.folder);
        let from_azure = context
            .arm
            .as_ref()
            .zip(machine.id.as_ref())
            .map(async |(arm, id)| {
                let _turn = turns[0].acquire().await;
                let boot = with_logs.then(|| {
                    attempt(context, &folder, "boot", async {
                        folder.write("boot.log", azure::boot_log(context, id, &storage).await?);
                        Ok(())
                    })
                });
                let view = attempt(
                    context,
                    &folder,
                    "instance-view",
                    azure::instance_view(arm, id, &folder),
                );
                tokio::join!(view, OptionFuture::from(boot));
            });
        let from_host = (failure && with_logs).then_some(async {
            let _turn = turns[1].acquire().await;
            hosts::collect(context, parts.workload, machine, &folder).await;
        });
        tokio::join!(
            OptionFuture::from(from_azure),
            OptionFuture::from(from_host)
        );
    });
    join_all(collectors).await;
}

/// Runs one collector under the `evidence` timeout. If it fails, `<name>.missing.txt` says why.
pub(crate) async fn attempt<T>(
    context: &RunContext,
    folder: &Folder,
    name: &str,
    work: impl Future<Output = Result<T>>,
) -> Option<T> {
    let limit = context.settings.timeouts.of(Wait::Evidence);
    let reason = tokio::select! {
        outcome = work => match outcome {
            Ok(value) => return Some(value),
            Err(error) => error.to_string(),
        },
        () = tokio::time::sleep(limit) => format!("timed out after {} (wait `evidence`)", spelled(limit)),
        () = context.stop.out_of_time_for_evidence() => "the run was stopped, and deleting could not wait".into(),
    };
    folder.write(&format!("{name}.missing.txt"), reason + "\n");
    None
}
