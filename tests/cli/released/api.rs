//! Uses every documented item of release e6d821c, with the types that it had there.
//!
//! This file is frozen: if it stops compiling, so do users' programs.

#![allow(deprecated, reason = "a deprecated item still works")]

use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::net::IpAddr;
use std::process::ExitCode;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use kubetrial::{
    ArmId, ArmState, Backend, Error, Exposure, Family, Feature, Frontend, IpConfiguration, JsonExt,
    Need, Os, Pool, PoolKind, Port, Result, Service, Spec, Suite, Topology, Trial, Value, ensure,
    json,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

macro_rules! implement {
    ([$($bounds:tt)+] $($type:ty),+) => {{
        const fn check<T: $($bounds)+ + Send + Sync + Unpin + 'static>() {}
        $(check::<$type>();)+
    }};
}

const _: () = {
    implement!([Clone] Spec, Trial);
    implement!([Clone + Default] Suite);
    implement!([Clone + Debug] Backend, Service, IpConfiguration, Frontend<'static>);
    implement!([Clone + Debug + Default] ArmState);
    implement!([Clone + Debug + Display + From<std::io::Error> + From<std::fmt::Error>] Error);
    implement!([Clone + Debug + Display + Ord + Hash + FromStr<Err: std::error::Error>] ArmId);
    implement!([Clone + Debug + Eq] Pool);
    implement!([Clone + Debug + Eq + Default] Topology);
    implement!([Copy + Debug + Eq] Exposure, Need, PoolKind, Port);
    implement!([Copy + Debug + Eq + Serialize + DeserializeOwned] Feature);
    implement!([Copy + Debug + Display + Ord + Hash + Serialize + DeserializeOwned] Family, Os);
    implement!([Default] Os);
    implement!([JsonExt] serde_json::Value);
};

const _: fn(Suite) -> ExitCode = kubetrial::main;

const FEATURES: [Feature; 6] = [
    Feature::DualStackServices,
    Feature::MixedProtocols,
    Feature::ProbeTuning,
    Feature::AddressAnnotations,
    Feature::NoFloatingIp,
    Feature::DnsLabelChange,
];

/// Nothing runs its specs, which are here to be compiled.
pub fn suite() -> Suite {
    let needs = [
        Need::Os(Os::Windows),
        Need::Family(Family::V6),
        Need::DualStack,
        Need::ScaleSet,
        Need::StandaloneVms,
        Need::Alone,
        Need::Disruption,
    ];
    let specs: [Spec; 5] = [
        Spec::new("released::services", services).basic(),
        Spec::new(String::from("released::objects"), objects),
        Spec::new("released::resources", resources).needs(FEATURES.map(Need::Feature)),
        Spec::new("released::pools", pools).needs(needs),
        Spec::new("released::waits", |t: Trial| async move { waits(&t).await }),
    ];
    let _: Suite = Suite::new().flavor("name", String::from("template"));
    kubetrial::built_in().specs(specs)
}

async fn services(t: Trial) -> Result {
    let backend: Backend = t.backend("web", Os::Linux).await?;
    let family: Family = t.family();
    let service: Service = Service::new("web", &backend, Exposure::Public)
        .exposure(Exposure::Internal)
        .families([family, Family::V4])
        .ports([Port::Tcp(80u16), Port::Udp(53u16)])
        .annotation("number", 4)
        .annotation("text", "four")
        .without_annotation("number")
        .local()
        .address(IpAddr::from([127, 0, 0, 1]))
        .spec(&json!({}));
    let _: Vec<IpAddr> = t.apply_service(&service).await?;
    let () = t.submit_service(&service).await?;
    let _: Vec<IpAddr> = t.expect_wired(&service).await?;
    let () = t.resync(&service).await?;
    let () = t.expect_reachable(&service).await?;
    let () = t.expect_unreachable(&service).await?;
    let () = t.expect_pools_match(&service).await?;
    t.delete_service(&service).await
}

async fn objects(t: Trial) -> Result<(), Error> {
    let name: &str = t.namespace();
    let _: Option<Value> = t.get("v1", "Pod", name).await?;
    let _: Vec<Value> = t.list("v1", "Pod").await?;
    let object: Value = t.apply(&json!({})).await?;
    let _: Value = t.patch("v1", "Pod", name, &object).await?;
    let _: (Option<&str>, Option<i64>) = (object.text("/a"), object.number("/a"));
    let _: (bool, bool) = (object.flag("/a"), object.is("/a", "b"));
    let _: (&[Value], Vec<&str>) = (object.items("/a"), object.texts("/a"));
    let _: (&str, Option<ArmId>) = (object.name(), object.arm_id("/a"));
    t.delete("v1", "Pod", name).await
}

async fn resources(t: Trial) -> Result {
    let id: ArmId = t.resource_id("Microsoft.Network/publicIPAddresses/mine")?;
    let _: ArmId = id.as_str().parse()?;
    let _: [Option<ArmId>; 2] = [ArmId::from_provider_id("azure://"), id.parent()];
    let _: [&str; 4] = [id.subscription(), id.group(), id.name(), id.short()];
    let _: (String, bool) = (id.kind(), id.is_within(&id));
    let _: Option<Value> = t.resource(&id).await?;
    let _: Value = t.create_resource(&id, &json!({})).await?;
    let edit = |resource: &mut Value| resource["tags"] = json!({});
    let resource: Value = t.change_resource(&id, edit).await?;
    let state: Arc<ArmState> = t.arm().await?;
    arm_state(&state, &id, &resource);
    t.delete_resource(&id).await
}

fn arm_state(state: &ArmState, id: &ArmId, resource: &Value) {
    let _: Option<(&ArmId, &Value)> = state.resources().next();
    // What these return outlives their arguments.
    let mut of_kind = state.of_kind(&id.kind());
    let _: Option<&Value> = of_kind.next();
    let _: [Option<&Value>; 3] = [
        state.get(id),
        state.follow(resource, "/id"),
        state.machines().next(),
    ];
    let _: &[IpConfiguration] = state.ip_configurations();
    let members: Vec<&IpConfiguration> = state.pool_members(id);
    for member in members.into_iter().cloned() {
        let _: [ArmId; 2] = [member.id, member.nic];
        let _: [Option<ArmId>; 2] = [member.machine, member.subnet];
        let _: (Option<IpAddr>, Family) = (member.address, member.family);
        let _: Vec<ArmId> = member.pools;
    }
    let _: Option<Frontend<'_>> = state.frontend_at(IpAddr::from([127, 0, 0, 1]));
    let _: usize = state.frontends().flat_map(frontend).count();
}

fn frontend(frontend: Frontend<'_>) -> impl Iterator<Item = &Value> {
    let _: [&Value; 2] = [frontend.balancer, frontend.configuration];
    let _: (Option<&Value>, Option<IpAddr>) = (frontend.public_ip, frontend.address);
    let _: bool = frontend.is_public();
    frontend.rules()
}

async fn pools(t: Trial) -> Result {
    let topology: Topology = t.topology();
    let _: (Option<&Pool>, u32) = (topology.workers().next(), topology.machines());
    let _: [String; 2] = [topology.name, topology.resource_group];
    let _: (Option<String>, bool) = (topology.location, topology.managed);
    let _: Vec<Family> = topology.families;
    let pools: Vec<Pool> = topology.pools;
    for pool in pools {
        let _: (Os, Option<String>) = (pool.os, pool.size);
        let (name, replicas): (String, u32) = (pool.name, pool.replicas);
        match pool.kind {
            PoolKind::ControlPlane | PoolKind::StandaloneVms => t.scale(&name, replicas).await?,
            PoolKind::ScaleSet | PoolKind::FlexibleScaleSet => t.autoscale(&name, replicas).await?,
            _ => {}
        }
    }
    t.expect_nodes_match().await
}

async fn waits(t: &Trial) -> Result {
    t.step(1);
    if !t.provider_has(Feature::ProbeTuning) {
        return Err(Error::skip(1));
    }
    let mut looks = 0u8;
    let look = || {
        looks += 1;
        async move { Ok(looks) }
    };
    let seen: u8 = t.eventually("a look", look).await?;
    ensure!(seen == 1, "it took {seen} looks, not {}", 1);
    let failing = || async { Err(Error::new(1).check("mine")) };
    t.throughout("nothing", Some(Duration::ZERO), failing).await
}

/// The release let a program match these without a catch-all arm.
pub fn words(exposure: Exposure, address: IpAddr, os: Os) -> [&'static str; 3] {
    let family = Family::of(address);
    [
        match exposure {
            Exposure::Public => "public",
            Exposure::Internal => "internal",
        },
        match family {
            Family::V4 | Family::V6 => family.as_str(),
        },
        match os {
            Os::Linux | Os::Windows => os.as_str(),
        },
    ]
}
