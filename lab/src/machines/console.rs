//! What a machine prints on its serial console.

use kubetrial_arm_emulator::Machine;

use super::Bootstrap;

/// The console up to the kubeadm command.
pub fn boot(machine: &Machine, bootstrap: Option<&Bootstrap>) -> String {
    let (system, agent) = match machine.windows {
        true => ("Windows Server", "cloudbase-init"),
        false => ("Linux", "cloud-init"),
    };
    let mut lines = vec![
        "This console is simulated by the kubetrial lab: no operating system ran.".to_owned(),
        format!(
            "Booting {system} on {} in {}",
            machine.size, machine.location
        ),
        format!("{agent}: hostname set to {}", machine.computer_name),
    ];
    let addresses = machine.addresses.iter();
    lines.extend(addresses.map(|address| format!("{agent}: eth0 is up with {address}")));
    if let Some(Bootstrap {
        endpoint, cluster, ..
    }) = bootstrap
    {
        let verb = if cluster.is_some() { "init" } else { "join" };
        lines.push(format!("{agent}: running kubeadm {verb} for {endpoint}"));
    }
    lines.join("\n") + "\n"
}

/// The whole console.
pub fn finished(boot: &str, outcome: &Result<(), String>) -> String {
    match outcome {
        Ok(()) => format!("{boot}This node has joined the cluster.\n"),
        Err(error) => format!("{boot}{error}\nFailed to run module scripts-user: exit status 1\n"),
    }
}

/// What kubeadm says on a worker whose container runtime is down.
pub const PREFLIGHT_FAILURE: &str = "error execution phase preflight: [preflight] Some fatal \
    errors occurred: [ERROR CRI]: container runtime is not running";
