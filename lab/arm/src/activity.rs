//! The activity log: every write, and how it ended.

use std::collections::VecDeque;

use http::Method;
use jiff::Timestamp;
use serde_json::{Value, json};
use uuid::Uuid;

use crate::{
    error::{ArmError, Result, refuse},
    json::Json,
    key,
    kind::Kind,
    message::{Reply, Request},
    paging::page,
};

const REMEMBERED: usize = 200_000;

#[derive(Clone)]
pub struct Write {
    method: Method,
    pub path: String,
    pub caller: String,
    pub correlation: Uuid,
}

impl Write {
    pub fn of(request: &Request) -> Self {
        Self {
            method: request.method.clone(),
            path: request.path.clone(),
            caller: request.caller.clone(),
            correlation: request.correlation,
        }
    }

    pub fn provider(&self) -> &str {
        let provided = self.provided().next();
        provided.unwrap_or("Microsoft.Resources")
    }

    /// What follows the last `providers`: a tag or a role assignment is not of its scope's type.
    fn provided(&self) -> impl Iterator<Item = &str> {
        let resource = self.resource();
        let start = resource.to_ascii_lowercase().rfind("/providers/");
        let rest = start.and_then(|start| resource.get(start..));
        rest.unwrap_or_default().split('/').skip(2)
    }

    /// The path without the name of an action.
    fn resource(&self) -> &str {
        match self.path.rsplit_once('/') {
            Some((resource, _)) if self.method == Method::POST => resource,
            _ => &self.path,
        }
    }

    fn resource_type(&self) -> String {
        let collections: Vec<_> = self.provided().skip(1).step_by(2).collect();
        if collections.is_empty() {
            return "Microsoft.Resources/subscriptions/resourceGroups".into();
        }
        let name = format!("{}/{}", self.provider(), collections.join("/"));
        Kind::from_type(&name).map_or(name, |kind| kind.type_name().into())
    }

    /// Such as `Microsoft.Network/loadBalancers/write`.
    pub fn action(&self) -> String {
        let resource_type = self.resource_type();
        match self.method {
            Method::DELETE => format!("{resource_type}/delete"),
            Method::POST => format!("{resource_type}/{}/action", key::name(&self.path)),
            _ => format!("{resource_type}/write"),
        }
    }
}

#[derive(Clone)]
pub enum Status {
    Accepted,
    Succeeded,
    Failed(ArmError),
    Canceled(ArmError),
}

impl Status {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Accepted => "Accepted",
            Self::Succeeded => "Succeeded",
            Self::Failed(_) => "Failed",
            Self::Canceled(_) => "Canceled",
        }
    }

    pub fn error(&self) -> Option<&ArmError> {
        match self {
            Self::Failed(error) | Self::Canceled(error) => Some(error),
            Self::Accepted | Self::Succeeded => None,
        }
    }
}

struct Event {
    serial: u64,
    time: Timestamp,
    write: Write,
    status: Status,
}

#[derive(Default)]
pub struct ActivityLog {
    events: VecDeque<Event>,
}

impl ActivityLog {
    /// How many events were ever recorded.
    pub fn recorded(&self) -> u64 {
        self.events.back().map_or(0, |event| event.serial)
    }

    pub fn record(&mut self, write: Write, status: Status) {
        let (serial, time) = (self.recorded() + 1, Timestamp::now());
        self.events.push_back(Event {
            serial,
            time,
            write,
            status,
        });
        if self.events.len() > REMEMBERED {
            self.events.pop_front();
        }
    }

    /// Newest first.
    pub fn list(&self, request: &Request) -> Result<Reply> {
        let time = |clause| {
            request
                .filter(clause)
                .map(str::parse::<Timestamp>)
                .transpose()
        };
        let (Ok(Some(from)), Ok(to)) = (time("eventTimestamp ge"), time("eventTimestamp le"))
        else {
            let message = "$filter must have \"eventTimestamp ge 'TIME'\", with times in RFC 3339.";
            return refuse("BadRequest", message);
        };
        let subscription = key::subscription(&request.path);
        let group = request.filter("resourceGroupName eq");
        let resource = request.filter("resourceUri eq");
        let found = self
            .events
            .iter()
            .rev()
            .filter(|Event { time, write, .. }| {
                *time >= from
                    && key::subscription(&write.path).eq_ignore_ascii_case(subscription)
                    && to.is_none_or(|to| *time <= to)
                    && group.is_none_or(|group| key::group(&write.path).eq_ignore_ascii_case(group))
                    && resource.is_none_or(|id| write.resource().eq_ignore_ascii_case(id))
            });
        let keyed = found.map(|event| (format!("{:016x}", u64::MAX - event.serial), event));
        page(request, keyed, Event::render)
    }
}

impl Event {
    fn render(&self) -> Value {
        let Self { write, status, .. } = self;
        let text = |value: &str| json!({"value": value, "localizedValue": value});
        let mut event = json!({
            "id": format!("{}/events/{}", write.resource(), self.serial),
            "eventDataId": Uuid::from_u128(self.serial.into()).to_string(),
            "correlationId": write.correlation.to_string(),
            "operationId": write.correlation.to_string(),
            "caller": write.caller,
            "category": text("Administrative"),
            "eventTimestamp": self.time.to_string(),
            "submissionTimestamp": self.time.to_string(),
            "level": if status.error().is_some() { "Error" } else { "Informational" },
            "httpRequest": {"method": write.method.as_str()},
            "operationName": text(&write.action()),
            "subscriptionId": key::subscription(&write.path),
            "resourceGroupName": key::group(&write.path),
            "resourceProviderName": text(write.provider()),
            "resourceType": text(&write.resource_type()),
            "resourceId": write.resource(),
            "status": text(status.name()),
            "properties": {"eventCategory": "Administrative"},
        });
        if let Some(error) = status.error() {
            let message = json!({"error": error.to_json()});
            event.set("properties/statusMessage", message.to_string());
        }
        event
    }
}
