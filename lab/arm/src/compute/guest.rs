//! What happens inside a machine, as far as Azure can see it.

use std::{net::IpAddr, sync::Arc, time::Duration};

use serde_json::json;

use super::{instance::Model, profile};
use crate::{
    cloud::Cloud,
    error::{ArmError, Result, refuse},
    json::Json,
    key::{self, Key},
    message::{Body, Reply, Request},
    operations::{Timer, Work},
    store::{Resource, State},
};

/// How long a spare instance outlives its boot.
const SPARE_LIFETIME: Duration = Duration::from_secs(4);
/// Run-command returns only the end of its output.
const OUTPUT_LIMIT: usize = 4096;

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
    console: String,
    pub outcome: std::result::Result<(), String>,
}

#[derive(Clone)]
pub struct Guest {
    pub custom_data: Arc<str>,
    pub boot: Option<Arc<Boot>>,
    pub bootstrap_extension: Option<Arc<str>>,
    pub scaled_out: bool,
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
            spare: false,
            model: Model::default(),
        }
    }
}

fn console(machine: &Resource) -> &str {
    let boot = machine.guest.as_ref().and_then(|guest| guest.boot.as_ref());
    boot.map_or("", |boot| &boot.console)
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
            location: resource.doc.text("location").into(),
            zone: resource
                .doc
                .items("zones")
                .first()
                .map(|zone| zone.text("").into()),
            addresses: addresses.collect(),
            custom_data: guest.custom_data.clone(),
            scaled_out: guest.scaled_out,
        })
    }

    pub fn report_boot(
        &mut self,
        id: &str,
        console: &str,
        outcome: std::result::Result<(), String>,
    ) {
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

    /// Whatever the script, its output is the end of the console.
    pub fn run_command(&mut self, request: &Request, id: &str) -> Result<Reply> {
        let machine = self.store.require(id)?;
        let windows = profile::is_windows(machine.doc.at("properties"));
        let expected = if windows {
            "RunPowerShellScript"
        } else {
            "RunShellScript"
        };
        if !request.json()?.is("commandId", expected) {
            return refuse(
                "InvalidParameter",
                format!("The commandId for this machine is {expected}."),
            );
        }
        let console = console(machine);
        let start = console.ceil_char_boundary(console.len().saturating_sub(OUTPUT_LIMIT));
        let (_, tail) = console.split_at(start);
        let status = |code: &str, message: &str| json!({"code": code, "level": "Info", "displayStatus": "Provisioning succeeded", "message": message});
        let statuses = if windows {
            vec![
                status("ComponentStatus/StdOut/succeeded", tail),
                status("ComponentStatus/StdErr/succeeded", ""),
            ]
        } else {
            vec![status(
                "ProvisioningState/succeeded",
                &format!("Enable succeeded: \n[stdout]\n{tail}\n[stderr]\n"),
            )]
        };
        let work = Work {
            output: Some(json!({"value": statuses})),
            ..Work::default()
        };
        Ok(self.begin(request, 202, work))
    }

    pub fn boot_diagnostics(&self, request: &Request, id: &str) -> Result<Reply> {
        let machine = self.store.require(id)?;
        let query = form_urlencoded::Serializer::new(String::new())
            .append_pair("vm", &machine.id)
            .append_pair("sig", &signature(machine))
            .finish();
        let url = format!(
            "{}/bootdiagnostics/serialconsole.log?{query}",
            request.origin
        );
        Ok(Reply::ok(json!({"serialConsoleLogBlobUri": url})))
    }

    /// The blob behind that URL, for which its signature is the only credential.
    pub fn serial_log(&self, request: &Request) -> Result<Reply> {
        let machine = self
            .store
            .require(request.parameter("vm").unwrap_or_default())?;
        if request.parameter("sig") != Some(&signature(machine)) {
            return Err(ArmError::new(
                403,
                "AuthenticationFailed",
                "The signature does not match.",
            ));
        }
        Ok(Reply {
            body: Body::Text(console(machine).into()),
            ..Reply::empty(200)
        })
    }
}

fn signature(machine: &Resource) -> String {
    format!("{:032x}", machine.guid.as_u128().reverse_bits())
}
