//! An image's files, as its layers leave them.
//!
//! No layer is unpacked. The tree exists only in memory, and points into one nameless file, so no
//! name or link in a layer ever reaches this machine's file system.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context as _, ensure};
use tar::EntryType;

/// The most that an image's layers may hold, so that a small one cannot fill the disk or the memory.
pub const MAX_BYTES: u64 = 8 << 30;
const MAX_ENTRIES: usize = 1_000_000;
/// Linux's own limits.
const MAX_LINKS: usize = 40;
const MAX_PATH: usize = 4096;

const WHITEOUT: &[u8] = b".wh.";
/// After [`WHITEOUT`], this hides all that lower layers have in the folder.
const OPAQUE: &[u8] = b".wh..opq";

pub struct Filesystem {
    /// The layers' tar archives, one after the other.
    archives: File,
    /// By path from the root, with the layer that each came from. A folder need not be listed.
    nodes: BTreeMap<PathBuf, (Node, usize)>,
    layers: usize,
}

enum Node {
    File(Extent),
    Folder,
    Link(PathBuf),
    /// A device, a pipe or the like.
    Other,
}

/// Where a file's bytes are in the archives.
#[derive(Clone, Copy)]
pub struct Extent {
    start: u64,
    size: u64,
}

impl Filesystem {
    /// `scratch` is an empty file.
    pub fn new(scratch: File) -> Self {
        Self {
            archives: scratch,
            nodes: BTreeMap::new(),
            layers: 0,
        }
    }

    /// Lays a tar archive over the others: plain, or compressed with gzip or zstd.
    pub fn add_layer(&mut self, mut blob: impl Read + Seek) -> anyhow::Result<()> {
        blob.rewind()?;
        let mut archives = self.archives.try_clone()?;
        let start = archives.seek(SeekFrom::End(0))?;
        let mut tar = decompressed(BufReader::new(blob))?.take(MAX_BYTES.saturating_sub(start));
        io::copy(&mut tar, &mut archives)?;
        ensure!(tar.limit() > 0, "the image exceeds {} GiB", MAX_BYTES >> 30);

        archives.seek(SeekFrom::Start(start))?;
        self.layers += 1;
        for entry in tar::Archive::new(BufReader::new(archives)).entries()? {
            let entry = entry?;
            let target = entry.link_name()?.unwrap_or_default();
            let node = match entry.header().entry_type() {
                EntryType::Regular | EntryType::Continuous => Node::File(Extent {
                    start: start + entry.raw_file_position(),
                    size: entry.size(),
                }),
                EntryType::Directory => Node::Folder,
                EntryType::Symlink => Node::Link(checked_length(&target)?.to_owned()),
                EntryType::Link => self.file(&inside(&target)?).map_or(Node::Other, Node::File),
                _ => Node::Other,
            };
            self.add(&inside(&entry.path()?)?, node)?;
            ensure!(
                self.nodes.len() <= MAX_ENTRIES,
                "the image has too many files"
            );
        }
        Ok(())
    }

    /// The regular file that `path` leads to.
    pub fn file(&self, path: &Path) -> Option<Extent> {
        match self.nodes.get(&self.resolve(path)?)? {
            (Node::File(extent), _) => Some(*extent),
            _ => None,
        }
    }

    /// The files directly in `folder`. No name has a slash or is `..`.
    pub fn files_in(&self, folder: &Path) -> Vec<(&OsStr, Extent)> {
        let Some(folder) = self.resolve(folder) else {
            return Vec::new();
        };
        let children = (self.nodes.keys()).filter(|path| path.parent() == Some(&folder));
        children
            .filter_map(|path| Some((path.file_name()?, self.file(path)?)))
            .collect()
    }

    /// Writes `file` to the new file `to`. Owners, capabilities and set-id bits stay behind.
    pub fn copy(&self, file: Extent, to: &Path, mode: u32) -> anyhow::Result<()> {
        let copy = || {
            let mut archives = &self.archives;
            archives.seek(SeekFrom::Start(file.start))?;
            let mut copy = File::options()
                .write(true)
                .create_new(true)
                .mode(mode)
                .open(to)?;
            io::copy(&mut archives.take(file.size), &mut copy)?;
            copy.sync_all()
        };
        copy().with_context(|| format!("cannot write {}", to.display()))
    }

    fn add(&mut self, path: &Path, node: Node) -> anyhow::Result<()> {
        let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else {
            return Ok(());
        };
        let parent = self.resolve(parent);
        let parent = parent.with_context(|| format!("{path:?} is below a loop of links"))?;
        match name.as_bytes().strip_prefix(WHITEOUT) {
            Some(OPAQUE) => self.remove(&parent, self.layers),
            Some(hidden) => self.remove(&parent.join(OsStr::from_bytes(hidden)), self.layers),
            None => {
                let path = parent.join(name);
                if !matches!(node, Node::Folder) {
                    self.remove(&path, usize::MAX);
                }
                self.nodes.insert(path, (node, self.layers));
            }
        }
        Ok(())
    }

    /// Removes what the layers under `layer` have at or below `path`.
    fn remove(&mut self, path: &Path, layer: usize) {
        let below =
            (self.nodes.range(path.to_owned()..)).take_while(|(key, _)| key.starts_with(path));
        let hidden = below.filter(|(_, (_, from))| *from < layer);
        for key in hidden.map(|(key, _)| key.clone()).collect::<Vec<_>>() {
            self.nodes.remove(&key);
        }
    }

    /// Follows links as in a container, where nothing is above the root. A loop gives none.
    fn resolve(&self, path: &Path) -> Option<PathBuf> {
        let (mut resolved, mut links) = (PathBuf::new(), 0);
        let mut rest: Vec<Component> = path.components().rev().collect();
        while let Some(component) = rest.pop() {
            match component {
                Component::RootDir => resolved.clear(),
                Component::ParentDir => drop(resolved.pop()),
                Component::Normal(name) => resolved.push(name),
                Component::CurDir | Component::Prefix(_) => {}
            }
            if let Some((Node::Link(target), _)) = self.nodes.get(&resolved) {
                links += 1;
                if links > MAX_LINKS {
                    return None;
                }
                resolved.pop();
                rest.extend(target.components().rev());
            }
        }
        Some(resolved)
    }
}

/// By its first bytes, as container runtimes do: media types are often wrong.
fn decompressed<'a>(mut blob: impl BufRead + 'a) -> io::Result<Box<dyn Read + 'a>> {
    Ok(match blob.fill_buf()? {
        [0x1f, 0x8b, ..] => Box::new(flate2::bufread::MultiGzDecoder::new(blob)),
        // A frame of data, or one to skip.
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
            Box::new(zstd::Decoder::with_buffer(blob)?)
        }
        _ => Box::new(blob),
    })
}

/// An entry's name as a path from the root. Some builders start theirs with `/` or `./`.
fn inside(name: &Path) -> anyhow::Result<PathBuf> {
    let mut path = PathBuf::new();
    for component in checked_length(name)?.components() {
        match component {
            Component::Normal(part) => path.push(part),
            Component::ParentDir => ensure!(path.pop(), "{name:?} leads out of the image"),
            _ => {}
        }
    }
    Ok(path)
}

fn checked_length(path: &Path) -> anyhow::Result<&Path> {
    ensure!(
        path.as_os_str().len() <= MAX_PATH,
        "a name in it is too long"
    );
    Ok(path)
}

#[cfg(test)]
#[path = "filesystem_tests.rs"]
mod tests;
