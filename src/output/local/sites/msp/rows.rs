//! Rows with a cell for each haplotype, which differ little from the row before.
//!
//! The changes give each row's length, and so its place in the file. Runs of rows are then written side by side.

use std::io::{self, Write};

use stripes::push_code;

use crate::{local::Change, output::Blocks};

/// A run has at least so many bytes, since the blocks at its ends are copied once more,
const RUN_BYTES: u64 = 8 << 20;
/// and so many rows, since it starts from a copy of the row before.
const RUN_ROWS: usize = 32;
/// More threads than this would only wait for the disk.
const MAX_WRITERS: usize = 16;
/// The runs that are planned for each of them before any is written.
const RUNS_PER_WRITER: usize = 4;

pub struct Rows {
    file: Blocks,
    /// Of the last row.
    codes: Vec<u8>,
    /// The bytes of its cells.
    n_bytes: usize,
    /// Those that are not written yet.
    runs: Vec<Run>,
    end: u64,
}

struct Run {
    offset: u64,
    /// Of the row before it.
    codes: Vec<u8>,
    /// The first columns of each, and what changes in it.
    rows: Vec<(String, Vec<Change>)>,
}

impl Rows {
    pub fn new(file: Blocks, header: &str, n_haplotypes: usize) -> io::Result<Self> {
        let mut part = file.part(0);
        part.write_all(header.as_bytes()).and_then(|()| part.flush())?;
        let (codes, n_bytes) = (vec![0; n_haplotypes], n_haplotypes * cell_bytes(0));
        Ok(Self { file, codes, n_bytes, runs: Vec::new(), end: header.len() as u64 })
    }

    pub fn push(&mut self, place: String, changes: Vec<Change>) -> io::Result<()> {
        if self.runs.last().is_none_or(|run| self.end - run.offset >= RUN_BYTES && run.rows.len() >= RUN_ROWS)
        {
            if self.runs.len() == RUNS_PER_WRITER * n_writers() {
                self.write()?;
            }
            self.runs.push(Run { offset: self.end, codes: self.codes.clone(), rows: Vec::new() });
        }
        for change in &changes {
            let before = std::mem::replace(&mut self.codes[change.haplotype as usize], change.population);
            self.n_bytes = self.n_bytes + cell_bytes(change.population) - cell_bytes(before);
        }
        self.end += (place.len() + self.n_bytes + 1) as u64;
        self.runs.last_mut().expect("one is open").rows.push((place, changes));
        Ok(())
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.write()?;
        self.file.finish()
    }

    fn write(&mut self) -> io::Result<()> {
        self.runs.first().inspect(|first| self.file.reserve(first.offset..self.end));
        threads::for_each(self.runs.drain(..), n_writers(), |run| run.write(&self.file))
    }
}

impl Run {
    fn write(self, file: &Blocks) -> io::Result<()> {
        let (Self { offset, mut codes, rows }, mut cells) = (self, Vec::new());
        let mut part = file.part(offset);
        for (place, changes) in rows {
            changes.iter().for_each(|change| codes[change.haplotype as usize] = change.population);
            // While every code has one digit, every cell has its place.
            if cells.len() == 2 * codes.len() && changes.iter().all(|change| change.population < 10) {
                changes
                    .iter()
                    .for_each(|change| cells[2 * change.haplotype as usize + 1] = b'0' + change.population);
            } else {
                cells.clear();
                for &code in &codes {
                    cells.push(b'\t');
                    push_code(&mut cells, code);
                }
            }
            [place.as_bytes(), &cells, b"\n"].into_iter().try_for_each(|bytes| part.write_all(bytes))?;
        }
        part.flush()
    }
}

fn n_writers() -> usize {
    rayon::current_num_threads().min(MAX_WRITERS)
}

/// With its tab.
fn cell_bytes(code: u8) -> usize {
    2 + usize::from(code >= 10) + usize::from(code >= 100)
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};

    use super::*;
    use crate::output::{Command, OutputFolder};

    #[test]
    fn runs_side_by_side_are_the_rows_in_order() {
        let (folder, mut rng) = (tempfile::tempdir().unwrap(), ChaCha8Rng::seed_from_u64(1));
        let out = OutputFolder::open(folder.path(), Command { name: "test", results: &[] }, &[]).unwrap();
        let (mut cells, mut expected) = (vec!["\t0".to_owned(); 5000], "header\n".to_owned());
        let mut rows = Rows::new(out.create_in_blocks("rows").unwrap(), &expected, cells.len()).unwrap();
        while expected.len() < 5 * RUN_BYTES as usize / 2 {
            // Long codes come and go in the first haplotype.
            let changes = [(0, 120), (rng.random_range(1..5000), 10)]
                .map(|(haplotype, n_codes)| Change { haplotype, population: rng.random_range(0..n_codes) });
            changes
                .iter()
                .for_each(|change| cells[change.haplotype as usize] = format!("\t{}", change.population));
            let place = expected.len().to_string();
            expected += &format!("{place}{}\n", cells.concat());
            rows.push(place, changes.into()).unwrap();
        }
        rows.finish().unwrap();
        out.commit("").unwrap();
        assert!(std::fs::read_to_string(folder.path().join("rows")).unwrap() == expected);
    }
}
