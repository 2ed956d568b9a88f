//! The frequency step without dates: Newton's, for the K frequencies of each locus together.
//!
//! With the scores `g` and the information `H`, the step δ maximises `g·δ − ½·δᵀ·H·δ` within the
//! bounds. EM, which takes `H` as diagonal, crawls where most samples are mixed.

use fearless_simd::prelude::*;

use super::{
    block::{BLOCK_LOCI, Lanes},
    information::place_of,
    smoother::approach,
    sweep::Sweep,
    tile::{Scratch, add_scaled, limit, run_kernel, subtract_product},
};
use crate::{FLOOR, tuning};

/// Sweeps the calls, and moves the `frequencies`. Leaves the information and [`Scratch::free`].
pub(crate) fn step(sweep: &Sweep, frequencies: &mut [Lanes], scratch: &mut Scratch) {
    sweep.gather_information(frequencies, scratch);
    run_kernel!(scratch.level, ascend(frequencies, scratch));
}

/// Moves the `frequencies` as a shear does, by K × K `factors`. Those at a bound stay there.
pub(crate) fn follow(factors: &[f32], frequencies: &mut [Lanes], scratch: &mut Scratch) {
    run_kernel!(scratch.level, transform(factors, frequencies, scratch));
}

#[inline(always)]
fn transform<S: Simd, const V: usize>(
    _: S,
    factors: &[f32],
    frequencies: &mut [Lanes],
    scratch: &mut Scratch,
) {
    frequencies.clone_into(&mut scratch.contrasts);
    for (frequencies, factors) in frequencies.iter_mut().zip(factors.chunks_exact(scratch.contrasts.len())) {
        let mut moved = Lanes::ZERO;
        for (before, &factor) in scratch.contrasts.iter().zip(factors) {
            add_scaled(&mut moved, before, factor);
        }
        for locus in 0..BLOCK_LOCI {
            let m = frequencies[locus];
            let is_inside = (m > FLOOR as f32) & (m < 1.0 - FLOOR as f32);
            frequencies[locus] = if is_inside { approach(m, moved[locus]) } else { m };
        }
    }
}

/// How far down and up one component's frequencies may go, and their step for a unit of slope.
///
/// `H` is at least `(θ/p)²` of anyone who has the allele. So a step of under `1/√H` cannot take their `p` to 0, from where
/// Newton's steps would only double it, and may go all the way to a bound.
#[inline(always)]
fn set_limits(frequencies: &Lanes, information: &mut Lanes, [low, high, length]: &mut [Lanes; 3]) {
    for locus in 0..BLOCK_LOCI {
        information[locus] += tuning::IDLE_INFORMATION;
        length[locus] = information[locus].recip();
        let (m, leap) = (frequencies[locus], tuning::FREE_NEWTON_STEP * length[locus].sqrt());
        let reach = |room: f32| limit(leap, tuning::MAX_NEWTON_APPROACH * room, 1.0);
        low[locus] = limit(m - reach(m), FLOOR as f32, 1.0);
        high[locus] = limit(m + reach(1.0 - m), 0.0, 1.0 - FLOOR as f32);
    }
}

/// Coordinate ascent, with the loci in the lanes.
#[inline(always)]
fn ascend<S: Simd, const V: usize>(_: S, frequencies: &mut [Lanes], scratch: &mut Scratch) {
    let Scratch { scores, weights: information, free, pairs: limits, .. } = scratch;
    let (k, mut change) = (frequencies.len(), Lanes::ZERO);
    limits.resize(3 * k, Lanes::ZERO);
    let limits = limits.as_chunks_mut().0;
    for ((frequencies, diagonal), limits) in frequencies.iter().zip(information.iter_mut()).zip(&mut *limits)
    {
        set_limits(frequencies, diagonal, limits);
    }
    for _ in 0..tuning::COORDINATE_ROUNDS {
        for (j, (frequencies, [low, high, length])) in frequencies.iter_mut().zip(&*limits).enumerate() {
            let slopes = &scores[j];
            for locus in 0..BLOCK_LOCI {
                let reached =
                    limit(frequencies[locus] + slopes[locus] * length[locus], low[locus], high[locus]);
                change[locus] = reached - std::mem::replace(&mut frequencies[locus], reached);
            }
            for (other, slopes) in scores.iter_mut().enumerate() {
                subtract_product(slopes, &information[place_of(j, other, k)], &change);
            }
        }
    }
    free.resize(k, Lanes::ZERO);
    for ((free, m), [low, high, _]) in free.iter_mut().zip(&*frequencies).zip(&*limits) {
        for locus in 0..BLOCK_LOCI {
            free[locus] = f32::from((m[locus] > low[locus]) & (m[locus] < high[locus]));
        }
    }
}
