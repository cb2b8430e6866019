//! `report.html`: the results and excerpts of the logs as JSON, and the code in `page/` that shows them.

mod activity;
mod calls;
mod excerpts;
mod files;
mod pool;
mod spans;
mod stamp;

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use serde::Serialize;
use sha2::{Digest, Sha256};

use crate::results::NO_VERDICT;
use crate::{Reason, Results};
use files::File;
pub(crate) use files::walk;

const STYLE: &str = include_str!("../../page/style.css");
const SCRIPT: &str = concat!(
    include_str!("../../page/dom.js"),
    include_str!("../../page/data.js"),
    include_str!("../../page/address.js"),
    include_str!("../../page/findings.js"),
    include_str!("../../page/calls.js"),
    include_str!("../../page/timeline.js"),
    include_str!("../../page/logs.js"),
    include_str!("../../page/detail.js"),
    include_str!("../../page/list.js"),
    include_str!("../../page/main.js"),
);

/// Whether the page holds lines of the logs, which takes reading them.
#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Logs {
    Linked,
    Embedded,
}

#[derive(Serialize)]
struct Data<'a> {
    results: &'a Results,
    logs: Logs,
    files: &'a [File],
    unlisted: usize,
    /// By evidence folder, when the failure came: an attempt goes on to its cleanup.
    failed_at: BTreeMap<&'a str, Timestamp>,
    /// By test, the entry that made it a known failure.
    known_bugs: BTreeMap<&'a str, Reason>,
    no_verdict: &'a str,
}

pub(crate) fn render(dir: &Path, results: &Results, logs: Logs) -> io::Result<String> {
    let (mut files, unlisted) = files::list(dir);
    if logs == Logs::Embedded {
        excerpts::embed(dir, results, &mut files);
        calls::embed(dir, results, &mut files);
    }
    let failed_at = files
        .iter()
        .filter(|_| logs == Logs::Embedded)
        .filter_map(|file| failure_time(dir, file))
        .collect();
    let data = Data {
        results,
        logs,
        files: &files,
        unlisted,
        failed_at,
        known_bugs: (results.tests.iter())
            .filter_map(|test| Some((test.name.as_str(), test.known_bug()?)))
            .collect(),
        no_verdict: NO_VERDICT,
    };
    // With no `<` in it, no text can end the script element or open a comment there.
    let data = serde_json::to_string(&data)?.replace('<', "\\u003c");
    let (style, style_hash) = pinned(STYLE);
    let (script, script_hash) = pinned(SCRIPT);
    Ok(format!(
        include_str!("../../page/page.html"),
        style = style,
        style_hash = style_hash,
        script = script,
        script_hash = script_hash,
        data = data
    ))
}

/// `source` as a browser's parser will see it, and its hash for the Content-Security-Policy.
fn pinned(source: &str) -> (String, String) {
    let source = source.replace('\r', "");
    let hash = BASE64_STANDARD.encode(Sha256::digest(&source));
    (source, hash)
}

fn failure_time<'a>(dir: &Path, file: &'a File) -> Option<(&'a str, Timestamp)> {
    let folder = file.path.strip_suffix("/failure.json")?;
    let text = kubetrial_model::text::read(dir.join(&file.path)).ok()?;
    let failure: kubetrial_diagnosis::Failure = serde_json::from_str(&text).ok()?;
    Some((folder, failure.ended.parse().ok()?))
}
