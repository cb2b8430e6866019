//! Who belongs to a cluster's etcd, and who leads it.

use std::net::IpAddr;

use tokio_util::sync::CancellationToken;

pub struct Member {
    pub id: u64,
    pub name: String,
    pub address: Option<IpAddr>,
    pub off: CancellationToken,
}

/// Why etcd refuses a call.
#[derive(Debug, PartialEq)]
pub enum Refusal {
    Stopped,
    MemberNotFound,
    NotEnoughMembers,
    NotLeader,
    BadTransferee,
}

#[derive(Default)]
pub struct Members {
    /// Oldest first.
    all: Vec<Member>,
    chosen_leader: Option<u64>,
}

impl Members {
    pub fn add(&mut self, member: Member) {
        self.all.push(member);
    }

    pub fn all(&self) -> &[Member] {
        &self.all
    }

    pub fn is_running(&self, id: u64) -> bool {
        self.running().any(|running| running == id)
    }

    pub fn leader(&self) -> Option<u64> {
        let chosen = self.chosen_leader.filter(|id| self.is_running(*id));
        chosen.or_else(|| self.running().next())
    }

    pub fn remove(&mut self, id: u64) -> Result<(), Refusal> {
        let index = self.all.iter().position(|member| member.id == id);
        let index = index.ok_or(Refusal::MemberNotFound)?;
        // A member that runs may go only if most of the others run too.
        let (others, running) = (self.all.len() - 1, self.running().count());
        if self.is_running(id) && (running - 1) * 2 <= others {
            return Err(Refusal::NotEnoughMembers);
        }
        self.all.remove(index);
        Ok(())
    }

    pub fn move_leader(&mut self, asked: u64, target: u64) -> Result<(), Refusal> {
        if self.leader() != Some(asked) {
            return Err(Refusal::NotLeader);
        }
        if !self.is_running(target) {
            return Err(Refusal::BadTransferee);
        }
        self.chosen_leader = Some(target);
        Ok(())
    }

    fn running(&self) -> impl Iterator<Item = u64> {
        let on = self.all.iter().filter(|member| !member.off.is_cancelled());
        on.map(|member| member.id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn three() -> Members {
        let mut members = Members::default();
        for id in 1..=3 {
            let (name, off) = (id.to_string(), CancellationToken::new());
            members.add(Member {
                id,
                name,
                address: None,
                off,
            });
        }
        members
    }

    #[test]
    fn only_the_leader_hands_over_and_a_dead_one_is_succeeded() {
        let mut members = three();
        assert_eq!(members.move_leader(2, 3), Err(Refusal::NotLeader));
        assert_eq!(members.move_leader(1, 4), Err(Refusal::BadTransferee));
        members.move_leader(1, 3).unwrap();
        assert_eq!(members.leader(), Some(3));
        members.all[2].off.cancel();
        assert_eq!((members.leader(), members.all().len()), (Some(1), 3));
    }

    #[test]
    fn a_removal_that_would_lose_the_quorum_is_refused() {
        let mut members = three();
        members.all[2].off.cancel();
        assert_eq!(members.remove(1), Err(Refusal::NotEnoughMembers));
        assert_eq!([3, 1].map(|id| members.remove(id)), [Ok(()), Ok(())]);
        assert_eq!(members.remove(1), Err(Refusal::MemberNotFound));
        assert_eq!(members.remove(2), Err(Refusal::NotEnoughMembers));
    }
}
