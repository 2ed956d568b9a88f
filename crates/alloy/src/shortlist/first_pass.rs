//! Draws up the shortlists, from the same evidence as the ancestry layer has.
//!
//! Each haplotype gets a chain of its own over all the populations, so the cost is linear in their number. It is made to
//! err towards listing: every population keeps some prior share, tracts are short, and nothing is put down to miscopying.
//! A population is listed wherever this chain finds it plausible, and all along the chromosome if it has a share of it.
//! That keeps the true one of several close populations on the list where another happens to fit better.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::Shortlist;
use crate::lanes::{LANES, Lanes, Vector, exp, normalise, splat, zeros};
use crate::pairs::{n_pairs, pairs};
use crate::reference::windows::{Direction, Window};
use crate::tuning;

/// The windows in a step of the chain, and the steps that share a list.
const BIN: usize = 4;
const BINS_PER_LIST: usize = 12;

/// The weighed log-likelihoods of a batch on one chromosome.
pub(crate) struct FirstPass<'a> {
    pub windows: &'a [Window],
    /// The number of populations.
    pub n: usize,
    /// By haplotype, window and ancestry.
    pub singles: &'a [Vec<Lanes>; 2],
    /// By window and unordered pair of ancestries. Empty if nobody has them.
    pub pair_logs: &'a [Lanes],
    /// By window, the odds that the haplotypes trade places before it.
    pub swap_odds: &'a [Lanes],
    /// By lane, the factor on every log-likelihood, the number of haplotypes, and the fewest populations to list.
    pub weights: Lanes,
    pub ploidies: [usize; LANES],
    pub fewest: [usize; LANES],
}

#[simd]
pub(crate) fn shortlists<S: Simd>(simd: S, pass: &FirstPass) -> Vec<Shortlist> {
    let (n, n_bins, zero) = (pass.n, pass.windows.len().div_ceil(BIN), splat(simd, 0.0));
    let copies = expected_copies(simd, pass);
    let shares = means(simd, &copies, n);
    let (mut lists, mut claims) = (Vec::<Shortlist>::new(), vec![zero; n]);
    for first in (0..n_bins).step_by(BINS_PER_LIST) {
        // A claim of one or more earns a place.
        for (claim, &share) in claims.iter_mut().zip(&shares) {
            *claim = share * (1.0 / tuning::LISTED_THROUGHOUT);
        }
        let near = first.saturating_sub(tuning::LIST_MARGIN)
            ..n_bins.min(first + BINS_PER_LIST + tuning::LIST_MARGIN);
        for copies in copies[near.start * n..near.end * n].chunks_exact(n) {
            for (claim, &copies) in claims.iter_mut().zip(copies) {
                *claim = claim.max(copies * (1.0 / tuning::LISTED_HERE));
            }
        }
        let populations = std::array::from_fn(|lane| {
            choose(claims.iter().map(|claim| claim[lane]).collect(), pass.fewest[lane])
        });
        let end = pass.windows.len().min((first + BINS_PER_LIST) * BIN);
        lists.push(Shortlist::after(lists.last(), end, &populations));
    }
    lists
}

/// The populations with the best `claims`, in ascending order.
fn choose(claims: Vec<f32>, fewest: usize) -> Vec<u8> {
    let n_earned = claims.iter().filter(|&&claim| claim >= 1.0).count();
    let mut populations = Vec::from_iter(0..claims.len() as u8);
    populations.sort_by(|&a, &b| claims[usize::from(b)].total_cmp(&claims[usize::from(a)]));
    populations.truncate(n_earned.clamp(fewest, tuning::MOST_LISTED));
    populations.sort_unstable();
    populations
}

