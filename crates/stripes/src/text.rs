//! The rows of one file, and the numbers in them.

use formats::bgzip::{self, BLOCK_BYTES};

/// Text is compressed while it is still in the cache, in so many blocks at a time.
const N_BLOCKS: usize = 2;

pub(crate) struct Text {
    /// What is not compressed yet, or is not to be.
    pub plain: Vec<u8>,
    blocks: Option<Vec<u8>>,
}

impl Text {
    pub fn new(is_compressed: bool) -> Self {
        Self { plain: Vec::new(), blocks: is_compressed.then(Vec::new) }
    }

    #[inline]
    pub fn end_row(&mut self) {
        self.plain.push(b'\n');
        if let Some(blocks) = self.blocks.as_mut().filter(|_| self.plain.len() >= N_BLOCKS * BLOCK_BYTES) {
            let whole = self.plain.len() / BLOCK_BYTES * BLOCK_BYTES;
            blocks.extend(bgzip::compress(self.plain.drain(..whole).as_slice()));
        }
    }

    pub fn finish(self) -> Vec<u8> {
        let Some(mut blocks) = self.blocks else { return self.plain };
        blocks.extend(bgzip::compress(&self.plain));
        blocks
    }
}

/// Appends the number of an allele or a population.
#[inline]
pub fn push_code(text: &mut Vec<u8>, code: u8) {
    if code >= 100 {
        text.push(b'0' + code / 100);
    }
    if code >= 10 {
        text.push(b'0' + code / 10 % 10);
    }
    text.push(b'0' + code % 10);
}

/// Appends a tab and a count, with up to three decimals.
#[inline]
pub(crate) fn push_count(text: &mut Vec<u8>, count: f64) {
    let thousandths = (count * 1e3 + 0.5) as u64;
    match thousandths / 1000 {
        whole @ 0..10 => text.extend([b'\t', b'0' + whole as u8]),
        whole => text.extend(format!("\t{whole}").bytes()),
    }
    let rest = (thousandths % 1000) as u16;
    if rest > 0 {
        let [tenths, hundredths, last] =
            [rest / 100, rest / 10 % 10, rest % 10].map(|digit| b'0' + digit as u8);
        text.extend([b'.', tenths, hundredths, last]);
        text.truncate(
            text.len() - usize::from(rest.is_multiple_of(10)) - usize::from(rest.is_multiple_of(100)),
        );
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_written_as_the_standard_library_would() {
        let mut text = Vec::new();
        for code in 0..=u8::MAX {
            push_code(&mut text, code);
            assert_eq!(std::mem::take(&mut text), code.to_string().as_bytes());
        }
        for count in (0..12_000).map(|thousandths| f64::from(thousandths) / 1e3) {
            push_count(&mut text, count);
            assert_eq!(std::mem::take(&mut text), format!("\t{count}").as_bytes());
        }
    }
}
