//! Genotypes site by site, with alleles and phase, from any format.

mod held;
pub mod seekable;
mod weights;

use std::path::Path;

use evidence::{Evidence, Likelihoods};
use rayon::prelude::*;

use self::held::HeldCalls;
pub(crate) use self::weights::{Doubts, Weights};
use crate::field::Field;
use crate::genotypes::{Body, FileSet, GenotypeFile, ReadRows, ReadSites, Wanted};
use crate::sample::Sample;
use crate::variant::{Notes, Remarks, Variant, Variants};
use crate::{Error, Result, packed};

/// The allele code of a missing call.
pub const MISSING: u8 = 255;
/// The second allele code of a haploid call. A lone `.` is `[MISSING, MISSING]`.
pub const ABSENT: u8 = 254;

/// Memory for the calls that [`SiteReader::survey`] holds. Larger files are read a second time.
const HELD_BYTES: usize = 32 << 20;

/// One site and the calls of all samples. [`SiteReader::read`] refills it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Site {
    /// The chromosome, as the file spells it.
    pub chrom: String,
    /// The position in base pairs.
    pub pos: u32,
    /// The name; `.` if there is none.
    pub id: String,
    /// Allele 0.
    pub reference: String,
    /// Alleles 1 and up, with commas between them.
    pub alternate: String,
    /// Each sample's two allele codes, [`MISSING`] or [`ABSENT`].
    pub calls: Vec<[u8; 2]>,
    /// For each sample, false only if its two codes differ and their order is not known.
    pub phased: Vec<bool>,
    /// Each sample's likelihoods of its copies of allele 0; empty if calls are read. Beside them a call is the
    /// likeliest genotype of reads, or a rounded dosage, and has the alleles and phase of a GT that agrees.
    pub likelihoods: Vec<Likelihoods>,
    /// Beside the likelihoods, what [`Doubts`] counts.
    pub(crate) doubts: Vec<u16>,
    /// What sets the record apart. Check them before using the calls.
    pub remarks: Remarks,
    /// The last position of a gVCF block.
    pub(crate) block_end: Option<u32>,
}

impl Site {
    /// The site without its calls.
    pub fn variant(&self) -> Variant<'_> {
        let Self { chrom, pos, id, reference, alternate, .. } = self;
        Variant { chrom, pos: *pos, id, reference, alternate }
    }

    pub(crate) fn with_calls(n_samples: usize) -> Self {
        Self { calls: vec![[MISSING; 2]; n_samples], phased: vec![true; n_samples], ..Self::default() }
    }

    /// Becomes variant `next` of a list and moves `next` on, unless the list has ended.
    pub(crate) fn take_variant(&mut self, variants: &Variants, next: &mut usize) -> bool {
        let has_variant = *next < variants.len();
        if has_variant {
            self.set_variant(variants.get(*next));
            self.remarks.clone_from(variants.remarks(*next));
            *next += 1;
        }
        has_variant
    }

    /// Keeps an error until it is known whether the record is used.
    pub(crate) fn fail(&mut self, error: Error) {
        self.remarks.fault.get_or_insert_with(|| error.into());
        self.calls.fill([MISSING; 2]);
        self.likelihoods.clear();
    }

    pub(crate) fn set_variant(&mut self, variant: Variant<'_>) {
        (self.pos, self.block_end) = (variant.pos, None);
        variant.chrom.clone_into(&mut self.chrom);
        variant.id.clone_into(&mut self.id);
        variant.reference.clone_into(&mut self.reference);
        variant.alternate.clone_into(&mut self.alternate);
    }
}

/// Reads the sites of one or more files in order. All files must list the same samples. Allele 0 is the one
/// that the file calls the reference.
pub struct SiteReader {
    samples: Vec<Sample>,
    files: Vec<GenotypeFile>,
    file_index: usize,
    source: Box<dyn ReadSites>,
    /// For each file, its sites if they are in memory.
    held: Vec<Option<Box<dyn ReadSites>>>,
    wanted: Wanted,
    /// Of the files that are finished.
    notes: Notes,
}

impl SiteReader {
    /// Opens files that have been located, of which there must be at least one.
    pub fn of_files(files: Vec<GenotypeFile>) -> Result<Self> {
        Ok(Self::new(FileSet::open(files)?, Wanted::default()))
    }

    /// Reads what is `wanted` of a set, from its first site on.
    pub fn new(FileSet { samples, files, first }: FileSet, wanted: Wanted) -> Self {
        let source = oriented(&files[0], wanted.apply(first, samples.len()), samples.len());
        Self { samples, files, file_index: 0, source, held: Vec::new(), wanted, notes: Notes::default() }
    }

    /// What is known of the sites that were read.
    pub fn notes(&self) -> Notes {
        let mut notes = self.notes;
        notes.add(self.source.notes());
        notes
    }

    /// The samples, in the order of [`Site::calls`].
    pub fn samples(&self) -> &[Sample] {
        &self.samples
    }

    /// What is read of each genotype.
    pub fn field(&self) -> Field {
        self.wanted.field
    }

    /// What [`Site::likelihoods`] come from.
    pub fn evidence(&self) -> Evidence {
        self.field().evidence()
    }

    /// The genotype file that is being read.
    pub fn path(&self) -> &Path {
        self.files[self.file_index].path()
    }

    /// Fills `site` with the next site. Returns false after the last.
    pub fn read(&mut self, site: &mut Site) -> Result<bool> {
        site.calls.resize(self.samples.len(), [MISSING; 2]);
        site.phased.resize(self.samples.len(), true);
        while !self.source.read(site)? {
            if self.file_index + 1 == self.files.len() {
                return Ok(false);
            }
            (self.notes, self.file_index) = (self.notes(), self.file_index + 1);
            let held = self.held.get_mut(self.file_index).and_then(Option::take);
            self.source =
                held.map_or_else(|| open(&self.files, self.file_index, &self.samples, &self.wanted), Ok)?;
        }
        Ok(true)
    }

