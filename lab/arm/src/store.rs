//! The resources of the subscription, with the indexes that keep a write cheap.

use std::{
    collections::{BTreeMap, HashMap},
    net::IpAddr,
    sync::Arc,
};

use jiff::Timestamp;
use serde_json::Value;
use uuid::Uuid;

use crate::{
    compute::{Fleet, Guest},
    error::{ArmError, Result},
    key::{self, Key},
    kind::Kind,
    quota::Meter,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Creating,
    Updating,
    Deleting,
    Succeeded,
    Failed,
}

impl State {
    pub fn name(self) -> &'static str {
        match self {
            Self::Creating => "Creating",
            Self::Updating => "Updating",
            Self::Deleting => "Deleting",
            Self::Succeeded => "Succeeded",
            Self::Failed => "Failed",
        }
    }
}

/// A reference from a resource, or a child of it, to another.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Link {
    pub from: Arc<str>,
    pub to: Key,
    /// For an ipConfiguration, whether it is IPv6.
    pub ipv6: Option<bool>,
}

/// The near end of a link, seen from its target.
#[derive(Clone)]
pub struct Referrer {
    pub link: Link,
    pub owner: Key,
    pub kind: Kind,
}

/// Something that only one resource can hold.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Claim {
    Private(Key, IpAddr),
    Public(IpAddr),
    /// A name has one A record and one AAAA record.
    DnsName {
        name: String,
        ipv6: bool,
    },
}

/// Cheap to clone, so that a failed write can be undone.
#[derive(Clone)]
pub struct Resource {
    pub id: Arc<str>,
    pub key: Key,
    pub kind: Kind,
    pub guid: Uuid,
    pub created: Timestamp,
    /// What was written, with defaults and secrets, without what ARM derives.
    pub doc: Arc<Value>,
    pub state: State,
    pub version: u64,
    /// The latest operation on it.
    pub operation: Option<Uuid>,
    /// The child that this operation wrote, if it was not the whole resource.
    pub written_child: Option<Key>,
    /// The ids of the children inside `doc`.
    pub children: Arc<HashMap<Key, Arc<str>>>,
    pub links: Arc<[Link]>,
    pub claims: Arc<[Claim]>,
    pub usage: Arc<[(Meter, u64)]>,
    pub guest: Option<Guest>,
    pub fleet: Option<Fleet>,
}

impl Resource {
    pub fn etag(&self) -> String {
        self.etag_at(self.version)
    }

    fn etag_at(&self, version: u64) -> String {
        let guid = self.guid.as_u128().wrapping_mul(version.into());
        let guid = Uuid::from_u128(guid.rotate_left(32));
        match self.kind {
            Kind::DnsLink => format!("\"{guid}\""),
            kind if kind.is_dns() => guid.to_string(),
            kind if kind.is_network() => format!("W/\"{guid}\""),
            _ => format!("\"{version}\""),
        }
    }

    /// The state of the resource itself or of one of its children. A child's write spares its siblings.
    pub fn state_of(&self, part: &Key) -> State {
        let is_spared = |child: &Key| child != part && *part != self.key;
        match self.state {
            State::Updating if self.written_child.as_ref().is_some_and(is_spared) => {
                State::Succeeded
            }
            state => state,
        }
    }
}

#[derive(Clone, Default)]
pub struct Store {
    /// The caller whose request or operation is changing resources now.
    pub writer: String,
    /// Who last moved each resource's etag, and since which version nobody else has.
    streaks: HashMap<Key, (String, u64)>,
    resources: BTreeMap<Key, Resource>,
    referrers: BTreeMap<Key, BTreeMap<Arc<str>, Referrer>>,
    claims: BTreeMap<Claim, Key>,
    usage: HashMap<Meter, u64>,
    undo: Vec<(Key, Option<Resource>)>,
}

impl Store {
    pub fn get(&self, key: &Key) -> Option<&Resource> {
        self.resources.get(key)
    }

    pub fn require(&self, id: &str) -> Result<&Resource> {
        self.get(&Key::new(id))
            .ok_or_else(|| ArmError::not_found(id))
    }

    /// The resource that is, or holds the child, `key`; and that id in its own case.
    pub fn resolve(&self, key: &Key) -> Option<(&Resource, &Arc<str>)> {
        if let Some(resource) = self.get(key) {
            return Some((resource, &resource.id));
        }
        let parent = self.resources.get(key::parent(key.as_str()))?;
        Some((parent, parent.children.get(key)?))
    }

    pub fn all(&self) -> impl Iterator<Item = &Resource> {
        self.resources.values()
    }

