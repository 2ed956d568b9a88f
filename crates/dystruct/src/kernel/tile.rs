//! The three small matrix products that every kernel is made of, on a tile of rows × one block.
//!
//! Loci lie in the vector lanes. Each product keeps up to four rows (or components) × `V` vectors
//! in registers. Everything here must inline into a `dispatch!`, or it loses its instruction set.

use fearless_simd::{Level, prelude::*};

use super::{
    block::{BLOCK_LOCI, Block, Calls, LOW_BITS, Lanes, MISSING, WORDS},
    holdout::HoldoutMask,
    pairs::Rounded,
    residuals::Offsets,
};
use crate::model::rows::{Row, RowOrder};

/// The rows in a tile: its residuals and a block's frequencies then share the first-level cache.
pub(crate) const TILE_ROWS: usize = 16;
/// The rows that share their loads.
pub(crate) const QUAD: usize = 4;

/// The buffers of one thread.
pub struct Scratch {
    pub(crate) level: Level,
    pub(crate) tile: Box<Tile>,
    /// What [`take_contrasts`] writes.
    pub(crate) contrasts: Vec<Lanes>,
    /// The product of each two contrasts, or what else a kernel needs for a moment.
    pub(crate) pairs: Vec<Lanes>,
    /// What [`sum_over_loci`] writes.
    pub(crate) products: Vec<f32>,
    /// Times × K: `Σ_d θ_dk·r`, the gradient of the log-likelihood in each frequency.
    pub(crate) scores: Vec<Lanes>,
    /// Times × K: `Σ_d θ_dk·n`, the alleles that speak for a frequency.
    pub(crate) weights: Vec<Lanes>,
    /// For each component, 0 where Newton's step ended at a bound, and 1 elsewhere.
    pub(crate) free: Vec<Lanes>,
    /// A panel's rounded calls, for its pairs.
    pub(crate) rounded: Vec<Rounded>,
    /// `Σ_d r²`.
    pub(crate) squares: Box<Lanes>,
    /// `Zᵀ·Ω`, for principal components.
    pub(crate) loadings: Vec<Lanes>,
}

impl Default for Scratch {
    fn default() -> Self {
        let (contrasts, pairs, products, scores, weights, free, rounded, loadings) = Default::default();
        Self {
            level: Level::new(),
            tile: Tile::new(),
            contrasts,
            pairs,
            products,
            scores,
            weights,
            free,
            rounded,
            squares: Box::new(Lanes::ZERO),
            loadings,
        }
    }
}

/// Up to [`TILE_ROWS`] rows of one time point, padded to whole quads with rows that have no calls.
pub(crate) struct Tile {
    pub n_rows: usize,
    pub calls: [Calls; TILE_ROWS],
    pub ploidy: [f32; TILE_ROWS],
    pub offsets: [Offsets; TILE_ROWS],
    /// The rows' coefficients, one entry for each component.
    pub coefficients: Vec<[f32; TILE_ROWS]>,
    /// The matrix that the products read: residuals or weights.
    pub values: [Lanes; TILE_ROWS],
    /// Beside residuals, for Newton's step: `w = −∂r/∂p`.
    pub curvatures: [Lanes; TILE_ROWS],
}

impl Tile {
    pub fn new() -> Box<Self> {
        Box::new(Self {
            n_rows: 0,
            calls: [Calls::NONE; TILE_ROWS],
            ploidy: [0.0; TILE_ROWS],
            offsets: [Offsets::DIPLOID; TILE_ROWS],
            coefficients: Vec::new(),
            values: [Lanes::ZERO; TILE_ROWS],
            curvatures: [Lanes::ZERO; TILE_ROWS],
        })
    }

    /// Takes the coefficients of the tile's rows from a rows × `width` slice.
    #[inline(always)]
    pub fn load_coefficients(&mut self, rows: &[f32], width: usize) {
        self.n_rows = rows.len() / width;
        self.coefficients.resize(width, [0.0; TILE_ROWS]);
        for (k, column) in self.coefficients.iter_mut().enumerate() {
            *column = [0.0; TILE_ROWS];
            for (entry, row) in column.iter_mut().zip(rows.chunks_exact(width)) {
                *entry = row[k];
            }
        }
        self.calls[self.n_rows..].fill(Calls::NONE);
    }

