//! `kubetrial explain`.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use kubetrial_diagnosis::Signatures;

use super::{Abort, Verdict, print};

const EXAMPLES: &str = "\
Examples:
  kubetrial explain artifacts/latest         why the last run failed
  kubetrial explain --json manager.log.gz    a saved log, for a program
  kubectl logs POD | kubetrial explain       a controller's log";

/// Diagnose a log, or an artifacts folder of kubetrial or of CAPZ
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    /// A log (gzip too), a folder, or - for standard input
    #[arg(default_value = "-")]
    path: PathBuf,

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
    let findings = if args.path != Path::new("-") {
        kubetrial_diagnosis::explain(&args.path, &signatures)?
    } else if std::io::stdin().is_terminal() {
        return Err(Abort::Usage(
            "name a log or an artifacts folder, or pipe a log in".into(),
        ));
    } else {
        kubetrial_diagnosis::explain_reader("-", std::io::stdin().lock(), &signatures)?
    };
    // Somebody else's log has not been through our redaction.
    let secrets = super::secrets_of_environment();
    if args.json {
        let mut json = serde_json::json!({"findings": findings});
        secrets.redact_json(&mut json);
        return print(format!("{json:#}\n"));
    }
    let texts: Vec<String> = findings
        .iter()
        .map(|finding| format!("{}\n", finding.to_string().trim_end()))
        .collect();
    print(if texts.is_empty() {
        "No finding.\n".into()
    } else {
        secrets.redact_str(&texts.join("\n"))
    })
}
