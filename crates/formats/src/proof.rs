//! How another process knows that a file of the same name is the same file.

use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3Default;

use crate::error::InFile;
use crate::{Error, Result};

/// A file is hashed in pages that are spread from its first byte to its last: a hundredth of it, up to this many.
const MAX_PAGES: u64 = 64;
const PAGE_BYTES: u64 = 4096;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Proof {
    pub path: PathBuf,
    stamp: Stamp,
    hash: u64,
}

/// The size and the time of modification, which any write changes and a network file system shows alike everywhere.
type Stamp = (u64, i64, i64);

#[derive(Debug, thiserror::Error)]
#[error("this is not the file that the job began with")]
struct OtherFile;

impl Proof {
    /// `None` for a file that has no name to pass on.
    pub fn of(path: &Path, file: &File) -> Option<Self> {
        let path = path.canonicalize().ok().filter(|path| path.to_str().is_some())?;
        let stamp = stamp(file).ok()?;
        Some(Self { path, stamp, hash: hash_pages(file, stamp.0).ok()? })
    }

    pub fn size(&self) -> u64 {
        self.stamp.0
    }

    /// Refuses a file that differs in size, time of modification or hash.
    pub fn open(&self) -> Result<File> {
        let path = &self.path;
        // Opening a pipe would wait for ever.
        self.require(path.metadata().in_file(path)?.is_file())?;
        let file = File::open(path).in_file(path)?;
        self.check(&file)?;
        self.require(hash_pages(&file, self.size()).in_file(path)? == self.hash).map(|()| file)
    }

    /// Refuses an open file that has changed.
    pub fn check(&self, file: &File) -> Result<()> {
        self.require(stamp(file).in_file(&self.path)? == self.stamp)
    }

    fn require(&self, holds: bool) -> Result<()> {
        if holds { Ok(()) } else { Err(Error::in_file(&self.path, OtherFile)) }
    }
}

fn stamp(file: &File) -> io::Result<Stamp> {
    file.metadata().map(|facts| (facts.len(), facts.mtime(), facts.mtime_nsec()))
}

fn hash_pages(file: &File, size: u64) -> io::Result<u64> {
    let (mut hasher, mut page) = (Xxh3Default::new(), vec![0; size.min(PAGE_BYTES) as usize]);
    let (n_gaps, last) = ((size / (100 * PAGE_BYTES)).clamp(2, MAX_PAGES) - 1, size - page.len() as u64);
    for index in 0..=n_gaps {
        file.read_exact_at(&mut page, last * index / n_gaps)?;
        hasher.update(&page);
    }
    Ok(hasher.digest())
}
