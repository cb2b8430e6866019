//! Starting, stopping and deallocating machines.

use crate::{
    cloud::Cloud,
    error::{Result, not_allowed},
    json::Json,
    key,
    kind::Kind,
    message::{Reply, Request},
    operations::Work,
};

/// Whether a machine runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PowerState {
    /// It runs.
    Running,
    /// It is switched off, and keeps its place on a host.
    Stopped,
    /// It is switched off, and has given up its host. It keeps its disks and its addresses.
    Deallocated,
}

impl PowerState {
    /// As in the status code `PowerState/running`.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Stopped => "stopped",
            Self::Deallocated => "deallocated",
        }
    }
}

impl Cloud {
    /// A power action on a VM, on an instance, or on some or all instances of a scale set.
    pub fn switch(&mut self, request: &Request, id: &str, to: PowerState) -> Result<Reply> {
        let target = self.store.require(id)?;
        self.check_writable(request, id, Some(target))?;
        let chooses = || request.json().is_ok_and(|body| body.has("instanceIds"));
        let machines = match target.kind {
            Kind::ScaleSet if chooses() => self.chosen_instances(request, target)?,
            Kind::ScaleSet => self.counted_instances(&target.key),
            _ => vec![target.key.clone()],
        };
        let action = key::name(&request.path);
        let needs_host = to == PowerState::Stopped || action.eq_ignore_ascii_case("restart");
        for key in &machines {
            let guest = self.store.get(key).and_then(|vm| vm.guest.as_ref());
            let obstacle = match guest {
                Some(guest) if guest.generalized && to == PowerState::Running => {
                    Some("generalized")
                }
                Some(guest) if needs_host && guest.power == PowerState::Deallocated => {
                    Some("deallocated")
                }
                _ => None,
            };
            if let Some(state) = obstacle {
                let name = key::name(key.as_str());
                return not_allowed(format!(
                    "Operation '{action}' is not allowed on VM '{name}' since the VM is {state}."
                ));
            }
            self.store.update(key, |machine| {
                machine.version += 1;
                if let Some(guest) = &mut machine.guest {
                    guest.power = to;
                }
            });
        }
        let work = Work {
            settles: machines,
            ..Work::default()
        };
        Ok(self.begin(request, 202, work))
    }

    /// Marks a VM that is switched off as the source of an image. It never starts again.
    pub fn generalize(&mut self, request: &Request, id: &str) -> Result<Reply> {
        let mut vm = self.store.require(id)?.clone();
        self.check_writable(request, id, Some(&vm))?;
        match &mut vm.guest {
            Some(guest) if guest.power != PowerState::Running => guest.generalized = true,
            _ => return not_allowed(format!("{id} cannot be generalized while it runs.")),
        }
        self.store.put(vm);
        Ok(Reply::empty(200))
    }
}
