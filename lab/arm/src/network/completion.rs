//! Which network writes are done at once, and whose etags move when the others end.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::{
    defaults::add_defaults,
    json::Json,
    key::{self, Key},
    kind::Kind,
    operations::Work,
    render::View,
    store::{Resource, State, Store},
};

/// A write that has been saved.
pub struct Change<'a> {
    pub old: Option<&'a Resource>,
    pub new: &'a Resource,
    /// The child through which it was written.
    pub child: Option<Key>,
    /// What [`serves_machines`] said before the write.
    pub served_machines: bool,
}

impl Change<'_> {
    pub fn work(self, store: &Store) -> Work {
        if self.is_instant() {
            return Work::default();
        }
        Work {
            touches: self.neighbours(store),
            child: self.child,
            ..Work::on(&self.new.key)
        }
    }

    /// Azure takes time only when it has a host to program or an address to find.
    fn is_instant(&self) -> bool {
        let Self { old, new, .. } = *self;
        match old {
            Some(old) if old.state != State::Succeeded => return false,
            Some(old) if same_settings(old, new) => return true,
            _ => {}
        }
        let is_pool = |child: &Key| key::collection(child.as_str()) == "backendaddresspools";
        let takes_address =
            (new.claims.iter()).any(|claim| !old.is_some_and(|old| old.claims.contains(claim)));
        match new.kind {
            _ if self.served_machines || self.child.as_ref().is_some_and(is_pool) => false,
            Kind::Nic => true,
            Kind::LoadBalancer => !(takes_address && new.doc.is("sku/name", "Standard")),
            _ => false,
        }
    }

    /// The standalone NICs behind the load balancer that was written, or that a NIC joined or left.
    fn neighbours(&self, store: &Store) -> Vec<Key> {
        let versions = self.old.into_iter().chain([self.new]);
        let balancers: BTreeSet<Key> = match self.new.kind {
            Kind::LoadBalancer => [self.new.key.clone()].into(),
            Kind::Nic => versions
                .flat_map(|nic| nic.links.iter().map(|link| link.to.top_level()))
                .filter(|target| key::collection(target.as_str()) == "loadbalancers")
                .collect(),
            _ => BTreeSet::new(),
        };
        let members = balancers.iter().flat_map(|balancer| store.users(balancer));
        let nics = members.filter(|member| member.kind == Kind::Nic);
        nics.map(|nic| nic.owner.clone()).collect()
    }
}

/// Whether a NIC has a VM, or a load balancer has members.
pub fn serves_machines(store: &Store, key: &Key) -> bool {
    let mut users = store.users(key);
    users.any(|user| matches!(user.kind, Kind::Vm | Kind::Nic | Kind::InstanceNic))
}

/// Whether two versions of a resource differ in nothing but their tags.
pub fn same_settings(old: &Resource, new: &Resource) -> bool {
    // A client may or may not send back the defaults that it read.
    let settings = |resource: &Resource| {
        let mut doc = Value::clone(&resource.doc);
        doc.unset("tags");
        add_defaults(&mut doc, View::NEWEST);
        for collection in resource.kind.collections() {
            let children = doc.slot("properties").items_mut(collection);
            children
                .iter_mut()
                .for_each(|child| add_defaults(child, View::NEWEST));
        }
        doc
    };
    settings(old) == settings(new)
}
