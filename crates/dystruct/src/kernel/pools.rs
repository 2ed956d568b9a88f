//! Pools of samples, and the covariance of every sample with each pool.

use fearless_simd::prelude::*;
use serde::{Deserialize, Serialize};

use super::{
    block::{BLOCK_LOCI, Block, Lanes},
    holdout::scramble,
    standardised::{RowCalls, Standardiser},
    sums::merge_fields,
    tile::{self, Scratch, TILE_ROWS, run_kernel},
    totals::Totals,
};
use crate::model::rows::{Row, RowOrder};

/// Missing calls in a row of a block, up to which it is quicker to take them away than to add the others.
const FEW_GAPS: usize = 6;

/// A sample in a pool. The weights of a pool's members sum to one.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Member {
    pub(crate) row: u32,
    pub(crate) weight: f32,
}

/// One pool at the loci of a block, from its members' weights `w`.
#[derive(Clone, Copy)]
pub(crate) struct Pool {
    /// `Σ w·z`.
    values: Lanes,
    /// `Σ w·√h` over the members with a call.
    weights: Lanes,
    /// The sums of the squares of those terms: what each member adds to the pool's product with itself.
    own_values: Lanes,
    own_weights: Lanes,
}

impl Pool {
    const EMPTY: Self =
        Self { values: Lanes::ZERO, weights: Lanes::ZERO, own_values: Lanes::ZERO, own_weights: Lanes::ZERO };
    /// The numbers that are stored for a locus.
    pub const N_STORED: usize = 4;
    /// No `|z|` is larger, since rarer alleles are left out.
    const MAX_VALUE: f32 = 10.0;

    #[inline(always)]
    fn gather<S: Simd, const V: usize>(
        simd: S,
        input: &Pooling,
        standardiser: &Standardiser,
        members: &[Member],
    ) -> Self {
        let (mut pool, zero) = (Self::EMPTY, S::f32s::splat(simd, 0.0));
        for start in (0..BLOCK_LOCI).step_by(V * S::f32s::LEN) {
            // The sums of `w·(f − μ)` and of `w`, and of their squares. The scales come last.
            let mut sums = [[zero; 4]; V];
            for &Member { row, weight } in members {
                let (calls, factor) =
                    (RowCalls::new(input.block, input.row_order, Row(row as usize)), zero + weight);
                for (v, [values, weights, own_values, own_weights]) in sums.iter_mut().enumerate() {
                    let offset = start + v * S::f32s::LEN;
                    let mean = tile::load(simd, &standardiser.mean, offset);
                    let (frequency, missing) = calls.frequency(simd, mean, offset);
                    let weight = missing.select(zero, factor);
                    let value = (frequency - mean) * weight;
                    (*values, *own_values) = (*values + value, value.mul_add(value, *own_values));
                    (*weights, *own_weights) = (*weights + weight, weight.mul_add(weight, *own_weights));
                }
            }
            for (v, &[values, weights, own_values, own_weights]) in sums.iter().enumerate() {
                let offset = start + v * S::f32s::LEN;
                let (scale, root) = (
                    tile::load(simd, &standardiser.scale, offset),
                    tile::load(simd, &standardiser.weights, offset),
                );
                tile::store::<S>(values * scale, &mut pool.values, offset);
                tile::store::<S>(weights * root, &mut pool.weights, offset);
                tile::store::<S>(own_values * scale * scale, &mut pool.own_values, offset);
                tile::store::<S>(own_weights * root * root, &mut pool.own_weights, offset);
            }
        }
        pool
    }

    /// A locus as numbers in [0, 1], for a model that may be shared. `place` is the pool's number.
    ///
    /// Exact sums of unequally weighted calls could be solved for the calls. So they are rounded at random, to steps as
    /// large as the pool's sampling noise. That biases nothing, since the square of the error counts as a member's own.
    #[inline(always)]
    pub fn stored(&self, locus: usize, place: usize) -> [f32; Self::N_STORED] {
        let (value, own_weight) = (self.values[locus], self.own_weights[locus]);
        // The draws come from the digits that are lost. Pools often hold one value, and must not share its error.
        let hash = scramble(u64::from(value.to_bits()) << 32 | (place * BLOCK_LOCI + locus) as u64);
        let round = |exact: f32, step: f32, draw: u16| match step {
            0.0 => 0.0,
            _ => step * (exact / step + f32::from(draw) / 65_536.0).floor(),
        };
        let rounded = round(value, own_weight.sqrt(), hash as u16).clamp(-Self::MAX_VALUE, Self::MAX_VALUE);
        let own_value =
            round(self.own_values[locus] + (rounded - value).powi(2), own_weight, (hash >> 16) as u16);
        [
            0.5 + 0.5 * rounded / Self::MAX_VALUE,
            self.weights[locus],
            own_value.sqrt() / Self::MAX_VALUE,
            own_weight.sqrt(),
        ]
    }

