//! Holds the connections that come while an API server starts. Cluster API, once refused, waits
//! half a minute before it tries again.

use std::net::{Ipv4Addr, SocketAddr};

use tokio::net::{TcpListener, TcpStream};

use crate::proxy::Tunnels;

/// Until [`WaitingRoom::admit`], connections wait in the listener's backlog.
pub struct WaitingRoom {
    listener: TcpListener,
    address: SocketAddr,
    tunnels: Tunnels,
}

impl WaitingRoom {
    pub async fn open(endpoint: &str, tunnels: &Tunnels) -> anyhow::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let address = listener.local_addr()?;
        tunnels.open(endpoint, address);
        Ok(Self {
            listener,
            address,
            tunnels: tunnels.clone(),
        })
    }

    /// Passes on those who wait, and any who were on their way, until it is dropped.
    pub async fn admit(self, server: SocketAddr) -> anyhow::Result<()> {
        loop {
            let (mut client, _) = self.listener.accept().await?;
            tokio::spawn(async move {
                let mut server = TcpStream::connect(server).await?;
                client.set_nodelay(true).and(server.set_nodelay(true))?;
                tokio::io::copy_bidirectional(&mut client, &mut server).await
            });
        }
    }
}

impl Drop for WaitingRoom {
    fn drop(&mut self) {
        self.tunnels.close(self.address);
    }
}
