//! What is taken out of an image.

use std::path::{Path, PathBuf};

use kubetrial_model::json::JsonExt;
use serde_json::Value;

use super::failure::unsuitable;
use super::filesystem::Filesystem;

/// What a container runtime searches where the image sets no `PATH`.
const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

#[derive(Clone)]
pub struct Contents {
    /// What the program is called once it is out.
    pub name: String,
    /// A folder at the image's root, which is put beside the program.
    pub folder: Option<&'static str>,
    command: Option<String>,
    may_be_the_entrypoint: bool,
}

impl Contents {
    /// The program that a container with this `command` would run.
    pub fn of_container(name: &str, command: Option<&str>) -> Self {
        Self {
            name: name.to_owned(),
            folder: None,
            command: command.map(str::to_owned),
            may_be_the_entrypoint: command.is_none(),
        }
    }

    /// `command` if the image has it, since an entrypoint may be a wrapper; else the entrypoint.
    pub fn likely(name: &str, command: &str) -> Self {
        Self {
            may_be_the_entrypoint: true,
            ..Self::of_container(name, Some(command))
        }
    }

    /// The names that [`Self::extract`] writes.
    pub(super) fn entries(&self) -> Vec<&str> {
        [self.name.as_str()]
            .into_iter()
            .chain(self.folder)
            .collect()
    }

    pub(super) fn extract(
        &self,
        image: &Filesystem,
        config: &Value,
        to: &Path,
    ) -> anyhow::Result<()> {
        let entrypoint = (config.text("/config/Entrypoint/0"))
            .or(config.text("/config/Cmd/0"))
            .filter(|_| self.may_be_the_entrypoint);
        let commands: Vec<&str> = self
            .command
            .as_deref()
            .into_iter()
            .chain(entrypoint)
            .collect();
        let mut places = commands
            .iter()
            .flat_map(|command| places_of(command, config));
        let program = places.find_map(|path| image.file(&path)).ok_or_else(|| {
            unsuitable(match commands.as_slice() {
                [] => "the image has no entrypoint".into(),
                commands => format!("the image has no program `{}`", commands.join("` or `")),
            })
        })?;
        image.copy(program, &to.join(&self.name), 0o755)?;
        if let Some(folder) = self.folder {
            let files = image.files_in(Path::new(folder));
            if files.is_empty() {
                return Err(unsuitable(format!("the image has no files in /{folder}")));
            }
            std::fs::create_dir(to.join(folder))?;
            for (name, file) in files {
                image.copy(file, &to.join(folder).join(name), 0o644)?;
            }
        }
        Ok(())
    }
}

/// The paths in the image at which a container runtime would look for `command`.
fn places_of(command: &str, config: &Value) -> Vec<PathBuf> {
    if command.contains('/') {
        return vec![Path::new(config.text("/config/WorkingDir").unwrap_or("/")).join(command)];
    }
    let variables = config.texts("/config/Env");
    let path = variables
        .iter()
        .rev()
        .find_map(|variable| variable.strip_prefix("PATH="));
    let folders = path.unwrap_or(DEFAULT_PATH).split(':');
    folders
        .map(|folder| Path::new(folder).join(command))
        .collect()
}
