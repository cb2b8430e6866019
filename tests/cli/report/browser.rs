//! Drives headless Chromium through the DevTools protocol, on a pipe.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use kubetrial::{JsonExt, Value};
use serde_json::json;
use tempfile::TempDir;

use crate::support::wait_for;

const FLAGS: [&str; 9] = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--remote-debugging-pipe",
];

pub fn chromium() -> Option<PathBuf> {
    std::env::var_os("KUBETRIAL_CHROMIUM")
        .map(PathBuf::from)
        .or_else(|| {
            let folders = std::env::var_os("PATH")?;
            let mut places = std::env::split_paths(&folders)
                .flat_map(|folder| ["chromium", "chromium-browser"].map(|name| folder.join(name)));
            places.find(|place| place.is_file())
        })
}

/// A browser with one tab.
pub struct Browser {
    child: Child,
    messages: Receiver<Value>,
    session: Option<String>,
    calls: u64,
    page: String,
    /// Console messages, exceptions, dialogs, and requests for anything but the page.
    complaints: Vec<Value>,
    profile: TempDir,
}

impl Browser {
    pub fn showing(page: &Path) -> Self {
        let profile = TempDir::new().unwrap();
        // Chromium reads descriptor 3 and writes 4.
        let mut child = Command::new("sh")
            .args(["-c", r#"exec "$@" 3<&0 4>&1 </dev/null >&2"#, "sh"])
            .arg(chromium().unwrap())
            .args(FLAGS)
            .args(
                rustix::process::geteuid()
                    .is_root()
                    .then_some("--no-sandbox"),
            )
            .arg(format!("--user-data-dir={}", profile.path().display()))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(std::fs::File::create(profile.path().join("stderr")).unwrap())
            .spawn()
            .unwrap();
        let (sender, messages) = channel();
        let pipe = BufReader::new(child.stdout.take().unwrap())
            .split(0)
            .map_while(Result::ok);
        std::thread::spawn(move || {
            pipe.map(|message| serde_json::from_slice(&message).unwrap())
                .try_for_each(|message| sender.send(message))
        });
        let page = reqwest::Url::from_file_path(page).unwrap().into();
        let mut browser = Self {
            child,
            messages,
            session: None,
            calls: 0,
            page,
            complaints: Vec::new(),
            profile,
        };
        let tab = browser.call("Target.createTarget", json!({"url": "about:blank"}));
        let attached = browser.call(
            "Target.attachToTarget",
            json!({"targetId": tab["targetId"], "flatten": true}),
        );
        browser.session = attached.text("/sessionId").map(str::to_owned);
        for domain in ["Page", "Runtime", "Log", "Network"] {
            browser.call(&format!("{domain}.enable"), json!({}));
        }
        browser.resize(1280);
        browser.load("");
        browser
    }

    /// Loads the page anew, as one who was sent a link would.
    pub fn load(&mut self, fragment: &str) {
        for (url, scheme) in [
            ("about:blank".to_owned(), "about:"),
            (format!("{}{fragment}", self.page), "file:"),
        ] {
            self.call("Page.navigate", json!({"url": url}));
            let loaded =
                format!("location.protocol === '{scheme}' && document.readyState === 'complete'");
            wait_for("the page", || (self.eval(&loaded) == true).then_some(()));
        }
        self.assert_quiet();
    }

    pub fn reload(&mut self) {
        self.eval("window.isOld = true");
        self.call("Page.reload", json!({}));
        let loaded = "!window.isOld && document.readyState === 'complete'";
        wait_for("the page", || (self.eval(loaded) == true).then_some(()));
        self.assert_quiet();
    }

    pub fn call(&mut self, method: &str, params: Value) -> Value {
        self.calls += 1;
        let mut call = json!({"id": self.calls, "method": method, "params": params});
        if let Some(session) = &self.session {
            call["sessionId"] = session.as_str().into();
        }
        write!(self.child.stdin.as_ref().unwrap(), "{call}\0").unwrap();
        loop {
            let Ok(mut message) = self.messages.recv_timeout(Duration::from_secs(300)) else {
                panic!(
                    "no answer to {call}:\n{}",
                    std::fs::read_to_string(self.profile.path().join("stderr")).unwrap()
                );
            };
            if message["id"] == self.calls {
                assert!(message["error"].is_null(), "{call}: {message}");
                return message["result"].take();
            }
            let url = message.text("/params/request/url").unwrap_or_default();
            match message.text("/method").unwrap_or_default() {
                "Network.requestWillBeSent" if url == self.page || url == "data:," => {}
                "Network.requestWillBeSent"
                | "Runtime.consoleAPICalled"
                | "Runtime.exceptionThrown"
                | "Log.entryAdded" => self.complaints.push(message),
                "Page.javascriptDialogOpening" => panic!("a script ran: {message}"),
                _ => {}
            }
        }
    }

    #[track_caller]
    pub fn eval(&mut self, expression: &str) -> Value {
        let mut answer = self.call(
            "Runtime.evaluate",
            json!({"expression": expression, "returnByValue": true, "awaitPromise": true}),
        );
        assert!(
            answer["exceptionDetails"].is_null(),
            "{expression}: {answer}"
        );
        answer["result"]["value"].take()
    }

    /// The text of each visible element that `selector` matches.
    pub fn texts(&mut self, selector: &str) -> Vec<String> {
        let found = format!(
            "[...document.querySelectorAll({selector:?})].filter(e => e.checkVisibility()).map(e => e.textContent)"
        );
        serde_json::from_value(self.eval(&found)).unwrap()
    }

    #[track_caller]
    pub fn shows(&mut self, selector: &str, text: &str) {
        let texts = self.texts(selector);
        assert!(
            texts.iter().any(|found| found.contains(text)),
            "no {selector} holds {text:?}: {texts:#?}\n{:#?}",
            self.complaints
        );
    }

    /// Clicks, with the mouse, the first element that `selector` matches and that holds `text`.
    #[track_caller]
    pub fn click(&mut self, selector: &str, text: &str) {
        let point = self.eval(&format!(
            "{{ const e = [...document.querySelectorAll({selector:?})].find(e => e.textContent.includes({text:?}));
                e.scrollIntoView({{block: 'center'}});
                const box = e.getClientRects()[0];
                [box.x + box.width / 2, box.y + box.height / 2] }}"
        ));
        for kind in ["mousePressed", "mouseReleased"] {
            self.call("Input.dispatchMouseEvent", json!({"type": kind, "x": point[0], "y": point[1], "button": "left", "clickCount": 1}));
        }
        self.eval("new Promise(done => setTimeout(done))");
    }

