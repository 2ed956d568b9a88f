//! Presents a checked cohort to the coordinator.

use std::{
    collections::HashMap,
    ops::Range,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use cohort::{Cohort, KeptSamples};
use coordinator::global::Genotypes;
use dystruct::{BLOCK_LOCI, BlockSource, Calling, Design, RawBlock, TimePoints};
use formats::{labels::Labels, matrix::Whereabouts};

use crate::unchanged::Unchanged;

/// The cohort's kept variants, block by block.
pub struct Blocks(pub Arc<Cohort>);

impl Blocks {
    /// A block without its rows, and its kept variants.
    fn outline(&self, index: u32) -> (RawBlock, Range<usize>) {
        let (cohort, first) = (&self.0, index as usize * BLOCK_LOCI);
        let loci = first..cohort.n_variants().min(first + BLOCK_LOCI);
        let frequencies = cohort.kept_variants[loci.clone()]
            .iter()
            .map(|&variant| cohort.frequencies[variant as usize] as f32);
        (RawBlock { index, frequencies: frequencies.collect(), ..RawBlock::default() }, loci)
    }

    /// A block of a run of samples, which starts at a multiple of four and so at a whole byte. `rows` is room for it.
    pub fn read_part(
        &self,
        index: u32,
        samples: Range<usize>,
        mut rows: Vec<u8>,
    ) -> formats::Result<RawBlock> {
        let (cohort, (outline, loci)) = (&self.0, self.outline(index));
        rows.resize(loci.len() * cohort.row_bytes(), 0);
        cohort.read_rows(loci.clone(), &mut rows)?;
        let likelihoods = cohort.read_likelihoods(loci, samples.clone(), &rows)?;
        if samples.len() < cohort.n_samples() {
            let bytes = samples.start / 4..samples.end.div_ceil(4);
            rows =
                Vec::from_iter(rows.chunks_exact(cohort.row_bytes()).map(|row| &row[bytes.clone()])).concat();
        }
        Ok(outline.filled(rows, &likelihoods))
    }
}

impl BlockSource for Blocks {
    fn n_blocks(&self) -> u32 {
        self.0.n_variants().div_ceil(BLOCK_LOCI) as u32
    }

    fn read(&self, index: u32) -> Result<RawBlock, dystruct::Error> {
        self.read_in(index, Vec::new())
    }

    fn read_in(&self, index: u32, room: Vec<u8>) -> Result<RawBlock, dystruct::Error> {
        self.read_part(index, 0..self.0.n_samples(), room)
            .map_err(|error| dystruct::Error::Outside(error.into()))
    }
}

/// Blocks that may be read again hours later, for a worker that takes over from a lost one.
pub struct Reread {
    blocks: Blocks,
    files: Unchanged,
    is_checked: AtomicBool,
}

impl Reread {
    pub fn new(blocks: Blocks, files: Unchanged) -> Self {
        Self { blocks, files, is_checked: AtomicBool::new(false) }
    }

    /// Has each later read check the files. One check at its end will do for the first reading of all blocks.
    pub fn check_from_now(&self) {
        self.is_checked.store(true, Ordering::SeqCst);
    }
}

impl BlockSource for Reread {
    fn n_blocks(&self) -> u32 {
        self.blocks.n_blocks()
    }

    fn read(&self, index: u32) -> Result<RawBlock, dystruct::Error> {
        self.read_in(index, Vec::new())
    }

    fn read_in(&self, index: u32, room: Vec<u8>) -> Result<RawBlock, dystruct::Error> {
        let block = self.blocks.read_in(index, room);
        if self.is_checked.load(Ordering::SeqCst) {
            self.files.check().map_err(|error| dystruct::Error::Outside(error.into()))?;
        }
        block
    }
}

impl Genotypes for Reread {
    fn in_place(&self) -> Option<(Whereabouts, KeptSamples)> {
        self.blocks.0.in_place()
    }

    /// Likelihoods take longer to pack, and a row is read whole however few of its samples are kept.
    fn are_quick_to_read(&self) -> bool {
        let cohort = &self.blocks.0;
        cohort.uncertainty.iter().all(Option::is_none) && 10 * cohort.n_samples() >= 9 * cohort.samples.len()
    }

    fn outline(&self, index: u32) -> (RawBlock, Vec<u32>) {
        let (block, loci) = self.blocks.outline(index);
        (block, self.blocks.0.kept_variants[loci].to_vec())
    }
}

/// What is known of each kept sample at a site.
pub fn callings(cohort: &Cohort) -> Vec<Calling> {
    let samples = cohort.uncertainty.iter().zip(&cohort.ploidy);
    samples
        .map(|(uncertainty, &ploidy)| uncertainty.map_or((ploidy as u8).into(), Calling::Uncertain))
        .collect()
}

/// The groups of the kept samples, in the order in which they first appear.
pub struct Groups<'a> {
    pub names: Vec<&'a str>,
    pub of_sample: Vec<Option<usize>>,
}

impl<'a> Groups<'a> {
    pub fn of(cohort: &'a Cohort) -> Self {
        let (mut names, mut numbers) = (Vec::new(), HashMap::new());
        let mut number = |name: &'a str| {
            *numbers.entry(name).or_insert_with(|| {
                names.push(name);
                names.len() - 1
            })
        };
        let groups = (0..cohort.n_samples()).map(|sample| &*cohort.sample(sample).group);
        let of_sample = groups.map(|name| (!name.is_empty()).then(|| number(name))).collect();
        Self { names, of_sample }
    }
}

/// What the coordinator needs to know of the samples.
pub fn describe(
    cohort: &Cohort,
    times: &TimePoints,
    generation_years: f64,
    labels: Option<&Labels>,
) -> Design {
    let (callings, labels) = (callings(cohort), labels.map(|labels| &labels.of_sample[..]));
    let design =
        Design::new(times, generation_years, &callings, &cohort.n_calls, labels, cohort.n_variants());
    let design =
        Design { fixed_share: cohort.fixed_share, ..design }.with_groups(&Groups::of(cohort).of_sample);
    match &cohort.years_bp {
        Some(years_bp) => design.with_dates(years_bp, generation_years),
        None => design,
    }
}
