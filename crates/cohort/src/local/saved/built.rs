//! The chromosomes of a saved model as they were built. They are large, and are only read if they serve.

use std::fs::File;
use std::io::{BufReader, Read, Seek, SeekFrom};
use std::ops::Range;

use alloy::Chromosome;

/// Where some chromosomes are in a model's file.
#[derive(Debug, Default)]
pub struct BuiltChromosomes {
    file: Option<File>,
    places: Vec<Option<Range<u64>>>,
}

impl BuiltChromosomes {
    /// They follow each other from `start`, and have these `lengths` in bytes.
    pub(super) fn new(file: File, start: u64, lengths: &[u64]) -> Self {
        let place =
            |next: &mut u64, &length: &u64| Some(Some(std::mem::replace(next, *next + length)..*next));
        BuiltChromosomes { file: Some(file), places: lengths.iter().scan(start, place).collect() }
    }

    pub(super) fn only(self, indices: &[Option<usize>]) -> Self {
        let places = indices.iter().map(|&index| self.places.get(index?)?.clone()).collect();
        BuiltChromosomes { places, ..self }
    }

    /// They only save time, so one that cannot be read is left to be built again.
    pub fn read(self) -> Vec<Option<Chromosome>> {
        let read = |place: Option<Range<u64>>| {
            let (mut file, place) = (self.file.as_ref()?, place?);
            file.seek(SeekFrom::Start(place.start)).ok()?;
            rmp_serde::from_read(BufReader::with_capacity(1 << 16, file.take(place.end - place.start))).ok()
        };
        self.places.into_iter().map(read).collect()
    }
}
