//! etcd as KubeadmControlPlane sees it: a member on each control-plane machine. It holds no data.

mod grpc;
mod members;
mod messages;

use std::net::SocketAddr;
use std::sync::Arc;

use parking_lot::Mutex;
use prost::Message;
use tokio::io::DuplexStream;
use tokio_rustls::TlsAcceptor;

use self::grpc::{Code, Failure};
use self::members::{Member, Members, Refusal};
use self::messages::{Done, Header, MemberList, Status, Target};
use crate::kubelet::{Host, Serve};

pub const CLIENT_PORT: u16 = 2379;
const PEER_PORT: u16 = 2380;

pub struct Etcd {
    id: u64,
    release: String,
    tls: TlsAcceptor,
    members: Mutex<Members>,
}

impl Etcd {
    pub fn new(release: String, tls: &rustls::ServerConfig) -> Arc<Self> {
        let mut tls = tls.clone();
        tls.alpn_protocols = vec![b"h2".to_vec()];
        Arc::new(Self {
            id: new_id(),
            release,
            tls: Arc::new(tls).into(),
            members: Mutex::default(),
        })
    }

    /// Adds a member on `host`, and returns what serves its clients.
    pub fn join(self: &Arc<Self>, host: &Host) -> Arc<Serve> {
        let (etcd, id) = (self.clone(), new_id());
        self.members.lock().add(Member {
            id,
            name: host.name.clone(),
            address: host.addresses.first().copied(),
            off: host.off.clone(),
        });
        Arc::new(move |client| Box::pin(etcd.clone().serve(id, client)))
    }

    async fn serve(self: Arc<Self>, member: u64, client: DuplexStream) -> anyhow::Result<()> {
        let runs = self.members.lock().is_running(member);
        anyhow::ensure!(
            runs,
            "connection refused: this member was removed from etcd"
        );
        // An error would end all of the client's connections, and it may hang up at any point.
        if let Ok(client) = self.tls.accept(client).await {
            let answer = move |path: &str, request: &[u8]| self.answer(member, path, request);
            grpc::serve(client, answer).await.ok();
        }
        Ok(())
    }

    fn answer(&self, member_id: u64, path: &str, request: &[u8]) -> Result<Vec<u8>, Failure> {
        let mut members = self.members.lock();
        if !members.is_running(member_id) {
            return Err(Refusal::Stopped.into());
        }
        let header = Header {
            cluster_id: self.id,
            member_id,
        };
        Ok(
            match path.strip_prefix("/etcdserverpb.").unwrap_or_default() {
                "Maintenance/Status" => {
                    let (version, leader) = (self.release.clone(), members.leader().unwrap_or(0));
                    Status {
                        header,
                        version,
                        leader,
                    }
                    .encode_to_vec()
                }
                "Maintenance/Alarm" => Done { header }.encode_to_vec(),
                "Maintenance/MoveLeader" => {
                    members.move_leader(member_id, Target::decode(request)?.id)?;
                    Done { header }.encode_to_vec()
                }
                "Cluster/MemberList" => list(header, &members),
                "Cluster/MemberRemove" => {
                    members.remove(Target::decode(request)?.id)?;
                    list(header, &members)
                }
                _ => {
                    let why = "the lab's simulated etcd member holds no data; it answers Status, \
                           Alarm, MoveLeader, MemberList and MemberRemove";
                    return Err(Failure(Code::Unimplemented, why));
                }
            },
        )
    }
}

fn list(header: Header, members: &Members) -> Vec<u8> {
    let describe = |member: &Member| {
        let urls = |port| {
            let url = |ip| format!("https://{}", SocketAddr::new(ip, port));
            member.address.into_iter().map(url).collect()
        };
        messages::Member {
            id: member.id,
            name: member.name.clone(),
            peer_urls: urls(PEER_PORT),
            client_urls: urls(CLIENT_PORT),
        }
    };
    let members = members.all().iter().map(describe).collect();
    MemberList { header, members }.encode_to_vec()
}

/// etcd's clients know its errors by these words.
impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        let unmet = |words| Self(Code::FailedPrecondition, words);
        match refusal {
            Refusal::Stopped => Self(Code::Unavailable, "etcdserver: server stopped"),
            Refusal::MemberNotFound => Self(Code::NotFound, "etcdserver: member not found"),
            Refusal::NotEnoughMembers => {
                unmet("etcdserver: re-configuration failed due to not enough started members")
            }
            Refusal::NotLeader => unmet("etcdserver: not leader"),
            Refusal::BadTransferee => unmet("etcdserver: bad leader transferee"),
        }
    }
}

/// Never 0, which stands for no member.
fn new_id() -> u64 {
    uuid::Uuid::new_v4().as_u64_pair().0
}