    /// From what [`Self::stored`] gave for each locus.
    pub fn from_stored(loci: impl Iterator<Item = [f32; Self::N_STORED]>) -> Self {
        let mut pool = Self::EMPTY;
        for (locus, [value, weight, own_value, own_weight]) in loci.enumerate() {
            pool.values[locus] = if weight > 0.0 { (2.0 * value - 1.0) * Self::MAX_VALUE } else { 0.0 };
            pool.weights[locus] = weight;
            pool.own_values[locus] = (own_value * Self::MAX_VALUE).powi(2);
            pool.own_weights[locus] = own_weight.powi(2);
        }
        pool
    }

    /// Adds the sums over pairs of different samples, one from each pool, at `place`.
    #[inline(always)]
    fn add_pairs(&self, other: Option<&Self>, place: usize, sums: &mut Ratios) {
        let (mut values, mut weights) = (Lanes::ZERO, Lanes::ZERO);
        let (own, other) = (if other.is_some() { &Self::EMPTY } else { self }, other.unwrap_or(self));
        for locus in 0..BLOCK_LOCI {
            values[locus] = self.values[locus] * other.values[locus] - own.own_values[locus];
            weights[locus] = self.weights[locus] * other.weights[locus] - own.own_weights[locus];
        }
        sums.products.add(place, &[tile::total(&values)]);
        sums.weights.add(place, &[tile::total(&weights)]);
    }
}

/// Covariances, as their numerators `Σ z·z` and denominators `Σ h`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Ratios {
    pub products: Totals,
    pub weights: Totals,
}
merge_fields!(Ratios: products, weights);

impl Ratios {
    fn cover(&mut self, len: usize) {
        self.products.cover(len);
        self.weights.cover(len);
    }

    pub fn has_len(&self, len: usize) -> bool {
        self.products.len() == len && self.weights.len() == len
    }

    /// The numerator and the denominator.
    pub fn get(&self, place: usize) -> (f64, f64) {
        (self.products.get(place), self.weights.get(place))
    }
}

/// What pooling returns.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PoolSums {
    /// Rows × K: of a row with a pool, its product with itself included if it is a member.
    pub(crate) with_pools: Ratios,
    /// Of each row with itself.
    pub(crate) own: Ratios,
    /// Each diploid's `Σ z₁·z₂`.
    pub(crate) allele_products: Totals,
    pub(crate) n_calls: Totals,
    /// K × K, for `column ≤ row`: between different members of two pools, or of one.
    pub(crate) among_pools: Ratios,
    /// Between different members of each group.
    pub(crate) within_groups: Ratios,
}
merge_fields!(PoolSums: with_pools, own, allele_products, n_calls, among_pools, within_groups);

/// What pooling reads.
pub(crate) struct Pooling<'a> {
    pub block: &'a Block,
    pub row_order: &'a RowOrder,
    pub softening: f32,
}

impl Pooling<'_> {
    pub fn gather(&self, pools: &[Vec<Member>], scratch: &Scratch) -> Vec<Pool> {
        run_kernel!(scratch.level, gather(self, pools))
    }

    /// Adds the block's sums with `pools`, and within `groups`.
    pub fn measure(
        &self,
        pools: &[Pool],
        groups: &[Vec<Member>],
        scratch: &mut Scratch,
        sums: &mut PoolSums,
    ) {
        run_kernel!(scratch.level, measure(self, pools, groups, scratch, sums));
    }
}

#[inline(always)]
fn gather<S: Simd, const V: usize>(simd: S, input: &Pooling, pools: &[Vec<Member>]) -> Vec<Pool> {
    let standardiser = Standardiser::new(input.block, input.softening);
    let mut gathered = Vec::with_capacity(pools.len());
    for members in pools {
        gathered.push(Pool::gather::<S, V>(simd, input, &standardiser, members));
    }
    gathered
}

