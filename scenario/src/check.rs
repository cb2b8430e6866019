//! Follows the steps without a cluster, to find their mistakes and what they need.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::ops::Range;

use ipnet::IpNet;
use kubetrial_model::ArmId;
use kubetrial_model::json::JsonExt;
use kubetrial_model::topology::MAX_REPLICAS;
use kubetrial_model::yaml::nearest;
use serde_json::Value;

use super::format::{Machines, ResourceChange, Scale, Scaler, ServiceOptions, Step};
use super::{needs, placeholders};
use kubetrial_harness::Need;
use kubetrial_harness::trial::internals::disturbs;

/// What is wrong with a step.
#[derive(Debug)]
pub struct Mistake {
    /// Text by which to find its line inside the step.
    near: String,
    pub message: String,
}

impl Mistake {
    /// Its line in `text`, where its step takes up `lines`.
    pub fn line_in(&self, text: &str, lines: Range<usize>) -> usize {
        // A step's own key may hold the text by chance, as `create-service` holds `a`.
        let holds_it = |line: &str| {
            line.trim_start()
                .trim_start_matches("- ")
                .split_once(": ")
                .is_some_and(|(key, value)| key == self.near || value.contains(&self.near))
        };
        (1..)
            .zip(text.lines())
            .find(|(number, line)| {
                lines.contains(number) && !self.near.is_empty() && holds_it(line)
            })
            .map_or(lines.start, |(number, _)| number)
    }
}

type Checked = Result<(), Mistake>;

/// What the steps so far have made.
#[derive(Default)]
pub(super) struct Checker {
    pub needs: Vec<Need>,
    /// Every placeholder that is used.
    pub used: BTreeSet<String>,
    defined: BTreeSet<String>,
    backends: BTreeSet<String>,
    services: BTreeMap<String, ServiceOptions>,
    nodes: BTreeSet<String>,
    faults: BTreeSet<String>,
    /// By kind and name.
    objects: BTreeSet<(String, String)>,
    /// Each way in which a step may spell the id of a resource that the spec created.
    resources: BTreeSet<String>,
}

impl Checker {
    pub fn follow(&mut self, step: &Step) -> Checked {
        self.placeholders(step)?;
        match step {
            Step::CreateBackend(backend) => {
                new_name(
                    "backend",
                    &backend.name,
                    !self.backends.insert(backend.name.clone()),
                )?;
                self.need(backend.os.map(Need::Os));
            }
            Step::CreateService(options) => {
                new_name(
                    "Service",
                    &options.name,
                    self.services.contains_key(&options.name),
                )?;
                self.service(options)?;
            }
            Step::ChangeService(options) => {
                self.has_service(&options.name)?;
                self.service(options)?;
            }
            Step::DeleteService(name) => {
                self.has_service(name)?;
                self.services.remove(name);
            }
            Step::ChangeType(change) => {
                self.has_service(&change.name)?;
                let kind = change.spec.get("type").and_then(Value::as_str);
                require(
                    kind.is_some_and(|kind| {
                        ["ClusterIP", "NodePort", "ExternalName"].contains(&kind)
                    }),
                    "spec",
                    "give the `type` ClusterIP, NodePort or ExternalName",
                )?;
                self.services.remove(&change.name);
            }
            Step::ConfigureProvider(settings) => {
                require(!settings.is_empty(), "", "give at least one setting")?;
                self.need([Need::ProviderControl]);
            }
            Step::Provider(_) => self.need([Need::ProviderControl]),
            Step::InjectFault(fault) => {
                new_name(
                    "fault",
                    &fault.name,
                    !self.faults.insert(fault.name.clone()),
                )?;
                fault
                    .mistake()
                    .map_or(Ok(()), |(key, why)| require(false, key, why))?;
                self.need([Need::ProviderControl]);
            }
            Step::AwaitFault(name) => known("fault", name, &self.faults, "inject-fault")?,
            Step::LiftFault(name) => {
                known("fault", name, &self.faults, "inject-fault")?;
                self.faults.remove(name);
            }
            Step::ExpectWired(name) => {
                self.has_service(name)?;
                self.wired(name);
            }
            Step::Resync(name) | Step::ExpectPoolsMatch(name) => self.has_service(name)?,
            Step::ExpectReachable(reach) | Step::ExpectUnreachable(reach) => {
                self.has_service(&reach.0.name)?
            }
            Step::CreateObject(manifest) => {
                let manifest = Value::Object(manifest.clone());
                for field in ["/apiVersion", "/kind", "/metadata/name"] {
                    require(
                        manifest.text(field).is_some(),
                        "",
                        format!("the manifest lacks `{}`", field[1..].replace('/', ".")),
                    )?;
                }
                self.need(disturbs(&manifest).then_some(Need::Disruption));
                self.objects.insert((
                    manifest.text("/kind").unwrap_or_default().to_owned(),
                    manifest.name().to_owned(),
                ));
            }
            Step::ChangeObject(object) => self.touch_object(&object.kind, &object.name),
            Step::DeleteObject(object) => self.touch_object(&object.kind, &object.name),
            Step::PickNode(node) => {
                new_name("Node", &node.name, !self.nodes.insert(node.name.clone()))?;
                self.define("node", &node.name, &["name", "machine"]);
                self.need(node.os.map(Need::Os));
            }
            Step::ChangeNode(change) => {
                known("Node", &change.name, &self.nodes, "pick-node")?;
                require(
                    !change.labels.is_empty() || !change.patch.is_empty(),
                    "",
                    "it changes nothing; give `labels` or `patch`",
                )?;
                self.need([Need::Disruption]);
            }
            Step::DeleteNode(name) => {
                known("Node", name, &self.nodes, "pick-node")?;
                self.nodes.remove(name);
                self.need([Need::Disruption]);
            }
            Step::Scale(scale) => self.scale(scale)?,
            Step::CreateResource(resource) => {
                resource_id(&resource.id, false)?;
                self.resources.insert(resource.id.clone());
                if let Some(name) = &resource.name {
                    new_name(
                        "resource",
                        name,
                        !self.resources.insert(format!("${{resource.{name}.id}}")),
                    )?;
                    self.define("resource", name, &["id", "name", "address"]);
                }
                // A child, such as a security rule, goes into something that other specs use.
                self.need(resource.id.starts_with("${").then_some(Need::Alone));
            }
            Step::ChangeResource(change) => self
                .touch_resource(&change.id)
                .and_then(|()| resource_change(change))?,
            Step::DeleteResource(id) => {
                self.touch_resource(id)?;
                self.resources.remove(id);
            }
            Step::ExpectResource(state) => resource_id(&state.id, true)?,
            Step::ExpectObject(_) | Step::Pause(_) => {}
        }
        Ok(())
    }

