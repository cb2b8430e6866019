//! The record of what a run has created.

use std::time::Duration;

use serde_json::{Value, json};

use crate::Result;
use crate::azure::Group;
use crate::settings::Settings;

pub(crate) struct RunRecord {
    id: String,
    job: String,
    expires: jiff::Timestamp,
}

impl RunRecord {
    pub fn new(id: &str, settings: &Settings, timeout: Duration) -> Self {
        let job = settings
            .variables
            .get("JOB_NAME")
            .unwrap_or_default()
            .to_owned();
        let expires =
            jiff::Timestamp::now() + settings.lifetime.max(timeout + Duration::from_secs(3600));
        Self {
            id: id.to_owned(),
            job,
            expires,
        }
    }

    /// The tags for all that the run creates in Azure.
    pub fn tags(&self) -> Value {
        json!({"kubetrial-run": self.id, "jobName": self.job, "creationTimestamp": format!("{:.0}", jiff::Timestamp::now()), "kubetrial-expires": format!("{:.0}", self.expires)})
    }

    pub fn owns(&self, group: &Group) -> bool {
        group.tag("kubetrial-run") == Some(&self.id)
    }

    /// Notes a cluster before it is created. `group` is its resource group, if that is new.
    pub fn add_cluster(&self, _name: &str, _path: &str, _group: Option<&String>) -> Result {
        Ok(())
    }

    pub fn remove_cluster(&self, _name: &str) {}

    /// Leaves a cluster standing, and says how to reach, reuse and delete it.
    pub fn keep(&self, name: &str, _kubeconfig: Option<&str>) -> String {
        format!("cluster {name} is kept until {:.0}", self.expires)
    }
}
