use kubetrial_model::check::footprint::{Footprint, Occasion};
use serde_json::json;

use crate::world::{Named, World, in_tree, link, out_of_tree};

const RULE: &str = "loadBalancingRules/{web}-TCP-80";
const PROBE: &str = "probes/{web}-TCP-80";
const IP: &str = "publicIPAddresses/mine";
const LINK: &str = "privateLinkServices/link";

/// What differs between the two, each as its check and its message.
fn differences(first: &World, second: &World, service: &str, occasion: Occasion) -> Vec<String> {
    let of = |world: &World| Footprint::of(&world.arm(), &world.service(service)).unwrap();
    let found = of(first).against(&of(second), occasion);
    Vec::from_iter(found.iter().map(|it| format!("{}: {it}", it.name())))
}

#[test]
fn a_change_in_any_part_of_a_service_shows() {
    let (old, new) = (in_tree, out_of_tree);
    let moved = json!({"subnet": link("virtualNetworks/demo-vnet/subnets/other")});
    #[rustfmt::skip]
    let rows = [
        (old(), "web", old().set(RULE, json!({"idleTimeoutInMinutes": 9})), "rule Tcp 80 properties/idleTimeoutInMinutes from 5 to 9"),
        (old(), "web", old().set(RULE, json!({"neverHeardOf": true})), "neverHeardOf from absent to true"),
        (old(), "web", old().set(PROBE, json!({"port": 1})), "from the node port of 80 to 1"),
        (old(), "local", old().set("probes/{local}-TCP-81", json!({"port": 1})), "from the healthCheckNodePort to 1"),
        (old(), "web", old().patch(IP, json!({"tags": {"team": "red"}})), "public IP tags/team"),
        (old(), "web", old().remove("{web}-TCP-80-Internet"), "Allow Internet to port 80 from present to absent"),
        (new(), "linked", new().set(LINK, json!({"enableProxyProtocol": true})), "private link properties/enableProxyProtocol"),
        (new(), "linked", new().set("frontendIPConfigurations/{linked}", moved), "frontend subnet from node-subnet to other"),
        (new(), "both", new().remove("allow_IPv6_d39*77"), "the IPv6 security rule"),
    ];
    for (before, service, after, words) in rows {
        let found = differences(&before, &after, service, Occasion::Resync);
        let is_named = |only: &String| only.starts_with("rest: a resync") && only.contains(words);
        assert!(
            matches!(&found[..], [only] if is_named(only)),
            "{words}: {found:#?}"
        );
    }
}

#[test]
fn each_occasion_has_its_check_and_its_words() {
    let changed = in_tree().set(RULE, json!({"idleTimeoutInMinutes": 9}));
    for (occasion, check, words) in [
        (Occasion::Restart, "rest", "a restart changed"),
        (
            Occasion::History,
            "history",
            "is 5 after the Service's changes, and 9 when",
        ),
        (
            Occasion::Fault,
            "history",
            "is 5 after the fault, and 9 without",
        ),
    ] {
        let found = differences(&in_tree(), &changed, "web", occasion).concat();
        assert!(found.starts_with(check) && found.contains(words), "{found}");
    }
}

#[test]
fn names_node_ports_and_neighbours_make_no_difference() {
    for other in [
        in_tree().rename("{web}-TCP-80-Internet", "regrouped"),
        in_tree().patch(RULE, json!({"etag": "2"})),
        in_tree().patch(IP, json!({"tags": {"k8s-azure-service": "a/b"}})),
        in_tree().patch(IP, json!({"tags": {"team": null, "TEAM": "blue"}})),
        (in_tree().port("web", json!({"nodePort": 30001}))).set(PROBE, json!({"port": 30001})),
        in_tree().remove("loadBalancingRules/{udp}-UDP-53"),
    ] {
        let found = differences(&in_tree(), &other, "web", Occasion::Resync);
        assert_eq!(found, [""; 0]);
    }
}

#[test]
fn a_tag_may_outlive_its_annotation_but_not_be_missing() {
    let (tagged, bare) = (
        in_tree(),
        in_tree().patch(IP, json!({"tags": {"team": null}})),
    );
    let count = |first, second, occasion| differences(first, second, "web", occasion).len();
    assert_eq!(count(&tagged, &bare, Occasion::History), 0);
    assert_eq!(count(&bare, &tagged, Occasion::History), 1);
    assert_eq!(count(&tagged, &bare, Occasion::Fault), 1);
}
