//! One sweep over a block's calls: the φ/ζ updates, reduced to sums.
//!
//! The paper's `φ_k = θ_k·m_k / p` and `ζ_k = θ_k·(1 − m_k) / (1 − p)` are never stored. With the
//! residual `r = (x − n·p) / (p·(1 − p))`, all that the updates need from them is `Σ_d θ_dk·r` for each
//! frequency and `Σ_l m_k·r` for each sample: three products of K multiply-adds a call.

use fearless_simd::{f32x4, prelude::*};

use super::{
    block::{BLOCK_LOCI, Block, Lanes},
    holdout::HoldoutMask,
    information,
    pairs::n_entries,
    residuals::{Product, Residuals},
    sums::CallSums,
    tile::{self, Scratch, TILE_ROWS, Tile, run_kernel},
    totals::to_fixed,
};
use crate::{
    FLOOR,
    model::rows::{Calling, Row, RowOrder},
    tuning,
};

/// What a sweep reads, besides the frequencies (times × K).
#[derive(Clone, Copy)]
pub(crate) struct Sweep<'a> {
    pub block: &'a Block,
    pub row_order: &'a RowOrder,
    pub mask: &'a HoldoutMask,
    /// Rows × K.
    pub ancestry: &'a [f32],
    /// Rows that count as having no calls, ascending.
    pub left_out: &'a [u32],
    /// Whether weights must count each missing call: see [`tuning::DENSE_SHARE`].
    pub exact_weights: bool,
    /// Whether sums include the gradient of θ, which is a third of the work.
    pub with_gradients: bool,
    /// Whether they include what [`CallSums::deviance`] needs.
    pub with_deviance: bool,
}

/// What a sweep leaves in [`Scratch`].
#[derive(Clone, Copy, PartialEq)]
enum Gathered {
    Nothing,
    /// Scores, and the alleles behind them.
    Weights,
    /// Scores, and the information of each two components.
    Information,
}

impl<'a> Sweep<'a> {
    pub fn new(
        block: &'a Block,
        row_order: &'a RowOrder,
        mask: &'a HoldoutMask,
        ancestry: &'a [f32],
    ) -> Self {
        Self {
            block,
            row_order,
            mask,
            ancestry,
            left_out: &[],
            exact_weights: false,
            with_gradients: true,
            with_deviance: false,
        }
    }

    /// Fills [`Scratch::scores`] and [`Scratch::weights`] for a frequency step, and adds to any `sums`.
    pub fn gather(&self, frequencies: &[Lanes], scratch: &mut Scratch, sums: Option<&mut CallSums>) {
        self.run(frequencies, FLOOR as f32, Gathered::Weights, scratch, sums);
    }

    /// For a single time point: as [`Self::gather`], with the [`information`] in place of the weights.
    pub fn gather_information(&self, frequencies: &[Lanes], scratch: &mut Scratch) {
        self.run(frequencies, FLOOR as f32, Gathered::Information, scratch, None);
    }

    /// Only adds to `sums`, with the frequencies read as at least `margin` from 0 and 1.
    pub fn measure(&self, frequencies: &[Lanes], margin: f32, scratch: &mut Scratch, sums: &mut CallSums) {
        self.run(frequencies, margin, Gathered::Nothing, scratch, Some(sums));
    }

    fn run(
        &self,
        frequencies: &[Lanes],
        margin: f32,
        gathered: Gathered,
        scratch: &mut Scratch,
        sums: Option<&mut CallSums>,
    ) {
        run_kernel!(scratch.level, sweep(self, frequencies, margin, gathered, scratch, sums));
    }
}