/// By bin and population, the posterior number of a person's haplotypes that are of it.
///
/// Each round takes the person's shares from the one before. Evidence on pairs is split by mean field: the haplotypes take
/// turns, each under the other's posterior.
#[inline(always)]
fn expected_copies<S: Simd>(simd: S, pass: &FirstPass) -> Vec<Vector<S>> {
    let (n, weights) = (pass.n, Vector::load_array(simd, pass.weights));
    let singles = [binned(simd, &pass.singles[0], n, weights), binned(simd, &pass.singles[1], n, weights)];
    let pair_logs = binned(simd, pass.pair_logs, n_pairs(n), weights);
    let swap_odds = binned(simd, pass.swap_odds, 1, splat(simd, 1.0));
    let mut logs = singles.clone();
    let mut posteriors = [vec![splat(simd, 1.0 / n as f32); singles[0].len()], Vec::new()];
    posteriors[1] = posteriors[0].clone();
    let exists = |side: usize| Vector::load_array(simd, pass.ploidies.map(|ploidy| f32::from(ploidy > side)));
    let (exists, mut prior, mut copies) =
        ([exists(0), exists(1)], vec![splat(simd, 1.0 / n as f32); n], Vec::new());
    for round in 0..tuning::FIRST_PASS_ROUNDS {
        let (own, other) = (&mut logs[round % 2], &posteriors[1 - round % 2]);
        own.copy_from_slice(&singles[round % 2]);
        for ((own, other), pair_logs) in
            own.chunks_exact_mut(n).zip(other.chunks_exact(n)).zip(pair_logs.chunks_exact(n_pairs(n)))
        {
            for ((a, b), &log) in pairs(n).zip(pair_logs) {
                own[a] = log.mul_add(other[b], own[a]);
                if a != b {
                    own[b] = log.mul_add(other[a], own[b]);
                }
            }
        }
        posteriors = smooth(simd, pass, &logs, &swap_odds, &prior);
        copies.clear();
        for (&first, &second) in posteriors[0].iter().zip(&posteriors[1]) {
            copies.push(first.mul_add(exists[0], second * exists[1]));
        }
        prior = means(simd, &copies, n);
        for share in &mut prior {
            *share += tuning::FIRST_PASS_EVEN / n as f32;
        }
        normalise(simd, &mut prior);
    }
    copies
}

/// The mean of the rows of `len` values.
#[inline(always)]
fn means<S: Simd>(simd: S, values: &[Vector<S>], len: usize) -> Vec<Vector<S>> {
    let mut means = zeros(simd, len);
    for row in values.chunks_exact(len) {
        for (mean, &value) in means.iter_mut().zip(row) {
            *mean = value.mul_add(len as f32 / values.len() as f32, *mean);
        }
    }
    means
}

/// Sums rows of `len` values over the windows of each bin.
#[inline(always)]
fn binned<S: Simd>(simd: S, values: &[Lanes], len: usize, weights: Vector<S>) -> Vec<Vector<S>> {
    let mut sums = zeros(simd, (values.len() / len).div_ceil(BIN) * len);
    for (index, row) in values.chunks_exact(len).enumerate() {
        for (sum, value) in sums[index / BIN * len..].iter_mut().zip(row) {
            *sum = Vector::load_array_ref(simd, value).mul_add(weights, *sum);
        }
    }
    sums
}

/// By haplotype, bin and population, the posterior. A switch error mixes the two haplotypes' distributions.
#[inline(always)]
fn smooth<S: Simd>(
    simd: S,
    pass: &FirstPass,
    logs: &[Vec<Vector<S>>; 2],
    swap_odds: &[Vector<S>],
    prior: &[Vector<S>],
) -> [Vec<Vector<S>>; 2] {
    let (n, n_bins) = (pass.n, swap_odds.len());
    let steps =
        Vec::from_iter(pass.windows.chunks(BIN).map(|bin| bin.iter().map(|one| one.step).sum::<f32>()));
    let mut likelihoods = logs.clone();
    for logs in &mut likelihoods {
        for logs in logs.chunks_exact_mut(n) {
            let mut best = logs[0];
            for &log in &*logs {
                best = best.max(log);
            }
            for log in logs {
                *log = exp((*log - best).max(-20.0));
            }
        }
    }
    // Each direction's filter has the prior as a factor, and the posterior has it once.
    let mut posteriors = likelihoods.clone();
    for posteriors in &mut posteriors {
        for (posterior, &prior) in posteriors.iter_mut().zip(prior.iter().cycle()) {
            *posterior /= prior;
        }
    }
    for direction in Direction::BOTH {
        let mut sides = [prior.to_vec(), prior.to_vec()];
        for nth in 0..n_bins {
            let bin = direction.nth(nth, n_bins);
            let later = (bin + usize::from(direction == Direction::Backward)).min(n_bins - 1);
            let leave = 1.0 - 1.0 / (1.0 + tuning::FIRST_PASS_RATE * steps[later].max(tuning::LEAST_STEP_CM));
            let swap = (swap_odds[later] / (swap_odds[later] + 1.0)).min(0.5);
            let [first, second] = &mut sides;
            for ((first, second), &prior) in first.iter_mut().zip(second).zip(prior) {
                let traded = (*second - *first) * swap;
                *first = (*first + traded).mul_add(1.0 - leave, prior * leave);
                *second = (*second - traded).mul_add(1.0 - leave, prior * leave);
            }
            for ((side, posteriors), likelihoods) in sides.iter_mut().zip(&mut posteriors).zip(&likelihoods) {
                let posteriors = &mut posteriors[bin * n..][..n];
                for ((value, posterior), &likelihood) in
                    side.iter_mut().zip(posteriors.iter_mut()).zip(&likelihoods[bin * n..])
                {
                    (*posterior, *value) = (*posterior * *value, *value * likelihood);
                }
                normalise(simd, posteriors);
                normalise(simd, side);
            }
        }
    }
    posteriors
}

