//! A pod's status, as a kubelet writes it.

use std::net::IpAddr;

use serde_json::{Value, json};

use crate::kube_api::now;

/// What a container is doing.
#[derive(Clone)]
pub enum State {
    Waiting { reason: &'static str },
    Running { since: String },
    Terminated { code: i32, message: String },
}

impl State {
    pub fn running() -> Self {
        Self::Running { since: now() }
    }

    pub fn has_failed(&self) -> bool {
        matches!(self, Self::Terminated { code, .. } if *code != 0)
    }

    /// The other states are null, so that a merge patch removes them.
    pub fn to_json(&self) -> Value {
        let mut state = json!({"waiting": null, "running": null, "terminated": null});
        match self {
            Self::Waiting { reason } => state["waiting"] = json!({"reason": reason}),
            Self::Running { since } => state["running"] = json!({"startedAt": since}),
            Self::Terminated { code, message } => {
                state["terminated"] = json!({
                    "exitCode": code,
                    "reason": if *code == 0 { "Completed" } else { "Error" },
                    "message": message,
                    "startedAt": now(),
                    "finishedAt": now(),
                });
            }
        }
        state
    }
}

pub fn container(name: &str, image: &str, state: &State) -> Value {
    let running = matches!(state, State::Running { .. });
    json!({
        "name": name,
        "image": image,
        "imageID": image,
        "ready": running,
        "started": running,
        "restartCount": 0,
        "state": state.to_json(),
    })
}

pub fn conditions(initialized: bool, ready: bool) -> Value {
    let conditions = [
        ("PodScheduled", true),
        ("Initialized", initialized),
        ("ContainersReady", ready),
        ("Ready", ready),
    ];
    let entry = |(kind, holds)| {
        let status = if holds { "True" } else { "False" };
        json!({"type": kind, "status": status, "lastTransitionTime": now()})
    };
    conditions.into_iter().map(entry).collect()
}

pub fn pod(
    phase: &str,
    host: Option<&IpAddr>,
    addresses: &[IpAddr],
    containers: &[Value],
) -> Value {
    let ready = containers.iter().all(|status| status["ready"] == true);
    json!({
        "phase": phase,
        "conditions": conditions(true, ready),
        "startTime": now(),
        "hostIP": host,
        "podIP": addresses.first(),
        "podIPs": addresses.iter().map(|ip| json!({"ip": ip})).collect::<Vec<_>>(),
        "containerStatuses": containers,
    })
}
