//! Creating and updating resources.

use std::{collections::HashSet, sync::Arc};

use http::Method;
use serde_json::{Value, json};
use uuid::Uuid;

use crate::{
    cloud::Cloud,
    compute,
    conflicts::{check_targets_settled, check_turn},
    draft::Draft,
    error::{ArmError, Result, refuse},
    json::{Json, merge, named},
    key::{self, Key},
    kind::Kind,
    message::{Body, Reply, Request},
    network,
    operations::Work,
    references,
    render::{View, render, render_child},
    store::{Link, Resource, State},
    tags::check_tags,
};

impl Cloud {
    /// PUT or PATCH of a whole resource.
    pub fn write(&mut self, request: &Request, kind: Kind, id: &str) -> Result<Reply> {
        let (patch, view) = (request.method == Method::PATCH, View::of(request));
        let old = self.store.get(&Key::new(id)).cloned();
        if old.is_none() && (patch || kind == Kind::Instance) {
            return Err(ArmError::not_found(id));
        }
        if let Err(error) = self.check_writable(request, id, old.as_ref()) {
            return self.fail_later(request, kind, error);
        }
        let mut body = request.json()?;
        check_tags(body.at("tags"))?;
        if let Some(old) = &old {
            if patch && kind.is_network() {
                return Ok(self.retag(old, &body, view));
            }
            if patch || matches!(kind, Kind::ScaleSet | Kind::Vm) {
                let changes = std::mem::replace(&mut body, Value::clone(&old.doc));
                merge(&mut body, &changes);
            }
        }
        if kind == Kind::VirtualNetwork {
            network::fill_policies(body.items_mut("properties/subnets"), view);
        }
        let work = match (kind, &old) {
            (Kind::ScaleSet, _) => self.write_scale_set(id, body)?,
            (Kind::Instance, Some(old)) => self.write_instance(old, &body)?,
            (Kind::Vm, _) => self.write_vm(id, body)?,
            (Kind::Extension, _) => self.write_extension(id, body)?,
            _ if kind.is_network() => self.write_network(kind, id, body, None)?,
            _ => Work::on(&self.save(kind, id, body)?.key),
        };
        let new = self.store.require(id)?;
        let unchanged = old.as_ref().filter(|old| {
            old.state == State::Succeeded
                && old.doc.at("tags") == new.doc.at("tags")
                && network::same_settings(old, new)
        });
        let keeps_etag = matches!(
            kind,
            Kind::VirtualNetwork | Kind::Nic | Kind::ScaleSet | Kind::Instance
        );
        if let Some(old) = unchanged.filter(|_| keeps_etag) {
            self.store.update(&old.key, |new| new.version = old.version);
        }
        let status = match kind {
            Kind::Disk | Kind::DnsZone | Kind::DnsLink => 202,
            _ if old.is_some() || kind == Kind::AvailabilitySet => 200,
            _ => 201,
        };
        let names_operation = match kind {
            Kind::Nic if old.is_none() => !view.is_since("2020-11-01"),
            Kind::Vm if unchanged.is_some() => !view.is_since(compute::ETAGS_SINCE),
            _ => true,
        };
        let mut reply = Reply::empty(status);
        if !kind.is_synchronous() {
            let begun = self.begin(request, status, work);
            if names_operation {
                reply = begun;
            }
        }
        reply.body = Body::Json(match kind {
            Kind::DnsZone | Kind::DnsLink => json!({}),
            _ => render(&self.store, self.store.require(id)?, view),
        });
        Ok(reply)
    }

    /// Saves a network resource that a client wrote whole, or through its `child`.
    fn write_network(
        &mut self,
        kind: Kind,
        id: &str,
        body: Value,
        child: Option<Key>,
    ) -> Result<Work> {
        let old = self.store.get(&Key::new(id)).cloned();
        let served_machines = network::serves_machines(&self.store, &Key::new(id));
        let new = self.save(kind, id, body)?;
        check_targets_settled(&self.store, old.as_ref(), &new)?;
        let change = network::Change {
            old: old.as_ref(),
            new: &new,
            child,
            served_machines,
        };
        Ok(change.work(&self.store))
    }

    /// All that PATCH can change in a network resource is its tags.
    fn retag(&mut self, old: &Resource, body: &Value, view: View) -> Reply {
        let mut resource = old.clone();
        if body.has("tags") {
            Arc::make_mut(&mut resource.doc).set("tags", body.at("tags").clone());
            resource.version += 1;
            self.store.put(resource.clone());
        }
        Reply::ok(render(&self.store, &resource, view))
    }

