//! The harmless Warning Events that CAPZ gives for a healthy cluster.

use std::collections::HashMap;

use futures::future::join_all;

use crate::context::Context;
use crate::group::Group;
use crate::json::Json;
use crate::kinds;
use crate::progress::Key;

/// CAPZ's own first sentence, by which people and programs know the warning.
const SERVICE_PRINCIPAL: &str = "You are using Service Principal authentication for Cloud Provider \
    Azure which is less secure than Managed Identity.";

/// Warns of each object whose machines have no managed identity, and again whenever its status
/// moves, since CAPZ does so at each reconcile.
pub async fn repeat_for_machines_without_identity(cx: &Context) {
    let mut given = HashMap::<Key, (usize, u32)>::new();
    loop {
        let moved = cx.until(|| {
            let mut subjects = subjects(cx);
            subjects.retain(|(key, state)| given.get(key).is_none_or(|(last, _)| last != state));
            (!subjects.is_empty()).then_some(subjects)
        });
        let warnings = moved.await.into_iter().map(|(key, state)| {
            let count = given.get(&key).map_or(1, |(_, count)| count + 1);
            given.insert(key.clone(), (state, count));
            async move {
                cx.remind(&key, "VMIdentityNone", SERVICE_PRINCIPAL, count)
                    .await
            }
        });
        join_all(warnings).await;
    }
}

/// Each with a number that changes when its status does.
fn subjects(cx: &Context) -> Vec<(Key, usize)> {
    let Some(cluster) = cx.cluster() else {
        return Vec::new();
    };
    let (objects, progress) = (cx.objects.borrow(), cx.progress.borrow());
    let mut subjects = HashMap::new();
    for group in Group::all(&objects, &cluster) {
        let machine = group.machine(&objects);
        if !machine.is_ok_and(|machine| matches!(machine.text_or_empty("/identity"), "" | "None")) {
            continue;
        }
        let members = progress.members(&group.key).iter();
        let mut state = usize::from(progress.infrastructure_ready);
        if group.key.kind == kinds::POOL {
            state += members.len() + members.filter_map(|member| progress.node(member)).count();
        } else {
            subjects.extend(members.map(|member| {
                let key = Key::new(kinds::AZURE_MACHINE, &member.name);
                (key, member.provisioned.into())
            }));
        }
        subjects.insert(group.infrastructure(), state);
    }
    subjects.into_iter().collect()
}
