//! What every part of one cluster's controller shares.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context as _;
use backon::{BackoffBuilder, ExponentialBuilder};
use base64::prelude::{BASE64_STANDARD, Engine};
use kubetrial_model::json::JsonExt;
use serde_json::{Value, json};
use tokio::sync::{RwLock, watch};

use crate::json::{Json, merged};
use crate::kinds::{self, Kind};
use crate::management::{Management, Objects, Writer};
use crate::progress::{Key, Problem, Progress};
use crate::report::Log;
use crate::sizes::Sizes;
use crate::{Config, Fault};

pub const CLUSTER_LABEL: &str = "cluster.x-k8s.io/cluster-name";

pub struct Shared {
    pub config: Config,
    pub management: Management,
    pub http: reqwest::Client,
    pub log: Log,
    pub sizes: Sizes,
}

impl Shared {
    pub fn new(config: Config) -> anyhow::Result<Self> {
        let roots = reqwest::Certificate::from_pem_bundle(config.ca_pem.as_bytes())?;
        let http = reqwest::Client::builder()
            .tls_certs_only(roots)
            .no_proxy()
            .user_agent("cluster-api-provider-azure/kubetrial-standin")
            .timeout(Duration::from_secs(120))
            .build()
            .context("cannot build the client for ARM")?;
        let management = Management::new(config.management.clone());
        Ok(Self {
            log: Log::open(&config.log)?,
            sizes: Sizes::default(),
            management,
            http,
            config,
        })
    }
}

/// Requests that create something. They outlive a cancelled caller, so that deletion can wait for
/// them instead of missing what they create.
#[derive(Clone, Default)]
pub struct InFlight(Arc<RwLock<()>>);

impl InFlight {
    pub async fn run<T: Send + 'static>(
        &self,
        request: impl Future<Output = anyhow::Result<T>> + Send + 'static,
    ) -> anyhow::Result<T> {
        let guard = self.0.clone().read_owned().await;
        tokio::spawn(async move {
            let _guard = guard;
            request.await
        })
        .await?
    }

    pub async fn landed(&self) {
        drop(self.0.write().await);
    }
}

pub struct Context {
    pub shared: Arc<Shared>,
    pub namespace: String,
    pub name: String,
    uid: String,
    pub objects: watch::Sender<Objects>,
    pub progress: watch::Sender<Progress>,
    pub in_flight: InFlight,
}

impl Context {
    pub fn new(shared: Arc<Shared>, cluster: &Value) -> Self {
        let namespace = cluster.text_or_empty("/metadata/namespace").to_owned();
        Self {
            objects: shared.management.namespace(&namespace),
            progress: watch::Sender::default(),
            in_flight: InFlight::default(),
            name: cluster.name().to_owned(),
            uid: cluster.text_or_empty("/metadata/uid").to_owned(),
            namespace,
            shared,
        }
    }

    pub fn key(&self) -> Key {
        Key::new(kinds::CLUSTER, &self.name)
    }

    pub fn has(&self, fault: Fault) -> bool {
        self.shared.config.faults.contains(&fault)
    }

    pub fn get(&self, kind: Kind, name: &str) -> Option<Arc<Value>> {
        self.objects.borrow().get(kind, name)
    }

    /// This Cluster, and never a later one of the same name.
    pub fn cluster(&self) -> Option<Arc<Value>> {
        self.get(kinds::CLUSTER, &self.name)
            .filter(|cluster| cluster.text_or_empty("/metadata/uid") == self.uid)
    }

    pub fn api(&self, kind: Kind) -> Writer {
        self.shared.management.api(kind, &self.namespace)
    }

    /// Creates an object that is labelled as this cluster's, and is deleted with it.
    pub async fn create(&self, kind: Kind, name: &str, body: Value) -> anyhow::Result<()> {
        let metadata = json!({"metadata": {"name": name, "labels": {CLUSTER_LABEL: self.name}}});
        self.in_flight
            .run(self.api(kind).apply(merged(metadata, body)))
            .await
    }

    pub async fn create_secret(&self, name: &str, data: &[(&str, &str)]) -> anyhow::Result<()> {
        let data: Value = data
            .iter()
            .map(|(key, text)| (*key, BASE64_STANDARD.encode(text)))
            .collect();
        let secret = json!({"type": "cluster.x-k8s.io/secret", "data": data});
        self.create(kinds::SECRET, name, secret).await
    }

    /// Waits until `look` finds something in the namespace's objects or the cluster's progress.
    pub async fn until<T>(&self, mut look: impl FnMut() -> Option<T>) -> T {
        let (mut objects, mut progress) = (self.objects.subscribe(), self.progress.subscribe());
        loop {
            if let Some(found) = look() {
                return found;
            }
            tokio::select! {
                _ = objects.changed() => {}
                _ = progress.changed() => {}
            }
        }
    }

    /// Waits until `look` finds all it needs in the namespace. Meanwhile the conditions of `subject`
    /// name what is missing.
    pub async fn require<T>(
        &self,
        subject: &Key,
        look: impl Fn(&Objects) -> Result<T, String>,
    ) -> T {
        let mut objects = self.objects.subscribe();
        loop {
            let found = look(&objects.borrow_and_update());
            self.set_problem(
                subject,
                found
                    .as_ref()
                    .err()
                    .map(|missing| Problem::waiting(missing)),
            );
            match found {
                Ok(found) => return found,
                Err(_) => drop(objects.changed().await),
            }
        }
    }

    /// Repeats `attempt` until it succeeds. Each failure reaches the log, an Event on `subject`
    /// and its conditions.
    pub async fn persist<T, F>(&self, subject: &Key, attempt: impl Fn() -> F) -> T
    where
        F: Future<Output = anyhow::Result<T>>,
    {
        let longest = Duration::from_secs(15);
        let mut delays = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(250))
            .with_max_delay(longest)
            .without_max_times()
            .build();
        let mut failed = false;
        loop {
            match attempt().await {
                Ok(done) => {
                    if failed {
                        self.set_problem(subject, None);
                    }
                    return done;
                }
                Err(error) => {
                    failed = true;
                    let message = format!("failed to reconcile {}: {error:#}", subject.kind.name);
                    self.warn(subject, &message).await;
                    self.set_problem(subject, Some(Problem::failed(message)));
                }
            }
            tokio::time::sleep(delays.next().unwrap_or(longest)).await;
        }
    }

    pub fn set_problem(&self, subject: &Key, problem: Option<Problem>) {
        self.progress.send_if_modified(|progress| match problem {
            Some(problem) => {
                progress.problems.insert(subject.clone(), problem.clone()) != Some(problem)
            }
            None => progress.problems.remove(subject).is_some(),
        });
    }
}
