//! A recording, and ways to change it.

use kubetrial_model::check::Verdict;
use kubetrial_model::check::baseline::Change;
use kubetrial_model::check::conduct::Misconduct;
use kubetrial_model::check::footprint::Difference;
use kubetrial_model::check::health::Unhealthy;
use kubetrial_model::check::ownership::Leftover;
use kubetrial_model::check::wiring::{Miswired, Unchecked};
use kubetrial_model::json::JsonExt;
use kubetrial_model::kube::{ANNOTATION_PREFIX, Objects, Service};
use kubetrial_model::provider_config::ProviderConfig;
use kubetrial_model::{ArmId, ArmState};
use serde_json::{Value, json};

const PROVIDERS: &str = "/subscriptions/s/resourceGroups/demo/providers/Microsoft";

/// ARM's resources and Kubernetes' objects. In paths and values, `{web}` stands for how the
/// provider's names for Service web begin, and `{namespace}` for the Services' namespace.
#[derive(Clone)]
pub struct World {
    objects: Vec<Value>,
    aliases: Vec<(String, String)>,
    pub config: ProviderConfig,
}

pub fn in_tree() -> World {
    World::read(include_str!("recordings/in-tree.jsonl"), "{}")
}

pub fn out_of_tree() -> World {
    World::read(include_str!("recordings/out-of-tree.jsonl"), "{}")
}

/// With several load balancers and the shared probe.
pub fn several() -> World {
    let settings = include_str!("recordings/several-settings.json");
    World::read(include_str!("recordings/several.jsonl"), settings)
}

/// A reference to a resource of Microsoft.Network.
pub fn link(path: &str) -> Value {
    json!({"id": format!("{PROVIDERS}.Network/{path}")})
}

impl World {
    fn read(lines: &str, settings: &str) -> Self {
        let lines = lines.replace('~', PROVIDERS);
        let objects = Vec::from_iter(lines.lines().map(|line| line.parse::<Value>().unwrap()));
        let mut aliases = Vec::new();
        for service in objects.iter().filter(|one| one.is("/kind", "Service")) {
            let field = |pointer| service.text(pointer).unwrap();
            let uid = field("/metadata/uid").replace('-', "");
            aliases.push((
                format!("{{{}}}", service.name()),
                format!("a{}", &uid[..31]),
            ));
            aliases.push(("{namespace}".into(), field("/metadata/namespace").into()));
        }
        let config = ProviderConfig::default();
        Self {
            objects,
            aliases,
            config,
        }
        .settings(settings.parse().unwrap())
    }

    /// Replaces the provider's settings. `null` makes them unknown.
    pub fn settings(mut self, settings: Value) -> Self {
        let read = |written| ProviderConfig::read(written, &[]).unwrap();
        self.config = settings.as_object().map(read).unwrap_or_default();
        self
    }

    fn expand(&self, text: &str) -> String {
        let aliases = self.aliases.iter();
        aliases.fold(text.into(), |text, (alias, real)| text.replace(alias, real))
    }

    /// Lets `edit` change the list that holds what `path` names, given its place there. A path is
    /// `Kind/start-of-name` or the end of an ARM id, in which `*` stands for any text.
    fn edit(mut self, path: &str, edit: impl FnOnce(&mut Vec<Value>, usize)) -> Self {
        let path = self.expand(path);
        let (start, end) = path.split_once('*').unwrap_or(("", &path));
        let is_it = |one: &Value| match one.text("/kind") {
            Some(kind) => format!("{kind}/{}", one.name()).starts_with(&path),
            None => {
                let id = one.text("/id").unwrap_or_default();
                one.get("properties").is_some() && id.contains(start) && id.ends_with(end)
            }
        };
        if let Some(place) = self.objects.iter().position(is_it) {
            edit(&mut self.objects, place);
            return self;
        }
        let properties = self
            .objects
            .iter_mut()
            .filter_map(|one| one.get_mut("properties"));
        let lists = properties.flat_map(|all| all.as_object_mut().unwrap().values_mut());
        let mut lists = lists.filter_map(Value::as_array_mut);
        let found = lists.find_map(|list| Some((list.iter().position(is_it)?, list)));
        let (place, list) = found.unwrap_or_else(|| panic!("the recording has no {path}"));
        edit(list, place);
        self
    }

