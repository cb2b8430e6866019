//! The command line. This is wiring only: it joins the harness to the lab or to a subscription.

mod baseline;
mod compare;
mod doctor;
mod explain;
mod explore;
mod lab_get;
mod lab_up;
mod logging;
mod matrix;
mod provider_suite;
mod render;
mod report;
mod run;
mod sweep;
mod target;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use kubetrial_harness::driver::{Secrets, Stop, UsageError, Variables};

use crate::Suite;

const EXAMPLES: &str = "\
Examples:
  kubetrial run                                      every spec on every flavor, in the lab
  kubetrial run --flavor vmss lb::external           a few specs on one flavor
  kubetrial run --ccm ./cloud-controller-manager     your build of the cloud provider
  kubetrial run --target azure --template my.yaml    your template, on your subscription
  kubetrial explain artifacts/latest                 why the last run failed

Exit status: 0 passed, 101 a test or its cluster failed, 2 bad usage or input.";

const COMPLETION_EXAMPLES: &str = "\
Examples:
  source <(kubetrial completions bash)    in ~/.bashrc
  source <(kubetrial completions zsh)     in ~/.zshrc, after compinit
  kubetrial completions fish | source     in config.fish";

/// End-to-end tests for Kubernetes on Azure, in a local lab or on a subscription
#[derive(Parser)]
#[command(name = "kubetrial", version, after_help = EXAMPLES)]
enum Command {
    Run(run::Args),
    Render(render::Args),
    Explain(explain::Args),
    Report(report::Args),
    Compare(compare::Args),
    Baseline(baseline::Args),
    Doctor(doctor::Args),
    Sweep(sweep::Args),
    /// Keep a lab running, for kubectl, az and `run --target azure`
    #[command(subcommand)]
    Lab(LabCommand),
    Matrix(matrix::Args),
    Explore(explore::Args),
    /// Print a completion script for a shell
    #[command(after_help = COMPLETION_EXAMPLES)]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

#[derive(clap::Subcommand)]
enum LabCommand {
    Up(Box<lab_up::Args>),
    Get(lab_get::Args),
}

/// Keeps out of a command's help the shared flags that have no use in it.
fn hiding(ids: &'static [&'static str]) -> impl Fn(clap::Arg) -> clap::Arg {
    move |arg| match ids.contains(&arg.get_id().as_str()) {
        true => arg.hide(true),
        false => arg,
    }
}

/// Why a command ended without a verdict.
enum Abort {
    Usage(String),
    Failed(String),
}

impl Abort {
    fn masked(self, secrets: &Secrets) -> Self {
        match self {
            Self::Usage(message) => Self::Usage(secrets.redact_str(&message)),
            Self::Failed(message) => Self::Failed(secrets.redact_str(&message)),
        }
    }
}

impl From<UsageError> for Abort {
    fn from(error: UsageError) -> Self {
        Self::Usage(error.0)
    }
}

impl From<kubetrial_model::text::InputError> for Abort {
    fn from(error: kubetrial_model::text::InputError) -> Self {
        Self::Usage(error.to_string())
    }
}

/// Whether what a command tested is in order.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Verdict {
    Green,
    Red,
}

impl Verdict {
    fn red_if(red: bool) -> Self {
        if red { Self::Red } else { Self::Green }
    }
}

/// What the commands that start clusters share.
struct Context {
    suite: Suite,
    secrets: Secrets,
    stop: Stop,
    /// Whether a test runner started this program, and may have meant its filter for another.
    under_test_runner: bool,
}

/// The `kubetrial` command.
pub fn main() -> ExitCode {
    let suite = crate::built_in();
    let command = parse();
    warn_of_misspellings(&Variables::from_env());
    conclude(match command {
        Command::Run(args) => asynchronously(suite, false, args, run::command),
        Command::Lab(LabCommand::Up(args)) => asynchronously(suite, false, *args, lab_up::command),
        Command::Lab(LabCommand::Get(args)) => asynchronously(suite, false, args, lab_get::command),
        Command::Matrix(args) => asynchronously(suite, false, args, matrix::command),
        Command::Explore(args) => asynchronously(suite, false, args, explore::command),
        Command::Doctor(args) => asynchronously(suite, false, args, doctor::command),
        Command::Sweep(args) => asynchronously(suite, false, args, sweep::command),
        Command::Report(args) => report::command(&args),
        Command::Compare(args) => compare::command(&args),
        Command::Baseline(args) => baseline::command(args),
        Command::Render(args) => render::command(&args),
        Command::Explain(args) => explain::command(&args),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Command::command(), "kubetrial", &mut script);
            print(String::from_utf8_lossy(&script))
        }
    })
}

