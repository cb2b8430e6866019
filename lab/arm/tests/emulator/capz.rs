//! What real CAPZ asks for, beyond what the cloud provider does.

use reqwest::Method;
use serde_json::{Value, json};

use crate::{bodies::*, client::*};

fn capability<'a>(sku: &'a Value, name: &str) -> &'a Value {
    let mut all = sku["capabilities"].as_array().unwrap().iter();
    &all.find(|found| found["name"] == name).unwrap()["value"]
}

#[tokio::test]
async fn skus_have_what_capz_checks() {
    let arm = Arm::start().await;
    let path = "/subscriptions/sub/providers/Microsoft.Compute/skus?$filter=location eq 'westus2'";
    let skus = arm.list(path).await;
    let sku = |name: &str| skus.iter().find(|sku| sku["name"] == name).unwrap();
    assert_eq!(sku("Aligned")["resourceType"], "availabilitySets");
    for (name, wanted, value) in [
        ("Aligned", "MaximumPlatformFaultDomainCount", "3"),
        ("Standard_A4_v2", "vCPUs", "4"),
        ("Standard_B2s", "AcceleratedNetworkingEnabled", "False"),
        ("Standard_D2s_v3", "AcceleratedNetworkingEnabled", "True"),
        ("Standard_D2s_v3", "EphemeralOSDiskSupported", "True"),
        ("Standard_D2s_v5", "EphemeralOSDiskSupported", "False"),
        ("Standard_D4pds_v6", "CpuArchitectureType", "Arm64"),
        ("Standard_DC4as_v5", "ConfidentialComputingType", "SNP"),
    ] {
        assert_eq!(capability(sku(name), wanted), value, "{name} {wanted}");
    }
}

#[tokio::test]
async fn a_resource_has_its_tags_at_a_route_of_their_own() {
    let arm = Arm::start().await;
    let tags = format!("{SET}/providers/Microsoft.Resources/tags/default");
    arm.try_get(&tags).await.is_error(404, "ResourceNotFound");
    let mut set = scale_set(0, &[]);
    set["tags"] = json!({"a": "1", "b": "2"});
    arm.put(SET, set).await;
    assert_eq!(arm.properties(&tags).await["tags"]["a"], "1");
    for (operation, given) in [("Merge", json!({"c": "3"})), ("Delete", json!({"a": "1"}))] {
        let body = json!({"operation": operation, "properties": {"tags": given}});
        arm.write(Method::PATCH, &tags, body).await;
    }
    assert_eq!(arm.get(SET).await["tags"], json!({"b": "2", "c": "3"}));
}

#[tokio::test]
async fn a_machine_is_deleted_part_by_part() {
    let arm = Arm::start().await;
    let pool = arm.balancer("lb", true).await;
    let rule = network("loadBalancers/lb/inboundNatRules/vm");
    let frontend = network("loadBalancers/lb/frontendIPConfigurations/front");
    let ssh = json!({"properties": {
        "frontendIPConfiguration": {"id": frontend}, "protocol": "Tcp", "frontendPort": 22, "backendPort": 22,
    }});
    arm.put(&rule, ssh).await;
    let (card, mut body) = (network("networkInterfaces/nic"), nic(&[&pool]));
    body["properties"]["ipConfigurations"][0]["properties"]["loadBalancerInboundNatRules"] =
        json!([{"id": rule}]);
    arm.put(&card, body).await;
    let mut body = vm(&card);
    body["properties"]["storageProfile"] = json!({"osDisk": {"name": "vm_OSDisk"}});
    arm.put(VM, body).await;

    let disk = format!("{GROUP}/providers/Microsoft.Compute/disks/vm_OSDisk");
    let early = arm.try_delete(&disk).await;
    early.is_error(409, "OperationNotAllowed");
    arm.delete(VM).await;
    arm.delete(&disk).await;
    arm.delete(&card).await;
    arm.delete(&rule).await;
    assert_eq!(
        count(&arm.properties(&pool).await["backendIPConfigurations"]),
        0
    );
}

#[tokio::test]
async fn a_scale_set_rolls_to_a_new_image() {
    let arm = Arm::start().await;
    let pool = arm.balancer("lb", true).await;
    let mut set = scale_set(1, &[&pool]);
    set["properties"]["virtualMachineProfile"]["storageProfile"] = json!({
        "imageReference": {"publisher": "p", "offer": "o", "sku": "s", "version": "129.4.1"},
    });
    arm.put(SET, set).await;
    let mut surge = located(json!({"virtualMachineProfile": {
        "storageProfile": {"imageReference": {"communityGalleryImageId": "/g/1.30.0"}},
        "osProfile": {"customData": "bmV3"},
    }}));
    surge["sku"] = json!({"capacity": 2});
    arm.put(SET, surge).await;

    let machines = arm.emulator.machines();
    let seen = Vec::from_iter(machines.iter().map(|vm| (&*vm.image, &*vm.custom_data)));
    assert_eq!(seen, [("p:o:s:129.4.1", "hello"), ("/g/1.30.0", "new")]);
    for (machine, latest) in machines.iter().zip([false, true]) {
        let instance = arm.properties(&machine.id).await;
        assert_eq!(instance["latestModelApplied"], latest);
    }
    arm.delete(&machines[0].id).await;
    assert_eq!(arm.get(SET).await["sku"]["capacity"], 1);
    let members = arm.properties(&pool).await["backendIPConfigurations"].take();
    assert_eq!(count(&members), 1, "the new instance is in the pool");
}

#[tokio::test]
async fn the_authority_vouches_for_the_host_that_was_asked() {
    let arm = Arm::start().await;
    let request = arm.request(Method::GET, "/common/discovery/instance?api-version=1.1");
    let answer = Answer::to(request.header("host", "login.microsoftonline.com")).await;
    assert_eq!(
        answer.body["tenant_discovery_endpoint"],
        "https://login.microsoftonline.com/tenant/v2.0/.well-known/openid-configuration"
    );
}

#[tokio::test]
async fn a_limit_of_the_emulator_is_not_worded_as_azures() {
    let arm = Arm::start().await;
    let galleries =
        "/subscriptions/sub/providers/Microsoft.Compute/locations/westus2/communityGalleries";
    let capz = format!("{galleries}/ClusterAPI-f72ceb4f-5159-4c26-a0fe-2ea738f0d019/images");
    for answer in [
        arm.try_get("/subscriptions/other/resourceGroups/rg").await,
        arm.try_get("/other/v2.0/.well-known/openid-configuration")
            .await,
        arm.try_get(&format!("{galleries}/other/images/flatcar"))
            .await,
        arm.try_get(&format!("{capz}/capi-azurelinux-3")).await,
        arm.try_get(&format!("{capz}/capi-ubun2-2404/versions/1.99.0"))
            .await,
    ] {
        let said = answer.body.to_string();
        assert!(said.contains("lab's ARM emulator"), "{said}");
    }
}
