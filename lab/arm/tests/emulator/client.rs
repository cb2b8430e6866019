//! An emulator with one group and one network, and a client that is signed in to it.

use std::{sync::Arc, time::Duration};

use kubetrial_arm_emulator::{Config, Emulator, Principal};
use reqwest::{Method, RequestBuilder, header::HeaderMap};
use rustls::pki_types::PrivateKeyDer;
use serde_json::{Value, json};

use crate::bodies::*;

pub const SECRET: &str = "s3cret";

pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Value,
}

impl Answer {
    pub async fn to(request: RequestBuilder) -> Self {
        let response = request.send().await.unwrap();
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        let text = response.text().await.unwrap();
        let body = serde_json::from_str(&text).unwrap_or(text.into());
        Self {
            status,
            headers,
            body,
        }
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers[name].to_str().unwrap()
    }

    #[track_caller]
    pub fn is_error(&self, status: u16, code: &str) -> &Value {
        let error = &self.body["error"];
        assert_eq!(
            (self.status, error["code"].as_str()),
            (status, Some(code)),
            "{}",
            self.body
        );
        error
    }
}

pub struct Arm {
    pub emulator: Emulator,
    pub http: reqwest::Client,
    pub token: String,
}

impl Arm {
    pub async fn start() -> Self {
        Self::with(|_| {}).await
    }

    pub async fn with(change: impl FnOnce(&mut Config)) -> Self {
        let arm = Self::empty(change).await;
        arm.put(GROUP, json!({"location": "West US 2"})).await;
        arm.put(&network("virtualNetworks/net"), virtual_network())
            .await;
        arm
    }

    pub async fn empty(change: impl FnOnce(&mut Config)) -> Self {
        let own = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        let key = PrivateKeyDer::Pkcs8(own.signing_key.serialize_der().into());
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let tls = rustls::ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![own.cert.der().clone()], key);
        let mut config = Config::new(Arc::new(tls.unwrap()));
        (config.subscription, config.tenant) = ("sub".into(), "tenant".into());
        config.second_subscription = "second".into();
        config.principals = vec![Principal::new("app", SECRET)];
        change(&mut config);
        let http = reqwest::Client::builder()
            .no_proxy()
            .tls_certs_only([reqwest::Certificate::from_der(own.cert.der()).unwrap()]);
        let mut arm = Self {
            emulator: Emulator::start(config).await.unwrap(),
            http: http.build().unwrap(),
            token: String::new(),
        };
        arm.become_principal("app").await;
        arm
    }

    pub async fn sign_in(&self, path: &str, id: &str, credential: (&str, &str)) -> Answer {
        let form = [
            ("grant_type", "client_credentials"),
            ("client_id", id),
            credential,
        ];
        let url = self.emulator.endpoint().join(path).unwrap();
        Answer::to(self.http.post(url).form(&form)).await
    }

    pub async fn become_principal(&mut self, id: &str) {
        let answer = self
            .sign_in("tenant/oauth2/v2.0/token", id, ("client_secret", SECRET))
            .await;
        self.token = answer.body["access_token"].as_str().unwrap().into();
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let url = self.emulator.endpoint().join(path).unwrap();
        let request = self.http.request(method, url).bearer_auth(&self.token);
        match path.contains("api-version") {
            true => request,
            false => request.query(&[("api-version", "2024-05-01")]),
        }
    }

    pub async fn send(&self, method: Method, path: &str, body: Value) -> Answer {
        Answer::to(self.request(method, path).json(&body)).await
    }

    pub async fn try_get(&self, path: &str) -> Answer {
        Answer::to(self.request(Method::GET, path)).await
    }

    pub async fn try_put(&self, path: &str, body: Value) -> Answer {
        self.send(Method::PUT, path, body).await
    }

    pub async fn try_delete(&self, path: &str) -> Answer {
        Answer::to(self.request(Method::DELETE, path)).await
    }

    pub async fn get(&self, path: &str) -> Value {
        let answer = self.try_get(path).await;
        assert_eq!(answer.status, 200, "{}", answer.body);
        answer.body
    }

    pub async fn properties(&self, path: &str) -> Value {
        self.get(path).await["properties"].take()
    }

    pub async fn pages(&self, path: &str) -> Vec<Vec<Value>> {
        let (mut next, mut pages) = (Some(path.to_owned()), Vec::new());
        while let Some(url) = next {
            let page = self.get(&url).await;
            pages.push(page["value"].as_array().unwrap().clone());
            next = page["nextLink"].as_str().map(Into::into);
        }
        pages
    }

    pub async fn list(&self, path: &str) -> Vec<Value> {
        self.pages(path).await.concat()
    }

    /// Waits for the operation that `accepted` started, and returns its last status.
    pub async fn outcome(&self, accepted: &Answer) -> Value {
        assert!(accepted.status < 300, "{}", accepted.body);
        if !accepted.headers.contains_key("azure-asyncoperation") {
            return json!({"status": "Succeeded"});
        }
        loop {
            let status = self.get(accepted.header("azure-asyncoperation")).await;
            if status["status"] != "InProgress" {
                return status;
            }
        }
    }

    /// Follows `Location` to the end.
    pub async fn result(&self, mut answer: Answer) -> Answer {
        while answer.status == 202 {
            answer = self.try_get(answer.header("location")).await;
        }
        answer
    }

    pub async fn write(&self, method: Method, path: &str, body: Value) {
        let outcome = self.outcome(&self.send(method, path, body).await).await;
        assert_eq!(outcome["status"], "Succeeded", "{outcome}");
    }

    pub async fn put(&self, path: &str, body: Value) -> Value {
        self.write(Method::PUT, path, body).await;
        self.get(path).await
    }

    pub async fn delete(&self, path: &str) {
        self.write(Method::DELETE, path, Value::Null).await;
        assert_eq!(self.try_get(path).await.status, 404);
    }

    /// Makes a load balancer with one frontend and the pool `pool`, and returns the pool's id.
    pub async fn balancer(&self, name: &str, public: bool) -> String {
        let frontend = if public {
            let ip = network(&format!("publicIPAddresses/{name}"));
            self.put(&ip, public_ip()).await;
            public_frontend("front", &ip)
        } else {
            private_frontend("front", None)
        };
        let id = network(&format!("loadBalancers/{name}"));
        self.put(&id, balancer(&[frontend])).await;
        format!("{id}/backendAddressPools/pool")
    }

    /// The ids of the scale set's instances, ascending.
    pub async fn instances(&self) -> Vec<u32> {
        let all = self.list(&format!("{SET}/virtualMachines")).await;
        let id = |instance: &Value| instance["instanceId"].as_str().unwrap().parse().unwrap();
        let mut ids: Vec<u32> = all.iter().map(id).collect();
        ids.sort();
        ids
    }

    pub async fn until(&self, condition: impl Fn(&Emulator) -> bool) {
        let mut changes = self.emulator.changes();
        while !condition(&self.emulator) {
            let changed = tokio::time::timeout(Duration::from_secs(120), changes.changed());
            changed.await.unwrap().unwrap();
        }
    }
}
