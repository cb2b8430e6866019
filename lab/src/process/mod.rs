//! The lab's child processes.

mod log_tail;
mod private_network;
mod spawner;

use std::fmt;
use std::fs::File;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context as _;
use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::process::{Child, Command};
use tokio::runtime::Handle;
use tokio_util::task::TaskTracker;
use url::Url;

pub use self::log_tail::last_lines;
pub use self::private_network::PrivateNetwork;

/// How long a program may take to answer a flag such as `--version`.
const PATIENCE: Duration = Duration::from_secs(60);

/// How long a program has to end by itself after SIGTERM.
const GRACE: Duration = Duration::from_secs(5);

/// A command line, and the variables that it needs beyond the common ones.
#[derive(Clone)]
pub struct Program {
    pub path: PathBuf,
    pub args: Vec<String>,
    pub env: Vec<(&'static str, String)>,
    /// What a spec has changed for its next start.
    pub steered: Arc<Mutex<Steered>>,
    /// The user's variables, which win over all others.
    pub user_env: Vec<(String, String)>,
    /// Variables that a manifest names. The lab's own win over them.
    pub manifest_env: Vec<(String, String)>,
    /// Without one, it runs in this machine's network.
    pub network: Option<PrivateNetwork>,
    /// Without one, it sees this machine's host name. With one, it needs user namespaces.
    pub host_name: Option<String>,
    /// Whether it gets SIGTERM first, so that it can write its coverage or a profile.
    pub ends_gently: bool,
}

/// Another file to run, and further arguments.
#[derive(Clone, Default)]
pub struct Steered {
    pub path: Option<PathBuf>,
    pub args: Vec<String>,
}

/// `args` and then `later`, whose flags replace those of their names. Go would add to a list.
pub fn laid_over(args: &[String], later: &[String]) -> Vec<String> {
    let name = |arg: &str| arg.split('=').next().map(str::to_owned);
    let kept = (args.iter()).filter(|arg| later.iter().all(|it| name(it) != name(arg)));
    kept.chain(later).cloned().collect()
}

impl Program {
    pub fn new(path: impl Into<PathBuf>, args: Vec<String>) -> Self {
        Self {
            path: path.into(),
            args,
            env: Vec::new(),
            steered: Arc::default(),
            user_env: Vec::new(),
            manifest_env: Vec::new(),
            network: None,
            host_name: None,
            ends_gently: false,
        }
    }
}

/// Starts programs in the lab's folder, with none of the user's environment.
pub struct Launcher {
    pub folder: PathBuf,
    /// Whatever a program tries to reach beyond loopback goes here, and is refused.
    pub proxy: Url,
    /// Waits for killed processes.
    pub reaper: TaskTracker,
}

impl Launcher {
    /// All its variables. Of a name that comes twice, the later value counts.
    pub fn environment(&self, program: &Program) -> Vec<(String, String)> {
        let (folder, proxy) = (self.folder.display().to_string(), self.proxy.as_str());
        let common = [
            ("HOME", folder.as_str()),
            ("TMPDIR", &folder),
            ("HTTP_PROXY", proxy),
            ("HTTPS_PROXY", proxy),
            // klog's times carry no zone.
            ("TZ", "UTC"),
            // Many small servers share few cores, where Go's collector and its spinning threads only cost.
            ("GOGC", "200"),
            ("GOMAXPROCS", "1"),
        ];
        let own = (program.env.iter()).map(|(name, value)| (*name, value.as_str()));
        let lab = (common.into_iter().chain(own)).map(|(name, is)| (name.into(), is.into()));
        let manifest = program.manifest_env.iter().cloned();
        Vec::from_iter(manifest.chain(lab).chain(program.user_env.iter().cloned()))
    }

    /// Starts `program`, with its output going to `log`.
    pub async fn start(&self, program: &Program, log: &Path) -> anyhow::Result<Process> {
        let output =
            File::create(log).with_context(|| format!("cannot write {}", log.display()))?;
        let steered = program.steered.lock().clone();
        let mut command = Command::new(steered.path.as_ref().unwrap_or(&program.path));
        command
            .args(laid_over(&program.args, &steered.args))
            .current_dir(&self.folder)
            .env_clear()
            .envs(self.environment(program))
            .stdin(Stdio::null())
            .stdout(output.try_clone()?)
            .stderr(output);
        let child =
            spawner::spawn(command, program.network.clone(), program.host_name.clone()).await;
        Ok(Process {
            child: Some(child.with_context(|| format!("cannot run {}", program.path.display()))?),
            log: log.to_owned(),
            ends_gently: program.ends_gently,
            reaper: (self.reaper.clone(), Handle::current()),
        })
    }

