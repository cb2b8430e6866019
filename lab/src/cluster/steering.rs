//! Grants what a spec wishes of its cluster's provider: other settings or flags, another build, no API server.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::pin::pin;
use std::sync::Arc;

use anyhow::Context as _;
use futures::StreamExt;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;
use kube::api::{Patch, PatchParams};
use kube::runtime::{WatchStreamExt, watcher};
use kubetrial_model::provider_config::lay_over;
use kubetrial_model::steering::{ANSWER, Answer, NAME, NAMESPACE, WISH, Wish};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::cloud_config::{self, Settings};
use crate::network::Site;
use crate::process::Steered;
use crate::tasks::Tasks;
use crate::{kube_api, provider_extras, scratch};

pub struct Steering {
    pub azure_json: PathBuf,
    /// What that file holds while nothing is wished.
    pub settings: Settings,
    pub earlier_build: Option<PathBuf>,
    pub steered: Arc<Mutex<Steered>>,
    pub line: Line,
    /// Not where the user runs the provider.
    pub is_offered: bool,
}

/// The provider's way to its API server.
pub struct Line {
    pub address: SocketAddr,
    is_cut: watch::Sender<bool>,
}

impl Steering {
    pub async fn start(self, site: Arc<Site>, tasks: &Tasks) -> anyhow::Result<()> {
        if !self.is_offered {
            return Ok(());
        }
        let api = Api::<ConfigMap>::namespaced(site.client.clone(), NAMESPACE);
        let map = json!({"metadata": {"name": NAME}, "data": self.answer("", None)});
        kube_api::create(&api, map).await?;
        tasks.spawn("the provider's steering", async move {
            let mut states = pin!(watcher::watch_object(api.clone(), NAME).default_backoff());
            let mut granted = String::new();
            while let Some(state) = states.next().await {
                let data = state.ok().flatten().and_then(|map| map.data);
                let wish = data.and_then(|data| serde_json::from_str::<Wish>(data.get(WISH)?).ok());
                let Some(wish) = wish.filter(|wish| wish.id != granted) else {
                    continue;
                };
                let refusal = self.grant(&wish, &site).err().map(|why| format!("{why:#}"));
                let patch = Patch::Merge(json!({"data": self.answer(&wish.id, refusal)}));
                let params = PatchParams::default();
                if kube_api::persist(|| api.patch(NAME, &params, &patch))
                    .await
                    .is_ok()
                {
                    granted = wish.id;
                }
            }
            Ok(())
        });
        Ok(())
    }

    fn grant(&self, wish: &Wish, site: &Site) -> anyhow::Result<()> {
        if let Some(key) = cloud_config::unpinned(&wish.settings) {
            anyhow::bail!(cloud_config::why_pinned(key));
        }
        provider_extras::check_flags(&wish.flags)?;
        let earlier = || {
            self.earlier_build
                .clone()
                .context("the lab has no --upgrade-from")
        };
        *self.steered.lock() = Steered {
            path: wish.earlier_build.then(earlier).transpose()?,
            args: wish.flags.clone(),
        };
        let mut settings = self.settings.clone();
        lay_over(&mut settings, &wish.settings);
        settings.retain(|_, value| !value.is_null());
        let groups = cloud_config::groups(&settings).filter(|group| !group.is_empty());
        site.groups.lock().extend(groups.map(str::to_lowercase));
        scratch::write(&self.azure_json, Value::from(settings).to_string())?;
        self.line.is_cut.send_replace(wish.cut_off);
        Ok(())
    }

    fn answer(&self, id: &str, refusal: Option<String>) -> Value {
        let answer = Answer {
            id: id.to_owned(),
            refusal,
            has_earlier_build: self.earlier_build.is_some(),
        };
        json!({ANSWER: json!(answer).to_string()})
    }
}

impl Line {
    /// Relays to `server`. While it is cut, each connection is closed, and each new one turned away.
    pub async fn to(server: SocketAddr, tasks: &Tasks) -> anyhow::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let (address, (is_cut, cuts)) = (listener.local_addr()?, watch::channel(false));
        tasks.spawn("the provider's line to its API server", async move {
            let mut connections = JoinSet::new();
            loop {
                let ((client, _), mut cuts) = (listener.accept().await?, cuts.clone());
                connections.spawn(async move {
                    if *cuts.borrow() {
                        return drop(turn_away(client).await);
                    }
                    tokio::select! {
                        Ok(_) = cuts.wait_for(|is_cut| *is_cut) => {}
                        _ = relay(client, server) => {}
                    }
                });
                while connections.try_join_next().is_some() {}
            }
        });
        Ok(Self { address, is_cut })
    }
}

/// Kubernetes' client would take a plain close for a hiccup, and go on where its watch ended.
async fn turn_away(mut client: TcpStream) -> std::io::Result<u64> {
    client
        .write_all(b"HTTP/1.1 503 Service Unavailable\r\n\r\n")
        .await?;
    tokio::io::copy(&mut client, &mut tokio::io::sink()).await
}

async fn relay(mut client: TcpStream, server: SocketAddr) -> std::io::Result<()> {
    let mut server = TcpStream::connect(server).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    tokio::io::copy_bidirectional(&mut client, &mut server).await?;
    Ok(())
}