    fn placeholders(&mut self, step: &Step) -> Checked {
        let used = placeholders::used_by(step).map_err(|message| Mistake {
            near: "${".into(),
            message,
        })?;
        let valid: Vec<&str> = placeholders::OF_THE_CLUSTER
            .into_iter()
            .chain(self.defined.iter().map(String::as_str))
            .collect();
        if let Some(name) = used.iter().find(|name| !valid.contains(&name.as_str())) {
            let hint = match nearest(name, valid.iter().copied()) {
                Some(near) => format!("did you mean `${{{near}}}`?"),
                None => format!("there are {}", valid.join(", ")),
            };
            return Err(Mistake {
                near: format!("${{{name}}}"),
                message: format!("no earlier step gives `${{{name}}}` a value; {hint}"),
            });
        }
        self.need(used.contains("cluster.scale-set").then_some(Need::ScaleSet));
        self.used.extend(used);
        Ok(())
    }

    fn service(&mut self, change: &ServiceOptions) -> Checked {
        if let Some(backend) = &change.backend {
            known("backend", backend, &self.backends, "create-backend")?;
        }
        require(
            change.ports.as_deref().is_none_or(is_a_set),
            "ports",
            "list at least one port, and each only once",
        )?;
        require(
            change.families.as_deref().is_none_or(is_a_set),
            "families",
            "list at least one family, and each only once",
        )?;
        let is_literal = |text: &&String| !text.contains("${");
        if let Some(address) = change
            .address
            .as_ref()
            .filter(is_literal)
            .filter(|text| !text.is_empty())
        {
            require(
                address.parse::<IpAddr>().is_ok(),
                address,
                format!("`{address}` is not an IP address"),
            )?;
        }
        for range in change.source_ranges.iter().flatten().filter(is_literal) {
            require(
                range.parse::<IpNet>().is_ok(),
                range,
                format!("`{range}` is not a range such as 192.0.2.0/24"),
            )?;
        }
        let service = self.services.entry(change.name.clone()).or_default();
        service.update(change);
        let implied = needs::of_service(service);
        self.need(implied);
        let is_refused = change.refused == Some(true);
        require(
            !is_refused || change.wait.is_none(),
            "wait",
            "a Service that must be refused takes no `wait`",
        )?;
        if change.wait != Some(false) && !is_refused {
            self.wired(&change.name);
        }
        Ok(())
    }

