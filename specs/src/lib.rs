//! kubetrial's built-in specs, written on the harness's public API alone.

mod addresses;
mod bystanders;
mod lifecycle;
mod nodes;
mod pools;
mod ports;
mod probes;
mod security;

use kubetrial_harness::{Backend, Os, Result, Service, Spec, Trial};

/// Every built-in spec.
pub fn all() -> Vec<Spec> {
    [
        lifecycle::specs,
        ports::specs,
        addresses::specs,
        security::specs,
        probes::specs,
        bystanders::specs,
        nodes::specs,
        pools::specs,
    ]
    .iter()
    .flat_map(|specs| specs())
    .collect()
}

/// A backend for the specs that do not care where it runs: on Linux, unless all workers run Windows.
async fn any_backend(t: &Trial, name: &str) -> Result<Backend> {
    t.backend(
        name,
        t.topology()
            .workers()
            .map(|pool| pool.os)
            .min()
            .unwrap_or(Os::Linux),
    )
    .await
}

/// Creates or changes a Service, and expects it to be wired in ARM and to answer.
async fn serve(t: &Trial, service: &Service) -> Result<Vec<std::net::IpAddr>> {
    let addresses = t.apply_service(service).await?;
    t.expect_reachable(service).await?;
    Ok(addresses)
}
