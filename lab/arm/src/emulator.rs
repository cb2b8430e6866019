//! The handle on a running emulator.

use std::{io, net::Ipv4Addr, sync::Arc, time::Instant};

use http::Method;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::{
    net::TcpSocket,
    sync::{Notify, broadcast, watch},
};
use tokio_util::sync::{CancellationToken, DropGuard};
use url::Url;

use crate::{Config, Machine, Principal, cloud::Cloud, message::Request, server};

/// The provider opens a connection for each instance of a scale set at once.
const BACKLOG: u32 = 4096;

/// Azure Resource Manager and its token endpoint, on one loopback HTTPS port.
///
/// Clones share one state. Dropping the last of them closes the port and every connection.
#[derive(Clone)]
pub struct Emulator {
    shared: Arc<Shared>,
    _stop_when_dropped: Arc<DropGuard>,
}

impl Emulator {
    /// Starts serving on a free port of 127.0.0.1.
    pub async fn start(config: Config) -> io::Result<Emulator> {
        let socket = TcpSocket::new_v4()?;
        socket.bind((Ipv4Addr::LOCALHOST, 0).into())?;
        let listener = socket.listen(BACKLOG)?;
        let endpoint = format!("https://{}/", listener.local_addr()?);
        let shared = Arc::new(Shared {
            endpoint: endpoint.parse().map_err(io::Error::other)?,
            cloud: Mutex::new(Cloud::new(&config)),
            changes: watch::Sender::new(0),
            unknown_routes: broadcast::Sender::new(256),
            timer_moved: Notify::new(),
        });
        let stop = CancellationToken::new();
        let (stopped, state) = (stop.clone(), shared.clone());
        tokio::spawn(async move {
            tokio::select! {
                () = stopped.cancelled() => {}
                () = server::serve(listener, config.tls.into(), state.clone()) => {}
                () = state.keep_time() => {}
            }
        });
        Ok(Self {
            shared,
            _stop_when_dropped: Arc::new(stop.drop_guard()),
        })
    }

    /// The URL of both the resource manager and the authority, with a trailing slash.
    pub fn endpoint(&self) -> Url {
        self.shared.endpoint.clone()
    }

    /// Lets one more principal sign in.
    pub fn add_principal(&self, principal: Principal) {
        self.shared.with(|cloud| cloud.directory.add(principal));
    }

    /// A counter that rises with every change of state.
    pub fn changes(&self) -> watch::Receiver<u64> {
        self.shared.changes.subscribe()
    }

    /// All that the resource groups of this name hold, in either subscription, as GET returns it,
    /// with instances and their NICs.
    pub fn resources(&self, group: &str) -> Vec<Value> {
        self.shared.with(|cloud| cloud.resources(group))
    }

    /// The id of the frontend or ipConfiguration that has this public address.
    pub fn holder_of(&self, address: std::net::IpAddr) -> Option<String> {
        self.shared.with(|cloud| cloud.holder_of(address))
    }

    /// Every VM and scale-set instance that exists, running or not.
    pub fn machines(&self) -> Vec<Machine> {
        self.shared.with(|cloud| cloud.machines())
    }

    /// Says how the boot of the machine with this [`Machine::id`] ended.
    ///
    /// `console` becomes its boot diagnostics and the output of run-command. An operation that
    /// installs a bootstrap extension runs until this is called, and fails if `outcome` does.
    pub fn report_boot(&self, machine: &str, console: &str, outcome: Result<(), String>) {
        self.shared
            .with(|cloud| cloud.report_boot(machine, console, outcome));
    }

    /// Creates the user-assigned identity `id` and its group, where they do not exist, as their
    /// owner would have before a run. An id that Azure would refuse is left absent.
    pub fn provide_identity(&self, id: &str, location: &str) {
        let group = id.split('/').take(5).collect::<Vec<_>>().join("/");
        for path in [&group, id] {
            let target = format!("{path}?api-version=2023-01-31");
            let request = |method| Request::new(method, self.shared.endpoint.to_string(), &target);
            let mut create = request(Method::PUT);
            create.body = json!({"location": location}).to_string().into();
            self.shared.with(|cloud| {
                let found = cloud.route(&request(Method::GET));
                found.or_else(|_| cloud.route(&create)).ok();
            });
        }
    }

    /// `METHOD /path` of each later request for a route that the emulator lacks.
    pub fn unknown_routes(&self) -> broadcast::Receiver<String> {
        self.shared.unknown_routes.subscribe()
    }
}

pub struct Shared {
    pub endpoint: Url,
    cloud: Mutex<Cloud>,
    changes: watch::Sender<u64>,
    unknown_routes: broadcast::Sender<String>,
    timer_moved: Notify,
}

impl Shared {
    /// Acts on the up-to-date state, then tells those who wait what came of it.
    pub fn with<T>(&self, act: impl FnOnce(&mut Cloud) -> T) -> T {
        let mut cloud = self.cloud.lock();
        let (revision, due) = (cloud.revision, cloud.operations.next_due());
        cloud.advance(Instant::now());
        let result = act(&mut cloud);
        cloud.commit();
        if cloud.revision != revision {
            self.changes.send_replace(cloud.revision);
        }
        if cloud.operations.next_due() != due {
            self.timer_moved.notify_one();
        }
        for route in cloud.unknown_routes.drain(..) {
            tracing::warn!("the ARM emulator has no route {route}");
            self.unknown_routes.send(route).ok();
        }
        result
    }

    /// Ends operations on time even when nobody polls them.
    async fn keep_time(&self) {
        loop {
            let moved = self.timer_moved.notified();
            match self.with(|cloud| cloud.operations.next_due()) {
                Some(due) => drop(tokio::time::timeout_at(due.into(), moved).await),
                None => moved.await,
            }
        }
    }
}
