//! From a path to its handler.

use crate::{
    catalog,
    cloud::Cloud,
    compute::{self, PowerState},
    controls,
    error::{ArmError, Result},
    groups::check_group_name,
    key::{self, Key},
    kind::{Kind, is_writable_child},
    message::{Reply, Request},
    network,
};

impl Cloud {
    pub fn route(&mut self, request: &Request) -> Result<Reply> {
        let path = request.path.to_ascii_lowercase();
        let segments: Vec<&str> = path.split('/').skip(1).collect();
        match (request.method.as_str(), segments.as_slice()) {
            ("GET", ["tenants"]) => Ok(catalog::tenants(self)),
            ("GET", ["subscriptions"]) => Ok(catalog::subscriptions(self)),
            (_, ["subscriptions", id, rest @ ..])
                if self
                    .subscriptions
                    .iter()
                    .any(|known| known.eq_ignore_ascii_case(id)) =>
            {
                self.route_subscription(request, rest)
            }
            (_, ["subscriptions", id, ..]) => {
                let message = format!(
                    "The subscription '{id}' could not be found. The lab's ARM emulator has only '{}'.",
                    self.subscriptions.join("' and '")
                );
                Err(ArmError::new(404, "SubscriptionNotFound", message))
            }
            _ => request.unknown_route(),
        }
    }

    fn route_subscription(&mut self, request: &Request, path: &[&str]) -> Result<Reply> {
        check_group_name(request)?;
        let group = &request.path;
        match (request.method.as_str(), path) {
            (_, [.., "microsoft.authorization", "roleassignments"]) => {
                self.route_role_assignment(request, true)
            }
            (_, [.., "microsoft.authorization", "roleassignments", _]) => {
                self.route_role_assignment(request, false)
            }
            ("GET", []) => Ok(Reply::ok(catalog::subscription(
                self,
                key::subscription(&request.path),
            ))),
            ("GET", ["locations"]) => Ok(catalog::locations(self, request)),
            ("GET", ["operationresults", name]) => self.operation_result(request, name),
            ("GET", ["providers", rest @ ..]) => self.route_provider(request, rest),
            ("GET", ["resourcegroups"]) => self.list_groups(request),
            ("GET", ["resources"]) => self.list_summaries(request),
            ("GET", ["resourcegroups", _]) => Ok(Reply::ok(self.group(group)?.render())),
            ("HEAD", ["resourcegroups", _]) => self.group(group).map(|_| Reply::empty(204)),
            ("PUT", ["resourcegroups", _]) => self.put_group(request),
            ("PATCH", ["resourcegroups", _]) => self.patch_group(request),
            ("DELETE", ["resourcegroups", _]) => self.delete_group(request),
            ("GET", ["resourcegroups", _, "resources"]) => self.list_summaries(request),
            (
                "GET",
                [
                    "resourcegroups",
                    _,
                    "providers",
                    "microsoft.authorization",
                    "permissions",
                ],
            ) => {
                self.group(group)?;
                Ok(self.directory.permissions(&request.caller))
            }
            (
                _,
                [
                    "resourcegroups",
                    _,
                    "providers",
                    "microsoft.resources",
                    "tags",
                    "default",
                ],
            ) => self.group_tags(request),
            (
                _,
                [
                    "resourcegroups",
                    _,
                    "providers",
                    _,
                    _,
                    _,
                    "providers",
                    "microsoft.resources",
                    "tags",
                    "default",
                ],
            ) => self.resource_tags(request),
            (
                _,
                [
                    "resourcegroups",
                    _,
                    "providers",
                    controls::NAMESPACE,
                    rest @ ..,
                ],
            ) => self.route_control(request, rest),
            (_, ["resourcegroups", _, "providers", _, _, ..]) => self.route_resource(request),
            _ => request.unknown_route(),
        }
    }

    fn route_provider(&self, request: &Request, path: &[&str]) -> Result<Reply> {
        match path {
            [_, "locations", _, "operations", name] => self.operation_status(name),
            [_, "locations", _, "operationresults", name] => self.operation_result(request, name),
            [
                namespace @ ("microsoft.compute" | "microsoft.network"),
                "locations",
                location,
                "usages",
            ] => Ok(self.usages(request, *namespace == "microsoft.compute", location)),
            [
                "microsoft.compute",
                "locations",
                location,
                "communitygalleries",
                gallery,
                "images",
                image,
                rest @ ..,
            ] => compute::gallery_image(request, location, gallery, image, rest),
            ["microsoft.compute", "skus"] => compute::list_skus(request),
            ["microsoft.authorization", "permissions"] => {
                Ok(self.directory.permissions(&request.caller))
            }
            ["microsoft.insights", "eventtypes", "management", "values"] => {
                self.activity.list(request)
            }
            [] => Ok(catalog::providers(self, request)),
            [namespace] => catalog::provider(self, request, namespace),
            [namespace, collection] => {
                match Kind::from_type(&format!("{namespace}/{collection}")) {
                    Some(kind) => self.list(
                        request,
                        kind,
                        self.store.below(&Key::of_subscription(&request.path)),
                    ),
                    None => request.unknown_route(),
                }
            }
            _ => request.unknown_route(),
        }
    }

