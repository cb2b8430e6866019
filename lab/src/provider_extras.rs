//! The user's own flags and variables for the provider, less those that could lead it out of the lab.

use crate::{Error, Options};

/// Flags that begin so choose where it connects, what it listens on, or where its settings come from.
const PINNED_FLAGS: [&str; 13] = [
    "address",
    "authentication-",
    "authorization-",
    "bind-address",
    "cloud-config",
    "cloud-provider",
    "enable-dynamic-reloading",
    "kubeconfig",
    "master",
    "port",
    "secure-port",
    "tracing",
    "webhook",
];

/// Variables that begin so choose its endpoints, its credentials, its proxy or whom it trusts.
const PINNED_VARIABLES: [&str; 13] = [
    "ALL_PROXY",
    "ARM_",
    "AZURE_",
    "HTTPS_PROXY",
    "HTTP_PROXY",
    "IDENTITY_",
    "IMDS_",
    "KUBECONFIG",
    "KUBERNETES_",
    "MSI_",
    "NO_PROXY",
    "OTEL_",
    "SSL_CERT_",
];

#[derive(Clone, Default)]
pub struct Extras {
    pub args: Vec<String>,
    pub env: Vec<(String, String)>,
}

impl Extras {
    pub fn of(options: &Options) -> Result<Self, Error> {
        check_flags(&options.ccm_args)?;
        for (name, _) in &options.ccm_env {
            let upper = name.to_uppercase();
            if PINNED_VARIABLES.iter().any(|it| upper.starts_with(it)) {
                return Err(pinned(&format!("the variable {name}")));
            }
        }
        let mut env = options.ccm_env.clone();
        // The provider runs in the lab's folder, and Go does not make this one.
        for (_, folder) in env.iter_mut().filter(|(name, _)| name == "GOCOVERDIR") {
            let made = std::fs::create_dir_all(&folder).and_then(|()| std::path::absolute(&folder));
            let made = made.map_err(|why| Error::Usage(format!("GOCOVERDIR={folder}: {why}")))?;
            *folder = made.display().to_string();
        }
        let args = options.ccm_args.clone();
        Ok(Self { args, env })
    }
}

pub fn check_flags(flags: &[String]) -> Result<(), Error> {
    for flag in flags {
        if !flag.starts_with('-') {
            return Err(Error::Usage(format!(
                "`{flag}` is no flag for the provider; write each with its value, as in --v=4"
            )));
        }
        let name = flag.trim_start_matches('-').replace('_', "-");
        if PINNED_FLAGS.iter().any(|start| name.starts_with(start)) {
            return Err(pinned(&format!("the flag {flag}")));
        }
    }
    Ok(())
}

fn pinned(what: &str) -> Error {
    Error::Usage(format!(
        "the provider cannot be given {what}: the lab decides that, to keep it on the emulator"
    ))
}
