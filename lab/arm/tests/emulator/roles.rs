//! Role assignments.

use serde_json::json;

use crate::{bodies::*, client::*};

#[tokio::test]
async fn a_role_is_assigned_once_and_goes_with_its_group() {
    let arm = Arm::start().await;
    let path = "providers/Microsoft.Authorization/roleAssignments";
    let [a, b] = ["a", "b"].map(|name| format!("{GROUP}/{path}/{name}"));
    let grant = |to| json!({"properties": {"principalId": to, "roleDefinitionId": "/roleDefinitions/reader"}});
    assert_eq!(
        arm.put(&a, grant("ann")).await["properties"]["scope"],
        GROUP
    );
    arm.try_put(&b, grant("ann"))
        .await
        .is_error(409, "RoleAssignmentExists");
    arm.try_put(&a, grant("bob"))
        .await
        .is_error(400, "RoleAssignmentUpdateNotPermitted");
    arm.try_put(&b, json!({}))
        .await
        .is_error(400, "InvalidRequestContent");
    arm.put(&b, grant("bob")).await;
    arm.delete(&b).await;

    let everywhere = format!("/subscriptions/sub/{path}");
    assert_eq!(arm.list(&everywhere).await.len(), 1);
    arm.result(arm.try_delete(GROUP).await).await;
    assert!(arm.list(&everywhere).await.is_empty());
}
