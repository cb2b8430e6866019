//! Reads what a dumped Kubernetes object's status complains of.

use std::path::Path;

use kubetrial_model::json::JsonExt;
use kubetrial_model::text::{self, InputError};
use kubetrial_model::yaml;

use crate::Evidence;
use crate::log::{LogReader, Tally, line};

/// Adds its failure message and its unmet conditions to `tally`.
pub(crate) fn read_status(
    name: &str,
    path: &Path,
    reader: &mut LogReader,
    tally: &mut Tally,
) -> Result<(), InputError> {
    let source = text::read(path)?;
    for document in yaml::documents(name, &source)? {
        let conditions = document.value.items("/status/conditions").iter();
        let unmet = conditions.filter(|condition| {
            !condition.is("/status", "True") && !condition.is("/severity", "Info")
        });
        let messages = document
            .value
            .text("/status/failureMessage")
            .into_iter()
            .chain(unmet.filter_map(|condition| condition.text("/message")));
        for seen in messages
            .filter_map(|message| reader.observe(message.as_bytes()))
            .filter(|seen| seen.error.is_some())
        {
            tally.add_with(&seen, |focus| {
                let status = || {
                    (1..)
                        .zip(source.lines())
                        .skip_while(|(_, line)| !line.starts_with("status:"))
                };
                let (number, text) = status()
                    .find(|(_, line)| line.contains(focus))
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
