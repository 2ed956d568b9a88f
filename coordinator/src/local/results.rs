//! The calls of finished batches, in one file that only grows.
//!
//! A batch's record has each chromosome's tables, whose sizes the model decides, then where each chromosome's switches
//! start, the switches, and its people in MessagePack. Any stretch of a table can so be read alone, which lets outputs
//! run along the genome.

use std::{
    collections::BTreeMap,
    fs::File,
    io,
    ops::Range,
    os::unix::fs::FileExt,
    path::PathBuf,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use alloy::{BATCH, ChromosomeCalls, Extras, GenotypeWord, Model, PersonCalls, Probability, n_pairs};
use bytemuck::{Pod, cast_slice, cast_slice_mut};
use parking_lot::RwLock;
use serde::{Deserialize, Serialize};
use worker::local::{Called, Switch};
use xxhash_rust::xxh3::xxh3_64;

use super::Error;

/// Where a batch's record lies.
#[derive(Clone, Copy, Deserialize, Serialize)]
pub(super) struct Entry {
    offset: u64,
    len: u64,
    xxh3: u64,
}

/// The bytes of a window in a batch's first three tables, and of a word in the fourth.
fn row_bytes(n_populations: usize, extras: Extras) -> [usize; 4] {
    let lanes = size_of::<[Probability; BATCH]>();
    [
        usize::from(extras.alleles) * 2 * BATCH,
        usize::from(extras.pairs) * n_pairs(n_populations) * lanes,
        usize::from(extras.marginals) * 2 * n_populations * lanes,
        usize::from(extras.alleles) * size_of::<GenotypeWord>(),
    ]
}

/// Where each chromosome's tables start in a record, and where the last ends.
pub(crate) fn layout(model: &Model, extras: Extras) -> (Vec<[usize; 4]>, usize) {
    let row_bytes = row_bytes(model.n_populations(), extras);
    let (mut starts, mut tables_bytes) = (Vec::new(), 0);
    for chromosome in model.chromosomes() {
        starts.push(std::array::from_fn(|table| {
            let n_rows = if table < 3 { chromosome.windows().len() } else { chromosome.n_words() };
            let end = tables_bytes + n_rows * row_bytes[table];
            std::mem::replace(&mut tables_bytes, end)
        }));
    }
    (starts, tables_bytes)
}

/// The calls of a cohort.
pub struct Results {
    path: PathBuf,
    file: File,
    entries: RwLock<BTreeMap<usize, Entry>>,
    end: AtomicU64,
    n_populations: usize,
    /// Where each chromosome's tables start in a record.
    starts: Vec<[usize; 4]>,
    tables_bytes: usize,
}

impl Results {
    /// Keeps those of the `earlier` records that are intact.
    pub(super) fn open(
        path: PathBuf,
        model: &Model,
        extras: Extras,
        earlier: BTreeMap<usize, Entry>,
    ) -> Result<Results, Error> {
        let (starts, tables_bytes) = layout(model, extras);
        let file = File::options().read(true).write(true).create(true).truncate(false).open(&path);
        // Records that are already there stay, since a checkpoint that was set aside may point to them.
        let opened = file.and_then(|file| Ok((file.metadata()?.len(), file)));
        let (end, file) = opened.map_err(|cause| Error::Results { path: path.clone(), cause })?;
        let (entries, n_populations) = (RwLock::default(), model.n_populations());
        let results = Results { path, file, entries, end: end.into(), n_populations, starts, tables_bytes };
        for (batch, entry) in earlier {
            let record = results.read_at::<u8>(entry.offset, entry.len as usize);
            if record.is_ok_and(|record| xxh3_64(&record) == entry.xxh3) {
                results.entries.write().insert(batch, entry);
            }
        }
        Ok(results)
    }

    pub(super) fn add(
        &self,
        batch: usize,
        Called { calls, switches, starts }: &Called,
    ) -> Result<Entry, Error> {
        let mut record = Vec::with_capacity(self.switches_offset());
        for ChromosomeCalls { ancestries, pairs, marginals, alleles } in &calls.chromosomes {
            for table in
                [cast_slice(ancestries), cast_slice(pairs), cast_slice(marginals), cast_slice(alleles)]
            {
                record.extend_from_slice(table);
            }
        }
        record.extend_from_slice(cast_slice(starts));
        if record.len() != self.switches_offset() || starts.last() != Some(&(switches.len() as u32)) {
            return Err(Error::WrongAnswer);
        }
        record.extend_from_slice(cast_slice(switches));
        rmp_serde::encode::write(&mut record, &calls.people)
            .map_err(|cause| self.error(io::Error::other(cause)))?;
        let (len, xxh3) = (record.len() as u64, xxh3_64(&record));
        let entry = Entry { offset: self.end.fetch_add(len, Relaxed), len, xxh3 };
        self.file.write_all_at(&record, entry.offset).map_err(|cause| self.error(cause))?;
        self.entries.write().insert(batch, entry);
        Ok(entry)
    }

    pub(super) fn has(&self, batch: usize) -> bool {
        self.entries.read().contains_key(&batch)
    }

    /// Removes the file, once the outputs are in place. It can still be read.
    pub fn discard(&self) {
        _ = std::fs::remove_file(&self.path);
    }

    /// The people of a batch, by lane.
    pub fn people(&self, batch: usize) -> Result<Vec<PersonCalls>, Error> {
        let Entry { offset, len, .. } = self.entries.read()[&batch];
        let start = self.switches_at(batch, 0..self.starts.len())?.end;
        let bytes = self.read_at(start, (offset + len - start) as usize)?;
        rmp_serde::from_slice(&bytes).map_err(|cause| self.error(io::Error::other(cause)))
    }

    /// About the bytes of a batch's people.
    pub fn people_bytes(&self) -> usize {
        let entries = self.entries.read();
        entries.values().map(|entry| entry.len as usize - self.tables_bytes).sum::<usize>() / entries.len()
    }

    /// Where a batch's ancestries change on a chromosome, in order.
    pub fn switches(&self, batch: usize, chromosome: usize) -> Result<Vec<Switch>, Error> {
        let Range { start, end } = self.switches_at(batch, chromosome..chromosome + 1)?;
        self.read_at(start, (end - start) as usize)
    }

    /// The number of those.
    pub fn n_switches(&self, batch: usize, chromosome: usize) -> Result<usize, Error> {
        let Range { start, end } = self.switches_at(batch, chromosome..chromosome + 1)?;
        Ok((end - start) as usize / size_of::<Switch>())
    }

    /// Where a batch's switches on some chromosomes lie in the file.
    fn switches_at(&self, batch: usize, chromosomes: Range<usize>) -> Result<Range<u64>, Error> {
        let record = self.entries.read()[&batch].offset;
        let first = self.tables_bytes + chromosomes.start * size_of::<u32>();
        let starts: Vec<u32> =
            self.read_at(record + first as u64, (chromosomes.len() + 1) * size_of::<u32>())?;
        let at = |nth: usize| {
            record + (self.switches_offset() + starts[nth] as usize * size_of::<Switch>()) as u64
        };
        Ok(at(0)..at(chromosomes.len()))
    }

    fn switches_offset(&self) -> usize {
        self.tables_bytes + (self.starts.len() + 1) * size_of::<u32>()
    }

    /// What [`Self::stripe`] returns of a batch for each window, and for each word.
    pub fn row_bytes(&self, wanted: Extras) -> [usize; 2] {
        let [ancestries, pairs, marginals, alleles] = row_bytes(self.n_populations, wanted);
        [ancestries + pairs + marginals, alleles]
    }

    /// The `wanted` tables at some `windows` and `words` of a chromosome, batch after batch. They must have been kept.
    pub fn stripe(
        &self,
        chromosome: usize,
        windows: &Range<usize>,
        words: &Range<usize>,
        wanted: Extras,
    ) -> Result<ChromosomeCalls, Error> {
        let row_bytes = row_bytes(self.n_populations, wanted);
        let [ancestries, pairs, marginals, alleles] = std::array::from_fn(|table| {
            let rows = if table < 3 { windows } else { words };
            let start = self.starts[chromosome][table] + rows.start * row_bytes[table];
            start..start + rows.len() * row_bytes[table]
        });
        Ok(ChromosomeCalls {
            ancestries: self.read_each(ancestries)?,
            pairs: self.read_each(pairs)?,
            marginals: self.read_each(marginals)?,
            alleles: self.read_each(alleles)?,
        })
    }

    /// The same bytes of every record.
    fn read_each<T: Pod>(&self, bytes: Range<usize>) -> Result<Vec<T>, Error> {
        let entries = self.entries.read();
        let mut values = vec![T::zeroed(); entries.len() * bytes.len() / size_of::<T>()];
        for (part, entry) in cast_slice_mut(&mut values).chunks_mut(bytes.len().max(1)).zip(entries.values())
        {
            self.file
                .read_exact_at(part, entry.offset + bytes.start as u64)
                .map_err(|cause| self.error(cause))?;
        }
        Ok(values)
    }

    fn read_at<T: Pod>(&self, offset: u64, n_bytes: usize) -> Result<Vec<T>, Error> {
        let mut values = vec![T::zeroed(); n_bytes / size_of::<T>()];
        self.file.read_exact_at(cast_slice_mut(&mut values), offset).map_err(|cause| self.error(cause))?;
        Ok(values)
    }

    fn error(&self, cause: io::Error) -> Error {
        Error::Results { path: self.path.clone(), cause }
    }
}
