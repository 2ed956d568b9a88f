//! Lists duplicates and close relatives, by counting mismatches for [`dystruct::kinship`].
//!
//! It uses no fit, so a K that gives a family its own component hides nothing.

use std::ops::{Add, Range};

use dystruct::kinship::{Baselines, Comparable, Kinship, Mismatch, Relation, SECOND_DEGREE, Sites, runs};
use fearless_simd::{Level, dispatch, prelude::*};
use rayon::prelude::*;

use crate::{
    Panel,
    panel::{Calls, TIER_LOCI, TIER_WORDS},
};

/// A pair is dropped once its kinship is this many standard errors below [`SECOND_DEGREE`].
const DROP_Z: f64 = 2.5;
/// Below this many expected mismatches the normal approximation fails.
const MIN_EXPECTED_MISMATCHES: f64 = 20.0;
/// Mismatches that give a rate to about 4%.
const MISMATCHES_AT_A_GLANCE: f64 = 500.0;
/// And to about 1.2%, which is under a tenth of the second degree.
const MISMATCHES_IN_A_HALF: f64 = 5_000.0;
/// Their counts fit 16 bits.
const MAX_TIERS_AT_ONCE: usize = 16;
const MAX_PAIRS: usize = 10_000;

/// Two samples that are closer than unrelated members of their population.
#[derive(Clone, Debug, PartialEq)]
pub struct RelatedPair {
    /// Their indices in the cohort, ascending.
    pub samples: [usize; 2],
    /// The degree nearest to `kinship`.
    pub relation: Relation,
    /// 0.5 for duplicates, 0.25 for the first degree and 0.125 for the second.
    pub kinship: f64,
    /// The error that `kinship` would have in an unrelated pair, or more if the genome's parts disagree.
    pub standard_error: f64,
    /// Loci at which both are called.
    pub n_loci: usize,
}

/// The related pairs of a panel.
#[derive(Clone, Debug, PartialEq)]
pub struct Relatives {
    /// The closest 10,000 at most, closest first.
    pub pairs: Vec<RelatedPair>,
    /// How many there are in all.
    pub n_found: usize,
}

/// Compares every two samples of the panel, each pair on as many loci as it takes to decide.
pub fn find_relatives(panel: &Panel) -> Relatives {
    let n_samples = panel.n_samples();
    let baselines = Baselines::new(panel);
    let related_to = |run: Range<usize>| {
        let mut candidates = Vec::new();
        dispatch!(Level::new(), simd => for b in run.start + 1..n_samples {
            for a in run.start..run.end.min(b) {
                if let Some(baseline) = baselines.of_pair(a, b)
                    && may_be_related(simd, panel, [a, b], baseline.rate)
                {
                    candidates.push([a, b]);
                }
            }
        });
        let pairs: Vec<_> =
            candidates.into_iter().filter_map(|pair| judge(panel, pair, &baselines)).collect();
        Relatives { n_found: pairs.len(), pairs }
    };
    let none = || Relatives { pairs: Vec::new(), n_found: 0 };
    let merge = |mut all: Relatives, more: Relatives| {
        all.n_found += more.n_found;
        all.pairs.extend(more.pairs);
        all.pairs.sort_by(|a, b| b.kinship.total_cmp(&a.kinship).then(a.samples.cmp(&b.samples)));
        all.pairs.truncate(MAX_PAIRS);
        all
    };
    runs(n_samples).map(related_to).reduce(none, merge)
}

/// Counts over the loci at which two samples are both called.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Tally {
    shared: u32,
    /// Loci where drawn alleles can differ.
    differing: u32,
    /// Those of them with a heterozygote, where they differ half the time.
    heterozygous: u32,
}

