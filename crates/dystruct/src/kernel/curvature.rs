//! The Fisher information that one allele carries about a sample's ancestry.
//!
//! It is `I_ij = mean_l (m_i − m_K)·(m_j − m_K) / (p·(1 − p))`.
//! It depends on θ and the frequencies but not on the calls, so the coordinator computes it from a
//! small, evenly spread set of *sentinel* loci and no Hessian ever travels.

use fearless_simd::prelude::*;
use nalgebra::DMatrix;
use rayon::prelude::*;

use super::{
    block::{BLOCK_LOCI, Lanes},
    pairs::n_entries,
    tile::{self, Scratch, TILE_ROWS, Tile, run_kernel},
};
use crate::{
    model::rows::{ByRow, Row, RowOrder},
    tuning,
};

const ROWS_PER_TASK: usize = 40 * TILE_ROWS;

/// Each row's information for one allele, along the contrasts of each component with the last.
#[derive(serde::Serialize, serde::Deserialize)]
pub struct Curvature {
    k: usize,
    /// Each row's lower triangle.
    entries: Vec<f32>,
}

impl Curvature {
    /// From θ (rows × K) and the frequencies of the sentinels (loci × times × K).
    pub fn new(row_order: &RowOrder, ancestry: &[f64], sentinels: &[f32]) -> Self {
        Self::shrunk(row_order, ancestry, sentinels, None)
    }

    /// The same, with the contrasts multiplied by any `shrinking`.
    pub fn shrunk(
        row_order: &RowOrder,
        ancestry: &[f64],
        sentinels: &[f32],
        shrinking: Option<&DMatrix<f64>>,
    ) -> Self {
        let k = ancestry.len() / row_order.n_rows();
        let add = |frequencies: &[Lanes], ancestry: &[f32], entries: &mut [f32], scratch: &mut Scratch| {
            run_kernel!(scratch.level, accumulate(frequencies, shrinking, ancestry, entries, scratch))
        };
        let entries = if k > 1 {
            mean_over_loci(row_order, ancestry, sentinels, n_entries(k - 1), add)
        } else {
            Vec::new()
        };
        Self { k, entries }
    }

    fn row(&self, row: Row) -> &[f32] {
        row.of(&self.entries, n_entries(self.k - 1))
    }

    /// Writes the K × K information of `alleles` alleles. Its last row and column are zero.
    pub(crate) fn information(&self, row: Row, alleles: f64, matrix: &mut [f64]) {
        let (k, mut entries) = (self.k, self.row(row).iter());
        matrix.fill(0.0);
        for i in 0..k - 1 {
            for (j, &entry) in (0..=i).zip(&mut entries) {
                matrix[i * k + j] = alleles * f64::from(entry);
                matrix[j * k + i] = matrix[i * k + j];
            }
        }
    }

    /// Adds [`Self::information`] times `vector` to `product`.
    pub(crate) fn multiply(&self, row: Row, alleles: f64, vector: &[f64], product: &mut [f64]) {
        let mut entries = self.row(row).iter().map(|&entry| alleles * f64::from(entry));
        for i in 0..self.k - 1 {
            for (j, entry) in (0..i).zip(&mut entries) {
                product[i] += entry * vector[j];
                product[j] += entry * vector[i];
            }
            product[i] += entries.next().expect("the diagonal") * vector[i];
        }
    }
}

/// What one of each row's alleles says about frequencies, against one from an unadmixed sample, as a mixture's `p·(1 − p)` exceeds
/// its components' `m·(1 − m)`. With `s = Σ_k θ_k·m_k·(1 − m_k)`, it is `Σ_l s² / p·(1 − p)` over `Σ_l s`.
pub(crate) fn efficiencies(row_order: &RowOrder, ancestry: &[f64], sentinels: &[f32]) -> ByRow<f64> {
    let loci = sentinels.chunks_exact(row_order.n_times() * ancestry.len() / row_order.n_rows());
    let stride = loci.len().div_ceil(tuning::EFFICIENCY_SENTINELS).max(1);
    let add = |frequencies: &[Lanes], ancestry: &[f32], sums: &mut [f32], scratch: &mut Scratch| {
        run_kernel!(scratch.level, add_spreads(frequencies, ancestry, sums, scratch))
    };
    let sums = mean_over_loci(row_order, ancestry, &Vec::from_iter(loci.step_by(stride)).concat(), 2, add);
    let ratio = |&[weighted, plain]: &[f32; 2]| if plain > 0.0 { f64::from(weighted / plain) } else { 1.0 };
    sums.as_chunks().0.iter().map(ratio).collect()
}

