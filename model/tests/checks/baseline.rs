use kubetrial_model::ArmState;
use kubetrial_model::arm::Resources;
use kubetrial_model::check::baseline::Change::{self, *};
use kubetrial_model::check::baseline::{Baseline, lost_capacity};
use serde_json::{Value, json};

use crate::world::{World, in_tree, link, out_of_tree, several};

const MINE: &str = "publicIPAddresses/mine";
const SCALE_SET: &str = "virtualMachineScaleSets/demo-mp-0";

fn changes(before: World, change: impl FnOnce(World) -> World) -> Vec<Change> {
    let baseline = Baseline::of(&before.arm());
    let now = change(before);
    baseline.changes(&now.arm(), &now.config)
}

fn tagged(world: World, path: &str, tags: Value) -> World {
    world.patch(path, json!({"tags": tags}))
}

fn lost(world: World, wanted: u32) -> Vec<Change> {
    Vec::from_iter(lost_capacity(Resources::of(&world.arm()).unwrap(), wanted))
}

#[test]
fn each_change_gets_its_verdict() {
    let (old, new) = (in_tree, out_of_tree);
    verdicts! { Change:
        Deleted(_), "foreign-change", "the public IP publicIPAddresses/mine was deleted" => changes(old(), |it| it.remove(MINE));
        Deleted(_), "foreign-change", "changed: networkSecurityGroups/demo-controlplane-nsg/securityRules/allow_ssh was" => changes(old(), |it| it.remove("allow_ssh"));
        Deleted(_), "foreign-change", "publicIPPrefixes/prefix was" => changes(new(), |it| it.remove("publicIPPrefixes/prefix"));
        Deleted(_), "foreign-change", "natGateways/" => changes(old(), |it| it.remove("natGateways/demo-node-natgw-1"));
        Deleted(_), "foreign-change", "routeTables/" => changes(old(), |it| it.remove("demo-node-routetable"));
        Deleted(_), "foreign-change", "demo-frontEnd was" => changes(new(), |it| it.remove("demo-frontEnd"));
        Altered { .. }, "foreign-change", r#"access of networkSecurityGroups/demo-controlplane-nsg/securityRules/allow_ssh went from "allow" to "deny""# => changes(old(), |it| it.set("allow_ssh", json!({"access": "Deny"})));
        Altered { .. }, "foreign-change", "destinationPortRanges/0 of" => changes(old(), |it| it.set("allow_ssh", json!({"destinationPortRanges": ["23"]})));
        Altered { .. }, "foreign-change", "addressPrefixes/1 of" => changes(new(), |it| it.set("subnets/node-subnet", json!({"addressPrefixes": ["10.1.0.0/16"]})));
        Altered { .. }, "foreign-change", "sku/name of" => changes(old(), |it| it.patch(MINE, json!({"sku": {"name": "Basic"}})));
        Altered { .. }, "foreign-change", "frontendIPConfigurations/0/id of" => changes(new(), |it| it.set("demo/outboundRules/OutboundNATAllProtocols", json!({"frontendIPConfigurations": []})));
        Altered { .. }, "foreign-change", "overprovision of" => changes(old(), |it| it.set(SCALE_SET, json!({"overprovision": true})));
        Altered { .. }, "foreign-change", "dnsSettings/domainNameLabel of" => changes(old(), |it| it.set(MINE, json!({"dnsSettings": {"domainNameLabel": "other"}})));
        Altered { .. }, "foreign-change", r#"tag team of publicIPAddresses/mine went from "blue" to nothing"# => changes(old(), |it| tagged(it, MINE, json!({"team": null})));
        Altered { .. }, "foreign-change", "tag team of" => changes(old(), |it| tagged(it, MINE, json!({"team": null})).settings(json!({"systemTags": "cost, TE"})));
        Altered { .. }, "foreign-change", "tag team of" => changes(old(), |it| tagged(it, MINE, json!({"team": "red"})).settings(Value::Null));
        Altered { .. }, "foreign-change", "tag service of publicIPAddresses/mine went from nothing" => changes(old(), |it| tagged(it, MINE, json!({"service": "a/b"})).settings(json!({"tags": "a=b"})));
        Shrunk { .. }, "foreign-change", "capacity of the scale sets went from 3 to 2" => lost(old(), 3);
    }
    assert_eq!(lost(old(), 2), []);
    assert_eq!(lost(old(), 1), []);
}