impl Tally {
    /// Of each of a vector of words. Three counts share a number, so that lanes are added up once.
    #[inline(always)]
    fn of_words<S: Simd>(simd: S, a: &Calls, b: &Calls, first: usize) -> S::u64s {
        let load = |plane: &[u64; TIER_WORDS]| S::u64s::from_slice(simd, &plane[first..][..S::u64s::LEN]);
        let (a1, a0, b1, b0) =
            (load(&a.has_counted), load(&a.has_other), load(&b.has_counted), load(&b.has_other));
        let (shared, differing) = ((a1 | a0) & (b1 | b0), (a1 & b0) | (a0 & b1));
        let heterozygous = shared & ((a1 & a0) | (b1 & b0));
        shared.count_ones() | (differing.count_ones() << 16) | (heterozygous.count_ones() << 32)
    }

    #[inline(always)]
    fn unpack(packed: u64) -> Self {
        let field = |shift: u32| u32::from((packed >> shift) as u16);
        Self { shared: field(0), differing: field(16), heterozygous: field(32) }
    }

    /// Adds each word of a tier to a tally of its own.
    #[inline(always)]
    fn add_words<S: Simd>(simd: S, a: &Calls, b: &Calls, tallies: &mut [Self; TIER_WORDS]) {
        for (vector, tallies) in tallies.chunks_exact_mut(S::u64s::LEN).enumerate() {
            let packed = Self::of_words(simd, a, b, vector * S::u64s::LEN);
            tallies
                .iter_mut()
                .zip(packed.as_slice())
                .for_each(|(tally, &word)| *tally = *tally + Self::unpack(word));
        }
    }

    /// Of every `step`-th of some tiers, which are [`MAX_TIERS_AT_ONCE`] at most.
    #[inline(always)]
    fn of<S: Simd>(simd: S, tiers: &[Vec<Calls>], step: usize, [a, b]: [usize; 2]) -> Self {
        let mut packed = S::u64s::splat(simd, 0);
        for tier in tiers.iter().step_by(step) {
            for vector in 0..TIER_WORDS / S::u64s::LEN {
                packed += Self::of_words(simd, &tier[a], &tier[b], vector * S::u64s::LEN);
            }
        }
        Self::unpack(packed.reduce_sum())
    }

    /// The tiers to take next, after `count` at once: more while the pair shares so few loci that a look at the tally is wasted.
    #[inline(always)]
    fn tiers_at_once(self, count: usize) -> usize {
        if (self.shared as usize) < TIER_LOCI / 4 { (4 * count).min(MAX_TIERS_AT_ONCE) } else { count }
    }

    #[inline(always)]
    fn mismatches(self) -> f64 {
        f64::from(self.differing) - 0.5 * f64::from(self.heterozygous)
    }

    #[inline(always)]
    fn squared_mismatches(self) -> f64 {
        f64::from(self.differing) - 0.75 * f64::from(self.heterozygous)
    }

    fn rate(self) -> f64 {
        self.mismatches() / f64::from(self.shared)
    }
}

impl Add for Tally {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self {
            shared: self.shared + other.shared,
            differing: self.differing + other.differing,
            heterozygous: self.heterozygous + other.heterozygous,
        }
    }
}

#[inline(always)]
fn may_be_related<S: Simd>(simd: S, panel: &Panel, [a, b]: [usize; 2], baseline: f64) -> bool {
    let mut tally = Tally::default();
    let mut excess = 0.0;
    let (mut tiers, mut count) = (&panel.tiers[..], 1);
    while !tiers.is_empty() {
        let now;
        (now, tiers) = tiers.split_at(count.min(tiers.len()));
        tally = tally + Tally::of(simd, now, 1, [a, b]);
        count = tally.tiers_at_once(count);
        excess = tally.mismatches() - (1.0 - SECOND_DEGREE) * baseline * f64::from(tally.shared);
        if excess > 0.0 && excess * excess > DROP_Z * DROP_Z * tally.squared_mismatches() {
            return false;
        }
    }
    excess < 0.0 && baseline * f64::from(tally.shared) >= MIN_EXPECTED_MISMATCHES
}

