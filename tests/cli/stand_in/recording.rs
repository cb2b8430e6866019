//! What the real controllers did for one flavor: their ARM requests, and their objects when ready.

use std::fs;

use kubetrial::{JsonExt, Value};

use crate::support::{Lab, shared};

/// The release that the real clusters asked for, which decides their images.
pub const RELEASE: &str = "v1.34.3";

pub struct Recording {
    pub flavor: &'static str,
    pub cluster: String,
}

impl Recording {
    pub fn of(flavor: &'static str) -> Self {
        // Azure refuses a DNS label that holds "windows".
        let cluster = format!("cmp-{flavor}").replace("windows", "win");
        Self { flavor, cluster }
    }

    fn read(&self, extension: &str) -> String {
        let file = format!("real-capz/{}.{extension}", self.flavor);
        let text = fs::read_to_string(shared().unwrap().join(file)).unwrap();
        text.replace(&format!("cmp-{}", self.flavor), &self.cluster)
    }

    /// Cluster API's objects in `version`, and CAPZ's.
    pub fn objects(&self, version: &str) -> Vec<Value> {
        let documents = kubetrial_model::yaml::documents(self.flavor, &self.read("yaml")).unwrap();
        let wanted = |object: &Value| {
            let api_version = object.text("/apiVersion").unwrap();
            api_version.ends_with(version) || api_version.starts_with("infrastructure.")
        };
        documents
            .into_iter()
            .map(|document| document.value)
            .filter(wanted)
            .collect()
    }

    /// The tags that the harness gave that run.
    pub fn tags(&self) -> Value {
        let objects = self.objects("v1beta1");
        let cluster = objects
            .iter()
            .find(|object| object["kind"] == "AzureCluster");
        cluster.unwrap()["spec"]["additionalTags"].clone()
    }

    /// Sends the recorded writes to the lab's ARM, and returns the group that holds the result.
    pub fn replay(&self, lab: &Lab) -> String {
        let group = format!("real-{}", self.flavor);
        if lab.groups().contains(&group) {
            return group;
        }
        let scope = format!("/subscriptions/{}", lab.exports["AZURE_SUBSCRIPTION_ID"]);
        let requests = (self.read("jsonl"))
            .replace("/subscriptions/SUBSCRIPTION", &scope)
            .replace(
                &format!("/resourceGroups/{}", self.cluster),
                &format!("/resourceGroups/{group}"),
            )
            // Secrets were removed. These machines do not boot.
            .replace("<removed>", "bm9uZQ==");
        for line in requests.lines() {
            let request: Value = serde_json::from_str(line).unwrap();
            if request["method"] == "PUT" {
                let path = request.text("/path").unwrap().strip_prefix(&scope).unwrap();
                let (status, answer) = lab.arm("PUT", path, Some(request["body"].clone()));
                assert!(status < 300, "{path}: {answer}");
                crate::support::wait_for(path, || {
                    let (_, written) = lab.arm("GET", path, None);
                    written
                        .is("/properties/provisioningState", "Succeeded")
                        .then_some(())
                });
            }
        }
        group
    }
}
