//! kubetrial's built-in specs, written on the harness's public API alone.

mod addresses;
mod bystanders;
mod capz;
mod lifecycle;
mod nodes;
mod pools;
mod ports;
mod probes;
mod routes;
mod security;

use std::net::IpAddr;

use kubetrial_harness::{Error, Result, Service, Spec, Trial};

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
        routes::specs,
        pools::specs,
        capz::specs,
    ]
    .iter()
    .flat_map(|specs| specs())
    .collect()
}

/// Deletes `first`, expects `second` to be wired and to answer as before, and deletes that too.
async fn delete_in_turn(t: &Trial, first: &Service, second: &Service) -> Result {
    t.delete_service(first).await?;
    t.expect_wired(second).await?;
    t.expect_reachable(second).await?;
    t.delete_service(second).await
}

fn first_address(addresses: &[IpAddr]) -> Result<IpAddr> {
    let first = addresses.first().copied();
    first.ok_or_else(|| Error::new("the Service has lost its address"))
}
