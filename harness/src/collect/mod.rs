//! Evidence. It is gathered before anything is cleaned up, and one collector that hangs or fails
//! costs only its own file.

mod failure;
mod logs;
mod objects;

use futures::FutureExt;
use futures::future::{BoxFuture, join_all};

pub(crate) use failure::{Scene, failure};
pub(crate) use logs::LogStreams;
pub(crate) use objects::template;

use crate::Result;
use crate::artifacts::Folder;
use crate::cluster::Objects;
use crate::cluster::workload::Workload;
use crate::run::Session;
use crate::settings::{Wait, spelled};

/// As much of a cluster as exists.
pub(crate) struct Subject<'a> {
    pub folder: &'a Folder,
    pub workload: Option<&'a Workload>,
    pub objects: Option<&'a Objects>,
    pub group: Option<&'a str>,
}

/// Collects all about a cluster that is not streamed, and ends the streams.
pub(crate) async fn cluster(session: &Session, subject: Subject<'_>, _failure: bool) {
    let mut collectors: Vec<(&str, BoxFuture<Result>)> = Vec::new();
    if let Some(objects) = subject.objects {
        collectors.push((
            "management-objects",
            objects::of_management(objects).boxed(),
        ));
    }
    if let Some(workload) = subject.workload {
        collectors.push((
            "objects",
            objects::of_workload(workload, subject.folder).boxed(),
        ));
        collectors.push(("logs", workload.logs.finish().map(Ok).boxed()));
    }
    let _ = subject.group;
    join_all(
        collectors
            .into_iter()
            .map(|(name, work)| attempt(session, subject.folder, name, work)),
    )
    .await;
}

/// Runs one collector under the `evidence` timeout. If it fails, `<name>.missing.txt` says why.
pub(crate) async fn attempt<T>(
    session: &Session,
    folder: &Folder,
    name: &str,
    work: impl Future<Output = Result<T>>,
) -> Option<T> {
    let limit = session.settings.timeouts.of(Wait::Evidence);
    let reason = tokio::select! {
        outcome = work => match outcome {
            Ok(value) => return Some(value),
            Err(error) => error.to_string(),
        },
        () = tokio::time::sleep(limit) => format!("timed out after {} (wait `evidence`)", spelled(limit)),
        () = session.stop.out_of_time_for_evidence() => "the run was stopped, and deleting could not wait".into(),
    };
    folder.write(&format!("{name}.missing.txt"), reason + "\n");
    None
}
