//! The lab's own webhook. It refuses at once what the lab cannot run, creates the identities that
//! machines name, and gives each workload cluster's kubeconfig the lab's proxy, without which a
//! client would dial a name in Azure's domain.

use anyhow::Context as _;
use axum::routing::post;
use axum::{Json, Router};
use base64::prelude::{BASE64_STANDARD, Engine};
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use kubetrial_arm_emulator::Emulator;
use kubetrial_model::json::JsonExt;
use kubetrial_model::yaml;
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::TlsAcceptor;
use url::Url;

use super::Site;
use crate::lab::LOCATION;

#[derive(Clone)]
pub struct Admission {
    tls: TlsAcceptor,
    proxy: Url,
    emulator: Emulator,
}

impl Admission {
    pub fn new(site: &Site) -> anyhow::Result<Self> {
        Ok(Self {
            tls: site.authority.server(&[])?.server_config()?.into(),
            proxy: site.runtime.launcher.proxy.clone(),
            emulator: site.emulator.clone(),
        })
    }

    pub fn configuration(client_config: &Value) -> Value {
        let webhook = |name: &str, operations: &[&str], groups: &[&str], resources: &[&str]| {
            json!({
                "name": format!("{name}.lab.kubetrial.io"),
                "clientConfig": client_config,
                "admissionReviewVersions": ["v1"],
                "sideEffects": "NoneOnDryRun",
                "timeoutSeconds": 30,
                "rules": [{
                    "operations": operations,
                    "apiGroups": groups,
                    "apiVersions": ["*"],
                    "resources": resources,
                }],
            })
        };
        let groups = ["cluster.x-k8s.io", "infrastructure.cluster.x-k8s.io"];
        let limited = [
            "clusters",
            "azureclusters",
            "azureclusteridentities",
            "azuremachines",
            "azuremachinepools",
            "azuremachinetemplates",
            "azuremanagedcontrolplanetemplates",
            "azuremanagedcontrolplanes",
        ];
        json!({
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": "MutatingWebhookConfiguration",
            "metadata": {"name": "kubetrial-lab"},
            "webhooks": [
                webhook("limits", &["CREATE"], &groups, &limited),
                webhook("kubeconfigs", &["CREATE", "UPDATE"], &[""], &["secrets"]),
            ],
        })
    }

    pub async fn serve(
        self,
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    ) -> anyhow::Result<()> {
        let Self {
            tls,
            proxy,
            emulator,
        } = self;
        let answer = move |Json(asked): Json<Value>| async move {
            if !asked.flag("/request/dryRun") {
                provide_identities(&asked["request"]["object"], &emulator);
            }
            Json(review(&asked, &proxy))
        };
        let service = TowerToHyperService::new(Router::new().route("/", post(answer)));
        let stream = TokioIo::new(tls.accept(stream).await?);
        Ok(http1::Builder::new()
            .serve_connection(stream, service)
            .await?)
    }
}

fn review(asked: &Value, proxy: &Url) -> Value {
    let object = &asked["request"]["object"];
    let mut response = match (lack(object), with_proxy(object, proxy)) {
        (Some(message), _) => {
            json!({"allowed": false, "status": {"code": 403, "message": message}})
        }
        (None, Ok(kubeconfig)) => {
            let patch = json!([{"op": "replace", "path": "/data/value", "value": kubeconfig}]);
            let patch = BASE64_STANDARD.encode(patch.to_string());
            json!({"allowed": true, "patchType": "JSONPatch", "patch": patch})
        }
        (None, Err(_)) => json!({"allowed": true}),
    };
    response["uid"] = asked["request"]["uid"].clone();
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})
}

/// CAPZ's own templates expect their machines' identity to exist, and CAPZ reads it.
fn provide_identities(object: &Value, emulator: &Emulator) {
    for spec in ["/spec", "/spec/template/spec"] {
        let identities = object
            .items(&format!("{spec}/userAssignedIdentities"))
            .iter();
        for id in identities.filter_map(|identity| identity.text("/providerID")) {
            let path = id.trim_start_matches("azure:").trim_start_matches('/');
            emulator.provide_identity(&format!("/{path}"), LOCATION);
        }
    }
}

/// What the lab lacks for `object`, and what to do about it.
fn lack(object: &Value) -> Option<String> {
    let other_than = |pointer, usual| object.text(pointer).filter(|value| *value != usual);
    let feature = match object.text("/kind")? {
        "AzureClusterIdentity" => {
            let kind = object.text("/spec/type")?;
            return (!kind.ends_with("ServicePrincipal")).then(|| {
                format!(
                    "the lab signs in only service principals with a secret, not a {kind}; \
                     write the type as ${{CLUSTER_IDENTITY_TYPE}}, or use --target azure"
                )
            });
        }
        "Cluster" => match other_than("/spec/controlPlaneRef/kind", "KubeadmControlPlane")? {
            kind if kind.contains("Managed") => format!("has no AKS ({kind})"),
            kind => format!("boots only kubeadm machines, not those of a {kind}"),
        },
        "AzureManagedControlPlane" | "AzureManagedControlPlaneTemplate" => "has no AKS".into(),
        "AzureCluster" => {
            let cloud = other_than("/spec/azureEnvironment", "AzurePublicCloud")?;
            format!("imitates only AzurePublicCloud, not {cloud}")
        }
        "AzureMachinePool" if object.is("/spec/orchestrationMode", "Flexible") => {
            "runs Flexible scale sets only with its stand-in".into()
        }
        _ => return None,
    };
    Some(format!("the lab {feature}; use --target azure"))
}

/// The new value of a Secret that holds a cluster's kubeconfig.
fn with_proxy(secret: &Value, proxy: &Url) -> anyhow::Result<String> {
    anyhow::ensure!(secret.name().ends_with("-kubeconfig"), "another Secret");
    let text = BASE64_STANDARD.decode(secret.text("/data/value").context("no value")?)?;
    let mut kubeconfig: Value = yaml::parse(secret.name(), str::from_utf8(&text)?)?;
    let clusters = kubeconfig.get_mut("clusters").and_then(Value::as_array_mut);
    for entry in clusters.context("no clusters")? {
        let cluster = entry.get_mut("cluster").and_then(Value::as_object_mut);
        (cluster.context("no cluster")?).insert("proxy-url".into(), proxy.as_str().into());
    }
    Ok(BASE64_STANDARD.encode(yaml::to_string(&kubeconfig)?))
}
