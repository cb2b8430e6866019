//! The yardstick: etcd and kube-apiserver with their default settings, and nothing else.

use std::net::TcpListener;
use std::path::PathBuf;
use std::time::Instant;

use crate::support::{Call, Lab, children_of, wait_for};

pub struct Bare {
    etcd: PathBuf,
    api_server: PathBuf,
}

impl Bare {
    /// The very binaries that the lab runs.
    pub fn find() -> Self {
        let lab = Lab::up("");
        let programs = children_of(lab.process().id());
        let named = |name: &str| {
            programs
                .iter()
                .map(|(_, program)| PathBuf::from(program))
                .find(|program| program.ends_with(name))
                .unwrap()
        };
        Self {
            etcd: named("etcd"),
            api_server: named("kube-apiserver"),
        }
    }

    pub fn seconds_until_ready(&self) -> f64 {
        let [client, peer, secure] = [(); 3]
            .map(|()| TcpListener::bind("127.0.0.1:0").unwrap())
            .map(|listener| listener.local_addr().unwrap());
        let etcd = Call::of(
            &self.etcd,
            &format!(
                "--listen-client-urls http://{client} --advertise-client-urls http://{client} --listen-peer-urls http://{peer}"
            ),
        );
        let flags = format!(
            "--etcd-servers http://{client} --bind-address 127.0.0.1 --advertise-address 127.0.0.1 --endpoint-reconciler-type none --secure-port {} --cert-dir . \
             --token-auth-file tokens --service-account-issuer bench --service-account-key-file public --service-account-signing-key-file key",
            secure.port()
        );
        let key = rcgen::KeyPair::generate().unwrap();
        let api_server = Call::of(&self.api_server, &flags)
            .file("tokens", "bench,bench,1\n")
            .file("key", key.serialize_pem())
            .file("public", key.public_key_pem());
        let runtime = tokio::runtime::Runtime::new().unwrap();
        // The server makes up its certificate.
        let http = reqwest::Client::builder()
            .no_proxy()
            .tls_danger_accept_invalid_certs(true)
            .build()
            .unwrap();

        let began = Instant::now();
        let _running = [etcd.start(), api_server.start()];
        let readiness = || {
            runtime.block_on(async {
                http.get(format!("https://{secure}/readyz"))
                    .bearer_auth("bench")
                    .send()
                    .await
            })
        };
        wait_for("the API server", || {
            assert!(
                began.elapsed().as_secs() < 60,
                "the bare API server did not start"
            );
            readiness()
                .ok()?
                .status()
                .is_success()
                .then(|| began.elapsed().as_secs_f64())
        })
    }
}