    /// Takes the calls and ploidy of the rows from `first` on. Returns the number of calls and each row's alleles.
    #[inline(always)]
    pub fn load_calls(
        &mut self,
        block: &Block,
        row_order: &RowOrder,
        mask: &HoldoutMask,
        left_out: &[u32],
        first: usize,
    ) -> (u32, [f32; TILE_ROWS]) {
        let (rows, mut n_calls, mut alleles) = (first..first + self.n_rows, 0, [0.0; TILE_ROWS]);
        let calls = &mut self.calls[..self.n_rows];
        match block.certain_calls(row_order, rows.clone()) {
            Some(certain) => calls.iter_mut().zip(certain).for_each(|(calls, certain)| *calls = *certain),
            None => {
                for (calls, row) in calls.iter_mut().zip(rows.clone()) {
                    *calls = block.calls_of(row_order, Row(row));
                }
            }
        }
        if !mask.hides_nothing() {
            for (calls, row) in calls.iter_mut().zip(rows.clone()) {
                *calls = mask.apply(calls, block.index, row);
            }
        }
        let later = &left_out[left_out.partition_point(|&row| (row as usize) < first)..];
        for &row in later.iter().take_while(|&&row| (row as usize) < rows.end) {
            calls[row as usize - first] = Calls::NONE;
        }
        for (slot, (calls, row)) in calls.iter().zip(rows).enumerate().take(TILE_ROWS) {
            let (ploidy, n_called) = (row_order.calling(Row(row)).alleles(), calls.n_called());
            self.ploidy[slot] = ploidy;
            self.offsets[slot] = if ploidy > 1.0 { Offsets::DIPLOID } else { Offsets::HAPLOID };
            n_calls += n_called;
            alleles[slot] = n_called as f32 * ploidy;
        }
        (n_calls, alleles)
    }

    /// The values of the rows that are not padding.
    #[inline(always)]
    pub fn rows(&self) -> &[Lanes] {
        &self.values[..self.n_rows]
    }

    #[inline(always)]
    pub fn n_quads(&self) -> usize {
        self.n_rows.div_ceil(QUAD).min(TILE_ROWS / QUAD)
    }
}

impl Calls {
    #[inline(always)]
    pub fn n_called(&self) -> u32 {
        // Two words' gaps fit in one, and two of those in one count.
        let gaps = |low: u32, high: u32| {
            let word = u64::from(low) | u64::from(high) << 32;
            word >> 1 & word & 0x5555_5555_5555_5555
        };
        let counts =
            self.0.as_chunks().0.iter().map(|&[a, b, c, d]| (gaps(a, b) | gaps(c, d) << 1).count_ones());
        BLOCK_LOCI as u32 - counts.sum::<u32>()
    }

    #[inline(always)]
    pub fn n_ones(&self) -> u32 {
        self.0.iter().map(|word| (!word >> 1 & word & LOW_BITS).count_ones()).sum()
    }

    /// The allele counts of the vector of loci at `offset`, and where they are missing.
    #[inline(always)]
    pub fn decode<S: Simd>(&self, simd: S, offset: usize) -> (S::f32s, S::mask32s) {
        let words = S::u32s::from_slice(simd, &self.0[offset % WORDS..][..S::u32s::LEN]);
        let codes = (words >> (2 * (offset / WORDS) as u32)) & MISSING;
        (codes.bitcast::<S::i32s>().to_float(), codes.simd_eq(MISSING))
    }

    /// The loci without a call.
    #[inline(always)]
    pub fn for_each_missing(&self, mut visit: impl FnMut(usize)) {
        for (pair, words) in self.0.as_chunks::<2>().0.iter().enumerate() {
            let [low, high] = words.map(|word| u64::from(word >> 1 & word & LOW_BITS));
            let mut bits = low | high << 32;
            while bits != 0 {
                let bit = bits.trailing_zeros() as usize;
                visit(2 * pair + bit / 32 + bit % 32 / 2 * WORDS);
                bits &= bits - 1;
            }
        }
    }
}

#[inline(always)]
pub(crate) fn load<S: Simd>(simd: S, lanes: &Lanes, offset: usize) -> S::f32s {
    S::f32s::from_slice(simd, &lanes[offset..][..S::f32s::LEN])
}

#[inline(always)]
pub(crate) fn store<S: Simd>(vector: S::f32s, lanes: &mut Lanes, offset: usize) {
    vector.store_slice(&mut lanes[offset..][..S::f32s::LEN]);
}

/// `base + Σ_k coefficient_k · contrast_k` for one quad and `V` vectors of loci.
#[inline(always)]
pub(crate) fn mix<S: Simd, const V: usize>(
    simd: S,
    coefficients: &[[f32; TILE_ROWS]],
    base: &Lanes,
    contrasts: &[Lanes],
    first_row: usize,
    offset: usize,
) -> [[S::f32s; V]; QUAD] {
    let mut mixed = [load_run::<S, V>(simd, base, offset); QUAD];
    for (column, contrast) in coefficients.iter().zip(contrasts) {
        let contrast = load_run::<S, V>(simd, contrast, offset);
        for row in 0..QUAD {
            let coefficient = S::f32s::splat(simd, column[first_row + row]);
            for v in 0..V {
                mixed[row][v] = contrast[v].mul_add(coefficient, mixed[row][v]);
            }
        }
    }
    mixed
}

