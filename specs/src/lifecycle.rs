//! Services are created, reached and deleted, alone and beside each other.

use kubetrial_harness::Exposure::{self, Internal, Public};
use kubetrial_harness::{Family, Feature, Need, Os, Result, Service, Spec, Trial, ensure};

use crate::delete_in_turn;

pub fn specs() -> Vec<Spec> {
    let mut specs = Vec::new();
    for (os, os_suffix) in [(Os::Linux, ""), (Os::Windows, "_windows")] {
        for (exposure, name) in [(Public, "external"), (Internal, "internal")] {
            let spec = |suffix: &str, family| {
                Spec::new(format!("lb::{name}{os_suffix}{suffix}"), move |t| {
                    create_and_delete(t, exposure, os, family)
                })
                .needs([Need::Os(os)])
                .basic()
            };
            specs.extend([
                spec("", None),
                spec("_ipv6", Some(Family::V6)).needs([Need::DualStack]),
            ]);
        }
    }
    let both_families = [Need::DualStack, Need::Feature(Feature::DualStackServices)];
    specs.extend([
        Spec::new("lb::second_service", second_service),
        Spec::new("lb::delete_public_first", |t| {
            delete_in_order(t, Public, Internal)
        })
        .needs([Need::Alone]),
        Spec::new("lb::delete_internal_first", |t| {
            delete_in_order(t, Internal, Public)
        })
        .needs([Need::Alone]),
        Spec::new("lb::both_families", |t| with_both_families(t, Public)).needs(both_families),
        Spec::new("lb::both_families_internal", |t| {
            with_both_families(t, Internal)
        })
        .needs(both_families),
        // Alone, or a neighbour's sync could clean up what this one leaves.
        Spec::new("lb::to_public_and_back", to_public_and_back)
            .needs([Need::Family(Family::V4), Need::Alone]),
        Spec::new("lb::many_services", many_services),
    ]);
    specs
}

async fn create_and_delete(t: Trial, exposure: Exposure, os: Os, family: Option<Family>) -> Result {
    let backend = t.backend("web", os).await?;
    let service = Service::new("web", &backend, exposure).families([family.unwrap_or(t.family())]);
    t.apply_service(&service).await?;
    t.expect_reachable(&service).await?;
    t.delete_service(&service).await
}

/// The second Service meets a load balancer whose pool is already filled.
async fn second_service(t: Trial) -> Result {
    let first = Service::new("first", &t.any_backend("first").await?, Public);
    let second = Service::new("second", &t.any_backend("second").await?, Public);
    t.serve(&first).await?;
    t.serve(&second).await?;
    t.expect_reachable(&first).await?;
    delete_in_turn(&t, &first, &second).await
}

/// With the cluster to itself, each Service is the last on its load balancer and takes it along.
async fn delete_in_order(t: Trial, first: Exposure, second: Exposure) -> Result {
    let backend = t.any_backend("web").await?;
    let (first, second) = (
        Service::new("first", &backend, first),
        Service::new("second", &backend, second),
    );
    t.serve(&first).await?;
    t.serve(&second).await?;
    t.delete_service(&first).await?;
    t.expect_reachable(&second).await?;
    t.delete_service(&second).await
}

async fn with_both_families(t: Trial, exposure: Exposure) -> Result {
    let service =
        Service::new("web", &t.any_backend("web").await?, exposure).families(t.topology().families);
    let addresses = t.serve(&service).await?;
    ensure!(
        addresses.len() == 2,
        "the Service should have one address of each family, and has {addresses:?}"
    );
    t.delete_service(&service).await
}

async fn to_public_and_back(t: Trial) -> Result {
    let service = Service::new("web", &t.any_backend("web").await?, Internal);
    t.serve(&service).await?;
    t.serve(&service.clone().exposure(Public)).await?;
    t.serve(&service).await?;
    t.delete_service(&service).await
}

async fn many_services(t: Trial) -> Result {
    let backend = t.any_backend("web").await?;
    let services: Vec<Service> = (1..=5)
        .map(|number| Service::new(&format!("web-{number}"), &backend, Public))
        .collect();
    for service in &services {
        t.submit_service(service).await?;
    }
    let mut addresses = Vec::new();
    for service in &services {
        addresses.extend(t.expect_wired(service).await?);
        t.expect_reachable(service).await?;
    }
    addresses.sort();
    ensure!(
        addresses.windows(2).all(|pair| pair[0] != pair[1]),
        "two Services got the same address: {addresses:?}"
    );
    // Cleanup deletes them all at once, and checks that nothing is left.
    Ok(())
}
