//! Container logs, read as a kubelet reads them and in constant memory.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read, Seek, SeekFrom, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures::Stream;
use jiff::{SignedDuration, Timestamp, civil, tz::Offset};
use parking_lot::Mutex;
use serde::Deserialize;
use tokio_util::sync::CancellationToken;

use super::Excerpt;

const CHUNK: usize = 64 << 10;
/// How often a followed file is looked at. Its writer is another process.
const FOLLOW_INTERVAL: Duration = Duration::from_millis(50);

#[derive(Clone)]
pub enum Output {
    /// A real process's, in klog's format.
    File(PathBuf),
    /// A part of such a file.
    Excerpt(Arc<Excerpt>),
    Text(Arc<[u8]>),
}

/// One life of a container.
#[derive(Clone)]
pub struct Run {
    output: Output,
    started: Timestamp,
    ended: CancellationToken,
}

impl Run {
    pub fn new(output: Output, ended: CancellationToken) -> Self {
        Self {
            output,
            started: Timestamp::now(),
            ended,
        }
    }
}

struct Container {
    current: Run,
    previous: Option<Run>,
}

/// The logs of one cluster, by namespace and pod, then by container.
#[derive(Clone, Default)]
pub struct Logs(Arc<Mutex<HashMap<PodName, HashMap<String, Container>>>>);

/// A namespace and a name.
pub type PodName = (String, String);

impl Logs {
    /// Records that a container started, or started again.
    pub fn start(&self, pod: &PodName, container: &str, current: Run) {
        let mut pods = self.0.lock();
        let containers = pods.entry(pod.clone()).or_default();
        let previous = containers.remove(container).map(|before| before.current);
        containers.insert(container.to_owned(), Container { current, previous });
    }

    /// Records that a container died and waits to restart, so that its last life is the previous.
    pub fn back_off(&self, pod: &PodName, container: &str) {
        let mut pods = self.0.lock();
        if let Some(container) = pods.get_mut(pod).and_then(|pod| pod.get_mut(container)) {
            container.previous = Some(container.current.clone());
        }
    }

    pub fn remove(&self, pod: &PodName) {
        for container in self.0.lock().remove(pod).unwrap_or_default().values() {
            container.current.ended.cancel();
        }
    }

    /// The run that a request means, or the kubelet's words for why there is none.
    pub fn find(&self, pod: &PodName, name: &str, previous: bool) -> Result<Run, String> {
        let pods = self.0.lock();
        let which = format!("container \"{name}\" in pod \"{}\"", pod.1);
        match pods.get(pod).and_then(|containers| containers.get(name)) {
            None => Err(format!("{which} is waiting to start: ContainerCreating")),
            Some(container) if previous => (container.previous.clone())
                .ok_or_else(|| format!("previous terminated {which} not found")),
            Some(container) => Ok(container.current.clone()),
        }
    }
}

/// The query of a log request.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct LogOptions {
    pub previous: bool,
    follow: bool,
    timestamps: bool,
    tail_lines: Option<u64>,
    limit_bytes: Option<usize>,
    since_time: Option<Timestamp>,
    since_seconds: Option<u32>,
}

trait Source: Read + Seek + Send {}

impl<T: Read + Seek + Send> Source for T {}

/// A request being answered.
pub struct Reader {
    source: io::Take<BufReader<Box<dyn Source>>>,
    ended: CancellationToken,
    timestamps: bool,
    since: Option<Timestamp>,
    room: usize,
    started: civil::DateTime,
    /// The time of the last line that had one.
    time: Timestamp,
    /// What was read of a line that its writer has not finished.
    line: Vec<u8>,
    /// Whether `line` continues one that was too long to hold.
    continued: bool,
}

impl Reader {
    pub fn open(run: Run, options: &LogOptions) -> io::Result<Self> {
        let mut source: Box<dyn Source> = match run.output {
            Output::File(path) => Box::new(File::open(path)?),
            Output::Excerpt(excerpt) => Box::new(excerpt.open()),
            Output::Text(text) => Box::new(Cursor::new(text)),
        };
        let end = source.seek(SeekFrom::End(0))?;
        let start = match options.tail_lines {
            Some(lines) => start_of_last(lines, &mut source, end)?,
            None => 0,
        };
        source.seek(SeekFrom::Start(start))?;
        let (length, ended) = if options.follow {
            (u64::MAX, run.ended)
        } else {
            let over = CancellationToken::new();
            over.cancel();
            (end - start, over)
        };
        let ago = |seconds: u32| Timestamp::now() - SignedDuration::from_secs(seconds.into());
        Ok(Self {
            source: BufReader::with_capacity(CHUNK, source).take(length),
            ended,
            timestamps: options.timestamps,
            since: options.since_time.or(options.since_seconds.map(ago)),
            room: options.limit_bytes.unwrap_or(usize::MAX),
            started: Offset::UTC.to_datetime(run.started),
            time: run.started,
            line: Vec::new(),
            continued: false,
        })
    }

