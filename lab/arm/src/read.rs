//! Reading resources and their children, alone or in lists.

use serde_json::Value;

use crate::{
    cloud::Cloud,
    compute,
    error::{ArmError, Result},
    json::{Json, named},
    key,
    kind::Kind,
    message::{Reply, Request},
    paging::page,
    render::{View, render, render_child},
    store::Resource,
};

impl Cloud {
    pub fn show(&self, request: &Request, resource: &Resource) -> Value {
        let mut body = render(&self.store, resource, View::of(request));
        let wants_view =
            request.expands("instanceView") || request.parameter("statusOnly") == Some("true");
        if wants_view && resource.guest.is_some() {
            let view = compute::machine_view(resource);
            body.set("properties/instanceView", view);
        }
        body
    }

    pub fn list<'a>(
        &self,
        request: &Request,
        kind: Kind,
        among: impl Iterator<Item = &'a Resource>,
    ) -> Result<Reply> {
        let set = request.filter("'virtualMachineScaleSet/id' eq");
        let found = among.filter(|resource| {
            resource.kind == kind
                && set
                    .is_none_or(|set| resource.doc.is("properties/virtualMachineScaleSet/id", set))
        });
        let keyed = found.map(|found| (found.key.as_str(), found));
        let across_groups = key::group(&request.path).is_empty();
        page(request, keyed, |resource| {
            let mut body = self.show(request, resource);
            // Compute's subscription-wide lists have the group's name in upper case.
            if across_groups && matches!(kind, Kind::Vm | Kind::ScaleSet) {
                let group = key::group(&resource.id);
                let own = format!("/resourceGroups/{group}/");
                let upper = format!("/resourceGroups/{}/", group.to_uppercase());
                body.set("id", resource.id.replacen(&own, &upper, 1));
            }
            body
        })
    }

    pub fn show_child(
        &self,
        request: &Request,
        parent: &str,
        collection: &str,
        name: &str,
    ) -> Result<Reply> {
        let parent = self.store.require(parent)?;
        match named(parent.doc.at("properties").items(collection), name) {
            Some(child) => Ok(Reply::ok(render_child(
                &self.store,
                parent,
                child,
                View::of(request),
            ))),
            None => Err(ArmError::not_found(&request.path)),
        }
    }

    pub fn list_children(
        &self,
        request: &Request,
        parent: &str,
        collection: &str,
    ) -> Result<Reply> {
        let parent = self.store.require(parent)?;
        let children = parent.doc.at("properties").items(collection).iter();
        let keyed = children.map(|child| (child.text("name"), child));
        page(request, keyed, |child| {
            render_child(&self.store, parent, child, View::of(request))
        })
    }
}