#[cfg(test)]
mod tests {
    use fearless_simd::dispatch;
    use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};

    use super::*;
    use crate::lanes::level;
    use crate::reference::windows::cut;
    use crate::twin::{self, assert_close, at_every_level};

    fn windows(n: usize) -> Vec<Window> {
        cut(&Vec::from_iter((0..n).map(|nth| 0.03 * nth as f64)), &[0], 0.0, &[])
    }

    /// Without switch errors each haplotype's chain is a plain one.
    #[test]
    fn the_posteriors_equal_their_twin() {
        let (rng, prior, windows) = (&mut ChaCha8Rng::seed_from_u64(1), [0.5, 0.3, 0.2], windows(4 * BIN));
        let logs = Vec::from_iter((0..12).map(|_| rng.random_range(-3.0..0.0f32)));
        let stay = 1.0 / (1.0 + f64::from(tuning::FIRST_PASS_RATE) * 0.03 * BIN as f64);
        let mut twin = [[0.0; 3]; 4];
        for path in (0..81usize).map(|path| [1, 3, 9, 27].map(|unit| path / unit % 3)) {
            let moves = path
                .windows(2)
                .map(|step| stay * f64::from(step[0] == step[1]) + (1.0 - stay) * prior[step[1]]);
            let log: f32 = (0..4).map(|bin| logs[3 * bin + path[bin]]).sum();
            let weight = prior[path[0]] * moves.product::<f64>() * f64::from(log).exp();
            (0..4).for_each(|bin| twin[bin][path[bin]] += weight);
        }
        twin.iter_mut().for_each(|bin| _ = twin::normalise(bin));
        let (singles, weights, ploidies) = (&Default::default(), [1.0; LANES], [2; LANES]);
        let pass = FirstPass {
            windows: &windows,
            n: 3,
            singles,
            pair_logs: &[],
            swap_odds: &[],
            weights,
            ploidies,
            fewest: [3; LANES],
        };
        at_every_level(|| {
            dispatch!(level(), simd => {
                let logs = Vec::from_iter(logs.iter().map(|&log| splat(simd, log)));
                let prior = prior.map(|share| splat(simd, share as f32));
                let [_, ours] = smooth(simd, &pass, &[logs.clone(), logs], &zeros(simd, 4), &prior);
                ours.iter().zip(twin.as_flattened()).for_each(|(ours, &twin)| assert_close(ours[5], twin, 0.0));
            })
        });
    }

    /// One haplotype is of 7 but for 0.6 cM of 30, and the other of 12, for which 13 is often taken.
    #[test]
    fn a_short_tract_and_a_close_population_are_listed_whether_the_evidence_is_on_haplotypes_or_pairs() {
        let (n, windows, tract) = (40, windows(1024), 310..330);
        let log = |side: usize, index: usize, population: usize| match (side, population) {
            (0, 30) if tract.contains(&index) => 0.0,
            (0, 7) if !tract.contains(&index) => 0.0,
            (1, 12) => 0.0,
            (1, 13) if index / 200 == 3 => 0.1,
            (1, 13) => -0.1,
            _ => -0.7f32,
        };
        let singles =
            [0, 1].map(|side| Vec::from_iter((0..1024 * n).map(|at| [log(side, at / n, at % n); LANES])));
        let either = |index, (a, b)| {
            [(log(0, index, a) + log(1, index, b)).max(log(0, index, b) + log(1, index, a)); LANES]
        };
        let pair_logs =
            Vec::from_iter((0..1024).flat_map(|index| pairs(n).map(move |pair| either(index, pair))));
        let (blank, swap_odds) = ([(); 2].map(|()| vec![[0.0; LANES]; 1024 * n]), &[[0.0; LANES]; 1024]);
        for (singles, pair_logs) in [(&singles, &[][..]), (&blank, &pair_logs)] {
            let (weights, ploidies) = ([1.0; LANES], [2; LANES]);
            let pass = FirstPass {
                windows: &windows,
                n,
                singles,
                pair_logs,
                swap_odds,
                weights,
                ploidies,
                fewest: [3; LANES],
            };
            for list in dispatch!(level(), simd => shortlists(simd, &pass)) {
                let has = |population| list.place_of(population, 0).is_some();
                let meets_tract = list.windows.start < tract.end && tract.start < list.windows.end;
                assert!(has(7) && has(12) && (has(30) || !meets_tract) && list.len() <= 5, "{list:?}");
            }
        }
    }
}