    /// Presses a named key, or that of a letter.
    pub fn press(&mut self, key: &str) {
        let (code, text) = match key {
            "Enter" => (13, "\r"),
            "Escape" => (27, ""),
            "Tab" => (9, ""),
            "ArrowDown" => (40, ""),
            letter => (0, letter),
        };
        for kind in ["keyDown", "keyUp"] {
            self.call(
                "Input.dispatchKeyEvent",
                json!({"type": kind, "key": key, "text": text, "windowsVirtualKeyCode": code}),
            );
        }
    }

    pub fn type_in(&mut self, text: &str) {
        text.chars()
            .for_each(|letter| self.press(&letter.to_string()));
    }

    pub fn resize(&mut self, width: u32) {
        self.call(
            "Emulation.setDeviceMetricsOverride",
            json!({"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": false}),
        );
    }

    /// Whether the first element that `selector` matches is on the screen without scrolling.
    pub fn is_in_view(&mut self, selector: &str) -> bool {
        self.eval(&format!(
            "{{ const e = document.querySelector({selector:?}), box = e.getBoundingClientRect();
                e.contains(document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2)) }}"
        )) == true
    }

    /// No console message, exception or request so far.
    #[track_caller]
    pub fn assert_quiet(&mut self) {
        self.eval("new Promise(done => setTimeout(done))");
        assert!(self.complaints.is_empty(), "{:#?}", self.complaints);
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // Chromium ends, with its helpers, when the pipe closes.
        drop(self.child.stdin.take());
        while self.messages.recv_timeout(Duration::from_secs(30)).is_ok() {}
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
