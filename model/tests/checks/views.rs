use kubetrial_model::ArmState;
use kubetrial_model::arm::Resources;
use kubetrial_model::kube::Objects;
use serde_json::json;

use crate::world::{in_tree, out_of_tree};

#[test]
fn a_missing_field_of_a_resource_is_an_error_that_names_both() {
    for (path, field) in [
        ("loadBalancers/demo", "loadBalancingRules"),
        ("loadBalancers/demo", "frontendIPConfigurations"),
        ("loadBalancingRules/{web}-TCP-80", "enableFloatingIP"),
        ("loadBalancingRules/{web}-TCP-80", "frontendPort"),
        ("probes/{web}-TCP-80", "port"),
        ("demo-node-nsg", "securityRules"),
        ("{web}-TCP-80-Internet", "priority"),
        ("{web}-TCP-80-Internet", "destinationPortRange"),
        ("{web}-TCP-80-Internet", "sourceAddressPrefix"),
        ("{web}-TCP-80-Internet", "destinationAddressPrefix"),
        ("ipConfig0", "privateIPAddressVersion"),
        ("demo-vnet", "subnets"),
        ("demo-node-routetable", "provisioningState"),
    ] {
        let world = in_tree().set(path, json!({field: null}));
        let error = Resources::of(&world.arm()).unwrap_err().to_string();
        let resource = world.id(path);
        let resource = resource.short().split('/').nth(1).unwrap();
        assert!(
            error.contains(&format!("missing field `{field}`")) && error.contains(resource),
            "{error}"
        );
        // The evidence stays whole.
        assert_eq!(
            world.arm().resources().count(),
            in_tree().arm().resources().count()
        );
    }
    assert!(Resources::of(&ArmState::new(vec![json!({"name": "no id"})])).is_err());
    let groups = json!({"sourceAddressPrefix": null, "sourceApplicationSecurityGroups": [crate::world::link("applicationSecurityGroups/a")]});
    assert!(Resources::of(&in_tree().set("allow_ssh", groups).arm()).is_ok());
}

#[test]
fn so_is_one_of_a_kubernetes_object() {
    for (world, words) in [
        (
            in_tree().port("web", json!({"port": null})),
            "Service `web`: missing field `port`",
        ),
        (
            in_tree().patch("Service/web", json!({"metadata": {"uid": null}})),
            "`uid`",
        ),
        (in_tree().addresses("web", &["soon"]), "invalid IP address"),
        (
            in_tree().patch("Node/", json!({"status": null})),
            "`status`",
        ),
    ] {
        let error = Objects::read(world.kube_objects()).unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }
}

#[test]
fn a_kind_that_is_not_read_is_an_error() {
    let arm = out_of_tree().arm();
    assert_eq!(arm.of_kind("privatelinkservices").count(), 1);
    assert_eq!(arm.of_kind("applicationSecurityGroups").count(), 0);
    let error = arm.try_of_kind("loadBalancer").err().unwrap().to_string();
    assert!(error.contains("`loadBalancers`"), "{error}");
    assert!(std::panic::catch_unwind(|| arm.of_kind("disks").count()).is_err());
}
