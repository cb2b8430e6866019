//! Finds the specs in a folder.

use std::path::{Path, PathBuf};

use kubetrial_model::text::InputError;

/// `paths`, with each folder replaced by the YAML files directly in it, by name.
pub fn files_in(paths: &[PathBuf]) -> Result<Vec<PathBuf>, InputError> {
    let mut files = Vec::new();
    for path in paths {
        if !path.is_dir() {
            files.push(path.clone());
            continue;
        }
        let refuse = |why: String| InputError::new(path.display().to_string(), None, why);
        let entries = std::fs::read_dir(path).and_then(Result::<Vec<_>, _>::from_iter);
        let entries = entries.map_err(|error| refuse(error.to_string()))?;
        let mut specs = Vec::from_iter(entries.iter().map(|it| it.path()).filter(|it| is_spec(it)));
        if specs.is_empty() {
            return Err(refuse("this folder has no .yaml or .yml file".into()));
        }
        specs.sort();
        files.extend(specs);
    }
    Ok(files)
}

/// Editors and macOS leave hidden files with the same ending.
fn is_spec(path: &Path) -> bool {
    let name = path
        .file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .to_lowercase();
    !name.starts_with('.') && (name.ends_with(".yaml") || name.ends_with(".yml"))
}
