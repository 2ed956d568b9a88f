//! The frequency step: one Kalman smoother for each component and locus.
//!
//! A sweep's evidence is an observation `m + m·(1 − m)·score / weight` of each frequency, as good as
//! `weight` alleles. In units of `m·(1 − m)` that observation has variance `1 / weight`, and
//! Wright–Fisher drift has `generations / 2N` at every locus. The first frequency has a flat prior.

use fearless_simd::prelude::*;

use super::{
    block::{BLOCK_LOCI, Lanes},
    sums::DriftSums,
    tile::{Scratch, limit, run_kernel, total},
    totals::to_fixed,
};
use crate::{
    FLOOR,
    model::drift::{Drift, DriftVariance},
    tuning,
};

/// A block's frequencies under one fit.
pub struct Trajectories {
    /// Times × K.
    pub(crate) means: Vec<Lanes>,
    /// The result of the step before, without momentum. Empty while there is no momentum.
    unaccelerated: Vec<Lanes>,
}

impl Trajectories {
    pub(crate) fn new(means: Vec<Lanes>) -> Self {
        Self { means, unaccelerated: Vec::new() }
    }

    /// All of the state, to save it or to move it to another worker: a byte that counts the arrays that are
    /// not empty, and then their little-endian numbers.
    pub fn to_bytes(&self) -> Vec<u8> {
        let Self { means, unaccelerated } = self;
        let mut bytes = Vec::with_capacity(1 + (means.len() + unaccelerated.len()) * size_of::<Lanes>());
        bytes.push(1 + u8::from(!unaccelerated.is_empty()));
        for lanes in means.iter().chain(unaccelerated) {
            bytes.extend_from_slice(lanes.map(f32::to_le_bytes).as_flattened());
        }
        bytes
    }

    /// The reverse of [`Self::to_bytes`]. Returns `None` if the size cannot have come from it.
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let (&n_arrays @ (1 | 2), numbers) = bytes.split_first()? else { return None };
        if !numbers.len().is_multiple_of(usize::from(n_arrays) * size_of::<Lanes>()) {
            return None;
        }
        let read = |bytes: &[u8]| -> Vec<Lanes> {
            bytes
                .as_chunks()
                .0
                .as_chunks()
                .0
                .iter()
                .map(|lanes| Lanes(lanes.map(f32::from_le_bytes)))
                .collect()
        };
        let (means, unaccelerated) = numbers.split_at(numbers.len() / usize::from(n_arrays));
        Some(Self { means: read(means), unaccelerated: read(unaccelerated) })
    }

    /// Moves to the smoothed means for the evidence in `scratch`, and on by `momentum`.
    /// With `sums`, adds the drift statistics of the first `n_loci` loci to them.
    pub(crate) fn step(
        &mut self,
        drift: &Drift,
        momentum: f32,
        scratch: &mut Scratch,
        sums: Option<(&mut DriftSums, usize)>,
    ) {
        run_kernel!(scratch.level, step(self, drift, momentum, scratch, sums));
    }

    /// The smoother's variances (times × K) for the weights in `scratch`.
    pub(crate) fn variances(&self, drift: &Drift, scratch: &mut Scratch) -> Vec<Lanes> {
        let k = drift.k;
        let Filtered { gains, .. } = filter(&self.means, drift, scratch);
        let mut variances = gains.to_vec();
        for index in (0..variances.len()).rev() {
            for (locus, &gain) in gains[index].iter().enumerate() {
                variances[index][locus] = match drift.steps.get(index) {
                    Some(step) => gain * (step + gain * variances[index + k][locus]),
                    None => 1.0 / gain,
                };
            }
        }
        for (variances, means) in variances.iter_mut().zip(&self.means) {
            for (variance, m) in variances.iter_mut().zip(means.iter()) {
                let unit = if drift.variance == DriftVariance::Uniform { 1.0 } else { m * (1.0 - m) };
                // No distribution on [0, 1] with mean m has more.
                *variance = (*variance * unit).min(m * (1.0 - m));
            }
        }
        variances
    }
}

/// The forward pass's result, times × K, in the memory of the scores and weights that it used up.
struct Filtered<'a> {
    /// `h_t = w_t·y_t + g_{t−1}·h_{t−1}`: the precision times the mean, for observations `y` of weight `w`.
    information: &'a mut [Lanes],
    /// `g_t = 1 / (1 + P_t·step_t)`, where `P_t = w_t + g_{t−1}·P_{t−1}`. At the last time, `P_t` itself.
    gains: &'a [Lanes],
}

