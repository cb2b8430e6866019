//! Log lines and Events, in the forms that controller-runtime gives them.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use anyhow::Context as _;
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::context::Context;
use crate::json::{Json, merged, pruned};
use crate::progress::Key;
use crate::{kinds, names};

pub struct Log(File);

impl Log {
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        let file = File::options().create(true).append(true).open(path);
        Ok(Self(file.with_context(|| {
            format!("cannot write {}", path.display())
        })?))
    }
}

pub fn now() -> String {
    Timestamp::now().strftime("%Y-%m-%dT%H:%M:%SZ").to_string()
}

/// klog quotes a value of one line, and indents a longer one between angle brackets.
fn klog_value(text: &str) -> String {
    if text.contains('\n') {
        format!("<\n\t{}\n >", text.trim_end().replace('\n', "\n\t"))
    } else {
        Value::from(text).to_string()
    }
}

impl Context {
    fn log(&self, level: char, subject: &Key, text: &str) {
        let time = Timestamp::now().strftime("%m%d %H:%M:%S%.6f");
        let Self {
            namespace,
            name: cluster,
            ..
        } = self;
        let (kind, name) = (subject.kind.name, &subject.name);
        let controller = kind.to_lowercase();
        let line = format!(
            "{level}{time}       1 {controller}_controller.go:1] {text} \
             controller=\"{controller}\" {kind}=\"{namespace}/{name}\" \
             namespace=\"{namespace}\" name=\"{name}\" cluster=\"{cluster}\"\n"
        );
        // A full disk must not stop clusters from being deleted.
        let _ = (&self.shared.log.0).write_all(line.as_bytes());
    }

    pub fn log_info(&self, subject: &Key, message: &str) {
        self.log('I', subject, &klog_value(message));
    }

    pub fn log_error(&self, subject: &Key, message: &str) {
        self.log(
            'E',
            subject,
            &format!("\"Reconciler error\" err={}", klog_value(message)),
        );
    }

    /// Logs a failure and records it as a Warning Event.
    pub async fn warn(&self, subject: &Key, message: &str) {
        self.log_error(subject, message);
        let name = names::generated(&subject.name);
        let event = self.warning(subject, &name, "ReconcileError");
        self.record(&self.namespace, event, message).await;
    }

    /// Records a Warning that is no failure, for the `count`th time. Its repeats share one Event.
    pub async fn remind(&self, subject: &Key, reason: &str, message: &str, count: u32) {
        self.log_info(subject, &format!("WARNING, {message}"));
        let name = format!("{}.{}.{reason}", subject.name, subject.kind.name).to_lowercase();
        let event = self.warning(subject, &name, reason);
        if count == 1 {
            return self.record(&self.namespace, event, message).await;
        }
        let repeat = json!({"count": count, "lastTimestamp": now()});
        self.log_unwritten(self.api(kinds::EVENT).patch(&name, &repeat).await);
    }

    fn warning(&self, subject: &Key, name: &str, reason: &str) -> Value {
        let object = self.get(subject.kind, &subject.name);
        json!({
            "metadata": {"name": name},
            "involvedObject": {
                "apiVersion": subject.kind.api_version(),
                "kind": subject.kind.name,
                "namespace": self.namespace,
                "name": subject.name,
                "uid": object.as_ref().map(|object| object.text_or_empty("/metadata/uid")),
            },
            "type": "Warning",
            "reason": reason,
        })
    }

    /// Tells the run's report of something that the lab leaves out. One Event stands per `topic`.
    pub async fn notice(&self, topic: &str, message: &str) {
        let namespace = "kube-system";
        let event = json!({
            "metadata": {"name": topic, "labels": {"kubetrial.io/notice": "true"}},
            "involvedObject": {"kind": "Namespace", "namespace": namespace, "name": namespace},
            "type": "Normal",
            "reason": "NotSimulated",
        });
        self.record(namespace, event, message).await;
    }

    async fn record(&self, namespace: &str, event: Value, message: &str) {
        let common = json!({
            "message": message,
            "count": 1,
            "firstTimestamp": now(),
            "lastTimestamp": now(),
            "source": {"component": "capz-controller-manager"},
        });
        let event = pruned(merged(event, common));
        let api = self.shared.management.api(kinds::EVENT, namespace);
        self.log_unwritten(api.apply(event).await);
    }

    fn log_unwritten(&self, written: anyhow::Result<()>) {
        if let Err(error) = written {
            self.log_info(&self.key(), &format!("Unable to write event: {error:#}"));
        }
    }
}
