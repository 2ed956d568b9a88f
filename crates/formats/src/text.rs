//! Opens plain or compressed files, and reads them line by line.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use crate::error::InFile;
use crate::limits::{self, MAX_LINE_BYTES, MAX_SAMPLES, MAX_TABLE_BYTES, MAX_TABLE_CELLS};
use crate::{Error, Result, bgzf, table};

const BUFFER_BYTES: usize = 1 << 18;
/// A longer table or line is measured before it is stored, so that one past a limit takes little memory. No
/// shorter one can be past a limit.
const UNMEASURED_BYTES: usize = 16 << 20;

/// The decompressed bytes of a file.
pub(crate) type Stream = Box<dyn BufRead + Send>;

pub(crate) fn open(path: &Path) -> Result<Stream> {
    let mut file = BufReader::with_capacity(BUFFER_BYTES, File::open(path).in_file(path)?);
    Ok(match file.fill_buf().in_file(path)? {
        start if bgzf::is_bgzf(start) => Box::new(bgzf::Reader::new(file)),
        [0x1f, 0x8b, ..] => {
            Box::new(BufReader::with_capacity(BUFFER_BYTES, flate2::bufread::MultiGzDecoder::new(file)))
        }
        // pzstd starts with a skippable frame.
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
            Box::new(BufReader::with_capacity(BUFFER_BYTES, zstd::Decoder::with_buffer(file).in_file(path)?))
        }
        [b'B', b'Z', b'h', _, b'1', b'A', b'Y', ..] | [0xfd, b'7', b'z', b'X', b'Z', ..] => {
            return Err(Error::in_file(
                path,
                "bzip2 and xz cannot be read; decompress the file, or use bgzip",
            ));
        }
        _ => Box::new(file),
    })
}

/// The decompressed bytes of a table.
pub(crate) fn read_bytes(path: &Path) -> Result<Vec<u8>> {
    read_checked(path, |_| Ok(()))
}

/// The text of a file with a sample on each line.
pub(crate) fn read_samples(path: &Path) -> Result<String> {
    read_checked(path, check_sample_count).map(|bytes| decode(&bytes))
}

/// Refuses a file with too many lines that are no comments.
pub(crate) fn check_sample_count(path: &Path) -> Result<()> {
    let (mut lines, mut count) = (Lines::open(path)?, 0);
    while let Some(line) = lines.next()? {
        count += usize::from(!line.bytes.starts_with(b"#"));
        limits::check(count, MAX_SAMPLES, "samples").in_file(path)?;
    }
    Ok(())
}

/// A long file must first pass `check_long` and the limits on tables.
fn read_checked(path: &Path, check_long: fn(&Path) -> Result<()>) -> Result<Vec<u8>> {
    let (mut stream, mut bytes) = (open(path)?, Vec::new());
    if (&mut stream).take(UNMEASURED_BYTES as u64).read_to_end(&mut bytes).in_file(path)? == UNMEASURED_BYTES
    {
        if !path.is_file() {
            return Err(Error::in_file(
                path,
                "a table of this size cannot be read from a pipe; write it to a file",
            ));
        }
        check_long(path)?;
        let separator = table::separator(decode(&bytes[..BUFFER_BYTES]).lines());
        check_table_size(path, separator.map(|mark| mark as u8))?;
        stream.read_to_end(&mut bytes).in_file(path)?;
    }
    Ok(bytes)
}

fn check_table_size(path: &Path, separator: Option<u8>) -> Result<()> {
    let (mut stream, mut n_bytes, mut n_cells) = (open(path)?, 0, 0);
    limits::check(path.metadata().in_file(path)?.len() as usize, MAX_TABLE_BYTES, "bytes in a table")
        .in_file(path)?;
    while let buffer @ [_, ..] = stream.fill_buf().in_file(path)? {
        let length = buffer.len();
        n_bytes += length;
        let n_words = || buffer.iter().zip(&buffer[1..]).filter(|&(&a, &b)| (a > b' ') & (b == b' ')).count();
        n_cells += count(b'\n', buffer) + separator.map_or_else(n_words, |mark| count(mark, buffer));
        limits::check(n_bytes, MAX_TABLE_BYTES, "bytes in a table").in_file(path)?;
        limits::check(n_cells, MAX_TABLE_CELLS, "cells in a table").in_file(path)?;
        stream.consume(length);
    }
    Ok(())
}

/// How often `byte` occurs.
pub(crate) fn count(byte: u8, bytes: &[u8]) -> usize {
    memchr::memchr_iter(byte, bytes).count()
}

/// UTF-8, or UTF-16 with a byte-order mark, with every line ending made `\n`.
pub(crate) fn decode(bytes: &[u8]) -> String {
    encoding_rs::UTF_8.decode(bytes).0.replace("\r\n", "\n").replace('\r', "\n")
}

pub(crate) fn read_string(path: &Path) -> Result<String> {
    Ok(decode(&read_bytes(path)?))
}

/// The lines of a file that are not blank, lent without a copy where they lie within one buffer.
pub(crate) struct Lines {
    path: PathBuf,
    stream: Stream,
    number: u64,
    lent_bytes: usize,
    joined: Vec<u8>,
    has_measured: bool,
    is_put_back: bool,
}