    pub fn below<'a>(&'a self, key: &Key) -> impl Iterator<Item = &'a Resource> + use<'a> {
        key.below(&self.resources).map(|(_, resource)| resource)
    }

    pub fn referrers<'a>(&'a self, key: &Key) -> impl Iterator<Item = &'a Referrer> + use<'a> {
        let referrers = self.referrers.get(key);
        referrers.into_iter().flat_map(BTreeMap::values)
    }

    /// The resource of this kind that refers to `key`, such as a NIC's VM.
    pub fn referrer(&self, key: &Key, kind: Kind) -> Option<&Resource> {
        self.get(
            &self
                .referrers(key)
                .find(|referrer| referrer.kind == kind)?
                .owner,
        )
    }

    /// What refers to `key`, or to anything under it, from outside.
    pub fn users<'a>(&'a self, key: &'a Key) -> impl Iterator<Item = &'a Referrer> {
        let nested = key.below(&self.referrers).flat_map(|(_, by)| by.values());
        let all = self.referrers(key).chain(nested);
        all.filter(|referrer| !referrer.owner.within(key))
    }

    pub fn holder(&self, claim: &Claim) -> Option<&Key> {
        self.claims.get(claim)
    }

    /// The addresses in use in a subnet, ascending from `first`.
    pub fn addresses<'a>(
        &'a self,
        subnet: &Key,
        first: IpAddr,
    ) -> impl Iterator<Item = IpAddr> + use<'a> {
        let last = IpAddr::from([u8::MAX; 16]);
        let range = Claim::Private(subnet.clone(), first)..=Claim::Private(subnet.clone(), last);
        let claims = self.claims.range(range);
        claims.filter_map(|(claim, _)| match claim {
            Claim::Private(_, address) => Some(*address),
            _ => None,
        })
    }

    pub fn used(&self, meter: &Meter) -> u64 {
        self.usage.get(meter).copied().unwrap_or_default()
    }

    pub fn put(&mut self, resource: Resource) {
        let key = resource.key.clone();
        let was = self.get(&key).map_or(0, |old| old.version);
        let streak = self.streaks.get(&key);
        if was != resource.version && streak.is_none_or(|(writer, _)| *writer != self.writer) {
            self.streaks.insert(key.clone(), (self.writer.clone(), was));
        }
        let old = self.swap(&key, Some(resource));
        self.undo.push((key, old));
    }

    pub fn update(&mut self, key: &Key, change: impl FnOnce(&mut Resource)) {
        if let Some(mut resource) = self.get(key).cloned() {
            change(&mut resource);
            self.put(resource);
        }
    }

    /// Whether `resource` once had `etag`, and nobody but `writer` has moved it since.
    pub fn moved_only_by(&self, writer: &str, resource: &Resource, etag: &str) -> bool {
        self.streaks.get(&resource.key).is_some_and(|(own, since)| {
            let mut versions = (*since..resource.version).rev();
            own == writer && versions.any(|version| resource.etag_at(version) == etag)
        })
    }

    /// Moves a resource's etag.
    pub fn touch(&mut self, key: &Key) {
        self.update(key, |resource| resource.version += 1);
    }

    pub fn remove(&mut self, key: &Key) -> Option<Resource> {
        let old = self.swap(key, None)?;
        self.streaks.remove(key);
        self.undo.push((key.clone(), Some(old.clone())));
        Some(old)
    }

    /// Keeps the changes since the last commit, and says whether there were any.
    pub fn commit(&mut self) -> bool {
        !std::mem::take(&mut self.undo).is_empty()
    }

    pub fn roll_back(&mut self) {
        while let Some((key, old)) = self.undo.pop() {
            self.swap(&key, old);
        }
    }

    fn swap(&mut self, key: &Key, new: Option<Resource>) -> Option<Resource> {
        let old = self.resources.remove(key);
        let same_doc = matches!((&old, &new), (Some(a), Some(b)) if Arc::ptr_eq(&a.doc, &b.doc));
        if !same_doc {
            old.iter().for_each(|old| self.unindex(old));
            new.iter().for_each(|new| self.index(new));
        }
        self.resources.extend(new.map(|new| (key.clone(), new)));
        old
    }

    fn index(&mut self, resource: &Resource) {
        for link in resource.links.iter() {
            let referrer = Referrer {
                link: link.clone(),
                owner: resource.key.clone(),
                kind: resource.kind,
            };
            let referrers = self.referrers.entry(link.to.clone()).or_default();
            referrers.insert(link.from.clone(), referrer);
        }
        for claim in resource.claims.iter() {
            self.claims.insert(claim.clone(), resource.key.clone());
        }
        for (meter, amount) in resource.usage.iter() {
            *self.usage.entry(meter.clone()).or_default() += amount;
        }
    }

    fn unindex(&mut self, resource: &Resource) {
        for link in resource.links.iter() {
            if let Some(referrers) = self.referrers.get_mut(&link.to) {
                referrers.remove(&link.from);
                if referrers.is_empty() {
                    self.referrers.remove(&link.to);
                }
            }
        }
        for claim in resource.claims.iter() {
            self.claims.remove(claim);
        }
        for (meter, amount) in resource.usage.iter() {
            *self.usage.entry(meter.clone()).or_default() -= amount;
        }
    }
}
