//! Services that are odd but legal, and Services that the provider must refuse.

use kubetrial_harness::Exposure::{self, Internal, Public};
use kubetrial_harness::{Error, JsonExt, Result, Service, Spec, Trial, json};

use crate::addresses::users_public_ip;
use crate::public_ips::users_prefix;
use crate::recent::{expect_no_warning, public_ip_of, spec};

const RANGES: &str = "azure-allowed-ip-ranges";

type Annotations = &'static [(&'static str, &'static str)];

/// Each is refused for good, for what its name says.
const BAD: [(&str, Exposure, Annotations); 8] = [
    (
        "idle_timeout",
        Public,
        &[("azure-load-balancer-tcp-idle-timeout", "3")],
    ),
    (
        "probe_interval",
        Public,
        &[("azure-load-balancer-health-probe-interval", "soon")],
    ),
    (
        "probe_port",
        Public,
        &[("port_80_health-probe_port", "nowhere")],
    ),
    (
        "unknown_address",
        Public,
        &[("azure-load-balancer-ipv4", "198.51.100.77")],
    ),
    (
        "private_address",
        Public,
        &[("azure-load-balancer-ipv4", "10.255.0.77")],
    ),
    (
        "additional_address",
        Public,
        &[("azure-additional-public-ips", "here")],
    ),
    (
        "subnet",
        Internal,
        &[("azure-load-balancer-internal-subnet", "nowhere")],
    ),
    (
        "link_addresses",
        Internal,
        &[
            ("azure-pls-create", "true"),
            ("azure-pls-ip-configuration-ip-address-count", "99"),
        ],
    ),
];

pub fn specs() -> Vec<Spec> {
    let mut specs = vec![
        spec("input::spaces", spaces),
        spec("input::overlapping_ranges", overlapping_ranges),
        spec("input::allow_all", allow_all),
        spec("input::letter_case", |t| letter_case(t, str::to_owned)),
        spec("input::address_in_other_case", |t| {
            letter_case(t, str::to_uppercase)
        }),
        spec("input::long_names", long_names),
        spec("input::reserved_tag_value", reserved_tag_value),
        spec("input::mended", mended),
        spec("input::both_kinds_of_range", both_kinds_of_range),
    ];
    specs.extend(BAD.map(|(name, exposure, annotations)| {
        spec(format!("input::bad_{name}"), move |t| {
            bad(t, exposure, annotations)
        })
    }));
    specs
}

async fn spaces(t: Trial) -> Result {
    let plain = Service::new("web", &t.any_backend("web").await?, Public);
    let in_field = json!({"loadBalancerSourceRanges": ["192.0.2.0/25 ", " 203.0.113.0/25"]});
    for service in [
        plain
            .clone()
            .annotation(RANGES, " 192.0.2.0/24, 203.0.113.0/24 "),
        plain
            .clone()
            .annotation("azure-allowed-service-tags", "AzureCloud, Storage"),
        plain.spec(&in_field),
    ] {
        t.apply_service(&service).await?;
        expect_no_warning(&t, &service, "Invalid")?;
    }
    Ok(())
}

async fn overlapping_ranges(t: Trial) -> Result {
    let ranges = "203.0.113.0/24,203.0.113.64/26,203.0.113.0/24,192.0.2.0/25,192.0.2.128/25";
    let service = Service::new("web", &t.any_backend("web").await?, Public);
    t.apply_service(&service.annotation(RANGES, ranges))
        .await
        .map(drop)
}

async fn allow_all(t: Trial) -> Result {
    let plain = Service::new("web", &t.any_backend("web").await?, Public);
    let in_field = json!({"loadBalancerSourceRanges": ["0.0.0.0/0"]});
    t.serve(&plain.clone().spec(&in_field)).await?;
    t.serve(&plain.annotation(RANGES, "0.0.0.0/0,192.0.2.0/24"))
        .await
        .map(drop)
}

/// ARM reads names in any case, and so must the provider.
async fn letter_case(t: Trial, spell: fn(&str) -> String) -> Result {
    let (id, _) = users_public_ip(&t, "Named").await?;
    let service = Service::new("web", &t.any_backend("web").await?, Public)
        .annotation("azure-pip-name", spell(id.name()))
        .annotation(
            "azure-load-balancer-resource-group",
            id.group().to_uppercase(),
        )
        .annotation("azure-load-balancer-health-probe-protocol", "HTTP")
        .annotation("azure-load-balancer-health-probe-request-path", "/healthz");
    t.serve(&service).await.map(drop)
}

/// The provider builds its names from these, and ARM takes 80 characters.
async fn long_names(t: Trial) -> Result {
    let prefix = users_prefix(&t, &"p".repeat(60)).await?;
    let service = Service::new(&"s".repeat(63), &t.any_backend("web").await?, Public);
    t.apply_service(&service.annotation("azure-pip-prefix-id", prefix))
        .await
        .map(drop)
}

/// The provider's maintainers report that ARM reserves the bare word, so spaces around it must stay.
async fn reserved_tag_value(t: Trial) -> Result {
    let service = Service::new("web", &t.any_backend("web").await?, Public)
        .annotation("azure-pip-tags", "word= null");
    t.apply_service(&service).await?;
    let ip = t.resource(&public_ip_of(&t, &service).await?).await?;
    if ip.unwrap_or_default().is("/tags/word", "null") {
        let problem = "the tag's value \" null\" was trimmed to the word that ARM reserves";
        return Err(Error::new(problem).check("wiring"));
    }
    Ok(())
}

/// A refusal must leave nothing that stands in the way once the Service is put right.
async fn mended(t: Trial) -> Result {
    let service = Service::new("web", &t.any_backend("web").await?, Public);
    let timeout =
        |minutes| (service.clone()).annotation("azure-load-balancer-tcp-idle-timeout", minutes);
    t.expect_refused(&timeout(1000)).await?;
    t.serve(&timeout(10)).await.map(drop)
}

async fn both_kinds_of_range(t: Trial) -> Result {
    let service = Service::new("web", &t.any_backend("web").await?, Public)
        .spec(&json!({"loadBalancerSourceRanges": ["192.0.2.0/24"]}))
        .annotation(RANGES, "203.0.113.0/24");
    t.expect_refused(&service).await?;
    t.delete_service(&service).await
}

async fn bad(t: Trial, exposure: Exposure, annotations: Annotations) -> Result {
    let mut service = Service::new("web", &t.any_backend("web").await?, exposure);
    for (name, value) in annotations {
        service = service.annotation(name, value);
    }
    t.expect_refused(&service).await?;
    t.delete_service(&service).await
}