#[inline(always)]
fn sweep<S: Simd, const V: usize>(
    simd: S,
    input: &Sweep,
    frequencies: &[Lanes],
    margin: f32,
    gathered: Gathered,
    scratch: &mut Scratch,
    mut sums: Option<&mut CallSums>,
) {
    let Scratch { tile, contrasts, products, scores, weights, squares, .. } = scratch;
    let row_order = input.row_order;
    let k = frequencies.len() / row_order.n_times();
    if gathered != Gathered::Nothing {
        let n_weights = if gathered == Gathered::Weights { frequencies.len() } else { n_entries(k) };
        for (totals, len) in [(&mut *scores, frequencies.len()), (&mut *weights, n_weights)] {
            totals.clear();
            totals.resize(len, Lanes::ZERO);
        }
    }
    if let Some(sums) = &mut sums {
        sums.gradients.cover(if input.with_gradients { row_order.n_rows() * (k - 1) } else { 0 });
        sums.alleles.cover(row_order.n_rows());
    }
    **squares = Lanes::ZERO;
    products.resize(TILE_ROWS * k, 0.0);
    let mut likelihood = Product::new(simd);
    for time in 0..row_order.n_times() {
        let components = time * k..(time + 1) * k;
        let base = tile::take_contrasts(&frequencies[components.clone()], margin, contrasts);
        let mut centred = base;
        centred.iter_mut().for_each(|m| *m -= 0.5);
        let mut dense_weights = [f32x4::splat(simd, 0.0); crate::MAX_K];
        for rows in row_order.runs_at(time, TILE_ROWS) {
            let (first, is_uncertain) = (rows.start, row_order.calling(Row(rows.start)).is_uncertain());
            tile.load_coefficients(&input.ancestry[first * k..rows.end * k], k);
            let (n_calls, alleles) =
                tile.load_calls(input.block, row_order, input.mask, input.left_out, first);
            let uncertain =
                is_uncertain.then(|| &input.block.uncertain[row_order.slot(Row(first))..][..rows.len()]);
            let n_alleles = alleles.iter().sum::<f32>() as usize;
            let residuals = Residuals { base: &base, contrasts, centred: &centred, n_alleles, uncertain };
            if sums.is_some() {
                residuals.fill::<S, V, true, false>(simd, tile, &mut likelihood, squares);
            } else if gathered == Gathered::Information {
                residuals.fill::<S, V, false, true>(simd, tile, &mut likelihood, squares);
            } else {
                residuals.fill::<S, V, false, false>(simd, tile, &mut likelihood, squares);
            }
            if let Some(sums) = &mut sums {
                if input.with_gradients {
                    tile::sum_over_loci::<S, V>(simd, tile, contrasts, products);
                    sums.gradients.add(first * (k - 1), &products[..tile.n_rows * (k - 1)]);
                }
                sums.alleles.add(first, &alleles[..tile.n_rows]);
                sums.n_calls += i64::from(n_calls);
                for (calls, row) in tile.calls.iter().zip(rows).filter(|_| input.with_deviance) {
                    // At best a heterozygote has `p·(1 − p)` = ¼, and `L(p)` = ½.
                    let bits = match row_order.calling(Row(row)) {
                        Calling::Haploid => 0,
                        Calling::Diploid => 2,
                        Calling::Uncertain(_) => 1,
                    };
                    sums.saturated_bits += i64::from(bits * calls.n_ones());
                }
            }
            if gathered == Gathered::Nothing {
                continue;
            }
            tile::sum_over_rows::<S, V>(
                simd,
                &tile.coefficients,
                tile.rows(),
                &mut scores[components.clone()],
            );
            if gathered == Gathered::Information {
                information::add::<S, V>(simd, tile, weights);
            } else if input.exact_weights
                || (n_calls as f32) < tuning::DENSE_SHARE * (tile.n_rows * BLOCK_LOCI) as f32
            {
                called_alleles(simd, tile);
                tile::sum_over_rows::<S, V>(
                    simd,
                    &tile.coefficients,
                    tile.rows(),
                    &mut weights[components.clone()],
                );
            } else {
                for (weights, column) in dense_weights.iter_mut().zip(&tile.coefficients) {
                    // Plain loops would be vectorised across components, with slow gathers.
                    for (theta, ploidy) in column.chunks_exact(4).zip(tile.ploidy.chunks_exact(4)) {
                        *weights += f32x4::from_slice(simd, theta) * f32x4::from_slice(simd, ploidy);
                    }
                }
            }
        }
        if gathered == Gathered::Weights {
            for (weights, dense) in weights[components].iter_mut().zip(&dense_weights) {
                let dense = dense.reduce_sum();
                for weight in weights.iter_mut() {
                    *weight += dense;
                }
            }
        }
    }
    if let Some(sums) = sums {
        let log_normaliser = if input.mask.hides_nothing() { input.block.log_normaliser } else { 0.0 };
        sums.log_likelihood += to_fixed(likelihood.ln() - log_normaliser);
    }
}

/// Fills the tile's values with `n` where there is a call, and 0 elsewhere.
#[inline(always)]
fn called_alleles<S: Simd>(simd: S, tile: &mut Tile) {
    for ((calls, values), ploidy) in
        tile.calls.iter().zip(&mut tile.values).zip(tile.ploidy).take(tile.n_rows)
    {
        for vector in 0..BLOCK_LOCI / S::f32s::LEN {
            let offset = vector * S::f32s::LEN;
            let missing = calls.decode(simd, offset).1;
            tile::store::<S>(
                missing.select(S::f32s::splat(simd, 0.0), S::f32s::splat(simd, ploidy)),
                values,
                offset,
            );
        }
    }
}
