//! A machine's console, as run-command and boot diagnostics give it out.

use serde_json::json;

use super::profile;
use crate::{
    cloud::Cloud,
    error::{ArmError, Result, refuse},
    json::Json,
    message::{Body, Reply, Request},
    operations::Work,
    store::Resource,
};

/// Run-command returns only the end of its output.
const OUTPUT_LIMIT: usize = 4096;

impl Cloud {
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
        let status = |code: &str, message: &str| {
            json!({
                "code": code,
                "level": "Info",
                "displayStatus": "Provisioning succeeded",
                "message": message,
            })
        };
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

fn console(machine: &Resource) -> &str {
    let boot = machine.guest.as_ref().and_then(|guest| guest.boot.as_ref());
    boot.map_or("", |boot| &boot.console)
}
