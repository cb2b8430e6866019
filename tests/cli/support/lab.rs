//! A lab that outlives the calls of a test, and direct ways into its APIs.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use kubetrial::{JsonExt, Value, json};
use tokio::runtime::Runtime;

use super::{Running, kubetrial};

/// `kubetrial lab up`, until it is dropped.
pub struct Lab {
    pub exports: BTreeMap<String, String>,
    running: Running,
}

impl Lab {
    pub fn up(flags: &str) -> Self {
        let mut running = kubetrial(&format!("lab up --dir lab {flags}")).start();
        let script = running.await_text("lab/env", "export");
        let export = |line: &str| {
            let words = shell_words::split(line.strip_prefix("export ")?).unwrap();
            let (name, value) = words[0].split_once('=').unwrap();
            Some((name.to_owned(), value.to_owned()))
        };
        Self {
            exports: script.lines().filter_map(export).collect(),
            running,
        }
    }

    pub fn process(&self) -> &Running {
        &self.running
    }

    /// Calls the lab's ARM at `path` below the subscription, which ends in its api-version.
    pub fn arm(&self, method: &str, path: &str, body: Option<Value>) -> (u16, Value) {
        let setting = |name: &str| self.exports[name].trim_end_matches('/');
        let roots =
            reqwest::Certificate::from_pem_bundle(&fs::read(setting("KUBETRIAL_CA_FILE")).unwrap())
                .unwrap();
        let endpoint = setting("AZURE_RESOURCE_MANAGER_ENDPOINT");
        let scope = format!("{endpoint}/.default");
        let form = [
            ("grant_type", "client_credentials"),
            ("client_id", setting("AZURE_CLIENT_ID")),
            ("client_secret", setting("AZURE_CLIENT_SECRET")),
            ("scope", &scope),
        ];
        Runtime::new().unwrap().block_on(async {
            let client = reqwest::Client::builder()
                .no_proxy()
                .tls_certs_only(roots)
                .build()
                .unwrap();
            let sign_in = client
                .post(format!(
                    "{}/{}/oauth2/v2.0/token",
                    setting("AZURE_AUTHORITY_HOST"),
                    setting("AZURE_TENANT_ID")
                ))
                .form(&form);
            let token: Value = sign_in.send().await.unwrap().json().await.unwrap();
            let url = format!(
                "{endpoint}/subscriptions/{}{path}",
                setting("AZURE_SUBSCRIPTION_ID")
            );
            let request = client
                .request(method.parse().unwrap(), url)
                .bearer_auth(token.text("/access_token").unwrap());
            let response = body
                .iter()
                .fold(request, |request, body| request.json(body))
                .send()
                .await
                .unwrap();
            (
                response.status().as_u16(),
                response.json().await.unwrap_or_default(),
            )
        })
    }

    pub fn create_group(&self, name: &str, tags: Value) {
        let path = format!("/resourcegroups/{name}?api-version=2021-04-01");
        let body = json!({"location": self.exports["AZURE_LOCATION"], "tags": tags});
        let (status, answer) = self.arm("PUT", &path, Some(body));
        assert_eq!(status, 201, "{answer}");
    }

    /// The names of the resource groups in its ARM.
    pub fn groups(&self) -> Vec<String> {
        let (mut names, mut path) = (
            Vec::new(),
            Some("/resourcegroups?api-version=2021-04-01".to_owned()),
        );
        while let Some(next) = path {
            let (status, page) = self.arm("GET", &next, None);
            assert_eq!(status, 200, "{page}");
            names.extend(
                page.items("/value")
                    .iter()
                    .map(|group| group.name().to_owned()),
            );
            path = page.text("/nextLink").and_then(|link| {
                Some(
                    link.split_once(&self.exports["AZURE_SUBSCRIPTION_ID"])?
                        .1
                        .to_owned(),
                )
            });
        }
        names
    }
}

pub async fn kube_client(kubeconfig: impl AsRef<Path>) -> kube::Client {
    let kubeconfig = kube::config::Kubeconfig::read_from(kubeconfig).unwrap();
    kube::Config::from_custom_kubeconfig(kubeconfig, &Default::default())
        .await
        .unwrap()
        .try_into()
        .unwrap()
}

/// Reads `path` from an API server.
pub fn kube_get(kubeconfig: impl AsRef<Path>, path: &str) -> Value {
    let request = http::Request::get(path).body(Vec::new()).unwrap();
    let get = async { kube_client(kubeconfig).await.request(request).await };
    Runtime::new().unwrap().block_on(get).unwrap()
}

/// Writes to an API server. A PATCH is a merge patch.
pub fn kube_send(
    method: &str,
    kubeconfig: &str,
    path: &str,
    body: &Value,
) -> Result<Value, String> {
    let format = match method {
        "PATCH" => "application/merge-patch+json",
        _ => "application/json",
    };
    let request = http::Request::builder().method(method).uri(path);
    let request = request
        .header("content-type", format)
        .body(body.to_string().into_bytes());
    let call = async {
        kube_client(kubeconfig)
            .await
            .request(request.unwrap())
            .await
    };
    Runtime::new()
        .unwrap()
        .block_on(call)
        .map_err(|error| error.to_string())
}
