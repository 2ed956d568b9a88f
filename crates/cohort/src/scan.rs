//! One parallel pass over a matrix that counts alleles by variant and calls by sample, and hashes it.

use fearless_simd::{Level, dispatch, prelude::*};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use formats::Result;
use formats::matrix::Matrix;
use formats::packed::{self, LOW_BITS};

/// Rows are read in pieces of about this size, which stay in cache while they are counted.
const PIECE_BYTES: usize = 1 << 18;
/// Rows are padded to whole vectors of this many words.
const LANES: usize = 8;

type Vector = [u64; LANES];

/// Likelihoods give a frequency that no count of halves does, so alleles are counted in this many parts. The alleles of
/// [`formats::limits::MAX_SAMPLES`] still fit.
const PARTS: u32 = 128;

/// The calls at one variant, in [`PARTS`]. A heterozygote in a haploid sample is half of each allele.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct AlleleCounts {
    reference: u32,
    called: u32,
}

impl AlleleCounts {
    /// For a frequency that was estimated from so many alleles.
    pub(crate) fn estimated(frequency: f32, n_alleles: u32) -> Self {
        let called = n_alleles * PARTS;
        Self { reference: (f64::from(frequency) * f64::from(called)).round() as u32, called }
    }

    /// The frequency of the reference allele; one half if nothing is called.
    pub fn frequency(self) -> f64 {
        if self.is_empty() { 0.5 } else { f64::from(self.reference) / f64::from(self.called) }
    }

    /// The frequency of the rarer allele.
    pub fn minor_frequency(self) -> f64 {
        let minor = self.reference.min(self.called - self.reference);
        f64::from(minor) / f64::from(self.called.max(1))
    }

    /// The number of alleles called.
    pub fn n_alleles(self) -> u32 {
        self.called / PARTS
    }

    /// Whether nothing is called.
    pub fn is_empty(self) -> bool {
        self.called == 0
    }

    /// Whether at most one allele is seen.
    pub fn is_fixed(self) -> bool {
        self.reference == 0 || self.reference == self.called
    }
}

/// The variants at which the samples' calls are tallied.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) enum Usable {
    Any,
    /// Those that vary, with at least this minor allele frequency.
    Varying(f64),
}

impl Usable {
    pub(crate) fn admits(self, counts: AlleleCounts) -> bool {
        match self {
            Self::Any => true,
            Self::Varying(maf) => !counts.is_fixed() && counts.minor_frequency() >= maf,
        }
    }
}

/// The calls of one sample at the variants that were tallied.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SampleCounts {
    /// Genotypes that are not missing.
    pub n_calls: u32,
    /// Heterozygous genotypes.
    pub n_heterozygous: u32,
}

/// What a pass over the matrix found.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Scan {
    /// One for each row.
    pub variants: Vec<AlleleCounts>,
    /// One for each sample.
    pub samples: Vec<SampleCounts>,
    /// A hash of all genotypes, the same in every format and for any number of threads.
    pub hash: u64,
}

impl Scan {
    pub(crate) fn empty(n_samples: usize) -> Self {
        Self { variants: Vec::new(), samples: vec![SampleCounts::default(); n_samples], hash: 0 }
    }

    /// Adds the scan of the next rows.
    pub(crate) fn append(&mut self, other: Self) {
        self.variants.extend(other.variants);
        for (sum, sample) in self.samples.iter_mut().zip(other.samples) {
            sum.n_calls = sum.n_calls.saturating_add(sample.n_calls);
            sum.n_heterozygous = sum.n_heterozygous.saturating_add(sample.n_heterozygous);
        }
        self.hash = self.hash.wrapping_add(other.hash);
    }

    /// Puts the counts of `rows` and `columns` at their places among all.
    pub(crate) fn spread(self, rows: &[u32], n_rows: usize, columns: &[u32], n_columns: usize) -> Self {
        let (variants, samples) =
            (spread(self.variants, rows, n_rows), spread(self.samples, columns, n_columns));
        Self { variants, samples, hash: self.hash }
    }
}

/// Each piece is hashed on its own.
pub(crate) fn rows_per_piece(n_columns: usize) -> usize {
    (PIECE_BYTES / packed::row_bytes(n_columns)).max(1)
}

