//! BGZF, the blocked gzip of VCF and BCF (SAM specification, section 4.1), inflated on all threads.
//!
//! noodles-bgzf takes a cut header for the end of the file, starts its own pool, and lacks libdeflate.

use std::io::{self, BufRead, Read};

use libdeflater::Decompressor;
use rayon::prelude::*;

/// Bytes in the header of a block as bgzip, htslib, htsjdk and PLINK write it.
const HEADER_BYTES: usize = 18;
const FOOTER_BYTES: usize = 8;
const MAX_INFLATED_BYTES: usize = 1 << 16;
/// A thread's share of a batch stays within its second-level cache.
const BLOCKS_PER_THREAD: usize = 8;

/// Whether these first bytes of a file are the header of a BGZF block.
pub(crate) fn is_bgzf(start: &[u8]) -> bool {
    start.len() >= HEADER_BYTES && start[..4] == [0x1f, 0x8b, 8, 4] && start[10..16] == *b"\x06\0BC\x02\0"
}

pub(crate) struct Reader<R> {
    source: R,
    compressed: Vec<u8>,
    inflated: Vec<u8>,
    unread: std::ops::Range<usize>,
    /// A whole file ends with an empty block.
    last_block_was_empty: bool,
    /// Whether a batch is one block.
    is_stepwise: bool,
    /// The bytes of the source that `inflated` came from.
    batch: std::ops::Range<u64>,
}

impl<R: BufRead> Reader<R> {
    pub(crate) fn new(source: R) -> Self {
        Self {
            source,
            compressed: Vec::new(),
            inflated: Vec::new(),
            unread: 0..0,
            last_block_was_empty: false,
            is_stepwise: false,
            batch: 0..0,
        }
    }

    /// A reader that inflates a block at a time, on its own thread.
    pub(crate) fn stepwise(source: R) -> Self {
        Self { is_stepwise: true, ..Self::new(source) }
    }

    /// Where a stepwise reader's block starts in its source, and how much of its text has been read.
    pub(crate) fn place(&self) -> (u64, usize) {
        (self.batch.start, self.unread.start)
    }

    /// Appends a block to `compressed`, and returns its compressed and inflated sizes.
    fn read_block(&mut self) -> io::Result<(usize, usize)> {
        let mut header = [0; HEADER_BYTES];
        self.source.read_exact(&mut header).map_err(name_truncation)?;
        let size = usize::from(u16::from_le_bytes([header[16], header[17]])) + 1;
        if !is_bgzf(&header) || size < HEADER_BYTES + FOOTER_BYTES {
            return Err(damaged());
        }
        let start = self.compressed.len();
        self.compressed.extend_from_slice(&header);
        self.compressed.resize(start + size, 0);
        self.source.read_exact(&mut self.compressed[start + HEADER_BYTES..]).map_err(name_truncation)?;
        let inflated_size =
            self.compressed.last_chunk().map_or(0, |bytes| u32::from_le_bytes(*bytes)) as usize;
        if inflated_size > MAX_INFLATED_BYTES {
            return Err(damaged());
        }
        self.last_block_was_empty = inflated_size == 0;
        Ok((size, inflated_size))
    }

    /// Inflates the next batch of blocks. Returns false at the end of the file.
    fn refill(&mut self) -> io::Result<bool> {
        self.compressed.clear();
        let mut sizes = Vec::new();
        // Files are often opened only to see how they start.
        let n_blocks = if self.is_stepwise || self.batch.end == 0 {
            1
        } else {
            BLOCKS_PER_THREAD * rayon::current_num_threads()
        };
        while sizes.len() < n_blocks && !self.source.fill_buf()?.is_empty() {
            sizes.push(self.read_block()?);
        }
        if sizes.is_empty() {
            return if self.last_block_was_empty { Ok(false) } else { Err(truncated()) };
        }
        let total = sizes.iter().map(|&(_, inflated)| inflated).sum();
        if self.inflated.len() < total {
            self.inflated.resize(total, 0);
        }
        let (mut inputs, mut outputs) = (&self.compressed[..], &mut self.inflated[..]);
        let blocks: Vec<_> = sizes
            .iter()
            .filter_map(|&(size, inflated)| inputs.split_off(..size).zip(outputs.split_off_mut(..inflated)))
            .collect();
        blocks.into_par_iter().try_for_each_init(Decompressor::new, |decompressor, (input, output)| {
            match decompressor.gzip_decompress(input, output) {
                Ok(size) if size == output.len() => Ok(()),
                _ => Err(damaged()),
            }
        })?;
        self.unread = 0..total;
        self.batch = self.batch.end..self.batch.end + self.compressed.len() as u64;
        Ok(true)
    }
}

impl<R: BufRead> BufRead for Reader<R> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        while self.unread.is_empty() && self.refill()? {}
        Ok(&self.inflated[self.unread.clone()])
    }

    fn consume(&mut self, amount: usize) {
        self.unread.start += amount;
    }
}

impl<R: BufRead> Read for Reader<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let amount = self.fill_buf()?.read(out)?;
        self.consume(amount);
        Ok(amount)
    }
}

fn damaged() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "a compressed block is damaged; copy the file again")
}

fn truncated() -> io::Error {
    let message = "the file is truncated (it lacks bgzip's end-of-file block); copy or write it again";
    io::Error::new(io::ErrorKind::InvalidData, message)
}

fn name_truncation(error: io::Error) -> io::Error {
    if error.kind() == io::ErrorKind::UnexpectedEof { truncated() } else { error }
}
