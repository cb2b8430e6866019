//! The state machine alone, where the test decides when time passes.

use std::{collections::HashSet, sync::Arc, time::Duration};

use proptest::{
    prelude::*,
    test_runner::{RngSeed, TestRunner},
};
use serde_json::{Value, json};

use super::Cloud;
use crate::{
    Config, Fault, Principal,
    json::Json,
    key::Key,
    message::{Body, Reply, Request},
    store::State,
};

#[allow(dead_code)]
#[path = "../../tests/emulator/bodies.rs"]
mod bodies;
use bodies::*;

struct Driver {
    cloud: Cloud,
    token: String,
}

impl Driver {
    fn new() -> Self {
        let no_certificate = Arc::new(rustls::server::ResolvesServerCertUsingSni::new());
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let tls = rustls::ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_cert_resolver(no_certificate);
        let mut config = Config::new(Arc::new(tls));
        config.subscription = "sub".into();
        config.principals = vec![Principal::new("app", "secret")];
        let mut cloud = Cloud::new(&config);
        let mut request = Request::new(http::Method::POST, String::new(), "/adfs/oauth2/token");
        request.body = "grant_type=client_credentials&client_id=app&client_secret=secret".into();
        let token = body(cloud.handle(request)).text("access_token").to_owned();
        let mut driver = Self { cloud, token };
        driver.send("PUT", GROUP, located(json!({})));
        driver.send("PUT", &network("virtualNetworks/net"), virtual_network());
        driver.wait();
        driver
    }

    fn send(&mut self, method: &str, path: &str, body: Value) -> Reply {
        let path = path.split('?').next().unwrap();
        let target = format!("{path}?api-version=1");
        let mut request = Request::new(method.parse().unwrap(), String::new(), &target);
        let bearer = format!("Bearer {}", self.token);
        request
            .headers
            .insert("authorization", bearer.parse().unwrap());
        request.body = body.to_string().into();
        self.cloud.handle(request)
    }

    fn poll(&mut self, accepted: &Reply) -> Value {
        let (_, url) = accepted
            .headers
            .iter()
            .find(|(name, _)| *name == "azure-asyncoperation")
            .unwrap();
        body(self.send("GET", url, Value::Null))
    }

    fn wait(&mut self) {
        self.cloud.advance(self.cloud.now + Duration::from_secs(1));
    }
}

fn body(reply: Reply) -> Value {
    match reply.body {
        Body::Json(body) => body,
        _ => Value::Null,
    }
}

#[test]
fn a_newer_write_cancels_a_running_one() {
    let mut arm = Driver::new();
    let id = network("publicIPAddresses/ip");
    let [first, second] = [(); 2].map(|()| arm.send("PUT", &id, public_ip()));
    let canceled = arm.poll(&first);
    assert_eq!(canceled["status"], "Canceled");
    assert_eq!(
        canceled["error"]["details"][0]["code"],
        "CanceledAndSupersededDueToAnotherOperation"
    );
    assert_eq!(arm.poll(&second)["status"], "InProgress");
    arm.wait();
    assert_eq!(arm.poll(&second)["status"], "Succeeded");
}

#[test]
fn a_subnets_single_prefix_counts_before_a_list_of_one() {
    let mut arm = Driver::new();
    let copied = json!({"addressPrefix": "10.2.0.0/24", "addressPrefixes": ["10.0.0.0/8"]});
    let created = arm.send("PUT", &format!("{SUBNET}2"), json!({"properties": copied}));
    assert!(created.status < 300, "{}", body(created));
}

#[test]
fn children_take_turns_and_their_parent_overtakes_them() {
    let mut arm = Driver::new();
    let subnet = |prefix| json!({"properties": {"addressPrefix": prefix}});
    let first = arm.send("PUT", &format!("{SUBNET}2"), subnet("10.2.0.0/16"));
    let sibling = arm.send("PUT", &format!("{SUBNET}3"), subnet("10.3.0.0/16"));
    assert_eq!(sibling.status, 429);
    assert_eq!(
        body(sibling)["error"]["details"][0]["code"],
        "RetryableErrorDueToAnotherOperation"
    );
    let user = arm.send("PUT", &network("networkInterfaces/nic"), nic(&[]));
    assert_eq!(user.status, 201, "another subnet can be used meanwhile");
    arm.send("PUT", &network("virtualNetworks/net"), virtual_network());
    assert_eq!(arm.poll(&first)["status"], "Canceled");
}

#[test]
fn what_is_still_being_written_cannot_be_referenced() {
    let mut arm = Driver::new();
    let (ip, lb) = (network("publicIPAddresses/ip"), network("loadBalancers/lb"));
    let user = balancer(&[public_frontend("a", &ip)]);
    arm.send("PUT", &ip, public_ip());
    let early = arm.send("PUT", &lb, user.clone());
    assert_eq!(early.status, 429);
    assert_eq!(
        body(early)["error"]["details"][0]["code"],
        "ReferencedResourceNotProvisioned"
    );
    arm.wait();
    assert_eq!(arm.send("PUT", &lb, user).status, 201);
}

