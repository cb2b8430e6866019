//! Runs the command in folders of its own, and reads what it leaves.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use kubetrial::{JsonExt, Value};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use super::{Lab, wait_for};

/// What a test's own environment may pass on: enough to find programs, the cache and its mirror.
const INHERITED: [&str; 12] = [
    "PATH",
    "HOME",
    "TMPDIR",
    "XDG_CACHE_HOME",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "HTTPS_PROXY",
    "https_proxy",
    "NO_PROXY",
    "KUBETRIAL_CACHE",
    "KUBETRIAL_MIRROR",
    "KUBETRIAL_BINARIES",
];

/// An address on loopback where nothing listens.
pub const NOWHERE: &str = "127.0.0.1:1";

/// A call of `kubetrial` in an empty folder, with a bare environment.
pub struct Call {
    pub command: Command,
    pub dir: TempDir,
}

/// `line` holds the arguments as a shell would split them.
pub fn kubetrial(line: &str) -> Call {
    Call::of(env!("CARGO_BIN_EXE_kubetrial"), line)
}

impl Call {
    pub fn of(program: impl AsRef<std::ffi::OsStr>, line: &str) -> Self {
        let dir = tempfile::Builder::new()
            .prefix("kubetrial test ")
            .tempdir()
            .unwrap();
        let mut command = Command::new(program);
        command
            .args(shell_words::split(line).unwrap())
            .current_dir(dir.path())
            .stdin(Stdio::null())
            .env_clear();
        command.envs(
            INHERITED
                .iter()
                .filter_map(|name| Some((name, std::env::var_os(name)?))),
        );
        command
            .env("ARTIFACTS", dir.path().join("artifacts"))
            .env("XDG_STATE_HOME", dir.path().join("state"))
            // No test may reach a public registry, or GitHub.
            .env("KUBETRIAL_IMAGE_MIRROR", NOWHERE)
            .env("KUBETRIAL_GITHUB_MIRROR", format!("http://{NOWHERE}"));
        Self { command, dir }
    }

    pub fn arg(mut self, argument: impl AsRef<std::ffi::OsStr>) -> Self {
        self.command.arg(argument);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<std::ffi::OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    /// Puts a file into its folder.
    pub fn file(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        fs::write(self.dir.path().join(name), content).unwrap();
        self
    }

    /// Gives it the settings that `lab` exported, and no others.
    pub fn against(mut self, lab: &Lab) -> Self {
        self.command.envs(&lab.exports);
        self
    }

    pub fn start(mut self) -> Running {
        let log = |name: &str| File::create(self.dir.path().join(name)).unwrap();
        let child = self
            .command
            .stdout(log(".stdout"))
            .stderr(log(".stderr"))
            .spawn()
            .unwrap();
        Running {
            child,
            dir: Some(self.dir),
        }
    }

    pub fn run(self) -> Ran {
        self.start().finish()
    }
}

/// A call that has not ended. Dropping it kills it.
pub struct Running {
    child: Child,
    dir: Option<TempDir>,
}

impl Running {
    pub fn dir(&self) -> &Path {
        self.dir.as_ref().unwrap().path()
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Waits until `file` in its folder holds `text`, and returns the whole file.
    pub fn await_text(&mut self, file: &str, text: &str) -> String {
        let (path, stderr) = (self.dir().join(file), self.dir().join(".stderr"));
        wait_for(text, || {
            let ended = self.child.try_wait().unwrap();
            let found = fs::read_to_string(&path)
                .ok()
                .filter(|content| content.contains(text));
            assert!(
                found.is_some() || ended.is_none(),
                "it ended before {file} held {text:?}:\n{}",
                fs::read_to_string(&stderr).unwrap()
            );
            found
        })
    }

    pub fn await_event(&mut self, text: &str) -> String {
        self.await_text("artifacts/events.jsonl", text)
    }

    pub fn finish(mut self) -> Ran {
        let status = self.child.wait().unwrap().code();
        let read = |name: &str| {
            String::from_utf8_lossy(&fs::read(self.dir().join(name)).unwrap()).into_owned()
        };
        Ran {
            status,
            stdout: read(".stdout"),
            stderr: read(".stderr"),
            dir: self.dir.take().unwrap(),
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

/// A call that has ended.
pub struct Ran {
    /// `None` if a signal killed it.
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    pub dir: TempDir,
}

impl Ran {
    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, Some(status), "\n{}", self.output());
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(
            self.output().contains(text),
            "{text:?} is not in:\n{}",
            self.output()
        );
        self
    }

    pub fn output(&self) -> String {
        format!("{}{}", self.stderr, self.stdout)
    }

    pub fn artifacts(&self) -> PathBuf {
        self.dir.path().join("artifacts")
    }

    pub fn results(&self) -> Value {
        serde_json::from_slice(&fs::read(self.artifacts().join("results.json")).unwrap()).unwrap()
    }

    /// The result of the test whose name ends with `name`.
    #[track_caller]
    pub fn test(&self, name: &str) -> Value {
        let found = self
            .results()
            .items("/tests")
            .iter()
            .find(|test| test.name().ends_with(name))
            .cloned();
        found.unwrap_or_else(|| panic!("no test {name} in:\n{}", self.output()))
    }
}
