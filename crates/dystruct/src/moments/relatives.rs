//! Keeps one of each family in a panel. Relatives covary as a drifted population does, and would pass for a source.

use super::sample::Sample;
use crate::{
    kernel::pairs::{PairSums, triangle_place},
    kinship::{self, Comparable, Mismatch, Sites},
};

/// Sites. With fewer, a mismatch rate is far from normal.
const MIN_SHARED: f64 = 40.0;
/// What a sample's own mean of `z²` adds to the variance of a mismatch rate at one site.
const OWN_VARIANCE: f64 = 1.7;

/// A panel's sums over two halves of the genome.
pub(crate) struct Halves<'a> {
    pub sums: &'a [PairSums; 2],
    pub samples: &'a [Sample],
    pub design_effect: f64,
}

impl Comparable for Halves<'_> {
    fn n_samples(&self) -> usize {
        self.samples.len()
    }

    /// Half the squared difference of two drawn alleles: `(E z_a² + E z_b²)/2 − C_ab`.
    fn mismatch(&self, a: usize, b: usize, sites: Sites) -> Option<Mismatch> {
        let (sums, pair) =
            (&self.sums[usize::from(sites == Sites::SecondHalf)], triangle_place(a.max(b), a.min(b)));
        let n_shared = Some(sums.shared.get(pair)).filter(|&n| n >= MIN_SHARED)?;
        let n_calls = |i: usize| sums.shared.get(triangle_place(i, i));
        let square = |i: usize| (sums.products.get(triangle_place(i, i)) + sums.within.get(i)) / n_calls(i);
        let variance = self.samples[a].variance * self.samples[b].variance / n_shared
            + OWN_VARIANCE * (n_calls(a).recip() + n_calls(b).recip());
        let rate = 0.5 * (square(a) + square(b)) - sums.products.get(pair) / n_shared;
        Some(Mismatch { rate, error: (self.design_effect * variance).sqrt() })
    }

    fn heterozygosity(&self, sample: usize) -> Option<f64> {
        let Sample { ploidy, n_calls, .. } = self.samples[sample];
        let within: f64 = self.sums.iter().map(|sums| sums.within.get(sample)).sum();
        (ploidy == 2.0 && within > 0.0).then(|| 2.0 * within / n_calls)
    }

    fn date(&self, sample: usize) -> f64 {
        self.samples[sample].date
    }
}

impl Halves<'_> {
    /// The pairs of the second degree or closer.
    pub fn related_pairs(&self) -> Vec<[usize; 2]> {
        kinship::related_pairs(self).into_iter().map(|(a, b, _)| [a, b]).collect()
    }

    /// Drops the sample with the most relatives, and of those the one with the fewest alleles, until none of the `pairs` is left or
    /// only the `fewest` are. Returns the rest, ascending.
    pub fn unrelated(&self, mut pairs: Vec<[usize; 2]>, fewest: usize) -> Vec<usize> {
        let mut kept: Vec<usize> = (0..self.samples.len()).collect();
        while !pairs.is_empty() && kept.len() > fewest {
            let mut n_relatives = vec![0; self.samples.len()];
            pairs.as_flattened().iter().for_each(|&sample| n_relatives[sample] += 1);
            let key = |sample: usize| (n_relatives[sample], -(self.samples[sample].n_alleles() as i64));
            let dropped =
                kept.remove((0..kept.len()).max_by_key(|&place| key(kept[place])).expect("some are kept"));
            pairs.retain(|pair| !pair.contains(&dropped));
        }
        kept
    }
}