    /// Applies a merge patch.
    pub fn patch(self, path: &str, patch: Value) -> Self {
        let patch = self.expand(&patch.to_string()).parse().unwrap();
        self.edit(path, |list, place| merge(&mut list[place], patch))
    }

    /// Changes an ARM resource's properties.
    pub fn set(self, path: &str, properties: Value) -> Self {
        self.patch(path, json!({"properties": properties}))
    }

    pub fn spec(self, service: &str, spec: Value) -> Self {
        self.patch(&format!("Service/{service}"), json!({"spec": spec}))
    }

    /// Changes fields of the Service's first port.
    pub fn port(self, service: &str, patch: Value) -> Self {
        self.edit(&format!("Service/{service}"), |list, place| {
            merge(&mut list[place]["spec"]["ports"][0], patch);
        })
    }

    pub fn addresses(self, service: &str, addresses: &[&str]) -> Self {
        let ingress = Vec::from_iter(addresses.iter().map(|ip| json!({"ip": ip})));
        let status = json!({"status": {"loadBalancer": {"ingress": ingress}}});
        self.patch(&format!("Service/{service}"), status)
    }

    pub fn annotate(self, service: &str, name: &str, value: impl Into<Value>) -> Self {
        let annotations = json!({format!("{ANNOTATION_PREFIX}{name}"): value.into()});
        let patch = json!({"metadata": {"annotations": annotations}});
        self.patch(&format!("Service/{service}"), patch)
    }

    pub fn remove(self, path: &str) -> Self {
        self.edit(path, |list, place| drop(list.remove(place)))
    }

    pub fn add(mut self, resource: Value) -> Self {
        let resource = self.expand(&resource.to_string());
        self.objects.push(resource.parse().unwrap());
        self
    }

    /// Adds a copy of a resource or a child beside it, under another name.
    pub fn copy(self, path: &str, name: &str) -> Self {
        let name = self.expand(name);
        self.edit(path, |list, place| {
            let mut copy = list[place].clone();
            let (collection, _) = copy.text("/id").unwrap().rsplit_once('/').unwrap();
            copy["id"] = format!("{collection}/{name}").into();
            copy["name"] = name.into();
            list.push(copy);
        })
    }

    pub fn rename(self, path: &str, name: &str) -> Self {
        self.copy(path, name).remove(path)
    }

    pub fn get(&self, path: &str) -> Value {
        let mut found = Value::Null;
        self.clone()
            .edit(path, |list, place| found = list[place].take());
        found
    }

    pub fn id(&self, path: &str) -> ArmId {
        self.get(path).arm_id("/id").unwrap()
    }

    pub fn service(&self, name: &str) -> Service {
        Service::read(&self.get(&format!("Service/{name}"))).unwrap()
    }

    pub fn arm(&self) -> ArmState {
        let resources = self.objects.iter().filter(|one| one.get("kind").is_none());
        ArmState::new(resources.cloned().collect())
    }

    pub fn kube_objects(&self) -> impl Iterator<Item = &Value> {
        self.objects.iter().filter(|one| one.get("kind").is_some())
    }

    pub fn kube(&self) -> Objects {
        Objects::read(self.kube_objects()).unwrap()
    }

    /// `text`, with aliases in place of the names that differ in each recording.
    pub fn abbreviate(&self, text: &str) -> String {
        let aliases = self.aliases.iter();
        aliases.fold(text.into(), |text, (alias, real)| text.replace(real, alias))
    }
}

fn merge(target: &mut Value, patch: Value) {
    let Value::Object(fields) = patch else {
        *target = patch;
        return;
    };
    for (name, value) in fields {
        match (value, target.as_object_mut()) {
            (Value::Null, Some(object)) => drop(object.remove(&name)),
            (value, _) => merge(&mut target[name], value),
        }
    }
}

/// How a table names the outcome of a row.
pub trait Named {
    fn name(&self) -> String;
}

macro_rules! named_by_check {
    ($($verdict:ty),*) => {$(
        impl Named for $verdict {
            fn name(&self) -> String {
                match (self.is_inconclusive(), self.packet()) {
                    (true, _) => "blocked".into(),
                    (false, Some(_)) => format!("{}, traced", self.check()),
                    (false, None) => self.check().into(),
                }
            }
        }
    )*};
}
named_by_check!(
    Miswired, Leftover, Change, Unhealthy, Misconduct, Difference
);

impl Named for Unchecked {
    fn name(&self) -> String {
        "unchecked".into()
    }
}
