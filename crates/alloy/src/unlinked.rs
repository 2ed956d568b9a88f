//! Evidence from allele frequencies, for a reference whose haplotypes say no more than those.
//!
//! That is so when its people are pseudo-haploid, or its markers are too far apart to be linked. A query's
//! markers may still be linked, which makes a sum over them vary more than it should, by a *design effect*.
//! The log-likelihood is divided by that.

use crate::chromosome::Chromosome;
use crate::copying::source::Haplotypes;
use crate::doubt::Reading;
use crate::genotypes::WORD;
use crate::pairs::pairs;
use crate::reference::windows::Window;
use crate::tuning;

/// The calls of a person against each population's frequencies.
pub(crate) struct Unlinked<'a> {
    pub chromosome: &'a Chromosome,
    pub haplotypes: &'a Haplotypes,
    /// For a reference person, their population and ploidy, so that they can be left out of it.
    pub own: Option<(usize, usize)>,
    pub error_rate: f32,
}

impl Unlinked<'_> {
    /// Visits each call with its window, its column, its alleles, and each population's predictive frequency.
    pub fn for_each_call(&self, mut visit: impl FnMut(usize, usize, [bool; 2], &[f32])) {
        let Haplotypes { alleles, called } = self.haplotypes;
        let mut counts = Vec::new();
        let mut frequencies = vec![0.0; self.chromosome.frequencies.n_populations()];
        for (index, window) in self.chromosome.windows.iter().enumerate() {
            let word = window.word();
            for bit in window.columns().map(|column| column % WORD).filter(|bit| called[word] >> bit & 1 == 1)
            {
                let alleles = alleles.each_ref().map(|words| words[word] >> bit & 1 == 1);
                counts.clear();
                counts.extend(
                    self.chromosome
                        .frequencies
                        .counts(word)
                        .iter()
                        .map(|all| (all.set[bit], all.called[bit])),
                );
                if let Some((own, ploidy)) = self.own {
                    counts[own].0 -= alleles[..ploidy].iter().map(|&allele| f32::from(allele)).sum::<f32>();
                    counts[own].1 -= ploidy as f32;
                }
                let (set, n) = counts.iter().fold((0.5, 1.0), |sums, one| (sums.0 + one.0, sums.1 + one.1));
                for (frequency, (own_set, own_n)) in frequencies.iter_mut().zip(&counts) {
                    let p = (own_set + tuning::POOLED_ALLELES * set / n) / (own_n + tuning::POOLED_ALLELES);
                    *frequency = p + self.error_rate * (1.0 - 2.0 * p);
                }
                visit(index, word * WORD + bit, alleles, &frequencies);
            }
        }
    }

    /// By window and ancestry, the log-likelihood of one haplotype.
    pub fn haplotype_logs(&self, side: usize, weight: f32) -> Vec<f32> {
        let n = self.chromosome.frequencies.n_populations();
        let mut logs = vec![0.0; self.chromosome.windows.len() * n];
        self.for_each_call(|window, _, alleles, frequencies| {
            for (log, p) in logs[window * n..].iter_mut().zip(frequencies) {
                *log += weight * if alleles[side] { *p } else { 1.0 - p }.ln();
            }
        });
        logs
    }

    /// By window and unordered pair of ancestries, the log-likelihood of two haplotypes without a phase.
    pub fn pair_logs(&self, reading: &Reading, weight: f32) -> Vec<f32> {
        let all = Vec::from_iter(pairs(self.chromosome.frequencies.n_populations()));
        let mut logs = vec![0.0; self.chromosome.windows.len() * all.len()];
        self.for_each_call(|window, column, _, frequencies| {
            let Some([none, one, two]) = reading.at(column) else { return };
            for (log, &(a, b)) in logs[window * all.len()..].iter_mut().zip(&all) {
                let (p, q) = (frequencies[a], frequencies[b]);
                *log += weight
                    * ((1.0 - p) * ((1.0 - q) * none + q * one) + p * ((1.0 - q) * one + q * two)).ln();
            }
        });
        logs
    }

    /// The share of the chromosome's columns that the person has. The excess of a design effect over one is in
    /// proportion to it, and to the share of their alleles that are seen.
    pub fn density(&self) -> f32 {
        let in_window =
            |window: &Window| (self.haplotypes.called[window.word()] & window.mask()).count_ones();
        self.chromosome.windows.iter().map(in_window).sum::<u32>() as f32 / self.chromosome.n_columns() as f32
    }
}