#[test]
fn what_is_being_deleted_cannot_be_written_or_referenced() {
    let mut arm = Driver::new();
    let id = network("virtualNetworks/net");
    arm.send("DELETE", &id, Value::Null);
    let busy = body(arm.send("PUT", &id, virtual_network()));
    assert_eq!(
        busy["error"]["details"][0]["code"],
        "RetryableErrorDueToAnotherOperation"
    );
    let late = body(arm.send("PUT", &network("networkInterfaces/nic"), nic(&[])));
    assert_eq!(late["error"]["code"], "ReferencedResourceNotProvisioned");
    arm.send("DELETE", GROUP, Value::Null);
    let closed = body(arm.send("PUT", &network("publicIPAddresses/ip"), public_ip()));
    assert_eq!(closed["error"]["code"], "ResourceGroupBeingDeleted");
}

#[test]
fn a_failed_resource_cannot_be_referenced_until_it_is_put_again() {
    let mut arm = Driver::new();
    let (ip, lb) = (network("publicIPAddresses/ip"), network("loadBalancers/lb"));
    arm.send("PUT", &ip, public_ip());
    arm.wait();
    let store = &mut arm.cloud.store;
    store.update(&Key::new(&ip), |ip| ip.state = State::Failed);
    store.commit();

    let user = balancer(&[public_frontend("a", &ip)]);
    let refused = body(arm.send("PUT", &lb, user.clone()));
    assert_eq!(refused["error"]["code"], "ReferencedResourceNotProvisioned");
    arm.send("PUT", &ip, public_ip());
    arm.wait();
    assert_eq!(arm.send("PUT", &lb, user).status, 201);
}

#[test]
fn throttling_refuses_early_retries_and_then_gives_a_respite() {
    let mut arm = Driver::new();
    arm.cloud.faults.push(Fault::Throttling);
    let statuses = |arm: &mut Driver| [(); 6].map(|()| arm.send("GET", GROUP, Value::Null).status);
    assert_eq!(statuses(&mut arm), [200, 200, 200, 200, 429, 429]);
    arm.wait();
    assert_eq!(statuses(&mut arm), [200; 6]);
    (0..15).for_each(|_| arm.wait());
    assert_eq!(statuses(&mut arm), [200, 200, 200, 200, 429, 429]);
}

/// One of the writes that clusters see, on few enough names that they collide.
fn write(choice: u8, a: u8, b: u8) -> (&'static str, String, Value) {
    let [ip, lb, card] = ["publicIPAddresses", "loadBalancers", "networkInterfaces"]
        .map(|collection| network(&format!("{collection}/n{}", a % 2)));
    let pool = network(&format!(
        "loadBalancers/n{}/backendAddressPools/pool",
        b % 2
    ));
    let pools: &[&str] = if b < 2 { &[&pool] } else { &[] };
    let instance = format!("{SET}/virtualMachines/{a}");
    let delete = |id: &str| ("DELETE", id.to_owned(), Value::Null);
    match choice {
        0 => ("PUT", ip, public_ip()),
        1 => ("PUT", lb, balancer(&[public_frontend("f", &ip)])),
        2 | 3 => ("PUT", lb, balancer(&[private_frontend("f", None)])),
        4 | 5 => ("PUT", card, nic(pools)),
        6 => ("PUT", VM.into(), vm(&card)),
        7 | 8 => ("PUT", SET.into(), scale_set(a.into(), pools)),
        9 => ("PUT", instance, instance_in(pools)),
        10 => (
            "POST",
            format!("{SET}/manualupgrade"),
            json!({"instanceIds": ["*"]}),
        ),
        11 => ("PUT", network("virtualNetworks/net"), virtual_network()),
        12 => delete(&ip),
        13 => delete(&lb),
        14 => delete(&pool),
        15 => delete(&card),
        16 => delete([VM, SET, &instance][usize::from(b)]),
        _ => delete([SUBNET, SET, &network("virtualNetworks/net")][usize::from(b)]),
    }
}

/// Sorts the ids in a document into those that it defines and those that it refers to.
fn collect_ids(value: &Value, defined: &mut HashSet<String>, referenced: &mut HashSet<String>) {
    if value.has("id") {
        let ids = if value.has("type") {
            &mut *defined
        } else {
            &mut *referenced
        };
        ids.insert(value.text("id").to_lowercase());
    }
    let fields = value
        .as_object()
        .into_iter()
        .flat_map(|fields| fields.values());
    for nested in fields.chain(value.items("")) {
        collect_ids(nested, defined, referenced);
    }
}

#[test]
fn no_sequence_of_writes_leaves_a_dangling_reference_or_half_a_write() {
    let config = ProptestConfig {
        cases: 40,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    };
    let steps = prop::collection::vec((0..18u8, 0..3u8, 0..3u8, any::<bool>()), 1..60);
    let checked = TestRunner::new(config).run(&steps, |steps| {
        let mut arm = Driver::new();
        let mut before = arm.cloud.resources("rg");
        for (choice, a, b, waits) in steps {
            let (method, path, body) = write(choice, a, b);
            if arm.send(method, &path, body).status >= 400 {
                prop_assert_eq!(&arm.cloud.resources("rg"), &before);
            }
            if waits {
                arm.wait();
            }
            before = arm.cloud.resources("rg");
            let (mut defined, mut referenced) = (HashSet::new(), HashSet::new());
            before
                .iter()
                .for_each(|found| collect_ids(found, &mut defined, &mut referenced));
            // An instance's disk is no resource of the group.
            referenced.retain(|id| !id.contains("/disks/set_set_"));
            prop_assert_eq!(referenced.difference(&defined).next(), None);
        }
        Ok(())
    });
    checked.unwrap();
}
