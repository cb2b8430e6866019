//! Streams the logs of controllers into the artifacts while they run.
//!
//! A container's latest life is `<container>.log`; its earlier ones, also in an earlier pod of the
//! same name, are `<container>.previous-<N>.log`.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{BoxFuture, OptionFuture, Shared};
use http_body_util::BodyExt;
use jiff::Timestamp;
use kubetrial_model::json::JsonExt;
use kubetrial_model::kube_state::namespace_of;
use serde_json::Value;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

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
    over: CancellationToken,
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
                life.over.cancel();
                folder.rename(&latest, &earlier(life.inherited + life.restarts));
            }
            if restarts > 0 && followed != Some(restarts - 1) {
                let mut missed = self.log(&path, folder.create(&earlier(inherited + restarts - 1)));
                self.tasks
                    .spawn(async move { missed.read_rest("&previous=true").await });
            }
            let over = CancellationToken::new();
            let log = self.log(&path, folder.create(&latest));
            let streams = (!is_controller(pod)).then(|| self.streams.clone());
            self.tasks
                .spawn(log.follow(ended, streams, over.clone(), self.finishing.clone()));
            self.lives.insert(
                key,
                Life {
                    pod_uid,
                    inherited,
                    restarts,
                    over,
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
        gone.for_each(|(_, life)| life.over.cancel());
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
        over: CancellationToken,
        finishing: CancellationToken,
    ) {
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
        let following = OptionFuture::from((!ended).then_some(following));
        finishing.run_until_cancelled(following).await;
        self.read_rest(if over.is_cancelled() {
            "&previous=true"
        } else {
            ""
        })
        .await;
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
        let mut body = self
            .kube
            .stream(&format!("{}{query}{since}", self.path))
            .await?;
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

/// Strips the kubelet's timestamps, and by them drops what a resumed stream sends again.
#[derive(Default)]
struct Cursor {
    /// The time of the last line written, and how many bytes of lines had that time.
    written: Option<(Timestamp, usize)>,
    /// How many of those bytes this stream has still to repeat.
    repeats: usize,
    /// Whether this stream has passed what was written.
    caught_up: bool,
    stamp: Vec<u8>,
    /// The time of the line that is being read, once its stamp is complete.
    line: Option<Timestamp>,
}

impl Cursor {
    /// RFC 3339 with nanoseconds and an offset, and a space.
    const LONGEST_STAMP: usize = 36;

    fn resume(&mut self) -> Option<Timestamp> {
        *self = Self {
            written: self.written,
            repeats: self.written.map_or(0, |(_, bytes)| bytes),
            ..Self::default()
        };
        self.written.map(|(time, _)| time)
    }

    fn take(&mut self, mut piece: &[u8]) -> Vec<u8> {
        let mut text = Vec::with_capacity(piece.len());
        while !piece.is_empty() {
            let end = if self.line.is_some() {
                memchr::memchr(b'\n', piece)
            } else {
                memchr::memchr2(b' ', b'\n', piece)
            };
            let (part, rest) = piece.split_at(end.map_or(piece.len(), |end| end + 1));
            piece = rest;
            if self.line.is_some() {
                self.keep(part, &mut text);
                continue;
            }
            self.stamp.extend_from_slice(part);
            if end.is_some() || self.stamp.len() > Self::LONGEST_STAMP {
                let time = str::from_utf8(&self.stamp)
                    .ok()
                    .and_then(|stamp| stamp.trim_end().parse().ok());
                self.line = time.or(Some(self.written.unwrap_or_default().0));
                if time.is_none() {
                    let unstamped = std::mem::take(&mut self.stamp);
                    self.keep(&unstamped, &mut text);
                }
                self.stamp.clear();
            }
        }
        text
    }

    fn keep(&mut self, part: &[u8], text: &mut Vec<u8>) {
        let time = self.line.unwrap_or_default();
        if part.ends_with(b"\n") {
            self.line = None;
        }
        let (last, bytes) = self.written.unwrap_or((time, 0));
        let repeated = match time.cmp(&last) {
            std::cmp::Ordering::Less if !self.caught_up => part.len(),
            std::cmp::Ordering::Equal if !self.caught_up => part.len().min(self.repeats),
            _ => 0,
        };
        if time == last {
            self.repeats = self.repeats.saturating_sub(repeated);
        }
        if let Some(new) = part.get(repeated..).filter(|new| !new.is_empty()) {
            self.caught_up = true;
            self.written = Some((time, if time == last { bytes } else { 0 } + new.len()));
            text.extend_from_slice(new);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stream_that_breaks_anywhere_resumes_without_gap_or_repeat() {
        let stamped = b"2026-01-02T03:04:05.1Z one\n2026-01-02T03:04:05.2Z same time\n2026-01-02T03:04:05.2Z same time\n2026-01-02T03:04:06Z \nno stamp\n";
        for cut in 0..stamped.len() {
            let mut cursor = Cursor::default();
            let mut text = cursor.take(&stamped[..cut]);
            cursor.resume();
            text.extend(stamped.chunks(7).flat_map(|piece| cursor.take(piece)));
            assert_eq!(
                String::from_utf8(text).unwrap(),
                "one\nsame time\nsame time\n\nno stamp\n",
                "cut at {cut}"
            );
        }
    }
}
