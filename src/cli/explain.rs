//! `kubetrial explain`.

mod history;
mod runs;
mod verdicts;

use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use kubetrial_diagnosis::{Explanation, Signatures};
use serde_json::{Value, json};

use super::{Abort, Verdict, print};

const EXAMPLES: &str = "\
Examples:
  kubetrial explain artifacts/latest         why the last run failed
  kubetrial explain shard-1 shard-2          a run's shards, as one run
  kubetrial explain artifacts                how often each test fails, by cause
  kubetrial explain --json manager.log.gz    a saved log, for a program
  kubectl logs POD | kubetrial explain       a controller's log";

/// Diagnose logs, or artifacts folders of kubetrial or of CAPZ
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    /// Logs (gzip too), folders, or - for standard input
    #[arg(value_name = "PATH", default_value = "-")]
    paths: Vec<PathBuf>,

    /// Print {"findings": [...]}, the likeliest cause first
    #[arg(long)]
    json: bool,

    /// Also use the signatures in this file
    #[arg(long, value_name = "FILE", env = "KUBETRIAL_SIGNATURES")]
    signatures: Option<PathBuf>,
}

pub(super) fn command(args: &Args) -> Result<Verdict, Abort> {
    let mut signatures = Signatures::built_in();
    if let Some(file) = &args.signatures {
        signatures.extend_from(file)?;
    }
    let (runs, others) = runs::find(&args.paths)?;
    let (text, mut json) = if runs.is_empty() {
        let explanation = logs(&others, &signatures)?;
        (explanation.to_string(), json!(explanation))
    } else {
        of_runs(&runs, &others, &signatures)
    };
    // Somebody else's log has not been through our redaction.
    let secrets = super::secrets_of_environment();
    if args.json {
        secrets.redact_json(&mut json);
        return print(format!("{json:#}\n"));
    }
    print(secrets.redact_str(&text))
}

fn of_runs(runs: &[runs::Run], others: &[&Path], signatures: &Signatures) -> (String, Value) {
    let mut verdicts = verdicts::Verdicts::of(runs, signatures);
    let left_out = |path: &&Path| format!("{} holds no run, and is left out.", path.display());
    verdicts.notes.extend(others.iter().map(left_out));
    let mut json = verdicts.to_json();
    if runs::are_shards(runs) {
        return (verdicts.to_string(), json);
    }
    let history = history::History::of(runs, &verdicts);
    json["history"] = history.to_json();
    (history.to_string(), json)
}

fn logs(paths: &[&Path], signatures: &Signatures) -> Result<Explanation, Abort> {
    let mut all = Explanation::default();
    let mut read = false;
    for &path in paths {
        let explained = if path != Path::new("-") {
            kubetrial_diagnosis::explain(path, signatures)
        } else if std::io::stdin().is_terminal() {
            return Err(Abort::Usage(
                "name a log or an artifacts folder, or pipe a log in".into(),
            ));
        } else {
            kubetrial_diagnosis::explain_reader("-", std::io::stdin().lock(), signatures)
        };
        match explained {
            Ok(mut explanation) => {
                if paths.len() > 1 && path.is_dir() {
                    explanation
                        .findings
                        .iter_mut()
                        .for_each(|finding| runs::locate(finding, path));
                }
                all.findings.extend(explanation.findings);
                all.notes.extend(explanation.notes);
                read = true;
            }
            // `*.log` may name an empty file too.
            Err(error) if paths.len() > 1 && path.exists() => all.notes.push(error.to_string()),
            Err(error) => return Err(error.into()),
        }
    }
    if !read {
        return Err(Abort::Usage(all.notes.join("\n")));
    }
    if paths.len() > 1 {
        all.findings.sort_by_key(|finding| finding.confidence);
    }
    Ok(all)
}