    /// PUT or DELETE of a child, which is a write of its parent.
    pub fn write_child(&mut self, request: &Request, id: &str) -> Result<Reply> {
        let (key, view) = (Key::new(id), View::of(request));
        let parent = self.store.require(key::parent(id))?.clone();
        self.check_writable(request, id, Some(&parent))?;
        let path = format!("properties/{}", key::collection(id));
        let name = key::name(id);
        let mut children = parent.doc.items(&path).to_vec();
        let position = children.iter().position(|child| child.is("name", name));
        let old = position.map(|position| children.remove(position));
        let status = match (&request.method, old) {
            (&Method::DELETE, None) => return Ok(Reply::empty(204)),
            (&Method::DELETE, Some(_)) => 202,
            (_, old) => {
                let mut child = request.json()?;
                child.set("name", name);
                match key::collection(id) {
                    "backendAddressPools" => {
                        child.fill("properties/loadBalancerBackendAddresses", json!([]))
                    }
                    "subnets" => network::fill_policies(std::slice::from_mut(&mut child), view),
                    _ => {}
                }
                children.insert(position.unwrap_or(children.len()), child);
                if old.is_some() { 200 } else { 201 }
            }
        };
        check_turn(&parent, &key)?;
        let mut body = Value::clone(&parent.doc);
        body.set(&path, children);
        let work = self.write_network(parent.kind, &parent.id, body, Some(key))?;
        let mut reply = self.begin(request, status, work);
        let parent = self.store.require(&parent.id)?;
        if let Some(child) = named(parent.doc.items(&path), name) {
            reply.body = Body::Json(render_child(&self.store, parent, child, view));
        }
        Ok(reply)
    }

    /// Validates a body, fills in its defaults, and stores it.
    pub fn save(&mut self, kind: Kind, id: &str, body: Value) -> Result<Resource> {
        let old = self.store.get(&Key::new(id)).cloned();
        if old.is_none() && kind.is_top_level() {
            check_name(key::name(id))?;
        }
        let mut draft = Draft::new(kind, id, body, old.clone())?;
        if kind == Kind::LoadBalancer {
            network::keep_pool_addresses(&mut draft);
        }
        references::resolve(&self.store, &mut draft)?;
        if kind.is_network() {
            network::prepare(&self.store, &mut self.public_addresses, &mut draft)?;
        } else if kind == Kind::Identity {
            draft.doc.set("properties/tenantId", self.tenant.as_str());
            draft
                .doc
                .set("properties/principalId", draft.guid.to_string());
            let client_id = Uuid::from_u128(draft.guid.as_u128().swap_bytes());
            draft.doc.set("properties/clientId", client_id.to_string());
        } else if !kind.is_dns() {
            compute::prepare(&self.store, &self.tenant, &mut draft)?;
        }
        self.check_quota(&draft)?;
        let resource = draft.finish();
        self.store.put(resource.clone());
        let old_links = old.as_ref().map_or(&[][..], |old| &old.links);
        self.touch_targets(&resource.key, old_links, &resource.links);
        if let Some(old) = &old {
            for child in old.children.keys() {
                if !resource.children.contains_key(child) {
                    self.check_unused(child, old)?;
                    self.detach_nics(child);
                }
            }
        }
        Ok(resource)
    }

    /// A network resource lists what uses it, so its etag moves when that changes.
    pub fn touch_targets(&mut self, own: &Key, before: &[Link], after: &[Link]) {
        if before == after {
            return;
        }
        let (before, after): (HashSet<_>, HashSet<_>) =
            (before.iter().collect(), after.iter().collect());
        for link in before.symmetric_difference(&after) {
            let target = link.to.top_level();
            if target != *own
                && self
                    .store
                    .get(&target)
                    .is_some_and(|target| target.kind.is_network())
            {
                self.store.touch(&target);
            }
        }
    }
}

fn check_name(name: &str) -> Result<()> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    if name.len() <= 80 && name.chars().all(allowed) {
        return Ok(());
    }
    let message =
        format!("Resource name {name} is invalid: use up to 80 letters, digits, '.', '-' and '_'.");
    refuse("InvalidResourceName", message)
}
