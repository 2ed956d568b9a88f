//! Packed genotypes in nameless files, which are written along the genome and read by batch of people.
//!
//! The genome is a row of *tiles*. A tile has a stretch of words of the first batch, then the same stretch of
//! the second, and so on. Only the tiles that are being filled are in memory.

use std::{
    fs::File, io, iter::StepBy, marker::PhantomData, ops::Range, os::unix::fs::FileExt, path::Path,
    slice::IterMut,
};

use bytemuck::{Pod, cast_slice, cast_slice_mut};

const TILE_BYTES: usize = 2 << 20;
/// Reads of fewer bytes than this would be slow.
const MIN_READ_BYTES: usize = 3 << 10;
/// Most file systems let one thread at a time write to a file, so tiles take turns among up to this many.
const MAX_FILES: usize = 32;

/// The words in a tile.
pub fn tile_words(word_bytes: usize, n_batches: usize, n_words: usize) -> usize {
    (TILE_BYTES / word_bytes / n_batches).max(MIN_READ_BYTES.div_ceil(word_bytes)).min(n_words)
}

/// A `W` holds one word of one batch.
pub struct Spool<W> {
    files: Vec<File>,
    n_batches: usize,
    n_words: usize,
    tile_words: usize,
    word: PhantomData<W>,
}

impl<W: Pod> Spool<W> {
    /// Zeros, which `n_writers` threads may write over at once.
    pub fn new(
        folder: &Path,
        n_batches: usize,
        n_words: usize,
        tile_words: usize,
        n_writers: usize,
    ) -> io::Result<Self> {
        let n_tiles = n_words.div_ceil(tile_words);
        let files = (0..n_writers.min(n_tiles).min(MAX_FILES)).map(|_| tempfile::tempfile_in(folder));
        let spool = Spool {
            files: files.collect::<io::Result<_>>()?,
            n_batches,
            n_words,
            tile_words,
            word: PhantomData,
        };
        let (_, length) = spool.place(n_tiles.next_multiple_of(spool.files.len()), 0);
        spool.files.iter().try_for_each(|file| file.set_len(length))?;
        Ok(spool)
    }

    /// Some `words` of one batch.
    pub fn read(&self, batch: usize, words: Range<usize>) -> io::Result<Vec<W>> {
        let (mut all, mut next) = (vec![W::zeroed(); words.len()], words.start);
        while next < words.end {
            let (tile, skipped) = (next / self.tile_words, next % self.tile_words);
            let (end, (file, offset)) =
                (words.end.min((tile + 1) * self.tile_words), self.place(tile, batch));
            let part = cast_slice_mut(&mut all[next - words.start..end - words.start]);
            file.read_exact_at(part, offset + (skipped * size_of::<W>()) as u64)?;
            next = end;
        }
        Ok(all)
    }

    pub fn write(&self, tile: usize, words: &[W]) -> io::Result<()> {
        let (file, offset) = self.place(tile, 0);
        file.write_all_at(cast_slice(words), offset)
    }

    fn place(&self, tile: usize, batch: usize) -> (&File, u64) {
        let (n_before, file) = (tile / self.files.len(), &self.files[tile % self.files.len()]);
        (file, ((n_before * self.n_batches + batch) * self.tile_words * size_of::<W>()) as u64)
    }
}

/// Where packed words go.
pub trait Words<W> {
    /// One word of each batch, to fill in.
    fn word(&mut self, word: usize) -> io::Result<StepBy<IterMut<'_, W>>>;
}

/// A tile in memory.
pub struct Tile<W> {
    first_word: usize,
    tile_words: usize,
    pub words: Vec<W>,
}

impl<W: Pod> Tile<W> {
    pub fn new(first_word: usize, tile_words: usize, n_batches: usize) -> Self {
        Self { first_word, tile_words, words: vec![W::zeroed(); n_batches * tile_words] }
    }
}

impl<W> Words<W> for Tile<W> {
    fn word(&mut self, word: usize) -> io::Result<StepBy<IterMut<'_, W>>> {
        Ok(self.words[word - self.first_word..].iter_mut().step_by(self.tile_words))
    }
}

/// Fills a spool a tile at a time, in any order.
pub struct SpoolWriter<W> {
    spool: Spool<W>,
    tile: Tile<W>,
    n_moves: usize,
}

impl<W: Pod> SpoolWriter<W> {
    pub fn new(folder: &Path, n_batches: usize, n_words: usize) -> io::Result<Self> {
        let tile_words = tile_words(size_of::<W>(), n_batches, n_words);
        let spool = Spool::new(folder, n_batches, n_words, tile_words, 1)?;
        Ok(SpoolWriter { spool, tile: Tile::new(0, tile_words, n_batches), n_moves: 0 })
    }

    /// Whether words come in so wild an order that moving between tiles would take too long.
    pub fn is_thrashing(&self) -> bool {
        self.n_moves > 1000 + 4 * self.spool.n_words / self.spool.tile_words
    }

    pub fn finish(self) -> io::Result<Spool<W>> {
        self.flush()?;
        Ok(self.spool)
    }

    fn flush(&self) -> io::Result<()> {
        self.spool.write(self.tile.first_word / self.spool.tile_words, &self.tile.words)
    }
}

impl<W: Pod> Words<W> for SpoolWriter<W> {
    fn word(&mut self, word: usize) -> io::Result<StepBy<IterMut<'_, W>>> {
        let (tile, tile_words) = (word / self.spool.tile_words, self.spool.tile_words);
        if tile * tile_words != self.tile.first_word {
            self.flush()?;
            (self.tile.first_word, self.n_moves) = (tile * tile_words, self.n_moves + 1);
            let (file, offset) = self.spool.place(tile, 0);
            file.read_exact_at(cast_slice_mut(&mut self.tile.words), offset)?;
        }
        self.tile.word(word)
    }
}

#[cfg(test)]
mod tests {
    use alloy::GenotypeWord;

    use super::*;

    #[test]
    fn words_written_in_any_order_come_back_by_batch() {
        let (n_batches, n_words) = (3000, 40);
        let mut writer = SpoolWriter::<GenotypeWord>::new(&std::env::temp_dir(), n_batches, n_words).unwrap();
        for word in (20..n_words).chain(0..20) {
            for (batch, stored) in writer.word(word).unwrap().enumerate() {
                stored.first[3] = (batch * n_words + word) as u32;
            }
        }
        let spool = writer.finish().unwrap();
        assert!(spool.tile_words < n_words);
        for batch in [0, 1, n_batches - 1] {
            let values =
                spool.read(batch, 7..n_words).unwrap().into_iter().map(|word| word.first[3] as usize);
            assert!(values.eq(batch * n_words + 7..(batch + 1) * n_words));
        }
    }
}
