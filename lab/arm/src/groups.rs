//! Resource groups.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::{
    cloud::Cloud,
    draft::location,
    error::{ArmError, Result, refuse},
    json::Json,
    key::{self, Key},
    message::{Reply, Request},
    operations::Work,
    paging::page,
    tags::{check_tags, has_wanted_tag, tags_after, tags_reply},
};

pub struct Group {
    pub id: String,
    pub location: String,
    tags: Value,
    deleting: bool,
}

impl Group {
    pub fn render(&self) -> Value {
        let state = if self.deleting {
            "Deleting"
        } else {
            "Succeeded"
        };
        let mut body = json!({
            "id": self.id,
            "name": key::name(&self.id),
            "type": "Microsoft.Resources/resourceGroups",
            "location": self.location,
            "properties": {"provisioningState": state},
        });
        if self.tags.is_object() {
            body.set("tags", self.tags.clone());
        }
        body
    }
}

impl Cloud {
    /// The group that `id` is, or lies in.
    pub fn group(&self, id: &str) -> Result<&Group> {
        self.groups.get(&Key::of_group(id)).ok_or_else(|| {
            let name = key::group(id);
            let message = format!("Resource group '{name}' could not be found.");
            ArmError::new(404, "ResourceGroupNotFound", message)
        })
    }

    /// Refuses a write to `id` while its group is being deleted.
    pub fn check_group_open(&self, id: &str) -> Result<()> {
        let name = key::group(id);
        if self.group(id)?.deleting {
            let message = format!(
                "The resource group '{name}' is in deprovisioning state and cannot perform this operation."
            );
            return Err(ArmError::new(409, "ResourceGroupBeingDeleted", message));
        }
        Ok(())
    }

    fn change_group(&mut self, id: &str, change: impl FnOnce(&mut Group)) {
        if let Some(group) = self.groups.get_mut(&Key::of_group(id)) {
            change(group);
            self.revision += 1;
        }
    }

    pub fn put_group(&mut self, request: &Request) -> Result<Reply> {
        let body = request.json()?;
        let (location, tags) = (location(&body)?, check_tags(body.at("tags"))?);
        let (status, id) = match self.group(&request.path) {
            Err(_) => (201, key::group_id(&request.path)),
            Ok(old) if old.location == location => {
                self.check_group_open(&old.id)?;
                (200, old.id.clone())
            }
            Ok(old) => {
                let message = format!(
                    "The resource group already exists in location '{}'.",
                    old.location
                );
                return Err(ArmError::new(409, "InvalidResourceGroupLocation", message));
            }
        };
        let group = Group {
            id,
            location,
            tags,
            deleting: false,
        };
        let reply = Reply::json(status, group.render());
        self.groups.insert(Key::of_group(&request.path), group);
        self.revision += 1;
        Ok(reply)
    }

    pub fn patch_group(&mut self, request: &Request) -> Result<Reply> {
        self.check_group_open(&request.path)?;
        let tags = check_tags(request.json()?.at("tags"))?;
        if !tags.is_null() {
            self.change_group(&request.path, |group| group.tags = tags);
        }
        Ok(Reply::ok(self.group(&request.path)?.render()))
    }

    /// `Microsoft.Resources/tags/default` of a group.
    pub fn group_tags(&mut self, request: &Request) -> Result<Reply> {
        let tags = tags_after(request, &self.group(&request.path)?.tags)?;
        if !request.is_read() {
            self.check_group_open(&request.path)?;
            self.change_group(&request.path, |group| group.tags = tags.clone());
        }
        Ok(tags_reply(request, &tags))
    }

    pub fn delete_group(&mut self, request: &Request) -> Result<Reply> {
        self.group(&request.path)?;
        self.change_group(&request.path, |group| group.deleting = true);
        let work = Work {
            removes_group: Some(Key::of_group(&request.path)),
            ..Work::default()
        };
        Ok(self.begin(request, 202, work))
    }

    /// Deletes all that nothing outside the group needs, and the group if that empties it.
    pub fn erase_group(&mut self, group: &Key) -> Result<()> {
        if !self.groups.get(group).is_some_and(|group| group.deleting) {
            return Ok(());
        }
        let members = self.store.below(group).map(|member| member.key.top_level());
        let mut doomed: BTreeSet<Key> = members.collect();
        let mut blocked = Vec::new();
        while let Some(needed) = self.first_needed(&doomed) {
            doomed.remove(&needed);
            blocked.push(needed);
        }
        doomed.iter().for_each(|member| self.erase(member));
        let name = key::name(group.as_str());
        self.change_group(group.as_str(), |group| group.deleting = false);
        if blocked.is_empty() {
            self.groups.remove(group);
            self.role_assignments
                .retain(|assignment, _| !assignment.within(group));
            return Ok(());
        }
        let blocked: Vec<_> = blocked.iter().map(Key::as_str).collect();
        let message = format!(
            "Deletion of resource group '{name}' failed, as other groups use {}.",
            blocked.join(", ")
        );
        Err(ArmError::new(409, "ResourceGroupDeletionBlocked", message))
    }

    fn first_needed(&self, doomed: &BTreeSet<Key>) -> Option<Key> {
        let needed = |member: &&Key| {
            let mut users = self.store.users(member);
            users.any(|user| !doomed.contains(key::top_level(user.owner.as_str())))
        };
        doomed.iter().find(needed).cloned()
    }

    pub fn list_groups(&self, request: &Request) -> Result<Reply> {
        let groups = Key::of_subscription(&request.path).below(&self.groups);
        let found = groups.filter(|(_, group)| has_wanted_tag(request, &group.tags));
        page(
            request,
            found.map(|(key, group)| (key.as_str(), group)),
            Group::render,
        )
    }

    /// The resources of a group or of the subscription, without their properties.
    pub fn list_summaries(&self, request: &Request) -> Result<Reply> {
        let scope = match key::group(&request.path) {
            "" => Key::of_subscription(&request.path),
            _ => Key::new(&self.group(&request.path)?.id),
        };
        let wanted_type = request.filter("resourceType eq");
        let found = self.store.below(&scope).filter(|resource| {
            resource.kind.is_top_level()
                && wanted_type.is_none_or(|wanted| resource.doc.is("type", wanted))
                && has_wanted_tag(request, resource.doc.at("tags"))
        });
        page(
            request,
            found.map(|found| (found.key.as_str(), found)),
            |resource| {
                let fields = ["id", "name", "type", "location", "sku", "zones", "tags"];
                let present = fields.into_iter().filter(|field| resource.doc.has(field));
                let mut summary: Value = present
                    .map(|field| (field, resource.doc.at(field).clone()))
                    .collect();
                if request.expands("provisioningState") {
                    summary.set("provisioningState", resource.state.name());
                }
                summary
            },
        )
    }
}

/// Refuses a path that holds an impossible group name.
pub fn check_group_name(request: &Request) -> Result<()> {
    let name = key::group(&request.path);
    let allowed = |c: char| c.is_alphanumeric() || "._-()".contains(c);
    if name.chars().count() > 90 || name.ends_with('.') || !name.chars().all(allowed) {
        let message = format!("The resource group name '{name}' is invalid.");
        return refuse("InvalidResourceGroup", message);
    }
    Ok(())
}
