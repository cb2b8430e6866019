//! What was written in ARM during a step, from Azure's activity log.
//!
//! Etags cannot tell: a write that changes nothing keeps some of them, and a neighbour's write moves
//! others. The log has every write, but minutes late and by Azure's clock. So the step is enclosed in
//! two writes of kubetrial's own, and nothing is concluded until the log shows both.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures::future::try_join_all;
use http::Method;
use jiff::Timestamp;
use kubetrial_model::ArmId;
use kubetrial_model::json::JsonExt;
use serde_json::{Value, json};

use super::Trial;
use crate::azure::{Arm, Content};
use crate::settings::Wait;
use crate::{Error, Result};

/// Covers a clock that differs from Azure's, and the start of an operation that ends in the step.
const MARGIN: Duration = Duration::from_secs(600);

impl Trial {
    /// Runs `step`, and returns each resource that anyone wrote or tried to write meanwhile, in the
    /// groups that hold the cluster's resources. On Azure the answer takes minutes.
    pub async fn writes_during(&self, step: impl Future<Output = Result>) -> Result<Vec<ArmId>> {
        let ((arm, own), since) = (self.azure()?, Timestamp::now() - MARGIN);
        let state = self.arm().await?;
        let groups = state
            .resources()
            .map(|(id, _)| ArmId::of_group(id.subscription(), id.group()));
        let groups: BTreeSet<ArmId> = groups.chain([own.id.clone()]).collect();
        let first = mark(arm, &own.id).await?;
        step.await?;
        let last = mark(arm, &own.id).await?;
        let read = || async {
            let logs = try_join_all(groups.iter().map(|group| entries(arm, group, since))).await?;
            written_between(&logs.concat(), &first, &last)
        };
        let what = "the activity log to catch up";
        self.step(format!("wait for {what}"));
        self.waiting(Wait::ArmOperation, what)
            .polling()
            .until(read)
            .await
    }
}

/// Adds no tags to the group, and returns the id under which the log will show that write.
async fn mark(arm: &Arm, group: &ArmId) -> Result<String> {
    let url = arm.url(
        &format!("{group}/providers/Microsoft.Resources/tags/default"),
        "2021-04-01",
    );
    let body = json!({"operation": "Merge", "properties": {"tags": {}}});
    let content = Content {
        bytes: body.to_string().into(),
        etag: None,
    };
    let reply = arm.send(Method::PATCH, url, content).await?;
    reply.json()?;
    let id = reply.headers.get("x-ms-correlation-request-id");
    let id = id.and_then(|id| id.to_str().ok()).map(str::to_owned);
    id.ok_or_else(|| Error::new("ARM's answer has no x-ms-correlation-request-id"))
}

async fn entries(arm: &Arm, group: &ArmId, since: Timestamp) -> Result<Vec<Value>> {
    let path = format!(
        "/subscriptions/{}/providers/Microsoft.Insights/eventtypes/management/values",
        group.subscription()
    );
    let filter = format!(
        "eventTimestamp ge '{since:.0}' and eventTimestamp le '{:.0}' and resourceGroupName eq '{}'",
        Timestamp::now() + MARGIN,
        group.group()
    );
    let mut url = arm.url(&path, "2015-04-01");
    url.query_pairs_mut().append_pair("$filter", &filter);
    arm.list(url).await
}

/// The resources whose writes began between two marks, which are named by their correlation ids.
fn written_between(entries: &[Value], first: &str, last: &str) -> Result<Vec<ArmId>> {
    // A write has an entry for each of its stages.
    let mut began = BTreeMap::<(&str, &str), Timestamp>::new();
    for entry in entries {
        let field = |pointer| {
            let missing = || {
                Error::for_good(format!(
                    "an entry of the activity log has no {pointer}: {entry}"
                ))
            };
            entry.text(pointer).ok_or_else(missing)
        };
        // The other categories tell of policies, alerts and health.
        if field("/category/value")? == "Administrative" {
            let time: Timestamp = field("/eventTimestamp")?.parse()?;
            let write = (field("/correlationId")?, field("/resourceId")?);
            began
                .entry(write)
                .and_modify(|known| *known = time.min(*known))
                .or_insert(time);
        }
    }
    let time_of = |mark: &str| {
        let found = began
            .iter()
            .find(|((id, _), _)| id.eq_ignore_ascii_case(mark));
        let missing = || Error::new(format!("it does not yet show kubetrial's own write {mark}"));
        found.map(|(_, time)| *time).ok_or_else(missing)
    };
    let period = time_of(first)?..=time_of(last)?;
    let within = began.iter().filter(|(_, time)| period.contains(time));
    let resources = within.map(|((_, resource), _)| resource);
    // The marks, and other writes of a group itself, are of no resource in it.
    let resources = resources.filter(|id| {
        let id = id.to_lowercase();
        id.contains("/providers/microsoft.network/") || id.contains("/providers/microsoft.compute/")
    });
    let written = resources
        .map(|id| Ok(id.parse()?))
        .collect::<Result<BTreeSet<ArmId>>>()?;
    Ok(Vec::from_iter(written))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry(second: u8, correlation: &str, resource: &str) -> Value {
        json!({
            "category": {"value": "Administrative"},
            "eventTimestamp": format!("2026-01-01T00:00:{second:02}Z"),
            "correlationId": correlation,
            "resourceId": format!("/subscriptions/s/resourceGroups/g/providers/Microsoft.{resource}"),
        })
    }

    fn log() -> Vec<Value> {
        let mut audit = entry(16, "policy", "Network/loadBalancers/audited");
        audit["category"]["value"] = "Policy".into();
        vec![
            entry(25, "late", "Network/loadBalancers/after"),
            entry(20, "last", "Resources/tags/default"),
            audit,
            entry(15, "early", "Network/loadBalancers/begun-before"),
            entry(14, "within", "Network/loadBalancers/written"),
            entry(10, "first", "Resources/tags/default"),
            entry(5, "early", "Network/loadBalancers/begun-before"),
        ]
    }

    #[test]
    fn only_writes_that_began_between_the_marks_count() {
        let written = written_between(&log(), "first", "last").unwrap();
        assert_eq!(Vec::from_iter(written.iter().map(ArmId::name)), ["written"]);
    }

    #[test]
    fn a_log_that_lacks_a_mark_or_a_field_proves_nothing() {
        assert!(written_between(&[], "first", "last").is_err());
        assert!(written_between(&log()[2..], "first", "last").is_err());
        for field in ["category", "eventTimestamp", "correlationId", "resourceId"] {
            let mut log = log();
            log[4][field].take();
            assert!(written_between(&log, "first", "last").is_err(), "{field}");
        }
    }
}
