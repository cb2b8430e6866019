//! Private DNS zones, with their links and records.

use serde_json::{Value, json};

use crate::{
    cloud::Cloud,
    error::{ArmError, Result},
    json::{Json, fill_from},
    key::{self, Key},
    kind::Kind,
    message::{Reply, Request},
    operations::Work,
    store::{Resource, Store},
};

impl Cloud {
    /// A zone or a link checks its precondition only after it has accepted the request.
    pub fn fail_later(&mut self, request: &Request, kind: Kind, error: ArmError) -> Result<Reply> {
        if error.status != 412 || !matches!(kind, Kind::DnsZone | Kind::DnsLink) {
            return Err(error);
        }
        let work = Work {
            failure: Some(error),
            ..Work::default()
        };
        Ok(self.begin(request, 202, work))
    }
}

/// A record's failed precondition comes without the usual `error` around it.
pub fn refusal(request: &Request, error: ArmError) -> Reply {
    let is_record = ["A", "AAAA"]
        .iter()
        .any(|kind| kind.eq_ignore_ascii_case(key::collection(&request.path)));
    if is_record && error.status == 412 {
        return Reply::json(412, json!({"code": error.code, "message": error.message}));
    }
    error.into()
}

pub fn check_unlinked(store: &Store, zone: &Key) -> Result<()> {
    let Some(link) = store
        .below(zone)
        .find(|nested| nested.kind == Kind::DnsLink)
    else {
        return Ok(());
    };
    let message = format!(
        "Cannot delete resource while nested resources exist, such as '{}'.",
        link.id
    );
    Err(ArmError::new(409, "CannotDeleteResource", message))
}

pub fn present(store: &Store, resource: &Resource, body: &mut Value) {
    let properties = body.slot("properties");
    match resource.kind {
        Kind::DnsZone => {
            let nested = store.below(&resource.key);
            let (links, records): (Vec<_>, Vec<_>) =
                nested.partition(|nested| nested.kind == Kind::DnsLink);
            let registering = links
                .iter()
                .filter(|link| link.doc.at("properties/registrationEnabled") == true);
            // Every zone has an SOA record.
            properties.set("numberOfRecordSets", records.len() + 1);
            properties.set("numberOfVirtualNetworkLinks", links.len());
            properties.set(
                "numberOfVirtualNetworkLinksWithRegistration",
                registering.count(),
            );
            let limits = json!({
                "maxNumberOfRecordSets": 25_000,
                "maxNumberOfVirtualNetworkLinks": 1000,
                "maxNumberOfVirtualNetworkLinksWithRegistration": 100,
            });
            fill_from(properties, &limits);
        }
        Kind::DnsLink => properties.set("virtualNetworkLinkState", "Completed"),
        _ => {
            let zone = key::name(key::parent(&resource.id));
            let fqdn = match key::name(&resource.id) {
                "@" => format!("{zone}."),
                name => format!("{name}.{zone}."),
            };
            properties.set("fqdn", fqdn);
            properties.set("isAutoRegistered", false);
            properties.unset("provisioningState");
        }
    }
}
