//! A cluster's `arm-calls.jsonl`: from the lab's record of calls, or else from Azure's activity log.

use std::collections::BTreeMap;

use jiff::Timestamp;
use kubetrial_model::call::{self, ArmCall, CALLS_FILE, CallError, KUBETRIAL};
use kubetrial_model::json::JsonExt;
use serde_json::{Value, json};

use super::azure::activity;
use crate::Result;
use crate::artifacts::Folder;
use crate::azure::{Arm, Controls, Reads};
use crate::cluster::workload::Workload;
use crate::context::RunContext;

/// The most bytes of the file.
const LARGEST: usize = 16 << 20;

/// Writes the calls of the cluster whose own group is the first of `groups`.
pub(super) async fn of_cluster(
    context: &RunContext,
    groups: &[String],
    workload: Option<&Workload>,
    folder: &Folder,
) -> Result {
    let (Some(arm), Some(home)) = (&context.arm, groups.first()) else {
        return Ok(());
    };
    let group = &arm.group_id(home);
    let (controls, mut calls) = (Controls { arm, group }, Vec::new());
    if controls.are_offered().await {
        calls = controls.calls(0, Reads::All).await?;
    } else {
        for group in groups {
            calls.extend(of_activity(&activity(context, group).await?, |id| {
                authorship(arm, id)
            }));
        }
        calls.sort_by_key(|call| call.time);
    }
    write(calls, workload, folder);
    Ok(())
}

/// Writes, for a failure's diagnosis, the writes since `started`. Azure's log comes too late for that.
pub(super) async fn of_failure(
    controls: Controls<'_>,
    started: Timestamp,
    workload: Option<&Workload>,
    folder: &Folder,
) -> Result {
    if controls.are_offered().await {
        let mut calls = controls.calls(0, Reads::Provider).await?;
        calls.retain(|call| call.time >= started && !call.is_read());
        write(calls, workload, folder);
    }
    Ok(())
}

fn write(mut calls: Vec<ArmCall>, workload: Option<&Workload>, folder: &Folder) {
    let claims = workload.map(|workload| workload.claims.lock().clone());
    call::attribute(
        &mut calls,
        &Vec::from_iter(claims.unwrap_or_default().into_values()),
    );
    let omitted = shorten(&mut calls, LARGEST);
    if omitted > 0 {
        let note = format!("{omitted} calls were left out for size: the oldest reads first\n");
        folder.write("arm-calls.omitted.txt", note);
    }
    folder.write_json_lines(
        CALLS_FILE,
        &Vec::from_iter(calls.iter().map(|it| json!(it))),
    );
}

/// Drops the oldest reads that went well, and then the oldest calls, until they fit. Returns how many.
fn shorten(calls: &mut Vec<ArmCall>, limit: usize) -> usize {
    let size = |call: &ArmCall| serde_json::to_vec(call).map_or(0, |line| line.len() + 1);
    let (count, mut total) = (calls.len(), calls.iter().map(size).sum::<usize>());
    let is_plain_read = |call: &ArmCall| call.is_read() && call.error.is_none();
    for may_go in [is_plain_read, |_: &ArmCall| true] {
        calls.retain(|call| {
            let goes = total > limit && may_go(call);
            total -= if goes { size(call) } else { 0 };
            !goes
        });
    }
    count - calls.len()
}

/// The caller's name and test, if the write was ours.
fn authorship(arm: &Arm, correlation: &str) -> Option<(&'static str, Option<String>)> {
    let test = arm.author_of(correlation)?;
    Some((KUBETRIAL, test.as_deref().map(str::to_owned)))
}

/// One call for each write. The log has an entry for each of its stages, oldest first.
fn of_activity(
    entries: &[Value],
    author_of: impl Fn(&str) -> Option<(&'static str, Option<String>)>,
) -> Vec<ArmCall> {
    let mut calls = BTreeMap::<(&str, &str), ArmCall>::new();
    for entry in entries
        .iter()
        .filter(|it| it.is("/category/value", "Administrative"))
    {
        let text = |pointer| entry.text(pointer).unwrap_or_default();
        let Ok(time) = text("/eventTimestamp").parse() else {
            continue;
        };
        let (correlation, resource) = (text("/correlationId"), text("/resourceId"));
        let call = calls.entry((correlation, resource)).or_insert_with(|| {
            let method = match text("/operationName/value").rsplit('/').next() {
                Some("delete") => "DELETE",
                Some("action") => "POST",
                _ => "PUT",
            };
            let method = entry.text("/httpRequest/method").unwrap_or(method);
            let (caller, test) = author_of(correlation).unwrap_or((text("/caller"), None));
            ArmCall {
                test,
                ..ArmCall::new(time, caller, method, resource, 202)
            }
        });
        let named = status_in(text("/subStatus/localizedValue"));
        match text("/status/value") {
            "Succeeded" => call.status = named.unwrap_or(200),
            "Failed" | "Canceled" => {
                let answer: Value =
                    serde_json::from_str(text("/properties/statusMessage")).unwrap_or_default();
                let field = |pointer| answer.text(pointer).unwrap_or_default().to_owned();
                call.status = named.unwrap_or(call.status);
                call.error = Some(CallError {
                    code: field("/error/code"),
                    message: field("/error/message"),
                });
            }
            _ => {}
        }
    }
    calls.into_values().collect()
}

/// The number in a text such as `Bad Request (HTTP Status Code: 400)`.
fn status_in(text: &str) -> Option<u16> {
    let (_, number) = text.split_once("HTTP Status Code: ")?;
    number.trim_end_matches(')').parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stages_of_a_write_in_the_activity_log_make_one_call() {
        let entry = |correlation: &str, status: &str| {
            json!({
                "category": {"value": "Administrative"}, "caller": "someone",
                "eventTimestamp": "2026-01-01T00:00:00Z", "correlationId": correlation, "resourceId": "/r",
                "operationName": {"value": "Microsoft.Network/loadBalancers/delete"}, "status": {"value": status},
            })
        };
        let mut refused = entry("b", "Failed");
        refused["subStatus"] = json!({"localizedValue": "Bad Request (HTTP Status Code: 400)"});
        refused["properties"] = json!({"statusMessage": r#"{"error": {"code": "InUse"}}"#});
        let entries = [entry("a", "Started"), entry("a", "Succeeded"), refused];
        let calls = of_activity(&entries, |id| {
            (id == "a").then(|| (KUBETRIAL, Some("t".into())))
        });
        let seen = calls.iter().map(|call| {
            let code = call.error.as_ref().map(|error| error.code.as_str());
            (
                &*call.caller,
                &*call.method,
                call.status,
                call.test.as_deref(),
                code,
            )
        });
        assert_eq!(
            Vec::from_iter(seen),
            [
                ("kubetrial", "DELETE", 200, Some("t"), None),
                ("someone", "DELETE", 400, None, Some("InUse"))
            ]
        );
    }

    #[test]
    fn reads_are_left_out_before_writes() {
        let call = |method| ArmCall::new(Timestamp::UNIX_EPOCH, "capz", method, "/r", 200);
        let line = serde_json::to_vec(&call("GET")).unwrap().len() + 1;
        let kept = |lines: usize| {
            let mut calls = Vec::from(["PUT", "GET", "GET", "PUT"].map(call));
            assert_eq!(shorten(&mut calls, lines * line), 4 - lines);
            Vec::from_iter(calls.into_iter().map(|call| call.method)).join(" ")
        };
        assert_eq!(
            [4, 3, 1].map(kept),
            ["PUT GET GET PUT", "PUT GET PUT", "PUT"]
        );
    }
}
