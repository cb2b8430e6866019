//! Streams the logs of controllers into the artifacts while they run.
//!
//! A container's latest life is `<container>.log`; its earlier ones, also in an earlier pod of the
//! same name, are `<container>.previous-<N>.log`.

mod cursor;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{BoxFuture, OptionFuture, Shared};
use http_body_util::BodyExt;
use jiff::Timestamp;
use kube::client::Body;
use kubetrial_model::json::JsonExt;
use kubetrial_model::kube_state::namespace_of;
use serde_json::Value;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use self::cursor::Cursor;
use super::{Kind, Kube, Mirror, changed, is_controller};
use crate::Result;
use crate::artifacts::{Folder, Stream};
use crate::http::pauses;

/// How often a log that is complete is asked for before it is given up.
const LAST_READS: usize = 6;

/// Each stream holds a connection at the API server. The logs of further pods, controllers aside,
/// are read when their container or the run ends.
const MOST_STREAMS: usize = 64;
const READS_AT_ONCE: usize = 8;

/// A stream that is asked for so shortly before a restart may already be the next life's.
const SHORT_LIFE: Duration = Duration::from_secs(10);

/// A listener hears no more of a line than this.
const LONGEST_LINE: usize = 16 * 1024;

/// Hears each line of a log, with the time at which it was logged.
pub type Listener = Arc<dyn Fn(Timestamp, &str) + Send + Sync>;

/// The streams of one cluster. Dropping this cuts them off.
pub struct LogStreams {
    finishing: CancellationToken,
    finished: Shared<BoxFuture<'static, ()>>,
}

impl LogStreams {
    /// Follows every container in `namespaces`, into the folder that `folder_of` gives its pod.
    pub fn start(
        kube: &Kube,
        pods: &Mirror,
        namespaces: &'static [&str],
        listener: Option<Listener>,
        folder_of: impl Fn(&Value) -> Folder + Send + 'static,
    ) -> Self {
        let finishing = CancellationToken::new();
        let mut follower = Follower {
            kube: kube.clone(),
            finishing: finishing.clone(),
            streams: Arc::new(Semaphore::new(MOST_STREAMS)),
            reads: Arc::new(Semaphore::new(READS_AT_ONCE)),
            listener,
            lives: HashMap::new(),
            tasks: JoinSet::new(),
        };
        let pods = pods.clone();
        let task = tokio::spawn(async move {
            let mut changes = pods.changes();
            loop {
                let last_round = follower.finishing.is_cancelled();
                for pod in namespaces
                    .iter()
                    .flat_map(|namespace| pods.within(namespace))
                {
                    follower.notice(&pod, &folder_of);
                }
                follower.end_lives_without(&pods);
                if last_round {
                    return follower.tasks.join_all().map(drop).await;
                }
                follower
                    .finishing
                    .run_until_cancelled(changed(Some(&mut changes)))
                    .await;
            }
        });
        Self {
            finishing,
            finished: AbortOnDropHandle::new(task).map(drop).boxed().shared(),
        }
    }

    /// Fetches what each log has gained, and ends the streams.
    pub async fn finish(&self) {
        self.finishing.cancel();
        self.finished.clone().await;
    }
}

struct Follower {
    kube: Kube,
    finishing: CancellationToken,
    streams: Arc<Semaphore>,
    reads: Arc<Semaphore>,
    listener: Option<Listener>,
    /// By namespace, pod and container: the life that is followed.
    lives: HashMap<(String, String, String), Life>,
    tasks: JoinSet<()>,
}

struct Life {
    pod_uid: String,
    /// How many lives the container had in earlier pods.
    inherited: i64,
    restarts: i64,
    end: End,
}

/// How a life ends.
#[derive(Clone, Default)]
struct End {
    over: CancellationToken,
    /// The next life is in the same pod, so this one's log can still be read.
    restarted: CancellationToken,
}

impl Follower {
    fn notice(&mut self, pod: &Value, folder_of: &impl Fn(&Value) -> Folder) {
        for status in pod
            .items("/status/initContainerStatuses")
            .iter()
            .chain(pod.items("/status/containerStatuses"))
        {
            let (container, restarts) =
                (status.name(), status.number("/restartCount").unwrap_or(0));
            let key = (
                namespace_of(pod).to_owned(),
                pod.name().to_owned(),
                container.to_owned(),
            );
            let pod_uid = pod.text("/metadata/uid").unwrap_or_default().to_owned();
            let (followed, inherited) = match self.lives.get(&key) {
                Some(life) if life.pod_uid == pod_uid => (Some(life.restarts), life.inherited),
                Some(life) => (None, life.inherited + life.restarts + 1),
                None => (None, 0),
            };
            let ended = status.pointer("/state/terminated").is_some()
                || status.is("/state/waiting/reason", "CrashLoopBackOff");
            if followed >= Some(restarts) || !(ended || status.pointer("/state/running").is_some())
            {
                continue;
            }
            let folder = folder_of(pod);
            let path = format!(
                "{}/log?container={container}&timestamps=true",
                Kind::core("Pod").path(&key.0, &key.1)
            );
            let (latest, earlier) = (format!("{container}.log"), |life: i64| {
                format!("{container}.previous-{life}.log")
            });
            if let Some(life) = self.lives.get(&key) {
                life.end.over.cancel();
                if followed == Some(restarts - 1) {
                    life.end.restarted.cancel();
                }
                folder.rename(&latest, &earlier(life.inherited + life.restarts));
            }
            if restarts > 0 && followed != Some(restarts - 1) {
                let mut missed = self.log(&path, folder.create(&earlier(inherited + restarts - 1)));
                self.tasks
                    .spawn(async move { missed.read_rest("&previous=true").await });
            }
            let end = End::default();
            let log = self.log(&path, folder.create(&latest));
            let streams = (!is_controller(pod)).then(|| self.streams.clone());
            self.tasks
                .spawn(log.follow(ended, streams, end.clone(), self.finishing.clone()));
            self.lives.insert(
                key,
                Life {
                    pod_uid,
                    inherited,
                    restarts,
                    end,
                },
            );
        }
    }

