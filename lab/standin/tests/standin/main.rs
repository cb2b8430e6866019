//! The stand-in at work in a lab: real API servers, and the ARM emulator.

mod bench;
mod inspect;
mod scenarios;

use anyhow::Result;
use kubetrial_lab::Options;

use crate::bench::Bench;

async fn run(faults: &[&str], scenarios: impl AsyncFn(&Bench) -> Result<()>) -> Result<()> {
    let faults = faults
        .iter()
        .map(|name| name.parse())
        .collect::<Result<_, _>>();
    let faults = faults.map_err(|error| anyhow::anyhow!("{error}"))?;
    let bench = Bench::start(Options {
        faults,
        ..Options::default()
    })
    .await?;
    let outcome = scenarios(&bench).await;
    bench.stop().await;
    outcome
}

#[tokio::test(flavor = "multi_thread")]
async fn clusters_come_up_scale_and_go() -> Result<()> {
    run(&[], async |bench| {
        scenarios::pools_scale(bench).await?;
        scenarios::flexible_pools_scale(bench).await?;
        scenarios::machines_scale(bench).await?;
        scenarios::foreign_resources_survive(bench).await
    })
    .await
}

#[tokio::test(flavor = "multi_thread")]
async fn clusters_that_never_come_up_say_why_and_go() -> Result<()> {
    run(&[], async |bench| {
        scenarios::what_it_cannot_do_is_refused_by_name(bench).await?;
        scenarios::a_refusal_of_azure_is_reported(bench).await?;
        scenarios::a_cluster_that_never_signed_in_can_be_deleted(bench).await?;
        scenarios::what_it_lacks_is_named(bench).await?;
        scenarios::deletion_interrupts_provisioning(bench).await
    })
    .await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_pool_comes_up_despite_the_patch_loop() -> Result<()> {
    run(
        &["vmss-patch-loop"],
        scenarios::the_patch_loop_never_settles,
    )
    .await
}

#[tokio::test(flavor = "multi_thread")]
async fn throttling_is_waited_out() -> Result<()> {
    run(
        &["throttling"],
        scenarios::only_harmless_warnings_on_the_way,
    )
    .await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_failed_bootstrap_shows_only_through_the_extension() -> Result<()> {
    run(&["bootstrap-failure"], async |bench| {
        scenarios::only_the_node_is_missing(bench).await?;
        scenarios::retries_keep_the_cause(bench).await
    })
    .await
}
