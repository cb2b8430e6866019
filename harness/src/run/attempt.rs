//! One attempt at one test: the spec, the evidence if it fails, and the cleanup.

use std::sync::Arc;

use futures::FutureExt;
use jiff::Timestamp;
use kubetrial_model::cause::Cause;
use kubetrial_report::{Event, Failure};
use tokio_util::task::AbortOnDropHandle;

use super::plan::Test;
use crate::cluster::Cluster;
use crate::collect::{self, Scene};
use crate::context::RunContext;
use crate::error::ErrorKind;
use crate::settings::Wait;
use crate::trial::Liberties;
use crate::{Error, Result, Trial};

pub enum Outcome {
    Passed,
    Skipped(String),
    /// The checks cannot judge it.
    Blocked(String),
    Interrupted(String),
    Failed(Failure),
}

/// How much time a spec's cleanup gets.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Cleanup {
    Thorough,
    /// For a cluster that is cheaper to replace than to wait for.
    BriefAfterFailure,
}

pub async fn attempt(
    context: &Arc<RunContext>,
    cluster: &Arc<Cluster>,
    test: &Test,
    cleanup: Cleanup,
) -> Outcome {
    let (trial, started) = (
        Trial::new(
            context,
            cluster,
            &test.name,
            &test.spec.name,
            Liberties {
                may_disrupt: test.spec.disrupts(),
                controls_provider: test.spec.controls_provider(),
                is_alone: test.spec.runs_alone(),
                tolerated: test.tolerated.clone(),
            },
        ),
        Timestamp::now(),
    );
    context.bus.emit(Event::AttemptStarted {
        test: test.name.clone(),
        cluster: cluster.name.clone(),
        namespace: trial.namespace().to_owned(),
    });
    let judge = async |result: Result| match result {
        Ok(()) => Outcome::Passed,
        Err(error) if error.kind() == ErrorKind::Skipped => Outcome::Skipped(error.to_string()),
        Err(error) if error.kind() == ErrorKind::Blocked => Outcome::Blocked(error.to_string()),
        Err(error) if error.kind() == ErrorKind::Interrupted => {
            Outcome::Interrupted(error.to_string())
        }
        Err(error) => {
            trial.claim_calls(Timestamp::MAX);
            let folder = cluster.folder.join("failures").join(&format!(
                "{}-{}",
                test.spec.name,
                test.failed_attempts + 1
            ));
            let (workload, group) = (Some(&*cluster.workload), cluster.group.as_ref());
            let scene = Scene {
                cluster: &cluster.name,
                folder,
                workload,
                group,
                namespace: Some(trial.namespace()),
                started,
            };
            Outcome::Failed(collect::failure(context, scene, &error).await)
        }
    };

    let mark = trial.crash_mark();
    let body = async {
        // In a task of its own, a panic fails this test alone.
        let (body, own) = (test.spec.body.clone(), trial.clone());
        let whole = async move {
            own.begin().await?;
            body(own.clone()).await?;
            own.check_what_is_left().await
        };
        tokio::select! {
            joined = AbortOnDropHandle::new(tokio::spawn(whole)) => joined.unwrap_or_else(|cause| Err(panicked(cause))),
            crash = trial.crash_since(mark) => Err(crash),
        }
    };
    let mut outcome = judge(context.stop.unless_stopped(body).await).await;

    let is_brief = cleanup == Cleanup::BriefAfterFailure
        && matches!(outcome, Outcome::Failed(_))
        && !cluster.outlives_its_services;
    let cleanup = tokio::select! {
        cleanup = trial.clean_up() => cleanup,
        () = tokio::time::sleep(context.settings.timeouts.of(Wait::Quiet)), if is_brief => {
            cluster.spoiled_by.get_or_init(|| test.name.clone());
            Ok(())
        }
        // Deleting the whole cluster cannot wait for this, and makes up for it.
        () = context.stop.out_of_time_for_test_cleanup(), if !cluster.outlives_its_services || context.stop.target_is_lost() => {
            Err(Error::of(ErrorKind::Interrupted, context.stop.reason().unwrap_or_default()))
        }
    };
    if cleanup.is_err() {
        cluster.spoiled_by.get_or_init(|| test.name.clone());
    }
    // A call that failed on the way spoils nothing, and beside another failure would only repeat it.
    let cleanup = match (cleanup, &outcome) {
        (Ok(()), Outcome::Passed) => context.stop.unless_stopped(trial.check_conduct()).await,
        (cleanup, _) => cleanup,
    };
    // After an interruption, a crash is left for the cluster to report.
    if !matches!(outcome, Outcome::Interrupted(_)) {
        let crash = trial.crash_since(mark).now_or_never();
        match (
            &mut outcome,
            Error::all(crash.into_iter().chain(cleanup.err())),
        ) {
            (_, Ok(())) => {}
            (Outcome::Failed(failure), Err(error)) => add_causes(failure, &error),
            (_, Err(error)) => outcome = judge(Err(error)).await,
        }
    }
    trial.claim_calls(Timestamp::now());
    let failure = if let Outcome::Failed(failure) = &outcome {
        Some(failure.clone())
    } else {
        None
    };
    context.bus.emit(Event::AttemptEnded {
        test: test.name.clone(),
        failure,
        arm_reads: trial.arm_reads(),
    });
    outcome
}

/// The cleanup often meets again what the spec failed on, which is told once.
fn add_causes(failure: &mut Failure, cleanup: &Error) {
    for cause in cleanup.causes() {
        let is_same = |known: &Cause| {
            known.check == cause.check && known.observation() == cause.observation()
        };
        if !failure.causes.iter().any(is_same) {
            failure.message += &format!("\n\nThe cleanup failed too: {}", cause.message);
            failure.causes.push(cause);
        }
    }
}

fn panicked(cause: tokio::task::JoinError) -> Error {
    let Ok(payload) = cause.try_into_panic() else {
        return Error::new("the spec was cancelled");
    };
    let message = payload
        .downcast_ref::<String>()
        .map(String::as_str)
        .or_else(|| payload.downcast_ref::<&str>().copied());
    Error::new(format!(
        "the spec panicked: {}",
        message.unwrap_or("with no message")
    ))
}