    fn route_resource(&mut self, request: &Request) -> Result<Reply> {
        let Some(target) = Target::parse(&request.path) else {
            return request.unknown_route();
        };
        let id = format!(
            "{}/providers/{}",
            self.group(&request.path)?.id,
            target.path
        );
        let (kind, method) = (target.kind, request.method.as_str());
        if !kind.is_top_level() {
            let owner = self.store.require(key::top_level(&id))?;
            if kind == Kind::Instance && target.is_list && compute::is_flexible(&owner.doc) {
                return self.list_flexible_vms(request, owner);
            }
            if kind == Kind::Instance && !target.is_list {
                compute::check_instance_id(key::name(&id))?;
            }
        }
        match (method, target.rest.as_slice()) {
            ("GET", []) if target.is_list => {
                if !kind.is_top_level() {
                    let parent = id.rsplit_once('/').map_or("", |(parent, _)| parent);
                    self.store.require(parent)?;
                }
                self.list(request, kind, self.store.below(&Key::new(&id)))
            }
            _ if target.is_list => request.unknown_route(),
            ("GET", []) => Ok(Reply::ok(self.show(request, self.store.require(&id)?))),
            ("PUT" | "PATCH", []) if kind != Kind::InstanceNic => self.write(request, kind, &id),
            ("DELETE", []) if kind != Kind::InstanceNic => self.delete(request, &id),
            (_, [collection, name @ ..])
                if kind == Kind::ScaleSet && collection.eq_ignore_ascii_case("extensions") =>
            {
                self.route_model_extension(request, &id, name)
            }
            (_, [action]) if matches!(kind, Kind::Vm | Kind::Instance | Kind::ScaleSet) => {
                self.route_action(request, kind, &id, &action.to_ascii_lowercase())
            }
            ("GET", [action])
                if kind == Kind::VirtualNetwork
                    && action.eq_ignore_ascii_case("checkIPAddressAvailability") =>
            {
                network::address_availability(&self.store, request, &id)
            }
            (_, [collection, name @ ..]) => {
                let mut known = kind.collections().iter();
                match known.find(|known| known.eq_ignore_ascii_case(collection)) {
                    Some(collection) => self.route_child(request, &id, collection, name),
                    None => request.unknown_route(),
                }
            }
            _ => request.unknown_route(),
        }
    }

    fn route_action(
        &mut self,
        request: &Request,
        kind: Kind,
        id: &str,
        action: &str,
    ) -> Result<Reply> {
        match (request.method.as_str(), kind, action) {
            ("GET", Kind::ScaleSet, "instanceview") => {
                compute::scale_set_view(&self.store, self.store.require(id)?).map(Reply::ok)
            }
            ("GET", _, "instanceview") => {
                Ok(Reply::ok(compute::machine_view(self.store.require(id)?)))
            }
            ("GET", Kind::ScaleSet, "networkinterfaces") => {
                let nested = self.store.below(&self.store.require(id)?.key);
                self.list(request, Kind::InstanceNic, nested)
            }
            ("POST", Kind::ScaleSet, "delete") => self.delete_chosen_instances(request, id),
            ("POST", Kind::ScaleSet, "manualupgrade") => self.upgrade_chosen_instances(request, id),
            ("POST", Kind::Vm | Kind::Instance, "runcommand") => self.run_command(request, id),
            ("POST", Kind::Vm | Kind::Instance, "retrievebootdiagnosticsdata") => {
                self.boot_diagnostics(request, id)
            }
            ("POST", _, "start" | "restart" | "redeploy" | "reimage") => {
                self.switch(request, id, PowerState::Running)
            }
            ("POST", Kind::Vm, "generalize") => self.generalize(request, id),
            ("POST", _, "poweroff") => self.switch(request, id, PowerState::Stopped),
            ("POST", _, "deallocate") => self.switch(request, id, PowerState::Deallocated),
            _ => request.unknown_route(),
        }
    }

    fn route_child(
        &mut self,
        request: &Request,
        parent: &str,
        collection: &str,
        name: &[&str],
    ) -> Result<Reply> {
        match (request.method.as_str(), name) {
            ("GET", []) => self.list_children(request, parent, collection),
            ("GET", [name]) => self.show_child(request, parent, collection, name),
            ("PUT" | "DELETE", [name]) if is_writable_child(collection) => {
                self.write_child(request, &format!("{parent}/{collection}/{name}"))
            }
            _ => request.unknown_route(),
        }
    }
}

/// The deepest stored resource, or list of them, that a path in a group names.
struct Target<'a> {
    kind: Kind,
    /// What follows `providers/`, with type names in their proper case.
    path: String,
    is_list: bool,
    rest: Vec<&'a str>,
}

impl<'a> Target<'a> {
    fn parse(path: &'a str) -> Option<Self> {
        let segments: Vec<&str> = path.split('/').skip(6).collect();
        let (namespace, mut rest) = segments.split_first()?;
        let mut type_name = (*namespace).to_owned();
        let mut names: Vec<&str> = Vec::new();
        let mut deepest = None;
        while let [collection, after @ ..] = rest {
            type_name = format!("{type_name}/{collection}");
            let Some(kind) = Kind::from_type(&type_name) else {
                break;
            };
            deepest = Some((kind, after.is_empty()));
            names.extend(after.first());
            rest = after.get(1..).unwrap_or_default();
        }
        let (kind, is_list) = deepest?;
        let mut types = kind.type_name().split('/');
        let mut path = vec![types.next()?];
        for (depth, collection) in types.enumerate() {
            path.push(collection);
            path.extend(names.get(depth).copied());
        }
        Some(Self {
            kind,
            path: path.join("/"),
            is_list,
            rest: rest.to_vec(),
        })
    }
}
