//! The part of a process's log that belongs to one of the pods that show it in turn.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

/// A preface, then what a file gains between [`Excerpt::begin`] and [`Excerpt::end`].
#[derive(Default)]
pub struct Excerpt {
    preface: String,
    start: OnceLock<(PathBuf, u64)>,
    end: OnceLock<u64>,
}

impl Excerpt {
    pub fn after(preface: String) -> Arc<Self> {
        Arc::new(Self {
            preface,
            ..Self::default()
        })
    }

    pub fn begin(&self, log: &Path, offset: u64) {
        self.start.get_or_init(|| (log.to_owned(), offset));
    }

    /// Returns the offset at which the next excerpt begins.
    pub fn end(&self) -> u64 {
        *self.end.get_or_init(|| self.offset_reached())
    }

    pub fn open(self: Arc<Self>) -> impl Read + Seek + Send {
        Reader {
            excerpt: self,
            file: None,
            position: 0,
        }
    }

    fn offset_reached(&self) -> u64 {
        let written = || Some(fs::metadata(&self.start.get()?.0).ok()?.len());
        self.end.get().copied().or_else(written).unwrap_or_default()
    }

    fn len(&self) -> u64 {
        let taken = |(_, start): &(_, u64)| self.offset_reached().saturating_sub(*start);
        self.preface.len() as u64 + self.start.get().map_or(0, taken)
    }
}

struct Reader {
    excerpt: Arc<Excerpt>,
    file: Option<File>,
    position: u64,
}

impl Reader {
    fn read_here(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Excerpt {
            preface,
            start,
            end,
        } = &*self.excerpt;
        let Some(past_preface) = self.position.checked_sub(preface.len() as u64) else {
            return (&preface.as_bytes()[self.position as usize..]).read(buffer);
        };
        let Some((log, start)) = start.get() else {
            return Ok(0);
        };
        let file = match &mut self.file {
            Some(file) => file,
            closed => closed.insert(File::open(log)?),
        };
        let offset = start + past_preface;
        let read = file.read_at(buffer, offset)? as u64;
        let allowed = end.get().map_or(read, |end| end.saturating_sub(offset));
        Ok(read.min(allowed) as usize)
    }
}

impl Read for Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.read_here(buffer)?;
        self.position += read as u64;
        Ok(read)
    }
}

impl Seek for Reader {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.position = match to {
            SeekFrom::Start(position) => position,
            SeekFrom::End(by) => self.excerpt.len().saturating_add_signed(by),
            SeekFrom::Current(by) => self.position.saturating_add_signed(by),
        };
        Ok(self.position)
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn successive_excerpts_hold_each_line_once_even_for_readers_that_came_early() {
        let mut log = tempfile::NamedTempFile::new().unwrap();
        let [first, second] = ["", "standing by\n"].map(|preface| Excerpt::after(preface.into()));
        let mut readers = [first.clone().open(), second.clone().open()];
        let mut gained = || {
            readers
                .each_mut()
                .map(|reader| io::read_to_string(reader).unwrap())
        };
        first.begin(log.path(), 0);
        log.write_all(b"one\n").unwrap();
        assert_eq!(gained(), ["one\n", "standing by\n"]);
        log.write_all(b"two\n").unwrap();
        second.begin(log.path(), first.end());
        log.write_all(b"three\n").unwrap();
        assert_eq!(gained(), ["two\n", "three\n"]);
        assert_eq!([first.len(), second.len()], [8, 18]);
    }
}