pub(crate) fn test_program(suite: Suite) -> ExitCode {
    let args = parse();
    warn_of_misspellings(&Variables::from_env());
    conclude(asynchronously(suite, true, args, run::command))
}

fn warn_of_misspellings(variables: &Variables) {
    for warning in variables.misspellings() {
        say(format!("warning: {warning}"));
    }
}

/// Gives `command` a runtime and a [`Context`], and masks the secrets in its error.
fn asynchronously<Args>(
    suite: Suite,
    under_test_runner: bool,
    args: Args,
    command: impl AsyncFnOnce(Args, &Context) -> Result<Verdict, Abort>,
) -> Result<Verdict, Abort> {
    let failed = |cause: std::io::Error| Abort::Failed(format!("cannot start: {cause}"));
    let secrets = secrets_of_environment();
    logging::start(&secrets);
    let runtime = tokio::runtime::Runtime::new().map_err(failed)?;
    let verdict = runtime.block_on(async {
        let context = Context {
            suite,
            secrets: secrets.clone(),
            stop: Stop::on_signals().map_err(failed)?,
            under_test_runner,
        };
        command(args, &context).await
    });
    // A spec that blocks a thread for good must not keep the process alive.
    runtime.shutdown_background();
    verdict.map_err(|abort| abort.masked(&secrets))
}

fn secrets_of_environment() -> Secrets {
    let secrets = Secrets::default();
    Variables::from_env().disclose_to(&secrets);
    secrets
}

/// Reads the arguments or exits. An error quotes the argument at fault, which may be a secret.
fn parse<Args: Parser>() -> Args {
    Args::try_parse().unwrap_or_else(|error| {
        let masked = secrets_of_environment().redact_str(&error.to_string());
        if error.use_stderr() && masked != error.to_string() {
            say(masked.trim_end());
            std::process::exit(error.exit_code());
        }
        error.exit()
    })
}

fn conclude(outcome: Result<Verdict, Abort>) -> ExitCode {
    let (status, message) = match outcome {
        Ok(Verdict::Green) => return ExitCode::SUCCESS,
        Ok(Verdict::Red) => return ExitCode::from(101),
        Err(Abort::Usage(message)) => (2, message),
        Err(Abort::Failed(message)) => (101, message),
    };
    say(secrets_of_environment().redact_str(&format!("error: {message}")));
    ExitCode::from(status)
}

/// `$ARTIFACTS`, unless it is empty.
fn artifacts_from_env() -> Option<PathBuf> {
    variable("ARTIFACTS").map(PathBuf::from)
}

fn variable(name: &str) -> Option<std::ffi::OsString> {
    std::env::var_os(name).filter(|value| !value.is_empty())
}

/// Writes a command's result. A reader that stops early, as `head` does, is no error.
fn print(text: impl AsRef<str>) -> Result<Verdict, Abort> {
    match std::io::stdout().write_all(text.as_ref().as_bytes()) {
        Err(cause) if cause.kind() != std::io::ErrorKind::BrokenPipe => {
            Err(Abort::Failed(format!("cannot write the output: {cause}")))
        }
        _ => Ok(Verdict::Green),
    }
}

/// Writes a line to standard error, which may be closed.
fn say(line: impl AsRef<str>) {
    let _ = writeln!(std::io::stderr(), "{}", line.as_ref());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_flags_are_consistent() {
        Command::command().debug_assert();
    }

    #[test]
    fn the_help_of_run_is_not_that_of_libtest() {
        let help = run::Args::command().render_long_help().to_string();
        assert!(
            help.contains("Usage: kubetrial") && help.contains("Examples:"),
            "{help}"
        );
        assert!(
            !help.contains("libtest") && !help.contains("benchmark"),
            "{help}"
        );
    }
}