/// Counts all of `matrix`. Each sample adds `ploidy` alleles to a variant: 2, 1, or 0 if it is left out.
/// Samples' calls are tallied at the rows for which `is_tallied` holds.
pub fn scan(
    matrix: &Matrix,
    ploidy: &[u8],
    is_tallied: impl Fn(usize, AlleleCounts) -> bool + Sync,
) -> Result<Scan> {
    let [rows, columns] = [matrix.n_variants(), ploidy.len()].map(|count| Vec::from_iter(0..count as u32));
    scan_part(matrix, &rows, &columns, ploidy, is_tallied)
}

/// As [`scan`], reading only `rows` and `columns`, which ascend. The others have no counts.
pub fn scan_part(
    matrix: &Matrix,
    rows: &[u32],
    columns: &[u32],
    ploidy: &[u8],
    is_tallied: impl Fn(usize, AlleleCounts) -> bool + Sync,
) -> Result<Scan> {
    let of_columns = Vec::from_iter(columns.iter().map(|&sample| ploidy[sample as usize]));
    let is_tallied = |index: usize, counts| is_tallied(rows[index] as usize, counts);
    let slice = scan_slice(matrix, rows, 0, columns, &of_columns, is_tallied)?;
    Ok(slice.spread(rows, matrix.n_variants(), columns, ploidy.len()))
}

/// Counts `rows`, which follow `n_before` others in whole pieces. All is numbered as in `rows` and `columns`.
pub(crate) fn scan_slice(
    matrix: &Matrix,
    rows: &[u32],
    n_before: usize,
    columns: &[u32],
    ploidy: &[u8],
    is_tallied: impl Fn(usize, AlleleCounts) -> bool + Sync,
) -> Result<Scan> {
    let (row_bytes, level) = (packed::row_bytes(columns.len()), Level::new());
    let masks = Masks::new(ploidy);
    let rows_per_piece = rows_per_piece(columns.len());
    let mut variants = vec![AlleleCounts::default(); rows.len()];
    // A tally is as large as many rows, so there are few of them.
    let n_pieces = variants.len().div_ceil(rows_per_piece);
    let rows_per_task = rows_per_piece * n_pieces.div_ceil(4 * rayon::current_num_threads()).max(1);
    let no_counts = || Scan::empty(ploidy.len());
    let of_samples = variants
        .par_chunks_mut(rows_per_task)
        .enumerate()
        .map(|(task, counts)| {
            let (mut tally, mut piece, mut hash) = (Tally::new(ploidy.len()), Vec::new(), 0u64);
            for (counts, first) in
                counts.chunks_mut(rows_per_piece).zip((task * rows_per_task..).step_by(rows_per_piece))
            {
                // The last vector of a row reaches into the next row, where the masks hide it.
                piece.resize(counts.len() * row_bytes + size_of::<Vector>(), 0);
                let (rows, bytes) =
                    (&rows[first..first + counts.len()], &mut piece[..counts.len() * row_bytes]);
                matrix.read_selected(rows, columns, bytes)?;
                hash = hash.wrapping_add(xxh3_64_with_seed(bytes, (n_before + first) as u64));
                let is_tallied = |row: usize, counts| is_tallied(first + row, counts);
                dispatch!(level, simd => count_piece(simd, (&piece, row_bytes), &masks, counts, &mut tally, is_tallied));
            }
            tally.flush();
            Ok(Scan { variants: Vec::new(), samples: tally.samples, hash })
        })
        .try_reduce(no_counts, |mut sums, other| {
            sums.append(other);
            Ok(sums)
        })?;
    Ok(Scan { variants, ..of_samples })
}

/// Puts `values` at their `indices` in a list of `length`.
fn spread<T: Clone + Default>(values: Vec<T>, indices: &[u32], length: usize) -> Vec<T> {
    if values.len() == length {
        return values;
    }
    let mut all = vec![T::default(); length];
    values.into_iter().zip(indices).for_each(|(value, &index)| all[index as usize] = value);
    all
}

/// Bits to count, by sample: the lower for one that is kept, and the upper too for a diploid.
struct Masks(Vec<Vector>);

