//! Every call that was answered, with what it changed.

use std::collections::VecDeque;

use http::Method;
use jiff::Timestamp;
use serde_json::{Value, json};
use uuid::Uuid;

use super::changes;
use crate::{
    cloud::Cloud,
    error::{ArmError, Result, refuse},
    key::{self, Key},
    message::{Reply, Request},
    render::{View, render},
};

const REMEMBERED: usize = 400_000;
const PAGE: usize = 2000;
/// A larger body is left out. What it changed is kept all the same.
const LARGEST_REQUEST: usize = 16 << 10;
/// ARM never shows these again.
const WRITE_ONLY: [&str; 3] = ["customData", "adminPassword", "protectedSettings"];

struct Call {
    /// The group that it names and that of its caller's cluster, in lower case.
    groups: [Box<str>; 2],
    is_read: bool,
    is_providers: bool,
    correlation: Uuid,
    /// As text, which takes a tenth of the memory.
    json: Box<str>,
}

#[derive(Default)]
pub struct Calls {
    calls: VecDeque<Call>,
    forgotten: usize,
}

impl Calls {
    pub fn count(&self) -> usize {
        self.forgotten + self.calls.len()
    }

    /// Adds to a write that was accepted how its operation failed.
    pub fn fail(&mut self, correlation: Uuid, error: &ArmError) {
        let mut calls = self.calls.iter_mut().rev();
        if let Some(call) = calls.find(|call| call.correlation == correlation) {
            let mut json = call.parsed();
            json["error"] = summary(error);
            call.json = json.to_string().into();
        }
    }

    /// Oldest first, from the position `from`. With `reads=provider`, only the provider's reads are among them.
    pub fn list(&self, request: &Request, group: &str) -> Result<Reply> {
        let Ok(from) = request.parameter("from").unwrap_or("0").parse::<usize>() else {
            return refuse("BadRequest", "`from` must be a position in the calls.");
        };
        let reads = request.parameter("reads").unwrap_or("all");
        let positions = (self.forgotten..).zip(&self.calls);
        let mut found = positions
            .skip(from.saturating_sub(self.forgotten))
            .filter(|(_, call)| call.groups.iter().any(|own| **own == *group))
            .filter(|(_, call)| reads != "provider" || call.is_providers || !call.is_read);
        let page = found.by_ref().take(PAGE).map(|(_, call)| call.parsed());
        let mut body = json!({"value": Value::from_iter(page)});
        if let Some((next, _)) = found.next() {
            let (origin, path, version) = (&request.origin, &request.path, request.api_version());
            body["nextLink"] =
                format!("{origin}{path}?api-version={version}&reads={reads}&from={next}").into();
        }
        Ok(Reply::ok(body))
    }
}

impl Call {
    fn parsed(&self) -> Value {
        serde_json::from_str(&self.json).unwrap_or_default()
    }
}

impl Cloud {
    /// The resource that a write names or that holds the child which it names, as GET shows it.
    pub fn written_by(&self, request: &Request) -> Option<Value> {
        if request.is_read() || request.method == Method::POST {
            return None;
        }
        let own = self.store.get(&Key::new(&request.path));
        let resource = own.or_else(|| self.store.get(&Key::new(key::parent(&request.path))))?;
        Some(render(&self.store, resource, View::NEWEST))
    }

    /// Records a call that changed its resource from `before`. The status 0 stands for no answer.
    pub fn record_call(
        &mut self,
        request: &Request,
        status: u16,
        error: Option<&ArmError>,
        before: Option<Value>,
    ) {
        let (caller, test) = self.name_caller(request);
        let query = request
            .query
            .iter()
            .map(|(name, is)| format!("{name}={is}"));
        let mut json = json!({
            "time": Timestamp::now().to_string(),
            "caller": caller,
            "method": request.method.as_str(),
            "url": format!("{}?{}", request.path, Vec::from_iter(query).join("&")),
            "status": status,
        });
        let body = Some(request).filter(|request| request.body.len() <= LARGEST_REQUEST);
        let body = body.filter(|request| !request.is_read());
        let took_effect = error.is_none() && status != 0;
        let is_own_conflict = status == 412 && self.is_stale_by_own_writes(request);
        let optional = [
            ("test", test.map(Value::from)),
            ("request", body.and_then(|it| it.json().ok()).map(shown)),
            ("error", error.map(summary)),
            ("changes", self.changed_by(request, before, took_effect)),
            ("injected", request.fault.as_ref().map(|_| true.into())),
            ("own_stale_etag", is_own_conflict.then(|| true.into())),
        ];
        for (name, value) in optional {
            if let Some(value) = value {
                json[name] = value;
            }
        }
        let home = request.principal.home.as_deref().unwrap_or_default();
        self.calls.calls.push_back(Call {
            groups: [key::group(&request.path), home].map(|group| group.to_lowercase().into()),
            is_read: request.is_read(),
            is_providers: request.principal.is_provider(),
            correlation: request.correlation,
            json: json.to_string().into(),
        });
        if self.calls.calls.len() > REMEMBERED {
            self.calls.calls.pop_front();
            self.calls.forgotten += 1;
        }
    }

    fn changed_by(
        &self,
        request: &Request,
        before: Option<Value>,
        took_effect: bool,
    ) -> Option<Value> {
        // A resource that is being deleted can be read until its operation ends.
        let is_deleted =
            request.method == Method::DELETE && self.store.get(&Key::new(&request.path)).is_some();
        let after = self.written_by(request).filter(|_| !is_deleted);
        let is_known = took_effect && (before.is_some() || after.is_some());
        is_known.then(|| changes::between(before, after).into())
    }

    /// The caller's name, and for kubetrial the test that its user agent names.
    fn name_caller<'a>(&self, request: &'a Request) -> (&'a str, Option<&'a str>) {
        let agent = request.header("user-agent").unwrap_or_default();
        let is_capz = ["cluster-api-provider-azure", "aso-controller"];
        match &request.principal.name {
            Some(name) => (name, None),
            None if agent.starts_with("kubetrial/") => (
                "kubetrial",
                agent.split_once(" test/").map(|(_, test)| test),
            ),
            None if is_capz.iter().any(|name| agent.contains(name)) => ("capz", None),
            None => (&request.caller, None),
        }
    }

    fn is_stale_by_own_writes(&self, request: &Request) -> bool {
        let written = self.store.resolve(&Key::new(&request.path));
        let given = written.zip(request.header("if-match"));
        given.is_some_and(|((resource, _), etag)| {
            self.store.moved_only_by(&request.caller, resource, etag)
        })
    }
}

fn summary(error: &ArmError) -> Value {
    let details = error.details.iter().filter_map(|it| it["message"].as_str());
    let messages = Vec::from_iter([error.message.as_str()].into_iter().chain(details));
    json!({"code": error.code, "message": messages.join(" ")})
}

fn shown(mut body: Value) -> Value {
    match &mut body {
        Value::Object(fields) => {
            fields.retain(|name, _| !WRITE_ONLY.contains(&name.as_str()));
            (fields.values_mut()).for_each(|field| *field = shown(field.take()));
        }
        Value::Array(items) => items.iter_mut().for_each(|item| *item = shown(item.take())),
        _ => {}
    }
    body
}