/// Rows × `width`: the mean over the sentinels of what `add` adds, for a block of their frequencies and some rows of one time.
fn mean_over_loci(
    row_order: &RowOrder,
    ancestry: &[f64],
    sentinels: &[f32],
    width: usize,
    add: impl Fn(&[Lanes], &[f32], &mut [f32], &mut Scratch) + Sync,
) -> Vec<f32> {
    let k = ancestry.len() / row_order.n_rows();
    let mut entries = vec![0.0; row_order.n_rows() * width];
    let mut tasks = Vec::new();
    let mut rest = &mut entries[..];
    for time in 0..row_order.n_times() {
        let rows = row_order.rows_at(time);
        let at_time = rest.split_off_mut(..rows.len() * width).expect("rows of the time point");
        let thetas = ancestry[rows.start * k..rows.end * k].chunks(ROWS_PER_TASK * k);
        tasks.extend(thetas.zip(at_time.chunks_mut(ROWS_PER_TASK * width)).map(|task| (time, task)));
    }
    let per_locus = row_order.n_times() * k;
    let n_loci = (sentinels.len() / per_locus).max(1) as f32;
    tasks.into_par_iter().for_each_init(Scratch::default, |scratch, (time, (ancestry, entries))| {
        let (ancestry, mut frequencies) =
            (Vec::from_iter(ancestry.iter().map(|&entry| entry as f32)), vec![Lanes::ZERO; k]);
        for loci in sentinels.chunks(BLOCK_LOCI * per_locus) {
            // Loci past the end are fixed in every component, and so add nothing.
            frequencies.fill(Lanes::ZERO);
            for (locus, values) in loci.chunks_exact(per_locus).enumerate() {
                for (lanes, &m) in frequencies.iter_mut().zip(&values[time * k..]) {
                    lanes[locus] = m;
                }
            }
            add(&frequencies, &ancestry, entries, scratch);
        }
        entries.iter_mut().for_each(|entry| *entry /= n_loci);
    });
    entries
}

/// Fills the tile's values with `1 / p·(1 − p)`.
#[inline(always)]
fn fill_with_precisions<S: Simd, const V: usize>(
    simd: S,
    tile: &mut Tile,
    base: &Lanes,
    contrasts: &[Lanes],
) {
    tile::fill_with_mixture::<S, V>(simd, tile, base, contrasts);
    for values in &mut tile.values {
        for p in values.iter_mut() {
            *p = 1.0 / tile::limit(*p * (1.0 - *p), tuning::MIN_VARIANCE, 1.0);
        }
    }
}

#[inline(always)]
fn add_spreads<S: Simd, const V: usize>(
    simd: S,
    frequencies: &[Lanes],
    ancestry: &[f32],
    sums: &mut [f32],
    scratch: &mut Scratch,
) {
    let Scratch { tile, contrasts, pairs: spread_contrasts, .. } = scratch;
    let (k, base) = (frequencies.len(), tile::take_contrasts(frequencies, 0.0, contrasts));
    let spreads: Vec<Lanes> = frequencies.iter().map(|lanes| Lanes(lanes.map(|m| m * (1.0 - m)))).collect();
    let spread_base = tile::take_contrasts(&spreads, 0.0, spread_contrasts);
    for (ancestry, sums) in ancestry.chunks(TILE_ROWS * k).zip(sums.as_chunks_mut().0.chunks_mut(TILE_ROWS)) {
        tile.load_coefficients(ancestry, k);
        tile::fill_with_mixture::<S, V>(simd, tile, &spread_base, spread_contrasts);
        let mixed_spreads = tile.values;
        fill_with_precisions::<S, V>(simd, tile, &base, contrasts);
        for ((precisions, spread), [weighted, plain]) in tile.values.iter().zip(&mixed_spreads).zip(sums) {
            *weighted += tile::total(&tile::product(&tile::product(spread, spread), precisions));
            *plain += tile::total(spread);
        }
    }
}

#[inline(always)]
fn accumulate<S: Simd, const V: usize>(
    simd: S,
    frequencies: &[Lanes],
    shrinking: Option<&DMatrix<f64>>,
    ancestry: &[f32],
    entries: &mut [f32],
    scratch: &mut Scratch,
) {
    let Scratch { tile, contrasts, pairs, products, .. } = scratch;
    let (k, base) = (frequencies.len(), tile::take_contrasts(frequencies, 0.0, contrasts));
    let width = n_entries(k - 1);
    pairs.resize(width, Lanes::ZERO);
    let mut next_pair = pairs.iter_mut();
    let mut shrunk = vec![Lanes::ZERO; shrinking.map_or(0, DMatrix::nrows)];
    for (shrunk, factors) in shrunk.iter_mut().zip(shrinking.iter().flat_map(|matrix| matrix.row_iter())) {
        for (contrast, &factor) in contrasts.iter().zip(&factors) {
            tile::add_scaled(shrunk, contrast, factor as f32);
        }
    }
    let shrunk = if shrinking.is_some() { &shrunk } else { &*contrasts };
    for (i, a) in shrunk.iter().enumerate() {
        for (b, pair) in shrunk[..=i].iter().zip(&mut next_pair) {
            *pair = tile::product(a, b);
        }
    }
    products.resize(TILE_ROWS * width, 0.0);
    for (ancestry, entries) in ancestry.chunks(TILE_ROWS * k).zip(entries.chunks_mut(TILE_ROWS * width)) {
        tile.load_coefficients(ancestry, k);
        fill_with_precisions::<S, V>(simd, tile, &base, contrasts);
        tile::sum_over_loci::<S, V>(simd, tile, pairs, products);
        entries.iter_mut().zip(&*products).for_each(|(entry, product)| *entry += product);
    }
}
