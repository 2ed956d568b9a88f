//! Viterbi's path through a person's bins, against each rival population.

use std::ops::Range;

use fearless_simd::{prelude::*, u32x16};
use fearless_simd_macros::simd;

use super::scorer::Scorer;
use crate::lanes::{LANES, Vector, splat};
use crate::tuning;

/// Bit `h` of a state says that haplotype `h` is foreign. A switch error moves a segment to the other haplotype.
#[inline(always)]
fn cost(from: usize, to: usize) -> f32 {
    match from ^ to {
        0b11 if from.count_ones() == 1 => tuning::SCREEN_SWAP_COST,
        changed => tuning::SCREEN_EDGE_COST * changed.count_ones() as f32,
    }
}

/// The best score with which to arrive in state `to`, and the state that it comes from.
#[inline(always)]
fn arrive<S: Simd>(simd: S, before: &[Vector<S>; 4], to: usize) -> (Vector<S>, u32x16<S>) {
    let (mut best, mut origin) = (before[0] - cost(0, to), u32x16::splat(simd, 0));
    for (from, &before) in before.iter().enumerate().skip(1) {
        let score = before - cost(from, to);
        origin = score.simd_gt(best).select(u32x16::splat(simd, from as u32), origin);
        best = best.max(score);
    }
    (best, origin)
}

/// Moves through a bin in which each haplotype gains so much by being foreign. Returns each state's origin, in two bits.
#[inline(always)]
fn advance<S: Simd>(simd: S, best: &mut [Vector<S>; 4], gains: [Vector<S>; 2]) -> [u8; LANES] {
    let (before, mut origins) = (*best, u32x16::splat(simd, 0));
    for (to, gain) in [splat(simd, 0.0), gains[0], gains[1], gains[0] + gains[1]].into_iter().enumerate() {
        let (score, origin) = arrive(simd, &before, to);
        (best[to], origins) = (score + gain, origins | origin << (2 * to as u32));
    }
    std::array::from_fn(|lane| origins[lane] as u8)
}

/// By haplotype and bin, the other population that it looks like. `people` has the haplotypes of some who follow each
/// other in population `own`, and `spans` the cM of each bin.
#[simd]
pub(super) fn rivals<S: Simd>(
    simd: S,
    scorer: &Scorer,
    own: usize,
    people: &[Range<usize>],
    spans: &[f64],
) -> Vec<Vec<Option<u8>>> {
    let (all, never) = (people[0].start..people[people.len() - 1].end, splat(simd, -1e30));
    let mut rivals = vec![vec![None; spans.len()]; all.len()];
    // Of several rivals, the one whose path gains most over having no foreign segment names a segment.
    let mut gains = vec![vec![0.0; spans.len()]; all.len()];
    for first in (0..scorer.n_populations()).step_by(LANES) {
        let mut best = vec![[splat(simd, 0.0), never, never, never]; people.len()];
        let mut origins = Vec::with_capacity(spans.len() * people.len());
        for (bin, &cm) in spans.iter().enumerate() {
            let ratios = scorer.log_ratios(simd, bin, [own, first], all.clone());
            for (best, haplotypes) in best.iter_mut().zip(people) {
                let (at, cost) = (haplotypes.start - all.start, tuning::SCREEN_COST_PER_CM * cm as f32);
                let second = if haplotypes.len() == 2 { ratios[at + 1] - cost } else { never };
                origins.push(advance(simd, best, [ratios[at] - cost, second]));
            }
        }
        for (person, (best, haplotypes)) in best.iter().zip(people).enumerate() {
            let (gain, last) = arrive(simd, best, 0);
            for lane in (0..LANES).filter(|&lane| gain[lane] > 0.0) {
                let mut state = last[lane] as u8;
                for bin in (0..spans.len()).rev() {
                    for (nth, at) in haplotypes.clone().map(|haplotype| haplotype - all.start).enumerate() {
                        if state >> nth & 1 == 1 && gain[lane] > gains[at][bin] {
                            (rivals[at][bin], gains[at][bin]) = (Some((first + lane) as u8), gain[lane]);
                        }
                    }
                    state = origins[bin * people.len() + person][lane] >> (2 * state) & 3;
                }
            }
        }
    }
    rivals
}

#[cfg(test)]
mod tests {
    use fearless_simd::dispatch;
    use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};

    use super::*;
    use crate::lanes::level;
    use crate::twin::{assert_close, at_every_level};

    #[test]
    fn the_path_is_the_best_of_all() {
        let rng = &mut ChaCha8Rng::seed_from_u64(1);
        let gains = [(); 6].map(|()| [(); 2].map(|()| [(); LANES].map(|()| rng.random_range(-9.0..9.0f32))));
        // A path has two bits for each bin.
        let score = |path: usize, lane: usize| -> f64 {
            let state = |bin: usize| (path << 2) >> (2 * bin) & 3;
            let gain = |bin: usize| {
                (0..2).map(move |side| (state(bin + 1) >> side & 1) as f32 * gains[bin][side][lane])
            };
            (0..6)
                .flat_map(gain)
                .chain((0..7).map(|bin| -cost(state(bin), state(bin + 1))))
                .map(f64::from)
                .sum()
        };
        at_every_level(|| {
            dispatch!(level(), simd => {
                let mut best = [0.0, -1e30, -1e30, -1e30].map(|score| splat(simd, score));
                let origins = gains.map(|both| advance(simd, &mut best, both.map(|gains| Vector::load_array(simd, gains))));
                let (gain, last) = arrive(simd, &best, 0);
                for lane in 0..LANES {
                    let back = |path: usize, origins: &[u8; LANES]| path << 2 | usize::from(origins[lane]) >> (2 * (path & 3)) & 3;
                    let ours = origins[1..].iter().rev().fold(last[lane] as usize, back);
                    let most = (0..1 << 12).map(|path| score(path, lane)).fold(f64::MIN, f64::max);
                    assert_close(gain[lane], most, 1e-4);
                    assert_close(score(ours, lane) as f32, most, 1e-4);
                }
            })
        });
    }
}
