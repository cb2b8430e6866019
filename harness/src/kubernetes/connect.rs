//! Makes a client from a kubeconfig.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use kube::config::{KubeConfigOptions, Kubeconfig};

use super::{Contact, Kube};
use crate::error::with_causes;
use crate::http::is_loopback;
use crate::secrets::Secrets;
use crate::{Error, Result};

impl Kube {
    pub async fn from_file(path: &Path, patience: Duration, secrets: &Secrets) -> Result<Self> {
        secrets.add_file(&kubetrial_model::text::read(path)?);
        // With that, the files that it names are found from any folder.
        let kubeconfig = Kubeconfig::read_from(std::path::absolute(path)?)
            .map_err(|cause| Error::from(cause).context(path.display()))?;
        Self::new(kubeconfig, patience, secrets)
            .await
            .map_err(|error| error.context(path.display()))
    }

    pub async fn from_text(text: &str, patience: Duration, secrets: &Secrets) -> Result<Self> {
        secrets.add_file(text);
        Self::new(Kubeconfig::from_yaml(text)?, patience, secrets).await
    }

    async fn new(kubeconfig: Kubeconfig, patience: Duration, secrets: &Secrets) -> Result<Self> {
        let kubeconfig = current_context_of(kubeconfig);
        let clusters = kubeconfig.clusters.iter().flat_map(|entry| &entry.cluster);
        let names_proxy = clusters.flat_map(|cluster| &cluster.proxy_url).count() > 0;
        let options = KubeConfigOptions::default();
        let mut config = kube::Config::from_custom_kubeconfig(kubeconfig.clone(), &options).await?;
        // As with kubectl, HTTPS_PROXY does not apply to loopback.
        if !names_proxy && config.cluster_url.host().is_some_and(is_loopback) {
            config.proxy_url = None;
        }
        config.default_retry = false;
        let server = config.cluster_url.to_string();
        let client = kube::Client::try_from(config)?;
        let probed = client.clone();
        Ok(Self {
            contact: Contact::start(server.clone(), patience, move || probe(probed.clone())),
            server,
            client,
            patience,
            kinds: Arc::default(),
            kubeconfig: Arc::new(kubeconfig),
            secrets: secrets.clone(),
        })
    }

    /// A kubeconfig for this cluster alone, with its credentials.
    pub fn kubeconfig(&self) -> Result<String> {
        Ok(serde_json::to_string_pretty(&*self.kubeconfig)?)
    }
}

fn current_context_of(mut kubeconfig: Kubeconfig) -> Kubeconfig {
    let current = kubeconfig.current_context.as_ref();
    (kubeconfig.contexts).retain(|entry| Some(&entry.name) == current);
    if let Some(context) = kubeconfig
        .contexts
        .first()
        .and_then(|entry| entry.context.as_ref())
    {
        (kubeconfig.clusters).retain(|entry| entry.name == context.cluster);
        (kubeconfig.auth_infos).retain(|entry| Some(&entry.name) == context.user.as_ref());
    }
    kubeconfig
}

/// A refusal is an answer too. A 5xx comes from a proxy in front of a server that is down.
async fn probe(client: kube::Client) -> Result<(), String> {
    match client.apiserver_version().await {
        Err(kube::Error::Api(status)) if status.code < 500 => Ok(()),
        outcome => outcome.map(drop).map_err(|cause| with_causes(&cause)),
    }
}
