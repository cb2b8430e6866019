//! The other programs that a management cluster takes.

use std::path::{Path, PathBuf};
use std::process::Stdio;

use tokio::io::AsyncReadExt;
use tokio::process::Command;

use kubetrial_harness::artifacts::Stream;
use kubetrial_harness::settings::Variables;
use kubetrial_harness::{Error, Result};

/// How many of a failed program's last lines an error quotes.
const QUOTED_LINES: usize = 15;

/// A program that is installed.
#[derive(Clone, Debug)]
pub(super) struct Program {
    pub name: &'static str,
    path: PathBuf,
}

/// A program that is needed, under any of its names.
#[derive(Clone, Copy)]
pub(super) struct Wanted {
    pub names: &'static [&'static str],
    pub install: &'static str,
}

pub(super) const KIND: Wanted = Wanted {
    names: &["kind"],
    install: "go install sigs.k8s.io/kind@latest",
};

pub(super) const CLUSTERCTL: Wanted = Wanted {
    names: &["clusterctl"],
    install: "download it from https://github.com/kubernetes-sigs/cluster-api/releases, or `brew install clusterctl`",
};

impl Wanted {
    pub fn find(self, variables: &Variables) -> Result<Program> {
        let search_path = variables.get("PATH").unwrap_or_default();
        let found = self.names.iter().find_map(|name| {
            let file = format!("{name}{}", std::env::consts::EXE_SUFFIX);
            let mut paths = std::env::split_paths(search_path).map(|folder| folder.join(&file));
            Some(Program {
                name,
                path: paths.find(|path| is_executable(path))?,
            })
        });
        found.ok_or_else(|| {
            Error::new(format!(
                "{} is not on PATH; to install it: {}",
                self.names.join(" or "),
                self.install
            ))
        })
    }
}

fn is_executable(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| {
        #[cfg(unix)]
        if std::os::unix::fs::PermissionsExt::mode(&file.permissions()) & 0o111 == 0 {
            return false;
        }
        file.is_file()
    })
}

impl Program {
    /// In a process group of its own, a terminal's Ctrl-C does not reach it in the midst of cleanup.
    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.path);
        command.stdin(Stdio::null()).kill_on_drop(true);
        #[cfg(unix)]
        command.process_group(0);
        command
    }
}

/// Runs `command` to its end and returns its standard output. `log` gets its standard error as it comes.
pub(super) async fn run(command: &mut Command, mut log: Option<&mut Stream>) -> Result<String> {
    let plain = command.as_std();
    let program = Path::new(plain.get_program()).file_name();
    let words = program.into_iter().chain(plain.get_args());
    let line = shell_words::join(words.map(|word| word.to_string_lossy()));
    let mut note = |text: &[u8]| log.iter_mut().for_each(|log| log.write(text));
    note(format!("$ {line}\n").as_bytes());
    let cannot_run = |cause| Error::new(format!("cannot run `{line}`: {cause}"));
    let piped = command.stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = piped.spawn().map_err(cannot_run)?;
    let (mut pipe, mut complaints) = (child.stderr.take(), Vec::new());
    let listen = async {
        let mut piece = [0; 4096];
        while let Some(pipe) = &mut pipe
            && let Ok(length @ 1..) = pipe.read(&mut piece).await
        {
            note(&piece[..length]);
            complaints.extend(&piece[..length]);
        }
    };
    let (output, ()) = tokio::join!(child.wait_with_output(), listen);
    let output = output.map_err(cannot_run)?;
    let printed = String::from_utf8_lossy(&output.stdout);
    if output.status.success() {
        return Ok(printed.into_owned());
    }
    let complaints = String::from_utf8_lossy(&complaints);
    let lines: Vec<&str> = printed.lines().chain(complaints.lines()).collect();
    let last = &lines[lines.len().saturating_sub(QUOTED_LINES)..];
    Err(Error::new(format!(
        "`{line}` failed ({}):\n{}",
        output.status,
        last.join("\n")
    )))
}

/// Deletes a kind cluster. One that is gone is no error.
pub(super) async fn delete_kind_cluster(kind: &Program, name: &str, kubeconfig: &Path) -> Result {
    let mut command = kind.command();
    command.args(["delete", "cluster", "--name", name, "--kubeconfig"]);
    run(command.arg(kubeconfig), None).await.map(drop)
}
