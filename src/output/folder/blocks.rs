//! A result that is too large for one thread to write.
//!
//! Linux's own file systems let one thread at a time copy into a file's cache. So whole blocks go straight to the
//! disk where that is possible, which many threads can do at once, and which spares the copy.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, ErrorKind},
    ops::{Deref, DerefMut, Range},
    os::unix::fs::FileExt,
    path::Path,
    sync::Mutex,
};

use xxhash_rust::xxh3::xxh3_64;

use super::ledger::{self, BLOCK_BYTES, Receipt};

/// Memory that goes straight to a disk must start at a multiple of its sector.
const ALIGNMENT: usize = 4096;

/// A file whose parts are written side by side, each from its own offset. They must cover it without a gap.
pub struct Blocks {
    file: File,
    /// The same, past the cache.
    direct: Option<File>,
    /// The blocks in which one part ends and another begins, and the bytes that each has so far.
    shared: Mutex<BTreeMap<u64, (Block, usize)>>,
    hashes: Mutex<BTreeMap<u64, u64>>,
    receipt: Receipt,
}

impl Blocks {
    pub(super) fn create(path: &Path, receipt: Receipt) -> io::Result<Self> {
        let (file, shared, hashes) = (File::create(path)?, Mutex::default(), Mutex::default());
        Ok(Self { file, direct: open_direct(path), shared, hashes, receipt })
    }

    /// Sets room aside, since writes that lengthen a file wait for each other. Any failure shows when they come.
    pub fn reserve(&self, _bytes: Range<u64>) {
        #[cfg(target_os = "linux")]
        // SAFETY: the file is open, and no memory is passed.
        unsafe {
            let file = std::os::fd::AsRawFd::as_raw_fd(&self.file);
            libc::fallocate(file, 0, _bytes.start as _, (_bytes.end - _bytes.start) as _);
        }
    }

    /// A writer of the bytes from `offset` on.
    pub fn part(&self, offset: u64) -> Part<'_> {
        let (index, start) = (offset / BLOCK_BYTES as u64, (offset % BLOCK_BYTES as u64) as usize);
        Part { blocks: self, index, block: Block::new(), filled: start..start }
    }

    /// Writes the last block.
    pub fn finish(self) -> io::Result<()> {
        let shared = std::mem::take(&mut *self.shared.lock().expect("no holder panics"));
        assert!(shared.len() <= 1, "the parts leave no gap");
        shared.into_iter().try_for_each(|(index, (block, len))| self.write(index, &block[..len]))?;
        self.receipt
            .sign(ledger::of_blocks(self.hashes.into_inner().expect("no holder panics").into_values()));
        Ok(())
    }

    fn write(&self, index: u64, bytes: &[u8]) -> io::Result<()> {
        let (offset, hash) = (index * BLOCK_BYTES as u64, xxh3_64(bytes));
        self.hashes.lock().expect("no holder panics").insert(index, hash);
        let direct = self.direct.as_ref().filter(|_| bytes.len() == BLOCK_BYTES);
        // A file system may take the flag, and then want another alignment.
        let is_refused = |outcome: &io::Result<()>| {
            outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::InvalidInput)
        };
        let outcome =
            direct.map(|file| file.write_all_at(bytes, offset)).filter(|outcome| !is_refused(outcome));
        outcome.unwrap_or_else(|| self.file.write_all_at(bytes, offset))
    }

    /// Takes the `filled` bytes of a block. Whoever completes it writes it.
    fn add(&self, index: u64, own: &Block, filled: Range<usize>) -> io::Result<()> {
        if filled.len() == BLOCK_BYTES {
            return self.write(index, own);
        }
        let mut shared = self.shared.lock().expect("no holder panics");
        let (block, len) = shared.entry(index).or_insert_with(|| (Block::new(), 0));
        block[filled.clone()].copy_from_slice(&own[filled.clone()]);
        *len += filled.len();
        let whole = (*len == BLOCK_BYTES).then(|| shared.remove(&index)).flatten();
        drop(shared);
        whole.map_or(Ok(()), |(block, _)| self.write(index, &block))
    }
}

fn open_direct(_path: &Path) -> Option<File> {
    #[cfg(target_os = "linux")]
    return std::os::unix::fs::OpenOptionsExt::custom_flags(File::options().write(true), libc::O_DIRECT)
        .open(_path)
        .ok();
    #[cfg(not(target_os = "linux"))]
    None
}

/// One thread's stretch of a file. It must be flushed.
pub struct Part<'a> {
    blocks: &'a Blocks,
    index: u64,
    block: Block,
    filled: Range<usize>,
}

impl io::Write for Part<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let len = bytes.len().min(BLOCK_BYTES - self.filled.end);
        self.block[self.filled.end..][..len].copy_from_slice(&bytes[..len]);
        self.filled.end += len;
        if self.filled.end == BLOCK_BYTES {
            self.flush()?;
            (self.index, self.filled) = (self.index + 1, 0..0);
        }
        Ok(len)
    }

    fn flush(&mut self) -> io::Result<()> {
        let filled = self.filled.clone();
        self.filled.start = filled.end;
        if filled.is_empty() { Ok(()) } else { self.blocks.add(self.index, &self.block, filled) }
    }
}

/// [`BLOCK_BYTES`] of aligned memory, and where they start.
struct Block(Vec<u8>, usize);

impl Block {
    fn new() -> Self {
        let bytes = vec![0; BLOCK_BYTES + ALIGNMENT];
        let start = bytes.as_ptr().align_offset(ALIGNMENT);
        Self(bytes, start)
    }
}

impl Deref for Block {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0[self.1..][..BLOCK_BYTES]
    }
}

impl DerefMut for Block {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.0[self.1..][..BLOCK_BYTES]
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn parts_in_any_order_give_the_file_and_the_hash_that_it_is_known_by() {
        let folder = tempfile::tempdir().unwrap();
        for len in [3 * BLOCK_BYTES, 3 * BLOCK_BYTES + 77] {
            let bytes = Vec::from_iter((0..len).map(|at| (at % 251) as u8));
            let (path, receipt) = (folder.path().join("file"), Receipt::default());
            let file = Blocks::create(&path, receipt.clone()).unwrap();
            file.reserve(0..len as u64);
            let cuts = [0, 10, 500, BLOCK_BYTES, 3 * BLOCK_BYTES - 1, len];
            for &[start, end] in cuts.array_windows().rev() {
                let mut part = file.part(start as u64);
                part.write_all(&bytes[start..end]).and_then(|()| part.flush()).unwrap();
            }
            file.finish().unwrap();
            assert!(std::fs::read(&path).unwrap() == bytes);
            let hash = receipt.hash().unwrap();
            assert!(ledger::has_hash(&path, &hash));
            File::options().write(true).open(&path).unwrap().write_all_at(b"edited", len as u64 - 6).unwrap();
            assert!(!ledger::has_hash(&path, &hash));
        }
    }
}
