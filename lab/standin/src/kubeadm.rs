//! kubeadm's configuration, in the version of its API that a release reads.

use kubetrial_model::json::JsonExt;
use serde_json::{Value, json};

use crate::json::{merged, pruned};

const ARGUMENTS: [&str; 5] = [
    "/apiServer/extraArgs",
    "/controllerManager/extraArgs",
    "/scheduler/extraArgs",
    "/etcd/local/extraArgs",
    "/nodeRegistration/kubeletExtraArgs",
];

#[derive(Clone, Copy)]
pub enum Format {
    /// Arguments are a map, as in Cluster API's v1beta1.
    V1beta3,
    /// Arguments are a list, as in Cluster API's v1beta2.
    V1beta4,
}

impl Format {
    pub fn of(release: &str) -> Self {
        match semver::Version::parse(release.trim_start_matches('v')) {
            Ok(release) if release.minor < 31 => Self::V1beta3,
            _ => Self::V1beta4,
        }
    }

    /// What a template has `given`, in either version of Cluster API, with `fixed` laid over it.
    pub fn document(self, kind: &str, given: &Value, fixed: Value) -> Value {
        let api_version = match self {
            Self::V1beta3 => "kubeadm.k8s.io/v1beta3",
            Self::V1beta4 => "kubeadm.k8s.io/v1beta4",
        };
        let header = json!({"apiVersion": api_version, "kind": kind});
        let mut document = pruned(merged(merged(given.clone(), header), fixed));
        for pointer in ARGUMENTS {
            if let Some(arguments) = document.pointer_mut(pointer) {
                *arguments = self.arguments(arguments.take());
            }
        }
        document
    }

    fn arguments(self, given: Value) -> Value {
        match (self, given) {
            (Self::V1beta3, Value::Array(list)) => {
                let pair =
                    |argument: &Value| (argument.name().to_owned(), argument["value"].clone());
                list.iter().map(pair).collect()
            }
            (Self::V1beta4, Value::Object(map)) => {
                let item = |(name, value)| json!({"name": name, "value": value});
                map.into_iter().map(item).collect()
            }
            (_, given) => given,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arguments_take_the_form_of_the_release_whatever_the_template_has() {
        let (map, list) = (json!({"v": "4"}), json!([{"name": "v", "value": "4"}]));
        for (release, version, expected) in
            [("v1.30.9", "v1beta3", &map), ("v1.31.0", "v1beta4", &list)]
        {
            for given in [&map, &list] {
                let given = json!({"scheduler": {"extraArgs": given}});
                let document =
                    Format::of(release).document("ClusterConfiguration", &given, json!({}));
                assert!(document.text("/apiVersion").unwrap().ends_with(version));
                assert_eq!(&document["scheduler"]["extraArgs"], expected);
            }
        }
    }
}