    fn scale(&mut self, scale: &Scale) -> Checked {
        require(
            scale.to.is_some() != scale.by.is_some(),
            "",
            "give either `to` or `by`",
        )?;
        let size = scale.to.or(scale.by.map(i32::unsigned_abs));
        require(
            size <= Some(MAX_REPLICAS),
            "",
            format!("a pool has at most {MAX_REPLICAS} machines"),
        )?;
        let autoscales = scale.via == Some(Scaler::Autoscaler);
        require(
            !autoscales || scale.kind != Some(Machines::StandaloneVms),
            "autoscaler",
            "an autoscaler sets the capacity of a scale set, not of standalone VMs",
        )?;
        self.need([Need::Disruption]);
        self.need(scale.os.map(Need::Os));
        self.need(autoscales.then_some(Need::ScaleSet));
        self.need(scale.kind.map(|kind| match kind {
            Machines::ScaleSet => Need::ScaleSet,
            Machines::StandaloneVms => Need::StandaloneVms,
        }));
        Ok(())
    }

    fn touch_object(&mut self, kind: &str, name: &str) {
        let is_own = self.objects.contains(&(kind.to_owned(), name.to_owned()))
            || kind == "Service" && self.services.contains_key(name);
        self.need((!is_own).then_some(Need::Disruption));
    }

    fn touch_resource(&mut self, id: &str) -> Checked {
        self.need((!self.resources.contains(id)).then_some(Need::Disruption));
        resource_id(id, false)
    }

    fn has_service(&self, name: &str) -> Checked {
        known("Service", name, self.services.keys(), "create-service")
    }

    fn wired(&mut self, name: &str) {
        self.define("service", name, &["address", "load-balancer", "public-ip"]);
    }

    fn define(&mut self, kind: &str, name: &str, fields: &[&str]) {
        self.defined
            .extend(fields.iter().map(|field| format!("{kind}.{name}.{field}")));
    }

    fn need(&mut self, needs: impl IntoIterator<Item = Need>) {
        self.needs.extend(needs);
    }
}

fn require(holds: bool, near: &str, message: impl Into<String>) -> Checked {
    if holds {
        Ok(())
    } else {
        Err(Mistake {
            near: near.to_owned(),
            message: message.into(),
        })
    }
}

fn is_a_set<T: PartialEq>(items: &[T]) -> bool {
    !items.is_empty()
        && items
            .iter()
            .enumerate()
            .all(|(index, item)| !items[..index].contains(item))
}

fn known<'a>(
    what: &str,
    name: &str,
    names: impl IntoIterator<Item = &'a String>,
    maker: &str,
) -> Checked {
    let names: Vec<&str> = names.into_iter().map(String::as_str).collect();
    if names.contains(&name) {
        return Ok(());
    }
    let hint = match nearest(name, names.iter().copied()) {
        Some(near) => format!("did you mean `{near}`?"),
        None if names.is_empty() => format!("`{maker}` must come first"),
        None => format!("the choices are: {}", names.join(", ")),
    };
    Err(Mistake {
        near: name.to_owned(),
        message: format!("there is no {what} `{name}` at this step; {hint}"),
    })
}

fn new_name(what: &str, name: &str, is_taken: bool) -> Checked {
    let is_label = name.len() <= 63
        && name.starts_with(|letter: char| letter.is_ascii_lowercase())
        && !name.ends_with('-')
        && name
            .chars()
            .all(|letter| matches!(letter, 'a'..='z' | '0'..='9' | '-'));
    require(
        is_label,
        name,
        format!(
            "{name:?} is no name for a {what}; use up to 63 small letters, digits and `-`, and begin with a letter"
        ),
    )?;
    require(
        !is_taken,
        name,
        format!("there is a {what} `{name}` already"),
    )
}

fn resource_id(id: &str, may_be_any: bool) -> Checked {
    let exact = id.strip_suffix("/*").filter(|_| may_be_any).unwrap_or(id);
    require(
        !exact.contains('*'),
        id,
        "only `expect-resource` takes a `*`, as the whole last part of an id",
    )?;
    let is_relative = || {
        id.split('/')
            .next()
            .is_some_and(|provider| provider.contains('.'))
            && id.contains('/')
            && id.split('/').count() % 2 == 1
            && !id.split('/').any(str::is_empty)
    };
    require(
        id.starts_with("${") || id.parse::<ArmId>().is_ok() || is_relative(),
        id,
        format!(
            "`{id}` is not a resource's id; write one such as Microsoft.Network/publicIPAddresses/mine, or a placeholder such as ${{resource.mine.id}}"
        ),
    )
}

fn resource_change(change: &ResourceChange) -> Checked {
    require(
        !change.patch.is_empty() || !change.children.is_empty(),
        "",
        "it changes nothing; give `patch` or `children`",
    )?;
    change.children.iter().try_for_each(|child| {
        let actions = [child.add.is_some(), child.patch.is_some(), child.remove];
        require(
            actions.iter().filter(|given| **given).count() == 1,
            &child.list,
            "give one of `add`, `patch` and `remove: true`",
        )?;
        require(
            child.add.is_none() || child.pattern.is_empty() && child.mentioning.is_none(),
            &child.list,
            "`add` takes neither `match` nor `mentioning`",
        )
    })
}
