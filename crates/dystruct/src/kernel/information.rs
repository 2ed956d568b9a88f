//! The information of a locus's K frequencies: `H_jk = Σ_d θ_dj·θ_dk·w`, where `w = −∂r/∂p`.

use fearless_simd::prelude::*;

use super::{
    block::{BLOCK_LOCI, Lanes},
    tile::{self, Tile},
};
use crate::{MAX_K, tuning};

/// What a pair of one sample costs on its own, against a pair of all of a tile's, whose sums stay in registers.
const LONE_PAIR_COST: usize = 3;

/// Where `H_ab` is kept: the diagonal comes first, and then the rows of the lower triangle.
#[inline(always)]
pub(crate) fn place_of(a: usize, b: usize, k: usize) -> usize {
    let (low, high) = (a.min(b), a.max(b));
    if a == b { a } else { k + high * (high - 1) / 2 + low }
}

/// Adds a tile's curvatures to `totals`. That uses up its coefficients.
///
/// At a large K most samples have few notable shares. The pairs with another share are then moved to the diagonal, which
/// by `2·a·b ≤ a² + b²` can only shorten the step.
#[inline(always)]
pub(crate) fn add<S: Simd, const V: usize>(simd: S, tile: &mut Tile, totals: &mut [Lanes]) {
    let curvatures = &tile.curvatures[..tile.n_rows];
    let (k, least) = (tile.coefficients.len(), tuning::NOTABLE_IN_INFORMATION);
    let (mut n_notable, mut notable) = ([0; tile::TILE_ROWS], [0.0; tile::TILE_ROWS]);
    for column in &tile.coefficients {
        for (row, &share) in column.iter().enumerate() {
            n_notable[row] += u32::from(share > least);
            notable[row] += if share > least { share } else { 0.0 };
        }
    }
    let n_pairs: u32 = n_notable.iter().map(|n| n * n.saturating_sub(1) / 2).sum();
    if LONE_PAIR_COST * n_pairs as usize >= tile.n_rows * k * (k - 1) / 2 {
        for (a, b) in (1..k).flat_map(|a| (0..a).map(move |b| (a, b))) {
            let (a, b) = (tile.coefficients[a], tile.coefficients[b]);
            tile.coefficients.push(std::array::from_fn(|row| a[row] * b[row]));
        }
        tile.coefficients[..k].as_flattened_mut().iter_mut().for_each(|share| *share *= *share);
        return tile::sum_over_rows::<S, V>(simd, &tile.coefficients, curvatures, totals);
    }
    for (row, values) in curvatures.iter().enumerate() {
        let (mut earlier, mut n_earlier) = ([(0, 0.0); MAX_K], 0);
        for (a, column) in tile.coefficients.iter_mut().enumerate().filter(|(_, column)| column[row] > least)
        {
            let share = column[row];
            for &(b, other) in &earlier[..n_earlier] {
                let (total, factor) = (&mut totals[place_of(a, b, k)], S::f32s::splat(simd, share * other));
                for offset in (0..BLOCK_LOCI).step_by(S::f32s::LEN) {
                    let sum =
                        tile::load(simd, values, offset).mul_add(factor, tile::load(simd, total, offset));
                    tile::store::<S>(sum, total, offset);
                }
            }
            (earlier[n_earlier], n_earlier) = ((a, share), n_earlier + 1);
            column[row] *= share + 1.0 - notable[row];
        }
    }
    tile::sum_over_rows::<S, V>(simd, &tile.coefficients, curvatures, &mut totals[..k]);
}
