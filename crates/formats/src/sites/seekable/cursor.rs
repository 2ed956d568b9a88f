//! A place in the text of a plain or bgzipped file, from which it is read on.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use super::Address;
use crate::bgzf;
use crate::text::Stream;

/// A BGZF block has at most so many bytes.
const BUFFER_BYTES: usize = 1 << 16;

/// Reads a file that others read too.
pub(super) struct At {
    file: Arc<File>,
    offset: u64,
}

impl Read for At {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        self.file.read_at(out, self.offset).inspect(|&n_read| self.offset += n_read as u64)
    }
}

pub(super) enum Cursor {
    Plain(BufReader<At>),
    /// With the offset of its first block.
    Compressed(bgzf::Reader<BufReader<At>>, u64),
}

impl Cursor {
    fn new(file: &Arc<File>, is_compressed: bool, offset: u64) -> Self {
        let bytes = BufReader::with_capacity(BUFFER_BYTES, At { file: Arc::clone(file), offset });
        if is_compressed {
            Self::Compressed(bgzf::Reader::stepwise(bytes), offset)
        } else {
            Self::Plain(bytes)
        }
    }

    pub fn at(file: &Arc<File>, is_compressed: bool, address: Address) -> Option<Self> {
        let (mut cursor, within) = (Self::new(file, is_compressed, address.offset), address.within as usize);
        (cursor.text().fill_buf().ok()?.len() >= within).then_some(())?;
        cursor.text().consume(within);
        Some(cursor)
    }

    /// Whether a VCF's text is in BGZF blocks, and where its header ends.
    pub fn first_record(file: &Arc<File>, index: u32) -> Option<(bool, Address)> {
        let is_compressed = bgzf::is_bgzf(Self::new(file, false, 0).text().fill_buf().ok()?);
        let (mut cursor, mut start) = (Self::new(file, is_compressed, 0), Vec::new());
        while !start.starts_with(b"#CHROM") {
            start.clear();
            cursor.text().take(6).read_until(b'\n', &mut start).ok()?;
            (start.starts_with(b"#") && !start.ends_with(b"\n")).then_some(())?;
            cursor.text().skip_until(b'\n').ok()?;
        }
        Some((is_compressed, cursor.address(index)))
    }

    /// At the first line whose address is `offset` or more.
    pub fn after(file: &Arc<File>, is_compressed: bool, offset: u64) -> Option<Self> {
        let start = if is_compressed {
            let mut bytes = Vec::new();
            At { file: Arc::clone(file), offset }
                .take(2 * BUFFER_BYTES as u64)
                .read_to_end(&mut bytes)
                .ok()?;
            offset + (0..bytes.len()).find(|&at| bgzf::is_bgzf(&bytes[at..]))? as u64
        } else {
            offset.checked_sub(1)?
        };
        let mut cursor = Self::new(file, is_compressed, start);
        cursor.text().skip_until(b'\n').ok()?;
        Some(cursor)
    }

    pub fn text(&mut self) -> &mut dyn BufRead {
        match self {
            Self::Plain(text) => text,
            Self::Compressed(text, _) => text,
        }
    }

    /// Just after a line, this is in the block that holds its newline.
    pub fn address(&self, file: u32) -> Address {
        let (offset, within) = match self {
            Self::Plain(text) => (text.get_ref().offset - text.buffer().len() as u64, 0),
            Self::Compressed(text, first) => (first + text.place().0, text.place().1),
        };
        Address { file, offset, within: within as u32 }
    }

    pub fn into_stream(self) -> Stream {
        match self {
            Self::Plain(text) => Box::new(text),
            Self::Compressed(text, _) => Box::new(text),
        }
    }
}