impl Masks {
    fn new(ploidy: &[u8]) -> Self {
        let mut vectors = vec![[0; LANES]; ploidy.len().div_ceil(32 * LANES)];
        for (sample, &ploidy) in ploidy.iter().enumerate() {
            vectors.as_flattened_mut()[sample / 32] |= ((1 << ploidy) - 1) << (2 * (sample % 32));
        }
        Self(vectors)
    }
}

/// The genotypes of a vector of words, each in its lower bit.
struct Flags<S: Simd> {
    called: S::u64s,
    /// One copy or more.
    some: S::u64s,
    both: S::u64s,
}

impl<S: Simd> Flags<S> {
    #[inline(always)]
    fn of(simd: S, bytes: &[u8]) -> Self {
        let words: S::u64s = S::u8s::from_slice(simd, bytes).bitcast();
        let (low, high) = (words & LOW_BITS, (words >> 1) & LOW_BITS);
        Self { called: high | (low ^ LOW_BITS), some: high, both: high & low }
    }
}

#[inline(always)]
fn count_piece<S: Simd>(
    simd: S,
    (piece, row_bytes): (&[u8], usize),
    masks: &Masks,
    counts: &mut [AlleleCounts],
    tally: &mut Tally,
    is_tallied: impl Fn(usize, AlleleCounts) -> bool,
) {
    let masks = masks.0.as_flattened();
    for (row, counts) in counts.iter_mut().enumerate() {
        let bytes = &piece[row * row_bytes..][..8 * masks.len()];
        // The halves of reference alleles, and above them the called alleles, so that lanes are added up once.
        let mut sums = S::u64s::splat(simd, 0);
        for (bytes, masks) in bytes.chunks_exact(S::u8s::LEN).zip(masks.chunks_exact(S::u64s::LEN)) {
            let (Flags { called, some, both }, mask) =
                (Flags::of(simd, bytes), S::u64s::from_slice(simd, masks));
            sums += ((some | (some << 1)) & mask).count_ones() + ((both | (both << 1)) & mask).count_ones();
            sums += ((called | (called << 1)) & mask).count_ones() << 32;
        }
        let sum = sums.reduce_sum();
        *counts = AlleleCounts { reference: PARTS / 2 * sum as u32, called: PARTS * (sum >> 32) as u32 };
        if is_tallied(row, *counts) {
            tally.add(simd, bytes);
        }
    }
}

/// Counts by sample, kept in bytes until they could overflow.
struct Tally {
    /// For each vector of a row, and each bit of a byte, how often that bit of a flag byte was set.
    /// A genotype's lower flag says that it is called, and its upper that it is heterozygous.
    planes: Vec<[Vector; 8]>,
    n_rows: u8,
    samples: Vec<SampleCounts>,
}

impl Tally {
    fn new(n_samples: usize) -> Self {
        let planes = vec![[[0; LANES]; 8]; n_samples.div_ceil(32 * LANES)];
        Self { planes, n_rows: 0, samples: vec![SampleCounts::default(); n_samples] }
    }

    #[inline(always)]
    fn add<S: Simd>(&mut self, simd: S, row: &[u8]) {
        for (bytes, planes) in row.as_chunks::<{ 8 * LANES }>().0.iter().zip(&mut self.planes) {
            for (part, bytes) in bytes.chunks_exact(S::u8s::LEN).enumerate() {
                let Flags { called, some, both } = Flags::of(simd, bytes);
                let flags = called | ((some ^ both) << 1);
                for (bit, plane) in planes.iter_mut().enumerate() {
                    let sums = &mut plane[part * S::u64s::LEN..][..S::u64s::LEN];
                    (S::u64s::from_slice(simd, sums) + ((flags >> bit as u32) & 0x0101_0101_0101_0101))
                        .store_slice(sums);
                }
            }
        }
        self.n_rows += 1;
        if self.n_rows == u8::MAX {
            self.flush();
        }
    }

    fn flush(&mut self) {
        for (samples, planes) in self.samples.chunks_mut(32 * LANES).zip(&mut self.planes) {
            for (index, sample) in samples.iter_mut().enumerate() {
                let count = |bit: usize| u32::from(planes[bit][index / 32].to_le_bytes()[index / 4 % 8]);
                sample.n_calls += count(2 * (index % 4));
                sample.n_heterozygous += count(2 * (index % 4) + 1);
            }
            *planes = [[0; LANES]; 8];
        }
        self.n_rows = 0;
    }
}
