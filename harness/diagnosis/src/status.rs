//! Reads what a dumped Kubernetes object's status complains of.

use std::path::Path;

use kubetrial_model::json::JsonExt;
use kubetrial_model::text::{self, InputError};
use kubetrial_model::yaml;

use crate::Evidence;
use crate::condition::Condition;
use crate::log::{Form, LogReader, Tally, line};

/// Adds its failure message and its unmet conditions to `tally`.
pub(crate) fn read_status(
    name: &str,
    path: &Path,
    reader: &LogReader,
    tally: &mut Tally,
) -> Result<(), InputError> {
    let source = text::read(path)?;
    for document in yaml::documents(name, &source)? {
        let failure = document.value.text("/status/failureMessage");
        let failure = failure.map(|message| (message, reader.observe(message, Form::Condition)));
        let conditions = document.value.items("/status/conditions").iter();
        let conditions = conditions
            .filter(|condition| !condition.is("/severity", "Info"))
            .filter_map(|condition| {
                Some((
                    condition.text("/message")?,
                    reader.observe_condition(&Condition::from_json(condition)),
                ))
            });
        for (message, seen) in failure.into_iter().chain(conditions) {
            let Some(seen) = seen else { continue };
            let start = line::clip(message.lines().next().unwrap_or_default(), 24);
            tally.add_with(&seen, |focus| {
                let status = || {
                    (1..)
                        .zip(source.lines())
                        .skip_while(|(_, line)| !line.starts_with("status:"))
                };
                let (number, text) = status()
                    .find(|(_, line)| !focus.is_empty() && line.contains(focus))
                    .or_else(|| status().find(|(_, line)| line.contains(start)))
                    .or_else(|| status().next())
                    .unwrap_or((1, ""));
                Evidence {
                    file: name.to_owned(),
                    line: number,
                    text: line::excerpt(text, focus),
                }
            });
        }
    }
    Ok(())
}
