//! Reads a run back from its artifacts folder.

use std::io::{BufRead, BufReader};
use std::path::Path;

use kubetrial_model::text::InputError;
use serde::Deserialize;

use crate::{EVENTS_FILE, RESULTS_FILE, Results, SCHEMA};

impl Results {
    /// The run in the artifacts folder `dir`: from its event stream, or from `results.json` if only that is there.
    pub fn load(dir: &Path) -> Result<Self, InputError> {
        let (events, results) = (dir.join(EVENTS_FILE), dir.join(RESULTS_FILE));
        let lack = match dir {
            _ if events.exists() => return replay(&events),
            _ if results.exists() => return read(&results),
            dir if dir.is_dir() => format!("it holds neither {EVENTS_FILE} nor {RESULTS_FILE}"),
            dir if dir.exists() => "it is not a folder".into(),
            _ => "there is no such folder".into(),
        };
        Err(InputError::new(
            dir.display(),
            None,
            format!("{lack}; name the artifacts folder of a run"),
        ))
    }
}

/// Folds an event stream. A last line that is cut short is ignored.
fn replay(path: &Path) -> Result<Results, InputError> {
    let error = |line, message: String| InputError::new(path.display(), line, message);
    let file = std::fs::File::open(path).map_err(|cause| error(None, cause.to_string()))?;
    let mut results = Results::default();
    let mut lines = BufReader::new(file).split(b'\n').zip(1..).peekable();
    while let Some((line, number)) = lines.next() {
        let line = line.map_err(|cause| error(Some(number), cause.to_string()))?;
        match serde_json::from_slice(&line) {
            Ok(record) => results.apply(&record),
            Err(_) if lines.peek().is_none() => {}
            Err(cause) => return Err(error(Some(number), cause.to_string())),
        }
        if results.schema > SCHEMA {
            return Err(error(Some(number), too_new(results.schema)));
        }
    }
    if results.schema == 0 {
        return Err(error(None, "it holds no run".into()));
    }
    Ok(results)
}

fn read(path: &Path) -> Result<Results, InputError> {
    let error = |line, message: String| InputError::new(path.display(), line, message);
    let json = std::fs::read(path).map_err(|cause| error(None, cause.to_string()))?;
    let malformed = |cause: serde_json::Error| error(Some(cause.line()), cause.to_string());
    let Format { schema } = serde_json::from_slice(&json).map_err(malformed)?;
    match schema {
        0 => Err(error(None, "it holds no run".into())),
        1..=SCHEMA => serde_json::from_slice(&json).map_err(malformed),
        _ => Err(error(None, too_new(schema))),
    }
}

/// What every version of `results.json` has.
#[derive(Deserialize)]
struct Format {
    #[serde(default)]
    schema: u32,
}

pub(crate) fn too_new(schema: u32) -> String {
    format!("format {schema} needs a newer kubetrial")
}
