//! The definitions of Azure Service Operator, which has them in its image and not in a components file.

use std::path::Path;

use anyhow::{Context as _, ensure};
use kubetrial_model::json::JsonExt;
use kubetrial_model::{text, yaml};
use serde_json::Value;
use wildmatch::WildMatch;

use super::components::{Deployment, yaml_files};

/// The lab has no AKS, and these definitions are by far the largest.
const AKS_GROUPS: [&str; 2] = [
    "containerservice.azure.com",
    "kubernetesconfiguration.azure.com",
];

pub fn is_for_aks(definition: &Value) -> bool {
    (AKS_GROUPS.iter()).any(|group| definition.is("/spec/group", group))
}

/// Adds from `folder/crds` what the operator would install by its `--crd-pattern`.
pub fn add_those_of(
    deployment: &Deployment,
    folder: &Path,
    definitions: &mut Vec<Value>,
) -> anyhow::Result<()> {
    let args = deployment.args();
    let patterns = args
        .iter()
        .filter_map(|arg| arg.strip_prefix("--crd-pattern="));
    let mut patterns: Vec<String> = (patterns.flat_map(|list| list.split(';')))
        .map(str::to_lowercase)
        .filter(|pattern| !AKS_GROUPS.iter().any(|group| pattern.starts_with(group)))
        .collect();
    patterns.retain(|pattern| !pattern.is_empty() && !is_met(pattern, definitions));
    if patterns.is_empty() {
        return Ok(());
    }
    let lack = |pattern: &str| {
        format!(
            "{} needs the definition of {pattern}; copy the folder /crds of its image to {}, \
             or add the definition to a *.yaml file",
            deployment.name,
            folder.join("crds").display()
        )
    };
    let files = yaml_files(&folder.join("crds")).with_context(|| lack(&patterns[0]))?;
    // The image has hundreds of large files, so their names decide which are read.
    let wanted = |path: &&std::path::PathBuf| {
        let name = path.file_stem().unwrap_or_default().to_string_lossy();
        patterns.iter().any(|pattern| may_hold(&name, pattern))
    };
    for path in files.iter().filter(wanted) {
        let definition: Value = yaml::parse(&path.display().to_string(), &text::read(path)?)?;
        let is_new = !definitions
            .iter()
            .any(|known| known.name() == definition.name());
        if is_new && patterns.iter().any(|pattern| matches(pattern, &definition)) {
            definitions.push(definition);
        }
    }
    for pattern in &patterns {
        ensure!(is_met(pattern, definitions), lack(pattern));
    }
    Ok(())
}

fn is_met(pattern: &str, definitions: &[Value]) -> bool {
    (definitions.iter()).any(|definition| matches(pattern, definition))
}

/// A pattern is `<group>/<kind>`, with wildcards.
fn matches(pattern: &str, definition: &Value) -> bool {
    let [group, kind] = ["/spec/group", "/spec/names/kind"].map(|at| definition.text(at));
    let name = format!("{}/{}", group.unwrap_or_default(), kind.unwrap_or_default());
    WildMatch::new(pattern).matches(&name.to_lowercase())
}

/// A file's name ends in `<plural>.<group>`, and a plural may change the kind's last letter.
fn may_hold(file: &str, pattern: &str) -> bool {
    let (group, kind) = pattern.split_once('/').unwrap_or(("*", "*"));
    let stem = kind.strip_suffix('y').unwrap_or(kind);
    WildMatch::new(&format!("*{stem}*.{group}")).matches(file)
}
