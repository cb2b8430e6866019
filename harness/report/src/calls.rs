//! Reads a cluster's `arm-calls.jsonl`.

use std::io::{BufRead, BufReader};
use std::path::Path;

use kubetrial_model::call::ArmCall;
use kubetrial_model::text::InputError;

/// Gives `visit` each call and its line's number. A last line that is cut short is ignored.
pub(crate) fn each_call(
    path: &Path,
    mut visit: impl FnMut(u64, ArmCall),
) -> Result<(), InputError> {
    let error = |line, message: String| InputError::new(path.display(), line, message);
    let file = std::fs::File::open(path).map_err(|cause| error(None, cause.to_string()))?;
    let mut lines = BufReader::new(file).split(b'\n').zip(1..).peekable();
    while let Some((line, number)) = lines.next() {
        let line = line.map_err(|cause| error(Some(number), cause.to_string()))?;
        match serde_json::from_slice::<ArmCall>(&line) {
            Ok(call) if call.version > 1 => {
                return Err(error(Some(number), crate::load::too_new(call.version)));
            }
            Ok(call) => visit(number as u64, call),
            Err(_) if lines.peek().is_none() || line.trim_ascii().is_empty() => {}
            Err(cause) => return Err(error(Some(number), cause.to_string())),
        }
    }
    Ok(())
}

/// What a call is about, from the resource's type on: `loadBalancers/web`, or `resourceGroups/demo`.
pub(crate) fn target(call: &ArmCall) -> &str {
    let target = call.target();
    let below_subscription = target.strip_prefix("/subscriptions/");
    below_subscription
        .and_then(|rest| Some(rest.split_once('/')?.1))
        .unwrap_or(target)
}
