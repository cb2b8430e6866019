//! Runs the command in folders of its own, and reads what it leaves.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use kubetrial::{JsonExt, Value};
use libtest_mimic::Trial;
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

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

pub fn test(path: &str, body: impl FnOnce() + Send + 'static) -> Trial {
    Trial::test(path.trim_start_matches("cli::"), || {
        body();
        Ok(())
    })
}

/// The folder of other projects' files, where it is present.
pub fn shared() -> Option<PathBuf> {
    let folder = std::env::var_os("KUBETRIAL_SHARED").map_or_else(
        || checkout().join("../shared"),
        |path| checkout().join(path),
    );
    folder.is_dir().then_some(folder)
}

pub fn checkout() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// Waits until `look` finds something, for as long as a very busy machine may need.
pub fn wait_for<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(
            began.elapsed() < Duration::from_secs(900),
            "gave up waiting for {what}"
        );
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// Every file below `folder`.
pub fn files_in(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder)
        .unwrap()
        .map(Result::unwrap)
        .filter(|entry| !entry.file_type().unwrap().is_symlink());
    entries
        .flat_map(|entry| {
            if entry.path().is_dir() {
                files_in(&entry.path())
            } else {
                vec![entry.path()]
            }
        })
        .collect()
}

/// The ids and programs of the processes that `parent` started.
pub fn children_of(parent: u32) -> Vec<(u32, String)> {
    let child = |pid: u32| {
        let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
        let command = fs::read_to_string(format!("/proc/{pid}/cmdline")).ok()?;
        status.contains(&format!("\nPPid:\t{parent}\n")).then(|| {
            (
                pid,
                command.split('\0').next().unwrap_or_default().to_owned(),
            )
        })
    };
    fs::read_dir("/proc")
        .unwrap()
        .filter_map(|entry| child(entry.ok()?.file_name().to_str()?.parse().ok()?))
        .collect()
}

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
            .env("XDG_STATE_HOME", dir.path().join("state"));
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

/// `kubetrial lab up`, until it is dropped.
pub struct Lab {
    pub exports: BTreeMap<String, String>,
    running: Running,
}

impl Lab {
    pub fn up(flags: &str) -> Self {
        let mut running = kubetrial(&format!("lab up --dir lab {flags}")).start();
        let script = running.await_text("lab/env", "export");
        let assignments = script.lines().filter_map(|line| {
            Some(
                shell_words::split(line.strip_prefix("export ")?)
                    .unwrap()
                    .concat(),
            )
        });
        let exports = assignments.map(|assignment| {
            assignment
                .split_once('=')
                .map(|(name, value)| (name.to_owned(), value.to_owned()))
                .unwrap()
        });
        Self {
            exports: exports.collect(),
            running,
        }
    }

    pub fn process(&self) -> &Running {
        &self.running
    }

    /// Calls the lab's ARM at `path` below the subscription, which ends in its api-version.
    pub fn arm(&self, method: &str, path: &str, body: Option<Value>) -> (u16, Value) {
        let setting = |name: &str| self.exports[name].trim_end_matches('/');
        let roots =
            reqwest::Certificate::from_pem_bundle(&fs::read(setting("KUBETRIAL_CA_FILE")).unwrap())
                .unwrap();
        let endpoint = setting("AZURE_RESOURCE_MANAGER_ENDPOINT");
        let scope = format!("{endpoint}/.default");
        let form = [
            ("grant_type", "client_credentials"),
            ("client_id", setting("AZURE_CLIENT_ID")),
            ("client_secret", setting("AZURE_CLIENT_SECRET")),
            ("scope", &scope),
        ];
        tokio::runtime::Runtime::new().unwrap().block_on(async {
            let client = reqwest::Client::builder()
                .no_proxy()
                .tls_certs_only(roots)
                .build()
                .unwrap();
            let sign_in = client
                .post(format!(
                    "{}/{}/oauth2/v2.0/token",
                    setting("AZURE_AUTHORITY_HOST"),
                    setting("AZURE_TENANT_ID")
                ))
                .form(&form);
            let token: Value = sign_in.send().await.unwrap().json().await.unwrap();
            let url = format!(
                "{endpoint}/subscriptions/{}{path}",
                setting("AZURE_SUBSCRIPTION_ID")
            );
            let request = client
                .request(method.parse().unwrap(), url)
                .bearer_auth(token.text("/access_token").unwrap());
            let response = body
                .iter()
                .fold(request, |request, body| request.json(body))
                .send()
                .await
                .unwrap();
            (
                response.status().as_u16(),
                response.json().await.unwrap_or_default(),
            )
        })
    }

    /// The names of the resource groups in its ARM.
    pub fn groups(&self) -> Vec<String> {
        let (mut names, mut path) = (
            Vec::new(),
            Some("/resourcegroups?api-version=2021-04-01".to_owned()),
        );
        while let Some(next) = path {
            let (status, page) = self.arm("GET", &next, None);
            assert_eq!(status, 200, "{page}");
            names.extend(
                page.items("/value")
                    .iter()
                    .map(|group| group.name().to_owned()),
            );
            path = page.text("/nextLink").and_then(|link| {
                Some(
                    link.split_once(&self.exports["AZURE_SUBSCRIPTION_ID"])?
                        .1
                        .to_owned(),
                )
            });
        }
        names
    }
}
