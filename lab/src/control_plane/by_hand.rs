//! Leaves a cluster's provider to the user, who runs it from a shell or a debugger.

use std::collections::BTreeMap;
use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use shell_words::quote;

use crate::process::{Launcher, Program};
use crate::scratch;

/// Writes the script that runs `provider`, and returns what takes its place in its pod.
pub fn leave(provider: &Program, launcher: &Launcher, script: &Path) -> anyhow::Result<Program> {
    let variables = BTreeMap::from_iter(launcher.environment(provider));
    let variables = variables
        .iter()
        .map(|(name, is)| quote(&format!("{name}={is}")).into_owned());
    let flags = provider.args.iter().map(|flag| quote(flag).into_owned());
    let words = Vec::from_iter(variables.chain([r#""$@""#.into()]).chain(flags));
    let text = format!(
        "#!/bin/sh\n\
         # Runs the provider in this lab. Arguments replace the program: provider.sh dlv exec ./ccm --\n\
         [ $# -gt 0 ] || set -- {}\n\
         exec env -i PATH=\"$PATH\" \\\n  {}\n",
        quote(&provider.path.to_string_lossy()),
        words.join(" \\\n  ")
    );
    scratch::write(script, text)?;
    std::fs::set_permissions(script, Permissions::from_mode(0o700))?;
    let idle = "echo 'You run this provider by hand, so its log is not here.'; exec sleep 365d";
    Ok(Program::new("/bin/sh", vec!["-c".into(), idle.into()]))
}
