//! Remarks for a run's report, published as Events in the management cluster.

use std::collections::HashSet;

use k8s_openapi::api::core::v1::Event;
use kube::{Api, Client};
use serde_json::json;
use tokio::sync::mpsc;

use crate::kube_api::{self, now};
use crate::tasks::Tasks;

#[derive(Clone)]
pub struct Notices(mpsc::UnboundedSender<String>);

impl Notices {
    pub fn publish_in(management: &Client, tasks: &Tasks) -> Self {
        let (sender, mut messages) = mpsc::unbounded_channel::<String>();
        let events = Api::<Event>::namespaced(management.clone(), "kube-system");
        tasks.spawn("the notices", async move {
            let mut seen = HashSet::new();
            while let Some(message) = messages.recv().await {
                if !seen.insert(message.clone()) {
                    continue;
                }
                let event = json!({
                    "metadata": {
                        "name": format!("notice-{:04}", seen.len()),
                        "labels": {"kubetrial.io/notice": "true"},
                    },
                    "involvedObject": {"kind": "Lab", "name": "lab", "namespace": "kube-system"},
                    "type": "Normal",
                    "reason": "Notice",
                    "message": message,
                    "source": {"component": "kubetrial-lab"},
                    "count": 1,
                    "firstTimestamp": now(),
                    "lastTimestamp": now(),
                });
                kube_api::create(&events, event).await?;
            }
            Ok(())
        });
        Self(sender)
    }

    /// Publishes each message that is new.
    pub fn extend(&self, messages: impl IntoIterator<Item = String>) {
        for message in messages {
            self.0.send(message).ok();
        }
    }
}
