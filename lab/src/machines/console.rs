//! What a machine prints on its serial console, in the words of kubeadm and of cloud-init or
//! cloudbase-init.

use jiff::Timestamp;
use kubetrial_arm_emulator::Machine;

use super::Bootstrap;

const PREFLIGHT: &str = "[preflight] Running pre-flight checks";
const CLOUD_INIT: &str = "Cloud-init v. 24.1.3";

/// What kubeadm says on a worker whose container runtime is down.
pub const PREFLIGHT_FAILURE: &str = "error execution phase preflight: [preflight] Some fatal errors occurred:\n\
    \t[ERROR CRI]: container runtime is not running\n\
    [preflight] If you know what you are doing, you can make a check non-fatal with `--ignore-preflight-errors=...`\n\
    To see the stack trace of this error execute with --v=5 or higher";

pub struct Console {
    /// What the lab says for itself.
    preface: String,
    windows: bool,
    /// kubeadm's last words if all goes well.
    success: &'static str,
    booted: Timestamp,
}

impl Console {
    pub fn new(machine: &Machine, bootstrap: Option<&Bootstrap>) -> Self {
        let system = if machine.windows {
            "Windows Server"
        } else {
            "Linux"
        };
        let Machine {
            computer_name,
            size,
            location,
            ..
        } = machine;
        let mut preface = format!(
            "This console is simulated by the kubetrial lab: no operating system ran.\n\
             Booting {system} as {computer_name} on {size} in {location}, with {:?}\n",
            machine.addresses
        );
        let (verb, success) = match bootstrap.and_then(|bootstrap| bootstrap.cluster.as_ref()) {
            Some(_) => (
                "init",
                "Your Kubernetes control-plane has initialized successfully!",
            ),
            None => ("join", "This node has joined the cluster:"),
        };
        if let Some(Bootstrap { endpoint, .. }) = bootstrap {
            preface += &format!("Running kubeadm {verb} for {endpoint}\n");
        }
        Self {
            preface,
            windows: machine.windows,
            success,
            booted: Timestamp::now(),
        }
    }

    /// All of it, once the bootstrap has ended.
    pub fn text(&self, outcome: &Result<(), String>) -> String {
        let lines = match self.windows {
            true => self.cloudbase_init(outcome),
            false => self.cloud_init(outcome),
        };
        format!("{}{}\n", self.preface, lines.join("\n"))
    }

    fn cloud_init(&self, outcome: &Result<(), String>) -> Vec<String> {
        let now = Timestamp::now();
        let up = now.duration_since(self.booted).as_secs_f64();
        let date = |time: Timestamp| time.strftime("%a, %d %b %Y %T +0000").to_string();
        let ending = match outcome {
            Ok(()) => self.success.to_owned(),
            Err(error) => format!(
                "{error}\n\
                 {time} - cc_scripts_user.py[WARNING]: Failed to run module scripts_user (scripts in /var/lib/cloud/instance/scripts)\n\
                 {time} - util.py[WARNING]: Running module scripts_user (<module 'cloudinit.config.cc_scripts_user' from \
                 '/usr/lib/python3/dist-packages/cloudinit/config/cc_scripts_user.py'>) failed",
                time = now.strftime("%F %T,%3f")
            ),
        };
        let output = format!(
            "{CLOUD_INIT} running 'modules:final' at {}. Up 0.00 seconds.\n{PREFLIGHT}\n{ending}\n\
             {CLOUD_INIT} finished at {}. Datasource DataSourceAzure [seed=/dev/sr0].  Up {up:.2} seconds",
            date(self.booted),
            date(now)
        );
        let stamp = |line| format!("[{up:12.6}] cloud-init[1402]: {line}");
        output.lines().map(stamp).collect()
    }

    /// It logs all that a script printed at once, as Python writes bytes.
    fn cloudbase_init(&self, outcome: &Result<(), String>) -> Vec<String> {
        const SCRIPTS: &str = "plugins.common.userdatautils";
        let (stdout, stderr, code) = match outcome {
            Ok(()) => (format!("{PREFLIGHT}\n{}\n", self.success), String::new(), 0),
            Err(error) => (format!("{PREFLIGHT}\n"), format!("{error}\n"), 1),
        };
        let bytes = |text: String| format!("b'{}'", text.as_bytes().escape_ascii());
        let time = Timestamp::now().strftime("%F %T.%3f");
        let entries = [
            (
                "INFO",
                "init",
                "Executing plugin 'UserDataPlugin'".to_owned(),
            ),
            (
                "DEBUG",
                SCRIPTS,
                format!("User_data stdout:\n{}", bytes(stdout)),
            ),
            (
                "DEBUG",
                SCRIPTS,
                format!("User_data stderr:\n{}", bytes(stderr)),
            ),
            (
                "INFO",
                SCRIPTS,
                format!("User_data script ended with return code: {code}"),
            ),
            ("INFO", "init", "Plugins execution done".to_owned()),
        ];
        let line = |(level, module, text)| {
            format!("{time} 4232 {level} cloudbaseinit.{module} [-] {text}")
        };
        entries.map(line).into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text(windows: bool, outcome: Result<(), String>) -> String {
        let (preface, success, booted) = (String::new(), "joined", Timestamp::now());
        Console {
            preface,
            windows,
            success,
            booted,
        }
        .text(&outcome)
    }

    #[test]
    fn a_failed_boot_has_kubeadms_error_inside_its_agents_lines() {
        let linux = text(false, Err(PREFLIGHT_FAILURE.into()));
        assert!(
            linux
                .lines()
                .all(|line| line.contains("] cloud-init[1402]: ")),
            "{linux}"
        );
        assert!(linux.contains("]: error execution phase preflight: "));
        assert!(linux.contains("cc_scripts_user.py[WARNING]: Failed to run module scripts_user"));

        let windows = text(true, Err(PREFLIGHT_FAILURE.into()));
        assert!(
            windows.contains("stderr:\nb'error execution phase preflight: "),
            "{windows}"
        );
        assert!(
            windows.contains(r"occurred:\n\t[ERROR CRI]") && windows.contains("return code: 1")
        );

        for windows in [false, true] {
            let good = text(windows, Ok(())).to_lowercase();
            assert!(good.contains("joined") && !good.contains("error") && !good.contains("fail"));
        }
    }
}