    pub fn into_stream(self) -> impl Stream<Item = io::Result<Vec<u8>>> {
        futures::stream::try_unfold(self, |mut reader| async move {
            Ok(reader.next_chunk().await?.map(|chunk| (chunk, reader)))
        })
    }

    async fn next_chunk(&mut self) -> io::Result<Option<Vec<u8>>> {
        while self.room > 0 {
            // Asked before reading, so that a container's last words are not lost.
            let ended = self.ended.is_cancelled();
            let mut chunk = Vec::new();
            let exhausted = self.read_lines(&mut chunk, ended)?;
            chunk.truncate(self.room);
            self.room -= chunk.len();
            match (chunk.is_empty(), exhausted) {
                (false, _) => return Ok(Some(chunk)),
                (true, false) => tokio::task::yield_now().await,
                (true, true) if ended => break,
                (true, true) => {
                    let pause = tokio::time::sleep(FOLLOW_INTERVAL);
                    self.ended.run_until_cancelled(pause).await;
                }
            }
        }
        Ok(None)
    }

    /// Reads about a chunk, and says whether that was all there is for now.
    fn read_lines(&mut self, chunk: &mut Vec<u8>, ended: bool) -> io::Result<bool> {
        let mut total = 0;
        while total < CHUNK {
            let mut piece = self.source.by_ref().take(CHUNK as u64);
            let read = piece.read_until(b'\n', &mut self.line)?;
            if ended || self.line.ends_with(b"\n") || self.line.len() >= CHUNK {
                self.emit(chunk)?;
            }
            if read == 0 {
                return Ok(true);
            }
            total += read;
        }
        Ok(false)
    }

    fn emit(&mut self, chunk: &mut Vec<u8>) -> io::Result<()> {
        if self.line.is_empty() {
            return Ok(());
        }
        if !self.continued && (self.timestamps || self.since.is_some()) {
            self.time = klog_time(&self.line, self.started).unwrap_or(self.time);
        }
        if self.since.is_none_or(|since| self.time >= since) {
            if self.timestamps && !self.continued {
                write!(chunk, "{:.9} ", self.time)?;
            }
            chunk.extend_from_slice(&self.line);
        }
        self.continued = !self.line.ends_with(b"\n");
        self.line.clear();
        Ok(())
    }
}

/// Where the last `lines` lines before `end` start.
fn start_of_last(mut lines: u64, source: &mut dyn Source, end: u64) -> io::Result<u64> {
    if lines == 0 {
        return Ok(end);
    }
    // The last byte belongs to the last line even if it is a newline.
    let mut unread = end.saturating_sub(1);
    while unread > 0 {
        let start = unread.saturating_sub(CHUNK as u64);
        let mut block = vec![0; (unread - start) as usize];
        source.seek(SeekFrom::Start(start))?;
        source.read_exact(&mut block)?;
        for newline in memchr::memrchr_iter(b'\n', &block) {
            lines -= 1;
            if lines == 0 {
                return Ok(start + newline as u64 + 1);
            }
        }
        unread = start;
    }
    Ok(0)
}

/// The time in a header such as `I0102 15:04:05.000006`. Its year is the one nearest to `started`.
fn klog_time(line: &[u8], started: civil::DateTime) -> Option<Timestamp> {
    let header = std::str::from_utf8(line.get(..21)?).ok()?;
    let header = header.strip_prefix(['I', 'W', 'E', 'F'])?;
    let month: i8 = header.get(..2)?.parse().ok()?;
    let day = header.get(2..4)?.parse().ok()?;
    let year = started.year() + i16::from((started.month() - month) / 7);
    let date = civil::Date::new(year, month, day).ok()?;
    let time = date.to_datetime(header.get(5..)?.parse().ok()?);
    Offset::UTC.to_timestamp(time).ok()
}

#[cfg(test)]
#[path = "logs_tests.rs"]
mod tests;
