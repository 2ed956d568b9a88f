//! The covariance of each two samples of a panel, over the sites that both have.

use fearless_simd::prelude::*;
use serde::{Deserialize, Serialize};

use super::{
    block::{BLOCK_LOCI, Block, Calls, LOW_BITS, Lanes, WORDS},
    standardised::Standardiser,
    sums::merge_fields,
    tile::{self, Scratch, run_kernel},
    totals::Totals,
};
use crate::model::rows::{Row, RowOrder};

/// One bit for each locus of a block.
const MASK_WORDS: usize = WORDS / 4;
/// The rows that are multiplied at once: two of the widest vectors. Two such groups share the first-level cache.
const GROUP_ROWS: usize = 32;

/// Lower triangles, diagonal included, with the pair `j ≤ i` at [`triangle_place`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PairSums {
    /// `Σ z_i·z_j`.
    pub(crate) products: Totals,
    /// The sites behind each.
    pub(crate) shared: Totals,
    /// For each sample, what `Σ z²` would gain if one of its alleles were drawn at each site.
    pub(crate) within: Totals,
}
merge_fields!(PairSums: products, shared, within);

/// The entries of a symmetric matrix with so many rows.
pub(crate) const fn n_entries(rows: usize) -> usize {
    rows * (rows + 1) / 2
}

pub(crate) fn triangle_place(i: usize, j: usize) -> usize {
    n_entries(i) + j
}

/// Adds one block's sums for the pairs of `rows`.
pub(crate) fn add_pairs(
    block: &Block,
    row_order: &RowOrder,
    rows: &[u32],
    scratch: &mut Scratch,
    sums: &mut PairSums,
) {
    run_kernel!(scratch.level, multiply(block, row_order, rows, scratch, sums));
}

#[inline(always)]
fn multiply<S: Simd, const V: usize>(
    simd: S,
    block: &Block,
    row_order: &RowOrder,
    rows: &[u32],
    scratch: &mut Scratch,
    sums: &mut PairSums,
) {
    let standardiser = Standardiser::new(block, 0.0);
    let mut usable = [0; WORDS];
    for (locus, &weight) in standardiser.weights.iter().enumerate() {
        usable[locus % WORDS] |= u32::from(weight > 0.0) << (2 * (locus / WORDS));
    }
    sums.products.cover(n_entries(rows.len()));
    sums.shared.cover(n_entries(rows.len()));
    sums.within.cover(rows.len());
    let (groups, mut values) = (&mut scratch.rounded, Lanes::ZERO);
    groups.resize(rows.len().div_ceil(GROUP_ROWS), Rounded([[0; GROUP_ROWS]; BLOCK_LOCI / 2]));
    let mut masks = [(); MASK_WORDS].map(|()| vec![0_u64; rows.len()]);
    let mut counts = vec![0; rows.len()];
    for (i, row) in rows.iter().map(|&row| Row(row as usize)).enumerate() {
        let own = standardiser.write_values(simd, (block, row_order), row, &mut values);
        sums.within.add(i, &[own.squares - own.alleles]);
        groups[i / GROUP_ROWS].set(simd, i % GROUP_ROWS, &values);
        for (masks, word) in masks.iter_mut().zip(called_bits(&block.calls_of(row_order, row), &usable)) {
            masks[i] = word;
        }
        let [a, b, c, d] = masks.each_ref().map(|masks| &masks[..=i]);
        for (j, count) in counts[..=i].iter_mut().enumerate() {
            let halves = (a[i] & a[j]).count_ones() + (b[i] & b[j]).count_ones();
            *count = (halves + (c[i] & c[j]).count_ones() + (d[i] & d[j]).count_ones()) as i32;
        }
        sums.shared.add_integers(triangle_place(i, 0), &counts[..=i], 0);
    }
    for (index, group) in groups.iter().enumerate() {
        let first_row = index * GROUP_ROWS;
        for (first_column, other) in (0..).step_by(GROUP_ROWS).zip(&groups[..=index]) {
            let n_rows = GROUP_ROWS.min(rows.len() - first_row);
            for (i, products) in (first_row..).zip(&group.times::<S, V>(simd, n_rows, other)[..n_rows]) {
                let products = &products[..GROUP_ROWS.min(i + 1 - first_column)];
                sums.products.add_integers(
                    triangle_place(i, first_column),
                    products,
                    2 * Rounded::FRACTION_BITS,
                );
            }
        }
    }
}

