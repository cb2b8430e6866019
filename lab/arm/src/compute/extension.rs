//! The extensions of a VM, and those in a scale set's model.

use serde_json::Value;

use super::profile;
use crate::{
    cloud::Cloud,
    defaults::add_defaults,
    error::{ArmError, Result},
    json::{Json, merge, named},
    key,
    kind::Kind,
    message::{Body, Reply, Request},
    operations::Work,
    paging::page,
    render::View,
    store::{Resource, State},
};

const IN_MODEL: &str = "properties/virtualMachineProfile/extensionProfile/extensions";

impl Cloud {
    pub fn write_extension(&mut self, id: &str, body: Value) -> Result<Work> {
        let extension = self.save(Kind::Extension, id, body)?;
        let mut work = Work::on(&extension.key);
        if profile::is_bootstrap(&extension.doc) {
            let vm = extension.key.parent();
            self.store.update(&vm, |vm| {
                if let Some(guest) = &mut vm.guest {
                    guest.bootstrap_extension = Some(key::name(id).into());
                }
            });
            work.boots.push(vm);
        }
        Ok(work)
    }

    /// `extensions` under a scale set. A write of one is a write of the model.
    pub fn route_model_extension(
        &mut self,
        request: &Request,
        id: &str,
        rest: &[&str],
    ) -> Result<Reply> {
        let set = self.store.require(id)?;
        let all = set.doc.items(IN_MODEL);
        let show = |extension| show(request, set, extension, set.state);
        match (request.method.as_str(), rest) {
            ("GET", []) => page(
                request,
                all.iter().map(|found| (found.text("name"), found)),
                show,
            ),
            ("GET", [name]) => named(all, name)
                .map(show)
                .map(Reply::ok)
                .ok_or_else(|| ArmError::missing(&request.path)),
            ("PUT" | "PATCH" | "DELETE", [name]) => {
                self.write_model_extension(request, &set.clone(), name)
            }
            _ => request.unknown_route(),
        }
    }

    fn write_model_extension(
        &mut self,
        request: &Request,
        set: &Resource,
        name: &str,
    ) -> Result<Reply> {
        self.check_writable(request, &set.id, Some(set))?;
        let mut all = set.doc.items(IN_MODEL).to_vec();
        let position = all.iter().position(|extension| extension.is("name", name));
        let old = position.map(|position| all.remove(position));
        let (status, written) = match (request.method.as_str(), old) {
            ("DELETE", None) => return Ok(Reply::empty(204)),
            ("DELETE", Some(_)) => (202, None),
            ("PATCH", None) => return Err(ArmError::missing(&request.path)),
            ("PATCH", Some(mut old)) => {
                merge(&mut old, &request.json()?);
                (200, Some(old))
            }
            (_, old) => (if old.is_some() { 200 } else { 201 }, Some(request.json()?)),
        };
        let written = written.map(|mut body| {
            body.unset("properties/provisioningState");
            Value::from_iter([
                ("name", name.into()),
                ("properties", body.at("properties").clone()),
            ])
        });
        if let Some(extension) = written.clone() {
            all.insert(position.unwrap_or(all.len()), extension);
        }
        let mut body = Value::clone(&set.doc);
        body.set(IN_MODEL, all);
        let work = self.write_scale_set(&set.id, body)?;
        let mut reply = self.begin(request, status, work);
        if let Some(extension) = written {
            let state = if status == 201 {
                State::Creating
            } else {
                State::Updating
            };
            reply.body = Body::Json(show(request, set, &extension, state));
        }
        Ok(reply)
    }
}

fn show(request: &Request, set: &Resource, extension: &Value, state: State) -> Value {
    let mut body = extension.clone();
    body.set(
        "id",
        format!("{}/extensions/{}", set.id, extension.text("name")),
    );
    body.set(
        "type",
        "Microsoft.Compute/virtualMachineScaleSets/extensions",
    );
    body.set("properties/provisioningState", state.name());
    profile::redact(body.slot("properties"));
    add_defaults(&mut body, View::of(request));
    body
}