/// The forward pass, in information form.
#[inline(always)]
fn filter<'a>(means: &[Lanes], drift: &Drift, scratch: &'a mut Scratch) -> Filtered<'a> {
    let Scratch { scores, weights, .. } = scratch;
    let k = drift.k;
    for ((means, scores), weights) in means.iter().zip(scores.iter_mut()).zip(weights.iter_mut()) {
        for locus in 0..BLOCK_LOCI {
            let m = means[locus];
            weights[locus] += tuning::IDLE_WEIGHT;
            scores[locus] = weights[locus] * m + m * (1.0 - m) * scores[locus];
        }
        if drift.variance == DriftVariance::Uniform {
            for locus in 0..BLOCK_LOCI {
                let precision = 1.0 / (means[locus] * (1.0 - means[locus]));
                weights[locus] *= precision;
                scores[locus] *= precision;
            }
        }
    }
    for (index, &step) in drift.steps.iter().enumerate() {
        let [weight, next_weight] = weights.get_disjoint_mut([index, index + k]).expect("two times");
        let [score, next_score] = scores.get_disjoint_mut([index, index + k]).expect("two times");
        for locus in 0..BLOCK_LOCI {
            let gain = 1.0 / (1.0 + weight[locus] * step);
            next_weight[locus] += weight[locus] * gain;
            next_score[locus] += score[locus] * gain;
            weight[locus] = gain;
        }
    }
    Filtered { information: scores, gains: weights }
}

#[inline(always)]
fn step<S: Simd, const V: usize>(
    _: S,
    trajectories: &mut Trajectories,
    drift: &Drift,
    momentum: f32,
    scratch: &mut Scratch,
    sums: Option<(&mut DriftSums, usize)>,
) {
    let Trajectories { means, unaccelerated } = trajectories;
    let k = drift.k;
    // The filter uses them up.
    let mut weights = std::mem::take(&mut scratch.pairs);
    if sums.is_some() {
        weights.clone_from(&scratch.weights);
    }
    let Filtered { information: smoothed, gains } = filter(means, drift, scratch);
    // Backwards and in place: m_T = h_T / P_T, and m_t = g_t·(m_{t+1} + step_t·h_t).
    for index in (0..means.len()).rev() {
        if let Some(&step) = drift.steps.get(index) {
            let [now, next] = smoothed.get_disjoint_mut([index, index + k]).expect("two times");
            for locus in 0..BLOCK_LOCI {
                now[locus] = (next[locus] + step * now[locus]) * gains[index][locus];
            }
        } else {
            for (mean, precision) in smoothed[index].iter_mut().zip(gains[index].iter()) {
                *mean /= precision;
            }
        }
    }
    if let Some((sums, n_loci)) = sums {
        add_drift_statistics(means, smoothed, k, n_loci, sums);
        sums.moved += to_fixed(squared_moves(means, smoothed, &weights).into());
    }
    if momentum == 0.0 {
        *unaccelerated = Vec::new();
    } else if unaccelerated.is_empty() {
        unaccelerated.clone_from(means);
    }
    for (index, (means, smoothed)) in means.iter_mut().zip(smoothed.iter()).enumerate() {
        for locus in 0..BLOCK_LOCI {
            means[locus] = approach(means[locus], smoothed[locus]);
        }
        if let Some(before) = unaccelerated.get_mut(index) {
            for locus in 0..BLOCK_LOCI {
                let m = means[locus];
                means[locus] = approach(m, m + momentum * (m - before[locus]));
                before[locus] = m;
            }
        }
    }
    scratch.pairs = weights;
}

/// As near to `target` as one step from `m` may go.
#[inline(always)]
pub(crate) fn approach(m: f32, target: f32) -> f32 {
    let reached = limit(target, m - tuning::MAX_APPROACH * m, m + tuning::MAX_APPROACH * (1.0 - m));
    limit(reached, FLOOR as f32, 1.0 - FLOOR as f32)
}

/// [`DriftSums::moved`]. A frequency's variance is the mean of those before and after, lest a step off a bound count as vast.
#[inline(always)]
fn squared_moves(means: &[Lanes], smoothed: &[Lanes], weights: &[Lanes]) -> f32 {
    let mut terms = Lanes::ZERO;
    for ((means, smoothed), weights) in means.iter().zip(smoothed).zip(weights) {
        for locus in 0..BLOCK_LOCI {
            let (from, to) = (means[locus], approach(means[locus], smoothed[locus]));
            terms[locus] +=
                2.0 * weights[locus] * (to - from) * (to - from) / (from * (1.0 - from) + to * (1.0 - to));
        }
    }
    total(&terms)
}

#[inline(always)]
fn add_drift_statistics(means: &[Lanes], smoothed: &[Lanes], k: usize, n_loci: usize, sums: &mut DriftSums) {
    sums.squared_steps.cover(means.len() - k);
    sums.heterozygosity.cover(means.len());
    let mut terms = Lanes::ZERO;
    for (index, means) in means.iter().enumerate() {
        for (term, m) in terms.iter_mut().zip(means.iter()).take(n_loci) {
            *term = m * (1.0 - m);
        }
        sums.heterozygosity.add(index, &[total(&terms)]);
        if let Some(next) = smoothed.get(index + k) {
            for ((term, next), now) in
                terms.iter_mut().zip(next.iter()).zip(smoothed[index].iter()).take(n_loci)
            {
                *term = (next - now) * (next - now);
            }
            sums.squared_steps.add(index, &[total(&terms) * DriftSums::SCALE]);
        }
    }
}
