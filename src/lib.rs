//! End-to-end tests for Kubernetes on Azure, in a local lab or on a subscription.
//!
//! A test program hands a [`Suite`] to [`main`], and gets the flags, the lab and the reports of
//! `kubetrial run`:
//!
//! ```no_run
//! use kubetrial::{Exposure, Os, Port, Result, Service, Spec, Trial};
//!
//! async fn https_port(t: Trial) -> Result {
//!     let backend = t.backend("web", Os::Linux).await?;
//!     let service = Service::new("web", &backend, Exposure::Public).ports([Port::Tcp(443)]);
//!     t.apply_service(&service).await?;
//!     t.expect_reachable(&service).await
//! }
//!
//! fn main() -> std::process::ExitCode {
//!     kubetrial::main(kubetrial::built_in().specs([Spec::new("mine::https_port", https_port)]))
//! }
//! ```

#[doc(hidden)]
pub mod cli;

use std::process::ExitCode;

pub use kubetrial_harness::{
    ArmCall, ArmFault, ArmId, ArmState, Backend, Error, Exposure, Family, Feature, Frontend,
    InjectedFault, IpConfiguration, JsonExt, Need, Os, Pool, PoolKind, Port, Result, Service, Spec,
    Suite, Topology, Trial, Value, ensure, json,
};

/// The built-in specs and flavors.
pub fn built_in() -> Suite {
    Suite::new()
        .specs(kubetrial_specs::all())
        .flavor(
            "vmss",
            include_str!("../templates/cluster-template-vmss.yaml"),
        )
        .flavor(
            "vmss-dual-stack",
            include_str!("../templates/cluster-template-vmss-dual-stack.yaml"),
        )
        .flavor(
            "vmss-ipv6",
            include_str!("../templates/cluster-template-vmss-ipv6.yaml"),
        )
        .flavor(
            "windows-pool",
            include_str!("../templates/cluster-template-windows-pool.yaml"),
        )
        .flavor(
            "standalone-vms",
            include_str!("../templates/cluster-template-standalone-vms.yaml"),
        )
        .optional_flavor(
            "vmss-flex",
            include_str!("../templates/cluster-template-vmss-flex.yaml"),
        )
        .optional_flavor(
            "clusterclass",
            include_str!("../templates/cluster-template-clusterclass.yaml"),
        )
}

/// Runs `suite` as this process's arguments say. It is the `main` of a test with `harness = false`.
///
/// The status is 0 if all passed, 101 if a test or its cluster failed, and 2 for bad usage or input.
pub fn main(suite: Suite) -> ExitCode {
    cli::test_program(suite)
}
