//! Several Standard load balancers.

mod local;
mod placement;

use kubetrial_harness::{Error, JsonExt, Result, Service, Spec, Trial, Value, json};

pub use self::local::write_slice;
use crate::recent::{front_of, workers};

/// The second load balancer. The first must bear the cluster's name.
const SECOND: &str = "second";

pub fn specs() -> Vec<Spec> {
    [placement::specs(), local::specs()].concat()
}

/// Gives the provider two load balancers, with one worker for the second and the others for the
/// first. `adjust` may change their two entries. Returns the first one's name.
async fn configure(t: &Trial, adjust: impl Fn(&mut Value, &mut Value)) -> Result<String> {
    let (main, workers) = (t.topology().name, workers(t).await?);
    let [_, .., last] = &workers[..] else {
        return Err(Error::skip("needs a second worker"));
    };
    let entry = |name: &str, operator| {
        let hosts =
            json!({"key": "kubernetes.io/hostname", "operator": operator, "values": [last.name()]});
        // Each must name a pool of its own, which need not exist.
        json!({"name": name, "primaryVMSet": format!("of-{name}"), "nodeSelector": {"matchExpressions": [hosts]}})
    };
    let (mut first, mut second) = (entry(&main, "NotIn"), entry(SECOND, "In"));
    adjust(&mut first, &mut second);
    t.set_provider_settings(&json!({
        "loadBalancerBackendPoolConfigurationType": "nodeIP",
        "loadBalancerBackendPoolUpdateIntervalInSeconds": 1,
        "multipleStandardLoadBalancerConfigurations": [first, second],
    }))
    .await?;
    Ok(main)
}

/// Expects the Service on the load balancer `name`, for a reason that the provider documents.
async fn expect_on(t: &Trial, service: &Service, name: &str, why: &str) -> Result {
    let (balancer, _) = front_of(t, service).await?;
    if balancer.name().eq_ignore_ascii_case(name) {
        return Ok(());
    }
    let problem = format!(
        "the Service is on load balancer {}, not on {name}, {why}",
        balancer.name()
    );
    Err(Error::new(problem).check("placement"))
}

fn on(service: Service, balancer: &str) -> Service {
    service.annotation("azure-load-balancer-configurations", balancer)
}
