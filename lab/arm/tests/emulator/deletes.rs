//! What is in use cannot be deleted.

use serde_json::json;

use crate::{bodies::*, client::*};

#[tokio::test]
async fn even_an_empty_scale_set_holds_its_load_balancer() {
    let arm = Arm::start().await;
    let (pool, lb) = (arm.balancer("lb", false).await, network("loadBalancers/lb"));
    arm.put(SET, scale_set(0, &[&pool])).await;
    let refused = arm.try_delete(&lb).await;
    let error = refused.is_error(400, "LoadBalancerInUseByVirtualMachineScaleSet");
    assert!(
        error["message"]
            .as_str()
            .unwrap()
            .ends_with(&format!("{SET}."))
    );
    arm.put(SET, model_in(&[])).await;
    arm.delete(&lb).await;
}

#[tokio::test]
async fn an_outdated_instance_holds_its_pool() {
    let arm = Arm::start().await;
    let pool = arm.balancer("lb", false).await;
    arm.put(SET, scale_set(1, &[&pool])).await;
    arm.put(SET, model_in(&[])).await;
    let code = "LoadBalancerBackendAddressPoolInUseByVirtualMachineScaleSet";
    arm.try_delete(&pool).await.is_error(400, code);
    arm.put(&format!("{SET}/virtualMachines/0"), instance_in(&[]))
        .await;
    arm.delete(&pool).await;
}

#[tokio::test]
async fn deleting_a_load_balancer_detaches_standalone_nics() {
    let arm = Arm::start().await;
    let (inner, outer) = (
        arm.balancer("lb", false).await,
        arm.balancer("lb-2", true).await,
    );
    let id = network("networkInterfaces/nic");
    arm.put(&id, nic(&[&inner, &outer])).await;
    arm.delete(&network("loadBalancers/lb")).await;
    let configuration = &arm.properties(&id).await["ipConfigurations"][0]["properties"];
    assert_eq!(
        configuration["loadBalancerBackendAddressPools"],
        json!([{"id": outer}])
    );
}

#[tokio::test]
async fn an_attached_public_ip_stays() {
    let arm = Arm::start().await;
    arm.balancer("lb", true).await;
    let ip = network("publicIPAddresses/lb");
    arm.try_delete(&ip)
        .await
        .is_error(400, "PublicIPAddressCannotBeDeleted");
    arm.delete(&network("loadBalancers/lb")).await;
    arm.delete(&ip).await;
    assert_eq!(arm.try_delete(&ip).await.status, 204);
}

#[tokio::test]
async fn an_occupied_subnet_stays() {
    let arm = Arm::start().await;
    arm.put(&network("networkInterfaces/nic"), nic(&[])).await;
    for id in [SUBNET, &network("virtualNetworks/net")] {
        arm.try_delete(id)
            .await
            .is_error(400, "InUseSubnetCannotBeDeleted");
    }
    let moved = json!({"properties": {"addressPrefix": "10.2.0.0/16"}});
    arm.try_put(SUBNET, moved)
        .await
        .is_error(400, "InUseSubnetCannotBeUpdated");
    arm.delete(&network("networkInterfaces/nic")).await;
    arm.delete(SUBNET).await;
}

#[tokio::test]
async fn what_a_subnet_uses_stays() {
    let arm = Arm::start().await;
    for (field, code) in [
        (
            "networkSecurityGroup",
            "InUseNetworkSecurityGroupCannotBeDeleted",
        ),
        ("routeTable", "InUseRouteTableCannotBeDeleted"),
        ("natGateway", "InUseNatGatewayCannotBeDeleted"),
    ] {
        let id = network(&format!("{field}s/one"));
        arm.put(&id, located(json!({}))).await;
        arm.put(
            SUBNET,
            json!({"properties": {"addressPrefix": "10.1.0.0/16", field: {"id": id}}}),
        )
        .await;
        assert_eq!(
            arm.properties(&id).await["subnets"],
            json!([{"id": SUBNET}])
        );
        arm.try_delete(&id).await.is_error(400, code);
    }
}

#[tokio::test]
async fn what_a_vm_uses_stays() {
    let arm = Arm::start().await;
    let id = network("networkInterfaces/nic");
    let set = format!("{GROUP}/providers/Microsoft.Compute/availabilitySets/as");
    arm.put(&id, nic(&[])).await;
    arm.put(&set, located(json!({}))).await;
    let mut body = vm(&id);
    body["properties"]["availabilitySet"] = json!({"id": set});
    arm.put(VM, body).await;
    arm.try_delete(&id).await.is_error(400, "NicInUse");
    arm.try_put(&format!("{VM}2"), vm(&id))
        .await
        .is_error(400, "NicInUse");
    arm.try_delete(&set)
        .await
        .is_error(409, "OperationNotAllowed");
    for id in [VM, &id, &set] {
        arm.delete(id).await;
    }
}

#[tokio::test]
async fn a_group_takes_all_that_no_other_group_needs() {
    let arm = Arm::start().await;
    let pool = arm.balancer("lb", true).await;
    arm.put(SET, scale_set(2, &[&pool])).await;
    let other = format!("{GROUP}-2");
    arm.put(&other, located(json!({}))).await;
    arm.put(
        &format!("{other}/providers/Microsoft.Network/networkInterfaces/nic"),
        nic(&[]),
    )
    .await;

    arm.result(arm.try_delete(GROUP).await)
        .await
        .is_error(409, "ResourceGroupDeletionBlocked");
    let left = arm.list(&format!("{GROUP}/resources")).await;
    assert_eq!(
        left.iter().map(|left| &left["name"]).collect::<Vec<_>>(),
        ["net"]
    );
    for group in [&other, GROUP] {
        assert_eq!(arm.result(arm.try_delete(group).await).await.status, 200);
        arm.try_get(group)
            .await
            .is_error(404, "ResourceGroupNotFound");
    }
    assert!(arm.list("/subscriptions/sub/resources").await.is_empty());
}
