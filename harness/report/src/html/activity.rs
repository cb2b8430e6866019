//! Puts an entry of an Azure activity log, a kilobyte or two of JSON, into a short line.

use serde::Deserialize;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    event_timestamp: String,
    operation_name: Named,
    status: Named,
    resource_id: Option<String>,
    properties: Option<Properties>,
}

#[derive(Deserialize)]
struct Named {
    value: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Properties {
    status_message: Option<String>,
}

/// Time, status, verb, resource and error, two spaces apart. `None` if `json` is no such entry.
pub(super) fn summary(json: &[u8]) -> Option<String> {
    let entry: Entry = serde_json::from_slice(json).ok()?;
    let verb = entry
        .operation_name
        .value
        .trim_end_matches("/action")
        .rsplit('/')
        .next()?;
    let id = entry.resource_id.unwrap_or_default();
    // What follows /subscriptions/S/resourceGroups/G/providers/P/, or else the group.
    let resource = [8, 4]
        .into_iter()
        .find_map(|parts| id.splitn(parts, '/').nth(parts - 1))
        .unwrap_or(&id);
    let error = entry
        .properties
        .and_then(|properties| properties.status_message)
        .unwrap_or_default();
    let line = format!(
        "{}  {}  {verb}  {resource}  {error}",
        entry.event_timestamp, entry.status.value
    );
    Some(line.trim_end().to_owned())
}
