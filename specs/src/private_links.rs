//! Private link services.

use kubetrial_harness::Exposure::{Internal, Public};
use kubetrial_harness::{Need, Port, Result, Service, Spec, Trial};

use crate::recent::spec;
use crate::{delete_in_turn, first_address};

const CREATE: &str = "azure-pls-create";

pub fn specs() -> Vec<Spec> {
    vec![
        spec("link::options", options),
        spec("link::public", public),
        spec("link::shared", shared),
        spec("link::other_group", other_group).needs([Need::Alone]),
    ]
}

async fn options(t: Trial) -> Result {
    let subscription = t.resource_id("Microsoft.Network/loadBalancers/any")?;
    let service = Service::new("web", &t.any_backend("web").await?, Internal)
        .annotation(CREATE, true)
        .annotation("azure-pls-name", t.namespace());
    t.serve(&service).await?;
    let service = service
        .annotation("azure-pls-ip-configuration-ip-address-count", 2)
        .annotation("azure-pls-fqdns", "one.example  two.example")
        .annotation("azure-pls-proxy-protocol", true)
        .annotation("azure-pls-visibility", "*")
        .annotation("azure-pls-auto-approval", subscription.subscription());
    t.apply_service(&service).await.map(drop)
}

async fn public(t: Trial) -> Result {
    let service = Service::new("web", &t.any_backend("web").await?, Public)
        .annotation("azure-disable-load-balancer-floating-ip", true);
    t.serve(&service.annotation(CREATE, true)).await.map(drop)
}

/// It belongs to the frontend, so it must stay until the last Service there goes.
async fn shared(t: Trial) -> Result {
    let backend = t.any_backend("web").await?;
    let [first, second] = ["first", "second"]
        .map(|name| Service::new(name, &backend, Internal).annotation(CREATE, true));
    let address = first_address(&t.serve(&first).await?)?;
    let second = second.ports([Port::Tcp(8080)]).address(address);
    t.serve(&second).await?;
    delete_in_turn(&t, &first, &second).await
}

async fn other_group(t: Trial) -> Result {
    let group = t.create_resource_group("links").await?;
    let service = Service::new("web", &t.any_backend("web").await?, Internal)
        .annotation(CREATE, true)
        .annotation("azure-pls-resource-group", group.group());
    t.apply_service(&service).await.map(drop)
}