    /// Lists the variants of `files`, of which there must be at least one, and returns a reader of them.
    pub fn survey(files: Vec<GenotypeFile>) -> Result<(Variants, Self)> {
        Self::survey_for(FileSet::open(files)?, Wanted::default())
    }

    /// As [`Self::survey`], for what is `wanted`.
    pub fn survey_for(set: FileSet, wanted: Wanted) -> Result<(Variants, Self)> {
        let Self { samples, files, source, wanted, notes, .. } = Self::new(set, wanted);
        let list = |source| list(source, samples.len(), HELD_BYTES / files.len());
        let open = |index| open(&files, index, &samples, &wanted);
        let (first, others): (_, Vec<_>) = rayon::join(
            || list(source),
            || (1..files.len()).into_par_iter().map(|index| list(open(index)?)).collect(),
        );
        let (mut variants, first) = first?;
        let mut held = vec![None];
        for other in others {
            let (other_variants, sites) = other?;
            variants.append(&other_variants);
            held.push(sites);
        }
        let source = first.map_or_else(|| open(0), Ok)?;
        Ok((variants, Self { samples, files, file_index: 0, source, held, wanted, notes }))
    }
}

fn open(
    files: &[GenotypeFile],
    index: usize,
    samples: &[Sample],
    wanted: &Wanted,
) -> Result<Box<dyn ReadSites>> {
    Ok(oriented(&files[index], wanted.open(files, index, samples)?, samples.len()))
}

fn oriented(file: &GenotypeFile, body: Body, n_samples: usize) -> Box<dyn ReadSites> {
    match body {
        Body::Rows { variants, rows, in_place } if file.has_reference_second() => Box::new(UnpackedRows {
            is_swapped: true,
            ..UnpackedRows::new(variants, rows, in_place.is_some(), n_samples)
        }),
        body => into_sites(body, n_samples),
    }
}

/// The variants of a file, and its sites if their calls fit in `max_bytes`.
fn list(
    mut source: Box<dyn ReadSites>,
    n_samples: usize,
    max_bytes: usize,
) -> Result<(Variants, Option<Box<dyn ReadSites>>)> {
    let (mut variants, mut calls, mut site) =
        (Variants::default(), HeldCalls::default(), Site::with_calls(n_samples));
    while calls.n_bytes() <= max_bytes {
        if !source.read(&mut site)? {
            variants.notes = source.notes();
            return Ok((variants.clone(), Some(Box::new(calls.into_sites(variants)))));
        }
        variants.push_with(site.variant(), site.remarks.clone());
        calls.push(&site);
    }
    drop(calls);
    while source.read_variant(&mut site)? {
        variants.push_with(site.variant(), site.remarks.clone());
    }
    variants.notes = source.notes();
    Ok((variants, None))
}

pub(crate) fn into_sites(body: Body, n_samples: usize) -> Box<dyn ReadSites> {
    match body {
        Body::Sites(sites) => sites,
        Body::Rows { variants, rows, in_place } => {
            Box::new(UnpackedRows::new(variants, rows, in_place.is_some(), n_samples))
        }
    }
}

/// The sites of a format that stores two bits for a genotype, and so no phase.
struct UnpackedRows {
    variants: Variants,
    rows: Box<dyn ReadRows>,
    next: usize,
    row: Vec<u8>,
    /// Whether the two alleles trade places.
    is_swapped: bool,
    /// The rows that were not read, if the file may have a checksum after them.
    n_unchecked: Option<usize>,
}

impl UnpackedRows {
    fn new(variants: Variants, rows: Box<dyn ReadRows>, is_plain: bool, n_samples: usize) -> Self {
        let n_unchecked = (!is_plain).then_some(variants.len());
        Self {
            variants,
            rows,
            next: 0,
            row: vec![0; packed::row_bytes(n_samples)],
            is_swapped: false,
            n_unchecked,
        }
    }
}

impl ReadSites for UnpackedRows {
    fn notes(&self) -> Notes {
        self.variants.notes
    }

    fn read_variant(&mut self, site: &mut Site) -> Result<bool> {
        let has_variant = site.take_variant(&self.variants, &mut self.next);
        if has_variant && self.is_swapped {
            std::mem::swap(&mut site.reference, &mut site.alternate);
        }
        if !has_variant && let Some(n_rows) = self.n_unchecked.take() {
            (0..n_rows).try_for_each(|_| self.rows.skip(&mut self.row))?;
            self.rows.finish()?;
        }
        Ok(has_variant)
    }

    fn read(&mut self, site: &mut Site) -> Result<bool> {
        if !self.read_variant(site)? {
            return Ok(false);
        }
        self.n_unchecked = self.n_unchecked.map(|n_rows| n_rows - 1);
        self.rows.read(&mut self.row)?;
        if self.is_swapped {
            packed::swap_alleles(&mut self.row, site.calls.len());
        }
        unpack_row(&self.row, site);
        Ok(true)
    }
}

/// Sets the site's calls from two bits for each.
fn unpack_row(row: &[u8], site: &mut Site) {
    for (sample, (call, phased)) in site.calls.iter_mut().zip(&mut site.phased).enumerate() {
        let code = packed::get(row, sample);
        *call = [[1, 1], [MISSING; 2], [0, 1], [0, 0]][usize::from(code)];
        *phased = code != packed::ONE_COPY;
    }
}