/// Fills the tile's values with [`mix`].
#[inline(always)]
pub(crate) fn fill_with_mixture<S: Simd, const V: usize>(
    simd: S,
    tile: &mut Tile,
    base: &Lanes,
    contrasts: &[Lanes],
) {
    for quad in 0..tile.n_quads() {
        for start in (0..BLOCK_LOCI).step_by(V * S::f32s::LEN) {
            let mixed = mix::<S, V>(simd, &tile.coefficients, base, contrasts, quad * QUAD, start);
            // By reference, since iterating by value moves the vectors through unaligned memory.
            for (values, run) in tile.values[quad * QUAD..][..QUAD].iter_mut().zip(&mixed) {
                for (v, &vector) in run.iter().enumerate() {
                    store::<S>(vector, values, start + v * S::f32s::LEN);
                }
            }
        }
    }
}

#[inline(always)]
pub(crate) fn load_run<S: Simd, const V: usize>(simd: S, lanes: &Lanes, offset: usize) -> [S::f32s; V] {
    let mut run = [S::f32s::splat(simd, 0.0); V];
    for (v, vector) in run.iter_mut().enumerate() {
        *vector = load(simd, lanes, offset + v * S::f32s::LEN);
    }
    run
}

/// Splits the components left into groups of at most four, and avoids a slow group of one.
#[inline(always)]
fn group_size(left: usize) -> usize {
    match left {
        5 | 6 | 9 => 3,
        _ => left.min(4),
    }
}

/// `totals[k] += Σ_row coefficient[k][row] · values[row]`.
#[inline(always)]
pub(crate) fn sum_over_rows<S: Simd, const V: usize>(
    simd: S,
    coefficients: &[[f32; TILE_ROWS]],
    values: &[Lanes],
    totals: &mut [Lanes],
) {
    let mut k = 0;
    while k < totals.len() {
        let size = group_size(totals.len() - k);
        match size {
            1 => sum_group_over_rows::<S, V, 1>(simd, coefficients, values, k, totals),
            2 => sum_group_over_rows::<S, V, 2>(simd, coefficients, values, k, totals),
            3 => sum_group_over_rows::<S, V, 3>(simd, coefficients, values, k, totals),
            _ => sum_group_over_rows::<S, V, 4>(simd, coefficients, values, k, totals),
        }
        k += size;
    }
}

#[inline(always)]
fn sum_group_over_rows<S: Simd, const V: usize, const G: usize>(
    simd: S,
    coefficients: &[[f32; TILE_ROWS]],
    values: &[Lanes],
    first: usize,
    totals: &mut [Lanes],
) {
    let (columns, totals) = (&coefficients[first..first + G], &mut totals[first..first + G]);
    for run in 0..BLOCK_LOCI / (V * S::f32s::LEN) {
        let offset = run * V * S::f32s::LEN;
        let mut sums = [[S::f32s::splat(simd, 0.0); V]; G];
        for k in 0..G {
            sums[k] = load_run::<S, V>(simd, &totals[k], offset);
        }
        for (row, values) in values.iter().enumerate().take(TILE_ROWS) {
            let values = load_run::<S, V>(simd, values, offset);
            for k in 0..G {
                let coefficient = S::f32s::splat(simd, columns[k][row]);
                for v in 0..V {
                    sums[k][v] = values[v].mul_add(coefficient, sums[k][v]);
                }
            }
        }
        for (sums, total) in sums.iter().zip(totals.iter_mut()) {
            for (v, &sum) in sums.iter().enumerate() {
                store::<S>(sum, total, offset + v * S::f32s::LEN);
            }
        }
    }
}

/// `products[row · factors.len() + k] = Σ_locus values[row] · factors[k]`, for whole quads.
#[inline(always)]
pub(crate) fn sum_over_loci<S: Simd, const V: usize>(
    simd: S,
    tile: &Tile,
    factors: &[Lanes],
    products: &mut [f32],
) {
    let width = factors.len();
    let mut k = 0;
    while k < width {
        // Sixteen registers hold the sums of three components at most.
        let size =
            if V < 4 { (width - k).min(if width - k == 4 { 2 } else { 3 }) } else { group_size(width - k) };
        for quad in 0..tile.n_quads() {
            let (values, out) =
                (&tile.values[quad * QUAD..][..QUAD], &mut products[quad * QUAD * width + k..]);
            match size {
                1 => sum_group_over_loci::<S, 1>(simd, values, &factors[k..], out, width),
                2 => sum_group_over_loci::<S, 2>(simd, values, &factors[k..], out, width),
                3 => sum_group_over_loci::<S, 3>(simd, values, &factors[k..], out, width),
                _ => sum_group_over_loci::<S, 4>(simd, values, &factors[k..], out, width),
            }
        }
        k += size;
    }
}