    fn log(&self, path: &str, file: Stream) -> Log {
        Log {
            kube: self.kube.clone(),
            reads: self.reads.clone(),
            path: path.to_owned(),
            file,
            cursor: Cursor::default(),
            listener: self.listener.clone(),
            line: Vec::new(),
        }
    }

    fn end_lives_without(&mut self, pods: &Mirror) {
        let gone = self
            .lives
            .iter()
            .filter(|((namespace, pod, _), _)| pods.get(namespace, pod).is_none());
        gone.for_each(|(_, life)| life.end.over.cancel());
    }
}

/// The log of one life of one container.
struct Log {
    kube: Kube,
    reads: Arc<Semaphore>,
    path: String,
    file: Stream,
    cursor: Cursor,
    listener: Option<Listener>,
    /// What has come of the line that the listener hears next.
    line: Vec<u8>,
}

impl Log {
    /// Follows the log, unless it has `ended`, once it gets one of the `streams`.
    async fn follow(
        mut self,
        ended: bool,
        streams: Option<Arc<Semaphore>>,
        End { over, restarted }: End,
        finishing: CancellationToken,
    ) {
        let began = Instant::now();
        let following = async {
            let turn = OptionFuture::from(streams.map(Semaphore::acquire_owned));
            let Some(_turn) = over.run_until_cancelled(turn).await else {
                return;
            };
            for pause in pauses(Duration::from_millis(200), Duration::from_secs(10)) {
                if let Err(error) = self.read("&follow=true").await {
                    tracing::debug!("a log stream broke: {error}");
                }
                // Asking again now would get the next life's log.
                if over
                    .run_until_cancelled(tokio::time::sleep(pause))
                    .await
                    .is_none()
                {
                    break;
                }
            }
        };
        let following = restarted.run_until_cancelled(following);
        let following = OptionFuture::from((!ended).then_some(following));
        finishing.run_until_cancelled(following).await;
        if restarted.is_cancelled() && began.elapsed() < SHORT_LIFE && self.replace().await.is_ok()
        {
            return;
        }
        self.read_rest(if over.is_cancelled() {
            "&previous=true"
        } else {
            ""
        })
        .await;
    }

    /// Writes the previous life's log in place of what was streamed.
    async fn replace(&mut self) -> Result {
        let path = format!("{}&previous=true", self.path);
        let body = self.kube.stream(&path).await?;
        self.file.empty();
        (self.cursor, self.line) = Default::default();
        self.copy(body).await
    }

    async fn read_rest(&mut self, query: &str) {
        for pause in pauses(Duration::from_millis(20), Duration::from_secs(1)).take(LAST_READS) {
            let turn = self.reads.clone().acquire_owned().await;
            if self.read(query).await.is_ok() {
                return;
            }
            drop(turn);
            tokio::time::sleep(pause).await;
        }
    }

    async fn read(&mut self, query: &str) -> Result {
        let since = self
            .cursor
            .resume()
            .map(|time| format!("&sinceTime={time:.0}"))
            .unwrap_or_default();
        let path = format!("{}{query}{since}", self.path);
        let body = self.kube.stream(&path).await?;
        self.copy(body).await
    }

    async fn copy(&mut self, mut body: Body) -> Result {
        while let Some(frame) = body.frame().await {
            if let Ok(piece) = frame?.into_data() {
                let mut whole = Vec::with_capacity(piece.len());
                for part in piece.split_inclusive(|byte| *byte == b'\n') {
                    let text = self.cursor.take(part);
                    self.tell(&text);
                    whole.extend(text);
                }
                self.file.write(&whole);
            }
        }
        Ok(())
    }

    /// `text` is a line, or a part of one.
    fn tell(&mut self, text: &[u8]) {
        let Some((listener, (time, _))) = self.listener.as_ref().zip(self.cursor.written) else {
            return;
        };
        self.line
            .extend(text.iter().take(LONGEST_LINE - self.line.len()));
        if text.ends_with(b"\n") {
            listener(time, &String::from_utf8_lossy(&self.line));
            self.line.clear();
        }
    }
}