#[test]
fn what_comes_and_goes_with_services_and_machines_is_no_change() {
    let unchanged = |before: World, change: &dyn Fn(World) -> World| {
        assert_eq!(changes(before, change), []);
    };
    let (old, new) = (in_tree, out_of_tree);
    unchanged(old(), &|it| {
        it.remove("loadBalancers/demo").remove("demo-{local}")
    });
    unchanged(old(), &|it| {
        it.remove("shared-TCP-80-Internet")
            .remove("{web}-TCP-80-Internet")
    });
    unchanged(new(), &|it| {
        it.remove("deny-all_IPv4")
            .remove("frontendIPConfigurations/{both}")
    });
    unchanged(several(), &|it| it.remove("loadBalancers/demo-internal"));
    unchanged(old(), &|it| it.remove("demo-mp-0/virtualMachines/1"));
    unchanged(old(), &|it| {
        it.patch(SCALE_SET, json!({"sku": {"capacity": 5}}))
    });
    unchanged(old(), &|it| {
        it.patch(MINE, json!({"etag": "2", "type": "x"}))
    });
    unchanged(old(), &|it| {
        it.set(
            MINE,
            json!({"ipConfiguration": null, "provisioningState": "Updating"}),
        )
    });
    unchanged(old(), &|it| {
        it.set("subnets/node-subnet", json!({"ipConfigurations": []}))
    });
    unchanged(old(), &|it| {
        it.set("allow_ssh", json!({"access": "ALLOW", "note": ""}))
    });
    unchanged(old(), &|it| {
        tagged(it, MINE, json!({"kubernetes-dns-label-service": null}))
    });
    unchanged(old(), &|it| {
        tagged(it, SCALE_SET, json!({"capz-custom-data-hash": "2"}))
    });
    unchanged(old(), &|it| {
        it.set(
            "publicIPAddresses/pip-demo-node-natgw-1",
            json!({"dnsSettings": {"domainNameLabel": "new"}}),
        )
    });
    let retagged = |it| tagged(it, MINE, json!({"Team": "red", "team": null, "cost": "1"}));
    unchanged(old(), &|it| {
        retagged(it).settings(json!({"tags": "team=red", "tagsMap": {"Cost": "1"}}))
    });
    unchanged(old(), &|it| {
        tagged(it, MINE, json!({"cost": "1"})).settings(Value::Null)
    });
}

#[test]
fn the_parts_of_a_vm_may_go_only_with_it() {
    let vm = in_tree().get("Node/demo-control-plane")["metadata"]["name"].take();
    let vm = vm.as_str().unwrap();
    let before = || in_tree().copy(MINE, &format!("pip-{vm}"));
    let without_parts =
        |it: World| (it.remove(&format!("inboundNatRules/{vm}"))).remove(&format!("pip-{vm}"));
    assert_eq!(changes(before(), without_parts).len(), 2);
    let without_vm = |it| without_parts(it).remove(&format!("virtualMachines/{vm}"));
    assert_eq!(changes(before(), without_vm), []);
    let and_more = |it| without_vm(it).remove("allow_ssh").remove(MINE);
    assert_eq!(changes(before(), and_more).len(), 2);
}

#[test]
fn it_holds_what_no_service_made() {
    let world = in_tree();
    let baseline = Baseline::of(&world.arm());
    assert!(baseline.holds(&world.id(MINE)));
    assert!(baseline.holds(&world.id("allow_ssh")));
    assert!(!baseline.holds(&world.id("{web}-TCP-80-Internet")));
}

#[test]
fn a_null_field_counts_as_absent() {
    let world = in_tree();
    let (mut baseline, mut with_null) = (Baseline::of(&world.arm()), world.get(MINE));
    with_null["properties"]["note"] = Value::Null;
    baseline.learn(&with_null);
    assert_eq!(baseline.changes(&world.arm(), &world.config), []);
}

#[test]
fn a_spec_s_own_change_is_accepted() {
    let (before, mut baseline) = (in_tree(), Baseline::of(&in_tree().arm()));
    let group = before.id("demo-controlplane-nsg");
    assert!(!baseline.accept(&group, &before.arm()));
    let now =
        (before.remove("allow_apiserver").remove(MINE)).set("allow_ssh", json!({"access": "Deny"}));
    assert!(baseline.accept(&group, &now.arm()));
    let left = baseline.changes(&now.arm(), &now.config);
    assert_eq!(left, [Deleted(in_tree().id(MINE))]);
}

#[test]
fn what_a_snapshot_does_not_show_must_be_read_by_itself() {
    let mut baseline = Baseline::of(&in_tree().arm());
    let (zone, record) = (link("privateDnsZones/z"), link("privateDnsZones/z/A/r"));
    baseline.learn(&record);
    let absent = |arm: &ArmState| {
        Vec::from_iter(
            baseline
                .absent_from(arm)
                .iter()
                .map(|id| id.short().to_owned()),
        )
    };
    let now = in_tree().remove(MINE).remove("allow_ssh").arm();
    assert_eq!(absent(&now), ["privateDnsZones/z/A/r", MINE]);
    let listed = now.resources().map(|(_, resource)| resource.clone());
    let with_zone = ArmState::new(listed.chain([zone]).collect());
    assert_eq!(absent(&with_zone), ["privateDnsZones/z/A/r", MINE]);
}
