//! Each population's allele frequencies, from the calls that the reference really has.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};

use crate::genotypes::{Reference, WORD, count_columns};
use crate::pairs::{n_pairs, pair_number, pairs};

/// The alleles of one population at the columns of a word.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Pod, Serialize, Zeroable)]
#[repr(C)]
pub(crate) struct Counts {
    pub set: [f32; WORD],
    pub called: [f32; WORD],
}

/// Missing calls and foreign segments do not count.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub(crate) struct Frequencies {
    n_populations: usize,
    /// By word and population.
    #[serde(with = "compact")]
    counts: Vec<Counts>,
}

impl Frequencies {
    pub fn new(reference: &Reference) -> Frequencies {
        let (populations, n) = (reference.haplotypes(), reference.n_haplotypes());
        let (mut counts, mut called) = (Vec::new(), Vec::new());
        let words = reference.alleles.chunks(n).zip(reference.missing.chunks(n));
        for ((alleles, missing), foreign) in words.zip(reference.foreign_words().chunks(n)) {
            for own in &populations {
                called.clear();
                called.extend(own.clone().map(|at| if foreign[at] { 0 } else { !missing[at] }));
                let n_called = count_columns(&called);
                called.iter_mut().zip(&alleles[own.clone()]).for_each(|(called, alleles)| *called &= alleles);
                counts.push(Counts {
                    set: count_columns(&called).map(|n| n as f32),
                    called: n_called.map(|n| n as f32),
                });
            }
        }
        Frequencies { n_populations: populations.len(), counts }
    }

    pub fn n_populations(&self) -> usize {
        self.n_populations
    }

    /// By population.
    pub fn counts(&self, word: usize) -> &[Counts] {
        &self.counts[word * self.n_populations..][..self.n_populations]
    }

    /// A population without calls at the column gets the frequency of all the others.
    pub fn of(&self, population: usize, column: usize) -> f32 {
        let (counts, bit) = (self.counts(column / WORD), column % WORD);
        let pool =
            if counts[population].called[bit] > 0.0 { &counts[population..=population] } else { counts };
        let called: f32 = pool.iter().map(|counts| counts.called[bit]).sum();
        pool.iter().map(|counts| counts.set[bit]).sum::<f32>() / called.max(1.0)
    }

    /// Hudson's Fst between each two populations.
    pub fn fsts(&self) -> Vec<Vec<f32>> {
        let n = self.n_populations;
        // By pair and column of a word, the differences beyond those within the two, and all of them.
        let (mut sums, mut all) = (vec![[[0.0; WORD]; 2]; n_pairs(n)], Vec::new());
        for counts in self.counts.chunks(n) {
            all.clear();
            all.extend(counts.iter().map(|Counts { set, called }| {
                let p: [f32; WORD] = std::array::from_fn(|bit| set[bit] / called[bit].max(1.0));
                let noise = std::array::from_fn(|bit| p[bit] * (1.0 - p[bit]) / (called[bit] - 1.0).max(1.0));
                [p, noise, called.map(|called| f32::from(called > 1.0))]
            }));
            for ((a, b), [excess, between]) in pairs(n).zip(&mut sums) {
                let ([p, noise_a, has_a], [q, noise_b, has_b]) = (&all[a], &all[b]);
                for bit in 0..WORD {
                    let (p, q, weight) = (p[bit], q[bit], has_a[bit] * has_b[bit]);
                    excess[bit] += weight * ((p - q).powi(2) - noise_a[bit] - noise_b[bit]);
                    between[bit] += weight * (p + q - 2.0 * p * q);
                }
            }
        }
        let fst = |[excess, between]: [[f32; WORD]; 2]| {
            excess.iter().sum::<f32>() / between.iter().sum::<f32>().max(f32::MIN_POSITIVE)
        };
        (0..n).map(|a| (0..n).map(|b| fst(sums[pair_number(n, a, b)])).collect()).collect()
    }

    /// Those of some `populations` alone.
    pub fn only(&self, populations: &[usize]) -> Frequencies {
        let of_word = |counts: &[Counts]| Vec::from_iter(populations.iter().map(|&one| counts[one]));
        let counts = self.counts.chunks(self.n_populations).flat_map(of_word).collect();
        Frequencies { n_populations: populations.len(), counts }
    }

    pub fn bytes(&self) -> usize {
        size_of_val(self.counts.as_slice())
    }

    /// The mean over populations.
    pub fn mean(&self, column: usize) -> f32 {
        let n = self.n_populations();
        (0..n).map(|population| self.of(population, column)).sum::<f32>() / n as f32
    }

    /// The mutual information between the allele of the site with `columns` and a population drawn evenly
    /// from `populations`.
    pub fn information(&self, columns: Range<usize>, populations: &[usize]) -> f32 {
        let entropy = |p: f32| if p > 0.0 { -p * p.ln() } else { 0.0 };
        let n = populations.len() as f32;
        let term = |frequency: &dyn Fn(usize) -> f32| {
            let mean = populations.iter().map(|&population| frequency(population)).sum::<f32>() / n;
            entropy(mean)
                - populations.iter().map(|&population| entropy(frequency(population))).sum::<f32>() / n
        };
        let alternatives =
            |population| columns.clone().map(|column| self.of(population, column)).sum::<f32>();
        term(&|population| 1.0 - alternatives(population))
            + columns.clone().map(|column| term(&|population| self.of(population, column))).sum::<f32>()
    }
}
