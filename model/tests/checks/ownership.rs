use kubetrial_model::ArmId;
use kubetrial_model::arm::Resources;
use kubetrial_model::check::baseline::Baseline;
use kubetrial_model::check::health::{self, Unhealthy};
use kubetrial_model::check::ownership::Leftover::{self, *};
use kubetrial_model::check::ownership::{Owner, Surroundings};
use serde_json::json;

use crate::world::{World, in_tree, link, out_of_tree, several};

/// What Service `name` of the `recorded` world has left in the world as it is `now`.
fn left(recorded: fn() -> World, name: &str, now: impl FnOnce(World) -> World) -> Vec<Leftover> {
    let (before, service) = (recorded(), recorded().service(name));
    let mut owner = Owner::new(service.namespace(), name);
    owner.learn(&service);
    let (baseline, now) = (Baseline::of(&before.arm()), now(before));
    let (arm, kube) = (now.arm(), now.kube());
    let around = Surroundings {
        arm: Resources::of(&arm).unwrap(),
        services: kube.services(),
        // The provider named this one as the Service asked, so a baseline could not tell.
        is_foreign: &|id| baseline.holds(id) && id.name() != "link",
    };
    match kube.services().iter().find(|live| live.name() == name) {
        Some(live) => owner.stale(&around, live),
        None => owner.leaks(&around),
    }
}

/// The same, by the last two segments of each id.
fn names(recorded: fn() -> World, name: &str, now: impl FnOnce(World) -> World) -> Vec<String> {
    let tail = |leftover: Leftover| {
        let (Leaked(id) | Stale(id) | Unrecognised(id) | DnsLabelTag(id, _)) = leftover;
        let collection = id.as_str().rsplit('/').nth(1).unwrap();
        recorded().abbreviate(&format!("{collection}/{}", id.name()))
    };
    left(recorded, name, now).into_iter().map(tail).collect()
}

/// Deletes a Service with TCP port 80, and its parts of the load balancer.
fn deleted(world: World, name: &str) -> World {
    (world.remove(&format!("Service/{name}")))
        .remove(&format!("frontendIPConfigurations/{{{name}}}"))
        .remove(&format!("loadBalancingRules/{{{name}}}-TCP-80"))
        .remove(&format!("probes/{{{name}}}-TCP-80"))
}

#[test]
fn the_recorded_services_own_nothing_needless() {
    for recorded in [in_tree, out_of_tree, several] {
        for service in recorded().kube().services() {
            assert_eq!(left(recorded, service.name(), |same| same), []);
        }
    }
}

#[test]
fn all_that_a_service_owns_is_found_when_the_provider_removes_nothing() {
    let all = |recorded, name| names(recorded, name, |it| it.remove(&format!("Service/{name}")));
    assert_eq!(
        all(in_tree, "local"),
        [
            "frontendIPConfigurations/{local}",
            "loadBalancingRules/{local}-TCP-81",
            "probes/{local}-TCP-81",
            "publicIPAddresses/demo-{local}",
            "securityRules/{local}-TCP-81-Internet",
        ]
    );
    assert_eq!(all(out_of_tree, "both").len(), 8);
    assert_eq!(all(out_of_tree, "linked")[3], "privateLinkServices/link");
}