fn judge(panel: &Panel, [a, b]: [usize; 2], baselines: &Baselines) -> Option<RelatedPair> {
    let baseline = baselines.of_pair(a, b)?.rate;
    let mut stretches = [Tally::default(); TIER_WORDS];
    dispatch!(Level::new(), simd => for tier in &panel.tiers {
        Tally::add_words(simd, &tier[a], &tier[b], &mut stretches);
    });
    let total = stretches.iter().copied().reduce(Tally::add)?;
    let (rate, n_loci) = (total.rate(), f64::from(total.shared));

    let mismatch_size = if rate > 0.0 { total.squared_mismatches() / total.mismatches() } else { 1.0 };
    let unlinked_variance = n_loci * baseline * (mismatch_size - baseline);
    let linked_variance: f64 =
        stretches.iter().map(|part| (part.mismatches() - rate * f64::from(part.shared)).powi(2)).sum();
    let error = unlinked_variance.max(linked_variance).sqrt() / n_loci;
    let Kinship { relation, value: kinship, standard_error } =
        baselines.judge(a, b, Mismatch { rate, error })?;
    let samples = [a, b].map(|row| panel.plan.samples[row]);
    Some(RelatedPair { samples, relation, kinship, standard_error, n_loci: total.shared as usize })
}

/// Samples are numbered by their rows, and the halves are the even tiers and the odd.
impl Comparable for Panel {
    fn n_samples(&self) -> usize {
        self.plan.samples.len()
    }

    fn mismatch(&self, a: usize, b: usize, sites: Sites) -> Option<Mismatch> {
        let enough = if sites == Sites::Glance { MISMATCHES_AT_A_GLANCE } else { MISMATCHES_IN_A_HALF };
        let first = usize::from(sites == Sites::SecondHalf);
        let tally = dispatch!(Level::new(), simd => tally_tiers(simd, self, [a, b], first, 2, enough));
        let (rate, n_loci) = (tally.rate(), f64::from(tally.shared));
        let variance = (tally.squared_mismatches() / n_loci - rate * rate) / n_loci;
        (tally.mismatches() >= MIN_EXPECTED_MISMATCHES / 2.0 && variance > 0.0)
            .then(|| Mismatch { rate, error: variance.sqrt() })
    }

    fn heterozygosity(&self, row: usize) -> Option<f64> {
        let own =
            || dispatch!(Level::new(), simd => tally_tiers(simd, self, [row, row], 0, 1, f64::INFINITY));
        (self.plan.sample(row).ploidy == 2).then(|| 2.0 * own().rate())
    }

    fn date(&self, row: usize) -> f64 {
        self.plan.sample(row).date
    }
}

