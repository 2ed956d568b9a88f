//! How the frequencies would follow a move of θ, summed over loci.
//!
//! A locus has the information `H`, and contrasts `c_j = m_j − m_K`. Its free frequencies have the covariance `V`, which is
//! the inverse of their part of `H`. Those at a bound cannot follow. If they should move by `e`, and the free ones make up
//! for that as well as they can, the locus loses `½·eᵀ·S·e`, where `S` is the Schur complement in `H`.

use fearless_simd::prelude::*;
use serde::{Deserialize, Serialize};

use super::{
    block::{BLOCK_LOCI, Lanes},
    information::place_of,
    pairs::n_entries,
    sums::merge_fields,
    tile::{self, Scratch, TILE_ROWS, product, run_kernel, subtract_product},
    totals::Totals,
};
use crate::tuning;

/// Symmetric matrices, each laid out by [`place_of`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ProfileSums {
    /// `Σ_l c·cᵀ·Σ_d w`: the information of all samples' θ, with the frequencies taken as known.
    pub(crate) information: Totals,
    /// K × K: `Σ_l V·Σ_d r²`, the part of that which is only the frequencies' noise.
    pub(crate) noise: Totals,
    /// `Σ_l S ⊗ c·cᵀ`, with a row for each entry of `S`. Empty above [`tuning::MAX_SHEARED_K`].
    pub(crate) resistance: Totals,
}
merge_fields!(ProfileSums: information, noise, resistance);

impl ProfileSums {
    /// Whether these could be the sums of some blocks at `k` components.
    pub(crate) fn fits(&self, k: usize) -> bool {
        let n_resisted = if k > tuning::MAX_SHEARED_K { 0 } else { n_entries(k) * n_entries(k - 1) };
        let lengths = [&self.information, &self.noise, &self.resistance].map(Totals::len);
        lengths == [n_entries(k - 1), n_entries(k), n_resisted]
    }

    /// Adds a block after its Newton step, and uses up what that left in `scratch`.
    pub(crate) fn add(&mut self, frequencies: &[Lanes], scratch: &mut Scratch) {
        run_kernel!(scratch.level, accumulate(frequencies, scratch, self));
    }
}

#[inline(always)]
fn accumulate<S: Simd, const V: usize>(
    simd: S,
    frequencies: &[Lanes],
    scratch: &mut Scratch,
    sums: &mut ProfileSums,
) {
    let Scratch { tile, contrasts, pairs, products, weights: information, free, squares, .. } = scratch;
    let (k, width) = (frequencies.len(), n_entries(frequencies.len() - 1));
    tile::take_contrasts(frequencies, 0.0, contrasts);
    pairs.resize(width, Lanes::ZERO);
    for (i, a) in contrasts.iter().enumerate() {
        for (j, b) in contrasts[..=i].iter().enumerate() {
            pairs[place_of(i, j, k - 1)] = product(a, b);
        }
    }
    // Since θ sums to one, so do the factors of `w` in `H`.
    let mut weights = Lanes::ZERO;
    for (place, entry) in information.iter().enumerate() {
        tile::add_scaled(&mut weights, entry, if place < k { 1.0 } else { 2.0 });
    }
    sums.information.cover(width);
    for (place, pair) in pairs.iter().enumerate() {
        sums.information.add(place, &[tile::total(&product(pair, &weights))]);
    }

    for (pivot, free) in free.iter().enumerate() {
        sweep_pivot(information, k, pivot, free);
    }
    sums.noise.cover(n_entries(k));
    for (a, b) in (0..k).flat_map(|a| (0..=a).map(move |b| (a, b))) {
        let (entry, mut noise) = (&mut information[place_of(a, b, k)], Lanes::ZERO);
        for locus in 0..BLOCK_LOCI {
            let (a, b) = (free[a][locus], free[b][locus]);
            noise[locus] = -entry[locus] * a * b * squares[locus];
            entry[locus] *= (1.0 - a) * (1.0 - b);
        }
        sums.noise.add(place_of(a, b, k), &[tile::total(&noise)]);
    }
    if k > tuning::MAX_SHEARED_K {
        return;
    }
    sums.resistance.cover(n_entries(k) * width);
    products.resize(TILE_ROWS * width, 0.0);
    for (index, entries) in information.chunks(TILE_ROWS).enumerate() {
        tile.n_rows = entries.len();
        tile.values[..entries.len()].copy_from_slice(entries);
        tile::sum_over_loci::<S, V>(simd, tile, pairs, products);
        sums.resistance.add(index * TILE_ROWS * width, &products[..entries.len() * width]);
    }
}

/// The sweep operator (Goodnight 1979), at the loci where `free` is 1. Once all pivots are swept, `−V` stands in the place
/// of the free frequencies' information, and `S` in that of the others'.
#[inline(always)]
fn sweep_pivot(information: &mut [Lanes], k: usize, pivot: usize, free: &Lanes) {
    let mut inverse = Lanes::ZERO;
    for locus in 0..BLOCK_LOCI {
        let entry = &mut information[pivot][locus];
        inverse[locus] = free[locus] / tile::limit(*entry, tuning::MIN_PIVOT, f32::MAX);
        *entry = *entry * (1.0 - free[locus]) - inverse[locus];
    }
    for a in (0..k).rev().filter(|&a| a != pivot) {
        let factor = product(&information[place_of(a, pivot, k)], &inverse);
        for b in (0..=a).filter(|&b| b != pivot) {
            let [entry, other] = information
                .get_disjoint_mut([place_of(a, b, k), place_of(b, pivot, k)])
                .expect("two entries");
            subtract_product(entry, &factor, other);
        }
        let entry = &mut information[place_of(a, pivot, k)];
        for locus in 0..BLOCK_LOCI {
            entry[locus] = entry[locus] * (1.0 - free[locus]) + factor[locus];
        }
    }
}
