//! Security rules.

use kubetrial_harness::Exposure::Public;
use kubetrial_harness::{Family, Need, Result, Service, Spec, Trial, json};

use crate::delete_in_turn;

pub fn specs() -> Vec<Spec> {
    vec![
        Spec::new("lb::source_ranges", source_ranges).needs([Need::Family(Family::V4)]),
        Spec::new("lb::shared_security_rule", shared_security_rule),
    ]
}

async fn source_ranges(t: Trial) -> Result {
    let service = Service::new("web", &t.any_backend("web").await?, Public);
    let only_from = |ranges: &[&str]| {
        service
            .clone()
            .spec(&json!({"loadBalancerSourceRanges": ranges}))
    };
    // Nobody lives in this range, which is reserved for documentation.
    t.apply_service(&only_from(&["203.0.113.248/29"])).await?;
    t.expect_unreachable(&service).await?;
    t.serve(&only_from(&["0.0.0.0/1", "128.0.0.0/1"])).await?;
    t.delete_service(&service).await
}

/// One rule lists both addresses, and deleting one Service must take out only its own.
async fn shared_security_rule(t: Trial) -> Result {
    let backend = t.any_backend("web").await?;
    let [first, second] = ["first", "second"].map(|name| {
        Service::new(name, &backend, Public).annotation("azure-shared-securityrule", true)
    });
    t.serve(&first).await?;
    t.serve(&second).await?;
    delete_in_turn(&t, &first, &second).await
}
