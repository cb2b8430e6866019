//! A resource on its way into the store.

use std::{collections::HashMap, sync::Arc};

use jiff::Timestamp;
use serde_json::{Value, json};
use uuid::Uuid;

use crate::{
    error::{ArmError, Result, refuse},
    json::Json,
    key::{self, Key},
    kind::Kind,
    quota::Meter,
    render::drop_derived,
    store::{Claim, Link, Resource, State},
};

pub struct Draft {
    pub id: Arc<str>,
    pub key: Key,
    pub kind: Kind,
    pub guid: Uuid,
    pub doc: Value,
    pub old: Option<Resource>,
    pub children: HashMap<Key, Arc<str>>,
    pub links: Vec<Link>,
    pub claims: Vec<Claim>,
    pub usage: Vec<(Meter, u64)>,
}

impl Draft {
    /// Names the resource and its children, and drops what a client cannot set.
    pub fn new(kind: Kind, id: &str, mut body: Value, old: Option<Resource>) -> Result<Self> {
        let id: Arc<str> = match &old {
            Some(old) => old.id.clone(),
            None if kind.is_dns() => key::with_names(id, str::to_lowercase).into(),
            None => id.into(),
        };
        drop_derived(&id, &mut body);
        match kind {
            Kind::Instance => {
                let set = key::name(key::parent(&id));
                body.set("name", format!("{set}_{}", key::name(&id)));
            }
            _ => body.set("name", key::name(&id)),
        }
        body.set("id", &*id);
        body.set("type", kind.type_name());
        body.fill("properties", json!({}));
        let mut draft = Self {
            key: Key::new(&id),
            id,
            kind,
            guid: old.as_ref().map_or_else(Uuid::new_v4, |old| old.guid),
            doc: body,
            old,
            children: HashMap::new(),
            links: Vec::new(),
            claims: Vec::new(),
            usage: Vec::new(),
        };
        if kind.is_top_level() {
            draft.locate()?;
        }
        for collection in kind.collections() {
            draft.name_children(collection)?;
        }
        Ok(draft)
    }

    /// A value of the resource as it was before this write, or null.
    pub fn before(&self, path: &str) -> &Value {
        let old = self.old.as_ref();
        old.map_or(&Value::Null, |old| old.doc.at(path))
    }

    /// Keeps a value that this write omits, and refuses to change it.
    pub fn keep_fixed(&mut self, path: &str) -> Result<()> {
        let Some(before) = self.before(path).as_str().map(str::to_owned) else {
            return Ok(());
        };
        self.doc.fill(path, before.as_str());
        if self.doc.is(path, &before) {
            return Ok(());
        }
        let message = format!("Changing property '{path}' of {} is not allowed.", self.id);
        Err(ArmError::new(409, "PropertyChangeNotAllowed", message))
    }

    fn locate(&mut self) -> Result<()> {
        let location = location(&self.doc)?;
        let before = self.before("location");
        if let Some(before) = before.as_str().filter(|before| *before != location) {
            let message = format!("{} already exists in location '{before}'.", self.id);
            return Err(ArmError::new(409, "InvalidResourceLocation", message));
        }
        self.doc.set("location", location);
        Ok(())
    }

    fn name_children(&mut self, collection: &str) -> Result<()> {
        let path = format!("properties/{collection}");
        if self.kind == Kind::VirtualNetwork && !self.doc.has(&path) {
            self.doc.set(&path, self.before(&path).clone());
        }
        self.doc.fill(&path, json!([]));
        if !self.doc.at(&path).is_array() {
            return refuse("InvalidRequestFormat", format!("{path} must be a list."));
        }
        let type_name = format!("{}/{collection}", self.kind.type_name());
        for child in self.doc.items_mut(&path) {
            let name = child.text("name");
            if name.is_empty() || name.len() > 80 || name.contains('/') {
                let message = format!(
                    "Name '{name}' in {collection} must have 1 to 80 characters and no slash."
                );
                return refuse("InvalidResourceName", message);
            }
            let id = format!("{}/{collection}/{name}", self.id);
            let key = Key::new(&id);
            let before = self.old.as_ref().and_then(|old| old.children.get(&key));
            let id = before.cloned().unwrap_or_else(|| id.into());
            if self.children.insert(key, id.clone()).is_some() {
                return same_name_twice(&self.id, name);
            }
            drop_derived(&id, child);
            child.set("name", key::name(&id));
            child.set("id", &*id);
            child.set("type", type_name.as_str());
            child.fill("properties", json!({}));
        }
        Ok(())
    }

    pub fn finish(self) -> Resource {
        let old = self.old.as_ref();
        Resource {
            id: self.id,
            key: self.key,
            kind: self.kind,
            guid: self.guid,
            created: old.map_or_else(Timestamp::now, |old| old.created),
            doc: Arc::new(self.doc),
            state: old.map_or(State::Succeeded, |old| old.state),
            version: old.map_or(1, |old| old.version + 1),
            operation: old.and_then(|old| old.operation),
            written_child: old.and_then(|old| old.written_child.clone()),
            children: Arc::new(self.children),
            links: self.links.into(),
            claims: self.claims.into(),
            usage: self.usage.into(),
            guest: old.and_then(|old| old.guest.clone()),
            fleet: old.and_then(|old| old.fleet.clone()),
        }
    }
}

/// The body's location in its short form: `westus2` for `West US 2`.
pub fn location(body: &Value) -> Result<String> {
    match body.text("location").replace(' ', "").to_lowercase() {
        location if location.is_empty() => refuse(
            "LocationRequired",
            "The location property is required for this definition.",
        ),
        location => Ok(location),
    }
}

pub fn same_name_twice(parent: &str, name: &str) -> Result<()> {
    let message = format!("Resource {parent} has two child resources with the same name ({name}).");
    refuse("DuplicateResourceName", message)
}
