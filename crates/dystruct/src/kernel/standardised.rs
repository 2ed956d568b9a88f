//! Calls on the scale whose covariances measure drift: `z = (x/n − μ) / √(μ·(1 − μ) + softening)`.

use evidence::{MIN_SITE_VARIANCE, Uncertainty};
use fearless_simd::prelude::*;

use super::{
    block::{BLOCK_LOCI, Block, Calls, Lanes},
    tile,
    uncertain::Uncertain,
};
use crate::model::rows::{Calling, Row, RowOrder};

/// The scale of one block. A site that is too rare counts as missing.
pub(crate) struct Standardiser {
    pub mean: Lanes,
    pub scale: Lanes,
    /// `√h`, where `h = μ·(1 − μ) / (μ·(1 − μ) + softening)` is the variance of one allele's `z`. Sums of products
    /// are divided by sums of `h`, so that a covariance does not depend on the frequencies of a sample's sites.
    pub weights: Lanes,
}

/// A row's sums with itself.
#[derive(Clone, Copy, Default)]
pub(crate) struct OwnProducts {
    /// `Σ z²`.
    pub squares: f32,
    /// `Σ z₁·z₂` over a diploid's two alleles, which is `z²` less `scale²·f·(1 − f)` for `f = x/n`.
    pub alleles: f32,
}

/// What one row holds in a block.
#[derive(Clone, Copy)]
pub(crate) enum RowCalls<'a> {
    /// With one over their ploidy.
    Certain(&'a Calls, f32),
    Uncertain(&'a Uncertain, Uncertainty),
}

impl<'a> RowCalls<'a> {
    #[inline(always)]
    pub fn new(block: &'a Block, row_order: &RowOrder, row: Row) -> Self {
        let slot = row_order.slot(row);
        match row_order.calling(row) {
            Calling::Uncertain(kind) => Self::Uncertain(&block.uncertain[slot], kind),
            calling => Self::Certain(&block.calls[slot], calling.alleles().recip()),
        }
    }

    /// `f = x/n` at the vector of loci at `offset`, and where it is missing.
    #[inline(always)]
    pub fn frequency<S: Simd>(self, simd: S, mean: S::f32s, offset: usize) -> (S::f32s, S::mask32s) {
        match self {
            Self::Uncertain(likelihoods, kind) => {
                likelihoods.decode(simd, offset).frequency(simd, mean, kind)
            }
            Self::Certain(calls, per_allele) => {
                let (x, missing) = calls.decode(simd, offset);
                (x * per_allele, missing)
            }
        }
    }
}

impl Standardiser {
    #[inline(always)]
    pub fn new(block: &Block, softening: f32) -> Self {
        let (mean, mut scale, mut weights) = (*block.mean, Lanes::ZERO, Lanes::ZERO);
        for locus in 0..block.n_loci {
            let variance = mean[locus] * (1.0 - mean[locus]);
            scale[locus] =
                if variance < MIN_SITE_VARIANCE { 0.0 } else { (variance + softening).sqrt().recip() };
            weights[locus] = scale[locus] * variance.sqrt();
        }
        Self { mean, scale, weights }
    }

    /// Writes a row's `z`, with 0 where it has no call.
    #[inline(always)]
    pub fn write_values<S: Simd>(
        &self,
        simd: S,
        (block, row_order): (&Block, &RowOrder),
        row: Row,
        values: &mut Lanes,
    ) -> OwnProducts {
        let (zero, calls) = (S::f32s::splat(simd, 0.0), RowCalls::new(block, row_order, row));
        let (mut squares, mut within) = (zero, zero);
        for vector in 0..BLOCK_LOCI / S::f32s::LEN {
            let offset = vector * S::f32s::LEN;
            let mean = tile::load(simd, &self.mean, offset);
            let (frequency, missing) = calls.frequency(simd, mean, offset);
            let scale = missing.select(zero, tile::load(simd, &self.scale, offset));
            let z = (frequency - mean) * scale;
            squares = z.mul_add(z, squares);
            within = (frequency.mul_add(-frequency, frequency) * scale).mul_add(scale, within);
            tile::store::<S>(z, values, offset);
        }
        let squares = squares.reduce_sum();
        OwnProducts { squares, alleles: squares - within.reduce_sum() }
    }

    /// Writes `√h` where a row has a call, and 0 elsewhere. Returns `Σ h`.
    #[inline(always)]
    pub fn write_weights<S: Simd>(&self, simd: S, calls: &Calls, values: &mut Lanes) -> f32 {
        let zero = S::f32s::splat(simd, 0.0);
        let mut total = zero;
        for vector in 0..BLOCK_LOCI / S::f32s::LEN {
            let offset = vector * S::f32s::LEN;
            let weight = calls.decode(simd, offset).1.select(zero, tile::load(simd, &self.weights, offset));
            total = weight.mul_add(weight, total);
            tile::store::<S>(weight, values, offset);
        }
        total.reduce_sum()
    }
}