/// Tallies every `step`-th tier from `first`, until it has seen `enough` mismatches.
#[inline(always)]
fn tally_tiers<S: Simd>(
    simd: S,
    panel: &Panel,
    [a, b]: [usize; 2],
    first: usize,
    step: usize,
    enough: f64,
) -> Tally {
    let mut tally = Tally::default();
    let (mut tiers, mut count) = (&panel.tiers[first..], 1);
    while !tiers.is_empty() && tally.mismatches() < enough {
        let now;
        (now, tiers) = tiers.split_at((count * step).min(tiers.len()));
        tally = tally + Tally::of(simd, now, step, [a, b]);
        count = tally.tiers_at_once(count);
    }
    tally
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::simulated::Cohort;

    #[test]
    fn bit_counts_equal_the_plain_mismatch_rate() {
        let mut cohort = Cohort::new(1, 0.1, 3_000, 1);
        cohort.add_group(2, &[1.0], 2, 0.9);
        cohort.add_group(2, &[1.0], 1, 0.5);
        let panel = cohort.panel();
        for pair in [[0, 1], [0, 2], [2, 3], [1, 1]] {
            let calls = cohort.shares[pair[0]].iter().zip(&cohort.shares[pair[1]]);
            let plain: Vec<f64> =
                calls.filter_map(|(a, b)| a.zip(*b)).map(|(a, b)| a * (1.0 - b) + b * (1.0 - a)).collect();
            let tally = dispatch!(Level::new(), simd => tally_tiers(simd, &panel, pair, 0, 1, f64::INFINITY));
            assert_eq!(tally.shared as usize, plain.len());
            assert_eq!(tally.mismatches(), plain.iter().sum::<f64>());
            assert_eq!(tally.squared_mismatches(), plain.iter().map(|x| x * x).sum::<f64>());
        }
    }

    #[test]
    fn each_degree_is_found_among_diverged_groups_and_nothing_else_is() {
        for (ploidy, call_rate, seed) in [(2, 1.0, 1), (1, 1.0, 2), (1, 0.85, 3)] {
            let mut cohort = Cohort::new(2, 0.15, 30_000, seed);
            cohort.add_group(15, &[1.0, 0.0], ploidy, call_rate);
            cohort.add_group(15, &[0.0, 1.0], ploidy, call_rate);
            cohort.add_group(10, &[0.5, 0.5], 2, 1.0);
            cohort.add_group(3, &[1.0, 0.0], 1, 0.001);
            let expected = [
                (0, 0.5, Relation::Duplicate),
                (16, 0.25, Relation::FirstDegree),
                (1, 0.125, Relation::SecondDegree),
            ]
            .map(|(kin, kinship, relation)| ([kin, cohort.add_relative(kin, kinship)], relation));

            let found = find_relatives(&cohort.panel());
            let pairs: Vec<_> = found.pairs.iter().map(|pair| (pair.samples, pair.relation)).collect();
            assert_eq!(pairs, expected, "{found:?}");
        }
    }

    #[test]
    fn a_cemetery_of_three_generations_is_mapped() {
        let mut cohort = Cohort::new(2, 0.05, 24_000, 5);
        cohort.add_group(14, &[1.0, 0.0], 1, 0.8);
        cohort.add_group(20, &[0.0, 1.0], 1, 0.8);
        // Kinship by the pedigree: a child's with anyone is the mean of its parents'.
        let mut truth = ndarray::Array2::<f64>::eye(52) * 0.5;
        let couples = [[0, 1]; 6].into_iter().chain([[34, 2]; 5]).chain([[35, 3]; 4]).chain([[36, 4]; 3]);
        for parents in couples {
            let child = cohort.add_child(parents);
            for other in 0..child {
                truth[[other, child]] = 0.5 * (truth[[other, parents[0]]] + truth[[other, parents[1]]]);
                truth[[child, other]] = truth[[other, child]];
            }
        }
        let found = find_relatives(&cohort.panel()).pairs;
        let count = |kinship: f64, relation| {
            let listed =
                found.iter().filter(|pair| truth[pair.samples] == kinship && pair.relation == relation);
            (listed.count(), truth.iter().filter(|&&value| value == kinship).count() / 2)
        };
        assert_eq!(count(0.25, Relation::FirstDegree), (70, 70));
        let (listed, all) = count(0.125, Relation::SecondDegree);
        assert!(all == 84 && listed >= 70, "{listed} of {all}");
        assert!(found.iter().all(|pair| truth[pair.samples] > 0.0));
    }

    #[test]
    fn small_drifted_groups_are_not_families() {
        // A group of contemporaries that has lost a ninth of its diversity, and one that has lost a quarter.
        for (fst, size, generations_apart) in [(0.11, 4, 0.0), (0.25, 5, 25.0), (0.25, 15, 0.0)] {
            let mut cohort = Cohort::new(40, fst, 24_000, 6);
            cohort.add_group(
                size,
                &Vec::from_iter((0..40).map(|population| f64::from(population == 0))),
                1,
                0.8,
            );
            cohort
                .samples
                .iter_mut()
                .zip(0..)
                .for_each(|(sample, i)| sample.date = f64::from(i) * generations_apart);
            cohort.add_group(30, &[1.0 / 40.0; 40], 1, 0.8);
            assert_eq!(find_relatives(&cohort.panel()).pairs, [], "{fst} {size}");
        }
    }

    #[test]
    fn duplicates_are_found_when_most_calls_are_missing() {
        let mut cohort = Cohort::new(1, 0.1, 32_000, 4);
        cohort.add_group(30, &[1.0], 1, 0.15);
        let twin = cohort.add_relative(3, 0.5);
        let found = find_relatives(&cohort.panel());
        assert_eq!(found.n_found, 1);
        assert_eq!((found.pairs[0].samples, found.pairs[0].relation), ([3, twin], Relation::Duplicate));
    }
}