/// The `z` of [`GROUP_ROWS`] rows in 16 bits, which are multiplied twice as fast as floats. A word holds two loci, and
/// the rows lie in the vector lanes.
#[derive(Clone)]
#[repr(C, align(64))]
pub(crate) struct Rounded([[i32; GROUP_ROWS]; BLOCK_LOCI / 2]);

impl Rounded {
    /// Rounding adds about 10⁻⁶ to a covariance, which is a thousandth of its noise at a million loci.
    const FRACTION_BITS: i32 = 8;
    /// No call's `|z|` is over 10, and a block's products of this much still fit 32 bits.
    const MAX: f32 = 11.0;

    #[inline(always)]
    fn set<S: Simd>(&mut self, simd: S, row: usize, values: &Lanes) {
        let (limit, unit) = (S::f32s::splat(simd, Self::MAX), (1 << Self::FRACTION_BITS) as f32);
        for (vector, words) in self.0.chunks_exact_mut(S::f32s::LEN).enumerate() {
            let mut halves = [S::i32s::splat(simd, 0); 2];
            for (half, rounded) in halves.iter_mut().enumerate() {
                let z = tile::load(simd, values, (2 * vector + half) * S::f32s::LEN);
                *rounded = (z.max(-limit).min(limit) * unit).round_ties_even().to_int();
            }
            let packed = (halves[0] & 0xffff) | (halves[1] << 16);
            words.iter_mut().zip(packed.as_slice()).for_each(|(words, &word)| words[row] = word);
        }
    }

    /// The products of at least its first `n_rows` rows with each of the `other`'s.
    #[inline(always)]
    fn times<S: Simd, const V: usize>(
        &self,
        simd: S,
        n_rows: usize,
        other: &Self,
    ) -> [[i32; GROUP_ROWS]; GROUP_ROWS] {
        let (mut products, lanes) = ([[0; GROUP_ROWS]; GROUP_ROWS], S::i32s::LEN);
        for first in (0..n_rows.min(GROUP_ROWS)).step_by(2 * V) {
            for column in (0..GROUP_ROWS).step_by(2 * lanes) {
                // 2·V rows × two vectors of columns.
                let mut sums = [[[S::i32s::splat(simd, 0); 2]; 2]; V];
                for (own, others) in self.0.iter().zip(&other.0) {
                    let left: S::i16s = S::i32s::from_slice(simd, &others[column..][..lanes]).bitcast();
                    let right: S::i16s =
                        S::i32s::from_slice(simd, &others[column + lanes..][..lanes]).bitcast();
                    for (sums, &word) in sums.as_flattened_mut().iter_mut().zip(&own[first..][..2 * V]) {
                        let word: S::i16s = S::i32s::splat(simd, word).bitcast();
                        sums[0] += left.pairwise_dot_product(word);
                        sums[1] += right.pairwise_dot_product(word);
                    }
                }
                for (sums, products) in sums.as_flattened().iter().zip(&mut products[first..][..2 * V]) {
                    sums[0].store_slice(&mut products[column..][..lanes]);
                    sums[1].store_slice(&mut products[column + lanes..][..lanes]);
                }
            }
        }
        products
    }
}

/// The usable loci at which a row has a call, in an order that is the same for all rows.
#[inline(always)]
fn called_bits(calls: &Calls, usable: &[u32; WORDS]) -> [u64; MASK_WORDS] {
    let mut bits = [0; MASK_WORDS];
    for (index, (word, usable)) in calls.0.iter().zip(usable).enumerate() {
        bits[index / 4] |= u64::from(!(word >> 1 & word) & LOW_BITS & usable) << [0, 1, 32, 33][index % 4];
    }
    bits
}