#[inline(always)]
fn measure<S: Simd, const V: usize>(
    simd: S,
    input: &Pooling,
    pools: &[Pool],
    groups: &[Vec<Member>],
    scratch: &mut Scratch,
    sums: &mut PoolSums,
) {
    let Scratch { tile, products, scores: values, weights, .. } = scratch;
    let (k, n_rows) = (pools.len(), input.row_order.n_rows());
    let standardiser = Standardiser::new(input.block, input.softening);
    sums.with_pools.cover(n_rows * k);
    sums.own.cover(n_rows);
    sums.allele_products.cover(n_rows);
    sums.n_calls.cover(n_rows);
    sums.among_pools.cover(k * k);
    sums.within_groups.cover(groups.len());
    products.resize(TILE_ROWS * k, 0.0);
    values.clear();
    weights.clear();
    for (index, pool) in pools.iter().enumerate() {
        values.push(pool.values);
        weights.push(pool.weights);
        for (column, other) in pools[..=index].iter().enumerate() {
            pool.add_pairs((column < index).then_some(other), index * k + column, &mut sums.among_pools);
        }
    }
    for (index, members) in groups.iter().enumerate().filter(|(_, members)| members.len() > 1) {
        Pool::gather::<S, V>(simd, input, &standardiser, members).add_pairs(
            None,
            index,
            &mut sums.within_groups,
        );
    }
    // Loci × (K + 1), and then their sums: what a call adds to its row's weights with each pool, and with itself.
    let (mut of_loci, mut of_all) = (vec![0.0; BLOCK_LOCI * (k + 1)], Vec::new());
    for (column, other) in weights.iter().chain([&standardiser.weights]).enumerate() {
        let terms = tile::product(other, &standardiser.weights);
        of_loci
            .iter_mut()
            .skip(column)
            .step_by(k + 1)
            .zip(terms.iter())
            .for_each(|(entry, term)| *entry = *term);
        of_all.push(tile::total(&terms));
    }
    let (&Pooling { block, row_order, .. }, mut left) = (input, of_all.clone());
    for first in (0..n_rows).step_by(TILE_ROWS) {
        let [mut squares, mut alleles, mut totals, mut n_calls] = [[0.0; TILE_ROWS]; 4];
        let n = TILE_ROWS.min(n_rows - first);
        tile.n_rows = n;
        for (slot, row) in (first..first + n).map(Row).enumerate() {
            let own = standardiser.write_values(simd, (block, row_order), row, &mut tile.values[slot]);
            (squares[slot], alleles[slot]) = (own.squares, own.alleles);
        }
        tile::sum_over_loci::<S, V>(simd, tile, values, products);
        sums.with_pools.products.add(first * k, &products[..n * k]);
        for (slot, row) in (first..first + n).map(Row).enumerate() {
            tile.calls[slot] = block.calls_of(row_order, row);
            n_calls[slot] = tile.calls[slot].n_called() as f32;
        }
        if n_calls.iter().sum::<f32>() >= (n * (BLOCK_LOCI - FEW_GAPS)) as f32 {
            for ((calls, products), total) in
                tile.calls[..n].iter().zip(products.chunks_exact_mut(k)).zip(&mut totals)
            {
                left.copy_from_slice(&of_all);
                calls.for_each_missing(|locus| {
                    left.iter_mut().zip(&of_loci[locus * (k + 1)..]).for_each(|(left, term)| *left -= term)
                });
                products.copy_from_slice(&left[..k]);
                *total = left[k];
            }
        } else {
            for ((calls, values), total) in tile.calls[..n].iter().zip(&mut tile.values).zip(&mut totals) {
                *total = standardiser.write_weights(simd, calls, values);
            }
            tile::sum_over_loci::<S, V>(simd, tile, weights, products);
        }
        sums.with_pools.weights.add(first * k, &products[..n * k]);
        sums.own.products.add(first, &squares[..n]);
        sums.own.weights.add(first, &totals[..n]);
        sums.allele_products.add(first, &alleles[..n]);
        sums.n_calls.add(first, &n_calls[..n]);
    }
}
