//! Creating and updating resources.

use std::{collections::HashSet, sync::Arc};

use http::Method;
use serde_json::Value;
use uuid::Uuid;

use crate::{
    cloud::Cloud,
    compute,
    draft::Draft,
    error::{ArmError, Result, refuse},
    json::{Json, merge, named},
    key::{self, Key},
    kind::Kind,
    message::{Body, Reply, Request},
    network,
    operations::Work,
    references,
    render::{render, render_child},
    store::{Link, Resource, State},
    tags::check_tags,
};

impl Cloud {
    /// PUT or PATCH of a whole resource.
    pub fn write(&mut self, request: &Request, kind: Kind, id: &str) -> Result<Reply> {
        let patch = request.method == Method::PATCH;
        let old = self.store.get(&Key::new(id)).cloned();
        if old.is_none() && (patch || kind == Kind::Instance) {
            return Err(ArmError::not_found(id));
        }
        self.check_writable(request, id, old.as_ref())?;
        let mut body = request.json()?;
        check_tags(body.at("tags"))?;
        if let Some(old) = &old {
            if patch && kind.is_network() {
                return Ok(self.retag(old, &body));
            }
            if patch || matches!(kind, Kind::ScaleSet | Kind::Vm) {
                let changes = std::mem::replace(&mut body, Value::clone(&old.doc));
                merge(&mut body, &changes);
            }
        }
        let work = match (kind, &old) {
            (Kind::ScaleSet, _) => self.write_scale_set(id, body)?,
            (Kind::Instance, Some(old)) => self.write_instance(old, &body)?,
            (Kind::Vm, _) => self.write_vm(id, body)?,
            (Kind::Extension, _) => self.write_extension(id, body)?,
            _ => Work::on(&self.save(kind, id, body)?.key),
        };
        let mut reply = match (kind, old) {
            (Kind::Instance, _) => return Ok(self.begin(request, 202, work)),
            (Kind::AvailabilitySet, _) | (_, Some(_)) => Reply::empty(200),
            (_, None) => Reply::empty(201),
        };
        if !kind.is_synchronous() {
            reply = self.begin(request, reply.status, work);
        }
        reply.body = Body::Json(render(&self.store, self.store.require(id)?));
        Ok(reply)
    }

    /// All that PATCH can change in a network resource is its tags.
    fn retag(&mut self, old: &Resource, body: &Value) -> Reply {
        let mut resource = old.clone();
        if body.has("tags") {
            Arc::make_mut(&mut resource.doc).set("tags", body.at("tags").clone());
            resource.version += 1;
            self.store.put(resource.clone());
        }
        Reply::ok(render(&self.store, &resource))
    }

    /// PUT or DELETE of a child, which is a write of its parent.
    pub fn write_child(&mut self, request: &Request, id: &str) -> Result<Reply> {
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
                if key::collection(id) == "backendAddressPools" {
                    let addresses = "properties/loadBalancerBackendAddresses";
                    child.fill(addresses, Value::Array(Vec::new()));
                }
                children.insert(position.unwrap_or(children.len()), child);
                if old.is_some() { 200 } else { 201 }
            }
        };
        let mut body = Value::clone(&parent.doc);
        body.set(&path, children);
        self.save(parent.kind, &parent.id, body)?;
        let mut reply = self.begin(request, status, Work::on(&parent.key));
        let parent = self.store.require(&parent.id)?;
        if let Some(child) = named(parent.doc.items(&path), name) {
            reply.body = Body::Json(render_child(&self.store, parent, child));
        }
        Ok(reply)
    }

    /// Refuses a write to something that is going away, or whose etag has moved on.
    pub fn check_writable(
        &self,
        request: &Request,
        id: &str,
        old: Option<&Resource>,
    ) -> Result<()> {
        self.check_group_open(id)?;
        let owner = self.store.get(&Key::new(key::top_level(id)));
        let mut affected = old.into_iter().chain(owner);
        if let Some(busy) = affected.find(|resource| resource.state == State::Deleting) {
            let message = format!("{} is being deleted.", busy.id);
            return Err(if busy.kind.is_network() {
                ArmError::new(429, "RetryableError", "A retryable error occurred.")
                    .with_detail("RetryableErrorDueToAnotherOperation", &message)
                    .retry_after(1)
            } else {
                ArmError::new(409, "OperationNotAllowed", message)
            });
        }
        check_etag(request, id, old)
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
        } else {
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

    /// Joining or leaving a load balancer or a public IP changes its etag.
    pub fn touch_targets(&mut self, own: &Key, before: &[Link], after: &[Link]) {
        if before == after {
            return;
        }
        let (before, after): (HashSet<_>, HashSet<_>) =
            (before.iter().collect(), after.iter().collect());
        for link in before.symmetric_difference(&after) {
            let target = link.to.top_level();
            let shows_it = ["loadbalancers", "publicipaddresses"];
            if target != *own && shows_it.contains(&key::collection(target.as_str())) {
                self.store.update(&target, |target| target.version += 1);
            }
        }
    }
}

pub fn check_etag(request: &Request, id: &str, old: Option<&Resource>) -> Result<()> {
    let failed = |message: String| ArmError::new(412, "PreconditionFailed", message);
    if request.header("if-none-match") == Some("*") && old.is_some() {
        return Err(failed(format!("{id} already exists.")));
    }
    let Some(given) = request.header("if-match").filter(|etag| !etag.is_empty()) else {
        return Ok(());
    };
    let Some(old) = old else {
        return Err(failed(format!(
            "Etag {given} was given, but {id} does not exist."
        )));
    };
    let etag = old.etag();
    if given == "*" || given == etag {
        return Ok(());
    }
    let message =
        format!("Etag provided in if-match header {given} does not match etag {etag} of resource.");
    Err(if old.kind.is_network() {
        failed("Precondition failed.".into())
            .with_detail("PreconditionFailedEtagMismatch", &message)
    } else {
        failed(message)
    })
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