#[derive(Debug, thiserror::Error)]
#[error("the lines end in carriage returns alone; save the file with Unix or Windows line endings")]
struct CarriageReturns;

/// One line, without its ending.
#[derive(Clone, Copy)]
pub(crate) struct Line<'a> {
    pub bytes: &'a [u8],
    pub number: u64,
    /// False for a last line that no newline ends.
    pub ended: bool,
    path: &'a Path,
}

impl<'a> Line<'a> {
    /// One from somewhere in a file.
    pub(crate) fn unnumbered(path: &'a Path, bytes: &'a [u8]) -> Self {
        Self { bytes: bytes.trim_ascii_end(), number: 0, ended: true, path }
    }

    pub(crate) fn error(&self, cause: impl std::error::Error + Send + Sync + 'static) -> Error {
        Error::at_line(self.path, self.number, cause)
    }

    pub(crate) fn text(&self) -> std::borrow::Cow<'a, str> {
        str::from_utf8(self.bytes).map_or_else(|_| String::from_utf8_lossy(self.bytes), Into::into)
    }
}

impl Lines {
    pub(crate) fn open(path: &Path) -> Result<Self> {
        Ok(Self::new(path, open(path)?))
    }

    pub(crate) fn new(path: &Path, stream: Stream) -> Self {
        Self {
            path: path.to_owned(),
            stream,
            number: 0,
            lent_bytes: 0,
            joined: Vec::new(),
            has_measured: false,
            is_put_back: false,
        }
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// Has the line that was just read come again.
    pub(crate) fn put_back(&mut self) {
        self.is_put_back = true;
    }

    pub(crate) fn next(&mut self) -> Result<Option<Line<'_>>> {
        while !std::mem::take(&mut self.is_put_back) {
            self.stream.consume(std::mem::take(&mut self.lent_bytes));
            self.number += 1;
            let buffer = self.stream.fill_buf().in_file(&self.path)?;
            if buffer.is_empty() {
                return Ok(None);
            }
            let is_blank = if let Some(end) = memchr::memchr(b'\n', buffer) {
                self.lent_bytes = end + 1;
                buffer[..end].trim_ascii_start().is_empty()
            } else {
                self.join_across_buffers()?;
                self.joined.trim_ascii_start().is_empty()
            };
            if !is_blank {
                break;
            }
        }
        let mut bytes = match self.lent_bytes {
            0 => &self.joined,
            length => &self.stream.fill_buf().in_file(&self.path)?[..length],
        };
        if self.number == 1 {
            bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
            if bytes.trim_ascii_end().contains(&b'\r') {
                return Err(Error::in_file(&self.path, CarriageReturns));
            }
        }
        let ended = bytes.ends_with(b"\n");
        Ok(Some(Line { bytes: bytes.trim_ascii_end(), number: self.number, ended, path: &self.path }))
    }

    fn join_across_buffers(&mut self) -> Result<()> {
        self.joined.clear();
        let mut read = |most: usize, line: &mut Vec<u8>| {
            (&mut self.stream).take(most as u64).read_until(b'\n', line).in_file(&self.path)
        };
        if read(UNMEASURED_BYTES, &mut self.joined)? == UNMEASURED_BYTES && !self.joined.ends_with(b"\n") {
            // Finding the line again takes a pass up to it, so only the first long one is measured.
            if !std::mem::replace(&mut self.has_measured, true) {
                measure_line(&self.path, self.number, self.joined.starts_with(b"#CHROM"))?;
            }
            read(MAX_LINE_BYTES, &mut self.joined)?;
        }
        limits::check(self.joined.len(), MAX_LINE_BYTES, "bytes in a line")
            .map_err(|cause| Error::at_line(&self.path, self.number, cause))
    }
}

/// Refuses a line that is too long, or is a VCF's header and names too many samples.
fn measure_line(path: &Path, number: u64, names_samples: bool) -> Result<()> {
    let (mut stream, mut n_bytes, mut n_tabs) = (open(path)?, 0, 0);
    (1..number).try_for_each(|_| stream.skip_until(b'\n').map(drop)).in_file(path)?;
    loop {
        let buffer = stream.fill_buf().in_file(path)?;
        let length = memchr::memchr(b'\n', buffer).unwrap_or(buffer.len());
        if length == 0 {
            return Ok(());
        }
        n_bytes += length;
        n_tabs += if names_samples { count(b'\t', &buffer[..length]) } else { 0 };
        limits::check(n_bytes, MAX_LINE_BYTES, "bytes in a line")
            .and(limits::check(n_tabs.saturating_sub(8), MAX_SAMPLES, "samples"))
            .map_err(|cause| Error::at_line(path, number, cause))?;
        stream.consume(length);
    }
}

/// The first `N` whitespace-separated fields of a line, and how many of them it has.
pub(crate) fn fields<const N: usize>(line: &str) -> ([&str; N], usize) {
    let (mut fields, mut count) = ([""; N], 0);
    for (slot, field) in fields.iter_mut().zip(line.split_ascii_whitespace()) {
        *slot = field;
        count += 1;
    }
    (fields, count)
}