    /// All that a short-lived program prints.
    pub async fn output(&self, program: &Program) -> anyhow::Result<String> {
        let log = tempfile::NamedTempFile::new_in(&self.folder)?;
        let mut process = self.start(program, log.path()).await?;
        let exit = tokio::time::timeout(PATIENCE, process.exited()).await;
        exit.with_context(|| format!("it does not answer {}", program.args.join(" ")))??;
        Ok(String::from_utf8_lossy(&std::fs::read(log)?).into_owned())
    }
}

/// A running program. Dropping it ends it.
pub struct Process {
    child: Option<Child>,
    ends_gently: bool,
    log: PathBuf,
    reaper: (TaskTracker, Handle),
}

impl Process {
    pub async fn exited(&mut self) -> anyhow::Result<Exit> {
        let child = self.child.as_mut().context("the process is gone")?;
        Ok(Exit {
            status: child.wait().await?,
            last_lines: last_lines(&self.log).unwrap_or_default(),
        })
    }

    /// Ends it, and waits until its ports and files are free.
    pub async fn kill(&mut self) -> anyhow::Result<()> {
        let child = self.child.as_mut().context("the process is gone")?;
        Ok(end(child, self.ends_gently).await?)
    }

    /// Ends only with an error, which tells how the process died.
    pub async fn must_live<T>(&mut self) -> anyhow::Result<T> {
        anyhow::bail!("{}", self.exited().await?)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if let Some(mut child) = self.child.take() {
            let ((tracker, runtime), gently) = (&self.reaper, self.ends_gently);
            if !gently {
                signal_group(&child, Signal::KILL);
            }
            tracker.spawn_on(async move { end(&mut child, gently).await }, runtime);
        }
    }
}

async fn end(child: &mut Child, gently: bool) -> std::io::Result<()> {
    if gently {
        signal_group(child, Signal::TERM);
        tokio::time::timeout(GRACE, child.wait()).await.ok();
    }
    signal_group(child, Signal::KILL);
    child.wait().await.map(drop)
}

/// A child that was waited for has no id, so a recycled one is never signalled.
fn signal_group(child: &Child, signal: Signal) {
    if let Some(group) = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)) {
        kill_process_group(group, signal).ok();
    }
}

/// How a process ended.
pub struct Exit {
    status: ExitStatus,
    pub last_lines: String,
}

impl Exit {
    /// The exit code as a container runtime gives it.
    pub fn code(&self) -> i32 {
        let signalled = || 128 + self.status.signal().unwrap_or_default();
        self.status.code().unwrap_or_else(signalled)
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ended ({})", self.status)?;
        match self.last_lines.as_str() {
            "" => Ok(()),
            lines => write!(f, "; its last lines:\n{lines}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn launcher(folder: &Path) -> Launcher {
        Launcher {
            folder: folder.to_owned(),
            proxy: "http://127.0.0.1:1".parse().unwrap(),
            reaper: TaskTracker::new(),
        }
    }

    #[tokio::test]
    async fn only_a_program_that_ends_gently_gets_to_say_goodbye() {
        for (ends_gently, said) in [(true, "up\nbye\n"), (false, "up\n")] {
            let folder = tempfile::tempdir().unwrap();
            let (launcher, log) = (launcher(folder.path()), folder.path().join("log"));
            let script = "trap 'echo bye; exit' TERM; sleep 600 & echo up; wait";
            let mut shell = Program::new("/bin/sh", vec!["-c".into(), script.into()]);
            shell.ends_gently = ends_gently;
            let process = launcher.start(&shell, &log).await.unwrap();
            while std::fs::read(&log).unwrap().is_empty() {
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
            drop(process);
            launcher.reaper.close();
            launcher.reaper.wait().await;
            assert_eq!(std::fs::read_to_string(log).unwrap(), said);
        }
    }

    #[tokio::test]
    async fn a_program_inherits_no_variable() {
        let folder = tempfile::tempdir().unwrap();
        let env = Program::new("/usr/bin/env", Vec::new());
        let output = launcher(folder.path()).output(&env).await.unwrap();
        let names = output.lines().filter_map(|line| line.split('=').next());
        assert_eq!(
            names.collect::<Vec<_>>(),
            [
                "GOGC",
                "GOMAXPROCS",
                "HOME",
                "HTTPS_PROXY",
                "HTTP_PROXY",
                "TMPDIR",
                "TZ"
            ]
        );
    }
}
