//! Role assignments. They are kept and listed, and grant nothing.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{
    cloud::Cloud,
    error::{ArmError, Result, refuse},
    json::{Json, fill_from},
    key::{self, Key},
    message::{Reply, Request},
    paging::page,
};

pub type RoleAssignments = BTreeMap<Key, Value>;

const TYPE: &str = "Microsoft.Authorization/roleAssignments";

impl Cloud {
    /// `{scope}/providers/Microsoft.Authorization/roleAssignments`, and the name after it, if any.
    pub fn route_role_assignment(&mut self, request: &Request, is_list: bool) -> Result<Reply> {
        let own_segments = if is_list { 3 } else { 4 };
        let scope = request
            .path
            .rsplitn(own_segments + 1, '/')
            .last()
            .unwrap_or_default();
        if !key::group(scope).is_empty() {
            self.group(scope)?;
        }
        let (key, name) = (Key::new(&request.path), key::name(&request.path));
        match request.method.as_str() {
            "GET" if is_list => self.list_role_assignments(request, &Key::new(scope)),
            _ if is_list => request.unknown_route(),
            "GET" => self
                .role_assignments
                .get(&key)
                .cloned()
                .map(Reply::ok)
                .ok_or_else(|| {
                    let message = format!("The role assignment '{name}' is not found.");
                    ArmError::new(404, "RoleAssignmentNotFound", message)
                }),
            "PUT" => self.assign_role(request, scope),
            "DELETE" => Ok(self
                .role_assignments
                .remove(&key)
                .map_or(Reply::empty(204), Reply::ok)),
            _ => request.unknown_route(),
        }
    }

    /// Those at the scope, above it and below it.
    fn list_role_assignments(&self, request: &Request, scope: &Key) -> Result<Reply> {
        let principal = request.filter("principalId eq");
        let found = self.role_assignments.iter().filter(|(_, assignment)| {
            let own = Key::new(assignment.text("properties/scope"));
            (own.within(scope) || scope.within(&own))
                && principal.is_none_or(|id| assignment.is("properties/principalId", id))
        });
        page(
            request,
            found.map(|(key, found)| (key.as_str(), found)),
            Value::clone,
        )
    }

    fn assign_role(&mut self, request: &Request, scope: &str) -> Result<Reply> {
        let (key, name) = (Key::new(&request.path), key::name(&request.path));
        let mut properties = request.json()?.at("properties").clone();
        let role = key::name(properties.text("roleDefinitionId")).to_owned();
        if role.is_empty() || properties.text("principalId").is_empty() {
            let message = "A role assignment needs a roleDefinitionId and a principalId.";
            return refuse("InvalidRequestContent", message);
        }
        // Whatever scope the definition was named under, it is shown under the subscription.
        let subscription = key::subscription(scope);
        let definitions = format!(
            "/subscriptions/{subscription}/providers/Microsoft.Authorization/roleDefinitions"
        );
        properties.set("roleDefinitionId", format!("{definitions}/{role}"));
        properties.set("scope", scope);
        for (other_key, other) in &self.role_assignments {
            let grants_the_same = ["roleDefinitionId", "principalId", "scope"]
                .iter()
                .all(|field| other.at("properties").is(field, properties.text(field)));
            match (*other_key == key, grants_the_same) {
                (true, true) => return Ok(Reply::ok(other.clone())),
                (true, false) => {
                    let message = "The role, principal and scope of an assignment cannot change.";
                    return refuse("RoleAssignmentUpdateNotPermitted", message);
                }
                (false, true) => {
                    let message = "The role assignment already exists.";
                    return Err(ArmError::new(409, "RoleAssignmentExists", message));
                }
                (false, false) => {}
            }
        }
        let (now, caller) = (Timestamp::now().to_string(), &request.caller);
        let defaults = json!({
            "principalType": "ServicePrincipal",
            "createdOn": now, "updatedOn": now, "createdBy": caller, "updatedBy": caller,
        });
        fill_from(&mut properties, &defaults);
        let id = format!("{scope}/providers/{TYPE}/{name}");
        let assignment = json!({"id": id, "name": name, "type": TYPE, "properties": properties});
        self.role_assignments.insert(key, assignment.clone());
        Ok(Reply::json(201, assignment))
    }
}
