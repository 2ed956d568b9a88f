//! Writes BGZF (SAM specification, section 4.1), which gzip and tabix both read.

use libdeflater::{CompressionLvl, Compressor, crc32};

/// The empty block with which a whole file ends.
pub const END: [u8; 28] = *b"\x1f\x8b\x08\x04\0\0\0\0\0\xff\x06\0BC\x02\0\x1b\0\x03\0\0\0\0\0\0\0\0\0";
/// So much text fits a block even if it does not compress.
pub const BLOCK_BYTES: usize = 0xff00;

/// The blocks of `text`. Those of several texts may follow each other in a file.
pub fn compress(text: &[u8]) -> Vec<u8> {
    let mut compressor = Compressor::new(CompressionLvl::new(2).expect("a valid level"));
    let mut deflated = vec![0; compressor.deflate_compress_bound(BLOCK_BYTES)];
    let mut blocks = Vec::new();
    for piece in text.chunks(BLOCK_BYTES) {
        let len = compressor.deflate_compress(piece, &mut deflated).expect("the buffer has the bound's size");
        blocks.extend(&END[..16]);
        blocks.extend((len as u16 + 25).to_le_bytes());
        blocks.extend(&deflated[..len]);
        blocks.extend(crc32(piece).to_le_bytes());
        blocks.extend((piece.len() as u32).to_le_bytes());
    }
    blocks
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    #[test]
    fn both_gzip_and_our_reader_get_the_text_back() {
        let text: Vec<u8> =
            (0..150_000u64).map(|n| xxhash_rust::xxh3::xxh3_64(&n.to_le_bytes()) as u8).collect();
        let file = [compress(&text), END.to_vec()].concat();
        let (mut ours, mut theirs) = (Vec::new(), Vec::new());
        crate::bgzf::Reader::new(&file[..]).read_to_end(&mut ours).unwrap();
        flate2::read::MultiGzDecoder::new(&file[..]).read_to_end(&mut theirs).unwrap();
        assert!(ours == text && theirs == text);
    }
}