#[test]
fn each_leftover_gets_its_verdict() {
    let (old, new) = (in_tree, out_of_tree);
    let (rule, allow) = ("loadBalancingRules/{web}-TCP-80", "allow_IPv4_802*cd");
    let (ip, own_pool) = ("publicIPAddresses/demo-{tagged}", "{namespace}-local");
    let frontend = link(
        "loadBalancers/demo/frontendIPConfigurations/a-frontend-with-a-name-of-over-32-letters",
    );
    let shared_pool = link("loadBalancers/lb-2/backendAddressPools/demo");
    verdicts! { Leftover:
        Leaked(_), "leak", "left in ARM: networkSecurityGroups/" => left(new, "tagged", |it| deleted(it, "tagged").remove(ip));
        Leaked(_), "leak", "shared-TCP-80-Internet" => left(old, "first", |it| deleted(it, "first").remove("demo-{first}"));
        Leaked(_), "leak", "publicIPAddresses/demo-a" => left(new, "tagged", |it| deleted(it, "tagged").remove(allow));
        Leaked(_), "leak", "publicIPAddresses/named" => left(new, "tagged", |it| deleted(it, "tagged").remove(allow).rename(ip, "named"));
        Leaked(_), "leak", "privateLinkServices/link" => left(new, "linked", |it| deleted(it, "linked"));
        DnsLabelTag(..), "leak", "the tag kubernetes-dns-label-service of publicIPAddresses/mine" => left(old, "web", |it| deleted(it, "web").remove("{web}-TCP-80-Internet"));
        Leaked(_), "leak", "publicIPAddresses/demo-a" => left(new, "tagged", |it| deleted(it, "tagged").remove(allow).patch(ip, json!({"tags": {"k8s-azure-dns-label-service": "{namespace}/tagged"}})));

        Stale(_), "leak", "earlier shape of the Service: loadBalancers/demo/loadBalancingRules/" => left(old, "web", |it| it.copy(rule, "{web}-TCP-81").set("Rules/{web}-TCP-81", json!({"frontendPort": 81})));
        Stale(_), "leak", "loadBalancingRules/" => left(old, "web", |it| it.copy(rule, "{web}-all").set("{web}-all", json!({"protocol": "All", "frontendPort": 0})));
        Stale(_), "leak", "loadBalancingRules/" => left(old, "web", |it| it.copy(rule, "{web}-b").set("{web}-b", json!({"frontendIPConfiguration": link("loadBalancers/demo/frontendIPConfigurations/{udp}")})));
        Stale(_), "leak", "-TCP-8080" => left(new, "tuned", |it| it.annotate("tuned", "port_8080_no_lb_rule", "true"));
        Stale(_), "leak", "/probes/" => left(old, "web", |it| it.copy("probes/{web}-TCP-80", "{web}-TCP-81"));
        Stale(_), "leak", "earlier shape of the Service: networkSecurityGroups/" => left(new, "tagged", |it| it.set(allow, json!({"destinationPortRanges": ["80", "81"]})));
        Stale(_), "leak", "/backendAddressPools/" => left(several, "local", |it| it.set("loadBalancingRules/{local}-TCP-80", json!({"backendAddressPool": shared_pool})));
        Stale(_), "leak", "-local-ipv6" => left(several, "local", |it| it.copy(own_pool, "{namespace}-local-ipv6"));

        Unrecognised(_), "blocked", "loadBalancingRules/web is not named" => left(old, "web", |it| it.rename(rule, "web"));
        Unrecognised(_), "blocked", "32-letters is not named" => left(old, "web", |it| it.rename("frontendIPConfigurations/{web}", "a-frontend-with-a-name-of-over-32-letters").set(rule, json!({"frontendIPConfiguration": frontend})));
    }
}

#[test]
fn what_others_need_or_own_is_no_leftover() {
    let (allow, ip) = ("allow_IPv4_802*cd", "publicIPAddresses/demo-{tagged}");
    let nothing = |name, now: &dyn Fn(World) -> World| assert_eq!(left(out_of_tree, name, now), []);
    nothing("tagged", &|it| {
        deleted(it, "tagged").remove(allow).remove(ip)
    });
    // Another Service shares its address.
    nothing("tagged", &|it| {
        (it.remove("Service/tagged")
            .addresses("direct", &["203.0.113.7"]))
        .remove("loadBalancingRules/{tagged}-TCP-80")
        .remove("probes/{tagged}-TCP-80")
    });
    // An address that it never had lists it.
    nothing("tagged", &|it| {
        (deleted(it, "tagged").remove(allow).rename(ip, "named"))
            .set("named", json!({"ipAddress": "203.0.113.99"}))
    });
    // A rule for its node port, as without floating IP.
    let node_port = out_of_tree().get("Service/tagged")["spec"]["ports"][0]["nodePort"].to_string();
    nothing("tagged", &|it| {
        it.set(allow, json!({"destinationPortRanges": [node_port]}))
    });
    // The pool of a Service whose name begins with this one's.
    let longer = |it: World| it.copy("{namespace}-local", "{namespace}-local-two");
    assert_eq!(left(several, "local", longer), []);
}

#[test]
fn failed_and_abandoned_resources_are_named() {
    use Unhealthy::*;
    let check = |world: World, foreign: bool| {
        health::check(Resources::of(&world.arm()).unwrap(), &|_: &ArmId| foreign)
    };
    let failed = |world: World, path| {
        check(
            world.set(path, json!({"provisioningState": "Failed"})),
            true,
        )
    };
    let emptied = || in_tree().remove("frontendIPConfigurations/{all-ports}");
    let unprobed = || several().remove("loadBalancingRules/{web}-TCP-80");
    verdicts! { Unhealthy:
        Failed(_), "failed-state", "in the state Failed: natGateways/" => failed(in_tree(), "natGateways/demo-node-natgw-1");
        Failed(_), "failed-state", "routeTables/" => failed(in_tree(), "demo-node-routetable");
        Failed(_), "failed-state", "virtualMachines/1" => failed(in_tree(), "demo-mp-0/virtualMachines/1");
        Failed(_), "failed-state", "privateLinkServices/" => failed(out_of_tree(), "privateLinkServices/link");
        Abandoned(_), "leak", "without any frontend: loadBalancers/demo-internal" => check(emptied(), false);
        IdleProbe(_), "leak", "without any rule: loadBalancers/demo/probes/cluster-service" => check(unprobed(), false);
    }
    assert_eq!(check(unprobed(), true), []);
    assert_eq!(check(several(), false), []);
    assert_eq!(check(emptied(), true), []);
    assert_eq!(check(in_tree(), false), []);
}
