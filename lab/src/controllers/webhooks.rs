//! Carries the management cluster's webhook calls, from a socket in the lab's private folder.
//!
//! Each webhook gets an address on 127.0.0.1 at which nothing listens. The API server asks the
//! socket for that address, and the port tells which controller it means.

use std::sync::Arc;

use axum::extract::Request;
use axum::handler::HandlerWithoutStateExt;
use base64::prelude::{BASE64_STANDARD, Engine};
use http::{Method, StatusCode};
use hyper_util::rt::TokioIo;
use kubetrial_model::json::JsonExt;
use serde_json::{Value, json};

use super::admission::Admission;
use super::manager::Manager;
use super::{Site, WEBHOOK_SOCKET};
use crate::control_plane::bind_in;
use crate::process::PrivateNetwork;

/// The port of the lab's own webhook. The controllers' follow it.
const FIRST_PORT: u16 = 9440;

pub struct Webhooks {
    routes: Arc<Vec<Route>>,
    ca_bundle: String,
}

struct Route {
    port: u16,
    service: (String, i64),
    network: PrivateNetwork,
    target: u16,
}

impl Webhooks {
    pub fn serve(managers: &[Manager], site: &Site) -> anyhow::Result<Self> {
        let services = managers.iter().flat_map(|manager| {
            let services = manager.deployment.services.iter();
            services.map(move |service| (manager, service))
        });
        let routes = services
            .zip(FIRST_PORT + 1..)
            .map(|((manager, service), port)| Route {
                port,
                service: (service.name.clone(), service.port),
                network: manager.network.clone(),
                target: service.target,
            });
        let routes = Arc::new(routes.collect::<Vec<_>>());
        let (admission, known) = (Admission::new(site)?, routes.clone());
        let answer = move |request| connect(request, known, admission);
        let socket = bind_in(&site.management.folder, WEBHOOK_SOCKET)?;
        site.tasks.spawn("the webhooks' socket", async move {
            Ok(axum::serve(socket, answer.into_make_service()).await?)
        });
        Ok(Self {
            routes,
            ca_bundle: BASE64_STANDARD.encode(&site.authority.certificate),
        })
    }

    /// Points a `clientConfig` at the controller behind its Service. Says whether one runs.
    pub fn redirect(&self, config: &mut Value) -> bool {
        // The operator's definitions name a namespace that it corrects as it installs them.
        let name = config.text("/service/name").unwrap_or_default().to_owned();
        let service = (name, config.number("/service/port").unwrap_or(443));
        let Some(route) = self.routes.iter().find(|route| route.service == service) else {
            return false;
        };
        *config = self.client_config(route.port, config.text("/service/path").unwrap_or("/"));
        true
    }

    /// The configuration of the lab's own webhook.
    pub fn of_the_lab(&self) -> Value {
        Admission::configuration(&self.client_config(FIRST_PORT, "/"))
    }

    fn client_config(&self, port: u16, path: &str) -> Value {
        json!({"url": format!("https://127.0.0.1:{port}{path}"), "caBundle": self.ca_bundle})
    }
}

async fn connect(request: Request, routes: Arc<Vec<Route>>, admission: Admission) -> StatusCode {
    let is_ours = request.method() == Method::CONNECT && request.uri().host() == Some("127.0.0.1");
    let port = request.uri().port_u16().filter(|_| is_ours);
    let upgraded = async { anyhow::Ok(TokioIo::new(hyper::upgrade::on(request).await?)) };
    if port == Some(FIRST_PORT) {
        tokio::spawn(async move { admission.serve(upgraded.await?).await });
        return StatusCode::OK;
    }
    let Some(route) = routes.iter().find(|route| Some(route.port) == port) else {
        return StatusCode::BAD_GATEWAY;
    };
    let Ok(mut webhook) = route.network.connect(route.target).await else {
        return StatusCode::SERVICE_UNAVAILABLE;
    };
    tokio::spawn(async move {
        anyhow::Ok(tokio::io::copy_bidirectional(&mut upgraded.await?, &mut webhook).await?)
    });
    StatusCode::OK
}
