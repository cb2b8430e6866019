//! A network that has only loopback, for programs that listen on every interface or may dial anywhere.
//!
//! It is a network namespace inside a user namespace, so it needs no root. A process with threads
//! cannot enter one, but a socket stays in the network where it was made. So short-lived forks
//! make the sockets, and pass them back.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::net::{Ipv4Addr, SocketAddr};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixDatagram;
use std::sync::Arc;

use anyhow::Context as _;
use rustix::fs::{Mode, OFlags};
use rustix::net::{
    AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketFlags, SocketType,
};
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::Mutex;

use super::spawner;

/// How many sockets one fork makes.
const BATCH: usize = 16;

const NOT_ALLOWED: &str = "this machine does not let the lab make a user namespace with a network \
    of its own, which keeps the real controllers from Azure and other machines from their webhooks. \
    `unshare --user --map-root-user --net true` must work: on Ubuntu, set the sysctl \
    kernel.apparmor_restrict_unprivileged_userns=0; in a container, lift its seccomp profile";

#[derive(Clone)]
pub struct PrivateNetwork(Arc<Namespaces>);

struct Namespaces {
    user: OwnedFd,
    network: OwnedFd,
    spare_sockets: Mutex<Vec<OwnedFd>>,
}

impl PrivateNetwork {
    pub async fn create() -> anyhow::Result<Self> {
        let made = made_by_a_fork(|parent| {
            unshare()?;
            raise_loopback()?;
            for path in [c"/proc/self/ns/user", c"/proc/self/ns/net"] {
                let flags = OFlags::RDONLY | OFlags::CLOEXEC;
                send(parent, rustix::fs::open(path, flags, Mode::empty())?)?;
            }
            Ok(())
        });
        let [user, network] = <[OwnedFd; 2]>::try_from(made.await.context(NOT_ALLOWED)?)
            .map_err(|_| anyhow::anyhow!("the namespaces were lost on their way"))?;
        Ok(Self(Arc::new(Namespaces {
            user,
            network,
            spare_sockets: Mutex::default(),
        })))
    }

    /// Listens on a port of this network's loopback.
    pub async fn listen(&self, port: u16) -> io::Result<TcpListener> {
        let socket = self.socket().await?;
        socket.bind(loopback(port))?;
        socket.listen(1024)
    }

    /// Connects to a port of this network's loopback.
    pub async fn connect(&self, port: u16) -> io::Result<TcpStream> {
        let stream = self.socket().await?.connect(loopback(port)).await?;
        stream.set_nodelay(true)?;
        Ok(stream)
    }

    /// Moves a freshly forked process here. It neither allocates nor takes a lock.
    pub(super) fn enter(&self) -> io::Result<()> {
        let (user, network) = (self.0.user.as_fd(), self.0.network.as_fd());
        move_into_link_name_space(user, Some(LinkNameSpaceType::User))?;
        move_into_link_name_space(network, Some(LinkNameSpaceType::Network))?;
        Ok(())
    }

    async fn socket(&self) -> io::Result<TcpSocket> {
        let mut spare = self.0.spare_sockets.lock().await;
        if spare.is_empty() {
            let network = self.clone();
            *spare = made_by_a_fork(move |parent| {
                network.enter()?;
                (0..BATCH).try_for_each(|_| send(parent, tcp_socket()?))
            })
            .await?;
        }
        let socket = spare.pop().ok_or(io::ErrorKind::UnexpectedEof)?;
        Ok(TcpSocket::from_std_stream(socket.into()))
    }
}

fn loopback(port: u16) -> SocketAddr {
    (Ipv4Addr::LOCALHOST, port).into()
}

fn tcp_socket() -> io::Result<OwnedFd> {
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    let socket = rustix::net::socket_with(AddressFamily::INET, SocketType::STREAM, flags, None);
    Ok(socket?)
}

/// The descriptors that `make` sends from a fork of this process.
async fn made_by_a_fork(
    make: impl Fn(BorrowedFd) -> io::Result<()> + Send + Sync + 'static,
) -> io::Result<Vec<OwnedFd>> {
    let (ours, theirs) = UnixDatagram::pair()?;
    spawner::in_a_fork(move || make(theirs.as_fd())).await?;
    let mut received = Vec::new();
    loop {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let flags = RecvFlags::DONTWAIT | RecvFlags::CMSG_CLOEXEC;
        match rustix::net::recvmsg(&ours, &mut [IoSliceMut::new(&mut [0])], &mut control, flags) {
            Err(rustix::io::Errno::AGAIN) => return Ok(received),
            other => other?,
        };
        for message in control.drain() {
            if let RecvAncillaryMessage::ScmRights(descriptors) = message {
                received.extend(descriptors);
            }
        }
    }
}

fn send(parent: BorrowedFd, descriptor: OwnedFd) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let descriptors = [descriptor.as_fd()];
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(&descriptors));
    let byte = [IoSlice::new(&[0])];
    rustix::net::sendmsg(parent, &byte, &mut control, SendFlags::DONTWAIT)?;
    Ok(())
}

#[expect(unsafe_code, reason = "there is no safe call for it")]
fn unshare() -> io::Result<()> {
    // SAFETY: it takes no pointer, and these flags leave the table of descriptors alone.
    checked(unsafe { libc::unshare(libc::CLONE_NEWUSER | libc::CLONE_NEWNET) })
}

#[expect(unsafe_code, reason = "there is no safe call for it")]
fn raise_loopback() -> io::Result<()> {
    let socket = tcp_socket()?;
    let mut name = [0; libc::IFNAMSIZ];
    name[..2].copy_from_slice(&b"lo".map(|letter| letter as libc::c_char));
    let request = libc::ifreq {
        ifr_name: name,
        ifr_ifru: libc::__c_anonymous_ifr_ifru {
            ifru_flags: libc::IFF_UP as libc::c_short,
        },
    };
    // SAFETY: this request reads one `ifreq`, which outlives the call.
    checked(unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request) })
}

fn checked(status: libc::c_int) -> io::Result<()> {
    match status {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
