//! A component's command line, made of the lab's flags and the template's `extraArgs`.

use std::collections::BTreeMap;

use kubetrial_model::version::Version;

/// A template's `extraArgs` for one component.
pub type ExtraArgs = BTreeMap<String, String>;

pub const GATES: &str = "feature-gates";

/// The template's flags that are passed on. Others could open a port, name a file that only a VM
/// has, or call out.
fn is_passed_on(flag: &str) -> bool {
    const NAMES: &[&str] = &[
        "cluster-cidr",
        "cluster-name",
        "concurrent-service-syncs",
        "node-monitor-grace-period",
        "node-monitor-period",
        "service-account-issuer",
        "service-node-port-range",
        "vmodule",
    ];
    NAMES.contains(&flag) || flag.starts_with("node-cidr-mask-size")
}

/// The settings in `gates` that a component's `help` lists, and the others.
pub fn split_gates<'a>(gates: &'a str, help: &str) -> (Vec<&'a str>, Vec<&'a str>) {
    let listed = help
        .split_whitespace()
        .filter_map(|word| word.strip_suffix("=true|false"));
    let listed: Vec<&str> = listed
        .map(|name| name.trim_start_matches("kube:"))
        .collect();
    let gates = gates.split(',').map(str::trim);
    gates.partition(|gate| {
        gate.split_once('=')
            .is_some_and(|(name, _)| listed.contains(&name))
    })
}

pub struct Flags {
    component: &'static str,
    values: BTreeMap<String, String>,
}

impl Flags {
    pub fn new(component: &'static str, release: &Version) -> Self {
        let mut flags = Self {
            component,
            values: BTreeMap::new(),
        };
        if release.minor == 20 {
            flags.add_gates("IPv6DualStack=true");
        }
        flags
    }

    pub fn set(&mut self, flag: &str, value: impl ToString) -> &mut Self {
        self.values.insert(flag.to_owned(), value.to_string());
        self
    }

    pub fn get(&self, flag: &str) -> Option<&str> {
        self.values.get(flag).map(String::as_str)
    }

    pub fn add_gates(&mut self, gates: &str) {
        let all = self.get(GATES).map(|before| format!("{before},{gates}"));
        self.set(GATES, all.as_deref().unwrap_or(gates));
    }

    /// Takes what it can from the template, and returns a notice for each flag that it cannot.
    pub fn merge(&mut self, template: &ExtraArgs) -> Vec<String> {
        let verbosity = |level: &str| level.parse::<u32>().ok();
        let mut notices = Vec::new();
        for (flag, value) in template.iter().filter(|(_, value)| !value.is_empty()) {
            let ours = self.get(flag);
            let more_verbose = flag == "v" && verbosity(value) > ours.and_then(verbosity);
            // The lab's file is a copy of the machine's.
            let equivalent = ours == Some(value) || (flag == "cloud-config" && ours.is_some());
            if flag == GATES {
                self.add_gates(value);
            } else if is_passed_on(flag) || more_verbose {
                self.set(flag, value);
            } else if !equivalent {
                let instead = ours.map_or("leaves it out".into(), |ours| format!("passes {ours}"));
                notices.push(format!(
                    "the template gives {} --{flag}={value}; the lab {instead}",
                    self.component
                ));
            }
        }
        notices
    }

    pub fn args(&self) -> Vec<String> {
        let flags = self.values.iter();
        flags
            .map(|(flag, value)| format!("--{flag}={value}"))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gates_that_a_release_has_dropped_are_told_apart() {
        let help = "Options are:\n  kube:New=true|false (BETA)\n  Newer=true|false (ALPHA)";
        assert_eq!(
            split_gates("New=true,Old=true, Newer=false", help),
            (vec!["New=true", "Newer=false"], vec!["Old=true"])
        );
    }

    #[test]
    fn a_template_cannot_open_a_port_and_is_told_so() {
        let mut flags = Flags::new("kube-scheduler", &Version::new(1, 20, 1));
        flags.set("secure-port", 0).set("v", 2);
        let template = [
            ("secure-port", "10259"),
            ("bind-address", "::"),
            ("feature-gates", "A=true"),
            ("v", "4"),
        ];
        let notices = flags.merge(&template.map(|(k, v)| (k.into(), v.into())).into());
        assert_eq!(
            flags.args().join(" "),
            "--feature-gates=IPv6DualStack=true,A=true --secure-port=0 --v=4"
        );
        assert_eq!(
            notices,
            [
                "the template gives kube-scheduler --bind-address=::; the lab leaves it out",
                "the template gives kube-scheduler --secure-port=10259; the lab passes 0"
            ]
        );
    }
}
