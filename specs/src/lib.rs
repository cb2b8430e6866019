//! kubetrial's built-in specs, written on the harness's public API alone.

mod addresses;
mod bystanders;
mod capz;
mod faults;
mod inheritance;
mod inputs;
mod lifecycle;
mod machines;
mod nodes;
mod options;
mod pools;
mod ports;
mod private_links;
mod probes;
mod public_ips;
mod recent;
mod routes;
mod security;
mod settings;
mod several;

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
        faults::specs,
        options::specs,
        inputs::specs,
        public_ips::specs,
        private_links::specs,
        settings::specs,
        several::specs,
        machines::specs,
        inheritance::specs,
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
