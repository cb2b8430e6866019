//! The fields of etcd's messages that the lab reads or fills in.

use prost::Message;

#[derive(Clone, Message)]
pub struct Header {
    #[prost(uint64, tag = "1")]
    pub cluster_id: u64,
    #[prost(uint64, tag = "2")]
    pub member_id: u64,
}

#[derive(Message)]
pub struct Status {
    #[prost(message, required, tag = "1")]
    pub header: Header,
    #[prost(string, tag = "2")]
    pub version: String,
    #[prost(uint64, tag = "4")]
    pub leader: u64,
}

#[derive(Message)]
pub struct Member {
    #[prost(uint64, tag = "1")]
    pub id: u64,
    #[prost(string, tag = "2")]
    pub name: String,
    #[prost(string, repeated, tag = "3")]
    pub peer_urls: Vec<String>,
    #[prost(string, repeated, tag = "4")]
    pub client_urls: Vec<String>,
}

/// The answer to MemberList and to MemberRemove.
#[derive(Message)]
pub struct MemberList {
    #[prost(message, required, tag = "1")]
    pub header: Header,
    #[prost(message, repeated, tag = "2")]
    pub members: Vec<Member>,
}

/// The answer to MoveLeader, and to Alarm when there is none.
#[derive(Message)]
pub struct Done {
    #[prost(message, required, tag = "1")]
    pub header: Header,
}

/// The request of MemberRemove and of MoveLeader.
#[derive(Message)]
pub struct Target {
    #[prost(uint64, tag = "1")]
    pub id: u64,
}