#[inline(always)]
fn sum_group_over_loci<S: Simd, const G: usize>(
    simd: S,
    values: &[Lanes],
    factors: &[Lanes],
    out: &mut [f32],
    width: usize,
) {
    // Otherwise the factors' loads are hoisted out of the caller's loop, and spilled.
    let (values, factors) = (&values[..QUAD], &std::hint::black_box(factors)[..G]);
    let mut sums = [[S::f32s::splat(simd, 0.0); QUAD]; G];
    for vector in 0..BLOCK_LOCI / S::f32s::LEN {
        let offset = vector * S::f32s::LEN;
        for row in 0..QUAD {
            let value = load(simd, &values[row], offset);
            for k in 0..G {
                sums[k][row] = value.mul_add(load(simd, &factors[k], offset), sums[k][row]);
            }
        }
    }
    for (k, [a, b, c, d]) in sums.into_iter().enumerate() {
        let mut folded = add_pairs::<S>(add_pairs::<S>(a, b), add_pairs::<S>(c, d));
        for _ in 0..(S::f32s::LEN / QUAD).ilog2() {
            folded = add_pairs::<S>(folded, folded);
        }
        for row in 0..QUAD {
            out[row * width + k] = folded[row];
        }
    }
}

/// The sums of neighbouring lanes of `a`, then those of `b`.
#[inline(always)]
fn add_pairs<S: Simd>(a: S::f32s, b: S::f32s) -> S::f32s {
    a.unzip_low(b) + a.unzip_high(b)
}

/// Writes `m_k − m_K` for all but the last of the K `frequencies`, and returns that last one.
/// Since θ sums to one, `p` then takes K − 1 multiply-adds and cannot leave the frequencies' range.
#[inline(always)]
pub(crate) fn take_contrasts(frequencies: &[Lanes], margin: f32, contrasts: &mut Vec<Lanes>) -> Lanes {
    let (last, others) = frequencies.split_last().expect("K is at least 1");
    let mut base = *last;
    for m in base.iter_mut() {
        *m = limit(*m, margin, 1.0 - margin);
    }
    contrasts.resize(others.len(), Lanes::ZERO);
    for (contrast, frequency) in contrasts.iter_mut().zip(others) {
        for locus in 0..BLOCK_LOCI {
            contrast[locus] = limit(frequency[locus], margin, 1.0 - margin) - base[locus];
        }
    }
    base
}

/// `clamp` without its checks, which would keep loops from being vectorised.
#[inline(always)]
pub(crate) fn limit(value: f32, low: f32, high: f32) -> f32 {
    let raised = if value > low { value } else { low };
    if raised < high { raised } else { high }
}

#[inline(always)]
pub(crate) fn add_scaled(totals: &mut Lanes, values: &Lanes, factor: f32) {
    for (total, value) in totals.iter_mut().zip(values.iter()) {
        *total += factor * value;
    }
}

#[inline(always)]
pub(crate) fn product(a: &Lanes, b: &Lanes) -> Lanes {
    let mut product = Lanes::ZERO;
    for locus in 0..BLOCK_LOCI {
        product[locus] = a[locus] * b[locus];
    }
    product
}

#[inline(always)]
pub(crate) fn subtract_product(totals: &mut Lanes, a: &Lanes, b: &Lanes) {
    for locus in 0..BLOCK_LOCI {
        totals[locus] -= a[locus] * b[locus];
    }
}

/// The sum of a block's lanes, in a fixed order that vectorises.
#[inline(always)]
pub(crate) fn total(lanes: &Lanes) -> f32 {
    let mut partial = [0.0; 16];
    for chunk in lanes.as_chunks::<16>().0 {
        for (sum, value) in partial.iter_mut().zip(chunk) {
            *sum += value;
        }
    }
    partial.iter().sum()
}

/// Runs `$kernel::<_, V>(simd, …)` with the instruction set of `$level`, and as many vectors in a
/// run as its registers hold.
macro_rules! run_kernel {
    ($level:expr, $kernel:ident($($argument:expr),*)) => {
        fearless_simd::dispatch!($level, simd => if $crate::kernel::tile::is_wide(simd) {
            $kernel::<_, 4>(simd, $($argument),*)
        } else {
            $kernel::<_, 2>(simd, $($argument),*)
        })
    };
}
pub(crate) use run_kernel;

#[inline(always)]
pub(crate) fn is_wide<S: Simd>(_: S) -> bool {
    S::f32s::LEN == 16
}
