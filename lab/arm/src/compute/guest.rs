//! Machines and their boots, as far as Azure can see them.

use std::{net::IpAddr, sync::Arc, time::Duration};

use super::{PowerState, instance::Model, profile};
use crate::{
    cloud::Cloud,
    error::ArmError,
    json::Json,
    key::{self, Key},
    operations::Timer,
    store::{Resource, State},
};

/// How long a spare instance outlives its boot.
const SPARE_LIFETIME: Duration = Duration::from_secs(4);

/// A VM or a scale-set instance, as its hypervisor knows it.
#[derive(Clone, PartialEq, Eq)]
pub struct Machine {
    /// Its resource id.
    pub id: String,
    /// Its unique id, which a namesake created later does not share.
    pub vm_id: String,
    /// The name of its resource group.
    pub group: String,
    /// Its host name. An instance's ends in six base-36 digits, in upper case as in Azure.
    pub computer_name: String,
    /// Whether it runs Windows, not Linux.
    pub windows: bool,
    /// Its size, such as `Standard_D2s_v3`.
    pub size: String,
    /// The image that it was made from: an id, or `publisher:offer:sku:version`.
    pub image: String,
    /// Its location, such as `westus2`.
    pub location: String,
    /// Its availability zone, such as `1`.
    pub zone: Option<String>,
    /// Its private addresses, in the order of its NICs and their ipConfigurations.
    pub addresses: Vec<IpAddr>,
    /// Its custom data, decoded.
    pub custom_data: Arc<str>,
    /// Whether it was added after its scale set was created.
    pub scaled_out: bool,
    /// Whether it runs. A restart is too short to show here.
    pub power: PowerState,
}

/// Leaves out the custom data, which holds keys.
impl std::fmt::Debug for Machine {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Machine")
            .field("id", &self.id)
            .field("computer_name", &self.computer_name)
            .field("addresses", &self.addresses)
            .finish_non_exhaustive()
    }
}

pub struct Boot {
    pub console: String,
    pub outcome: Result<(), String>,
}

#[derive(Clone)]
pub struct Guest {
    pub custom_data: Arc<str>,
    pub boot: Option<Arc<Boot>>,
    pub bootstrap_extension: Option<Arc<str>>,
    pub scaled_out: bool,
    pub power: PowerState,
    pub generalized: bool,
    /// An overprovisioned instance, which does not count and will soon go.
    pub spare: bool,
    /// The model that an instance runs.
    pub model: Model,
}

impl Guest {
    pub fn new(custom_data: Arc<str>) -> Self {
        Self {
            custom_data,
            boot: None,
            bootstrap_extension: None,
            scaled_out: false,
            power: PowerState::Running,
            generalized: false,
            spare: false,
            model: Model::default(),
        }
    }
}

impl Cloud {
    pub fn machines(&self) -> Vec<Machine> {
        self.store
            .all()
            .filter_map(|found| self.machine(found))
            .collect()
    }

    fn machine(&self, resource: &Resource) -> Option<Machine> {
        let guest = resource.guest.as_ref()?;
        let vm = resource.doc.at("properties");
        let addresses = (resource.links.iter())
            .filter_map(|link| self.store.get(&link.to))
            .flat_map(|nic| nic.doc.items("properties/ipConfigurations"))
            .filter_map(|item| item.text("properties/privateIPAddress").parse().ok());
        Some(Machine {
            id: resource.id.to_string(),
            vm_id: vm.text("vmId").into(),
            group: key::group(&resource.id).into(),
            computer_name: vm.text("osProfile/computerName").into(),
            windows: profile::is_windows(vm),
            size: vm.text("hardwareProfile/vmSize").into(),
            image: profile::image(vm),
            location: resource.doc.text("location").into(),
            zone: resource
                .doc
                .items("zones")
                .first()
                .map(|zone| zone.text("").into()),
            addresses: addresses.collect(),
            custom_data: guest.custom_data.clone(),
            scaled_out: guest.scaled_out,
            power: guest.power,
        })
    }

    pub fn report_boot(&mut self, id: &str, console: &str, outcome: Result<(), String>) {
        let key = Key::new(id);
        let Some(mut machine) = self.store.get(&key).cloned() else {
            return;
        };
        let Some(guest) = &mut machine.guest else {
            return;
        };
        if guest.spare {
            let timer = Timer::Spare(key, machine.guid);
            self.operations.schedule(self.now + SPARE_LIFETIME, timer);
        }
        if machine.state == State::Creating && guest.bootstrap_extension.is_some() {
            machine.state = if outcome.is_ok() {
                State::Succeeded
            } else {
                State::Failed
            };
        }
        let console = console.to_owned();
        guest.boot = Some(Arc::new(Boot { console, outcome }));
        self.store.put(machine);
        self.advance(self.now);
    }

    /// The error of a machine's bootstrap extension, if it has one and it failed.
    pub fn boot_failure(&self, machine: &Key) -> Option<ArmError> {
        let guest = self.store.get(machine)?.guest.as_ref()?;
        let name = guest.bootstrap_extension.as_ref()?;
        let reason = guest.boot.as_ref()?.outcome.as_ref().err()?;
        let message = format!(
            "VM has reported a failure when processing extension '{name}'. Error message: 'Enable failed: {reason}'."
        );
        Some(ArmError::new(409, "VMExtensionProvisioningError", message))
    }
}
