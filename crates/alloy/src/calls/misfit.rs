//! Whether a person's alleles could come from the populations that were called.
//!
//! Draw an allele from the person and one from the called populations, whose mean frequency is `p`. If the
//! person is of them, the two differ as often as two of theirs do, `2p(1 − p)`. One from a source that the
//! panel lacks differs more often, by the drift that the panel's population has had since they parted. The
//! excess is `(x − p)(1 − 2p)`, with `x` the mean of the person's alleles, less what the noise in `p` adds. It is
//! linear in `x`, so missing calls, phase, inbreeding and pseudo-haploid calls leave its expectation alone. Where
//! likelihoods say that a share ε of alleles is miscalled, `x` becomes `(x − ε) / (1 − 2ε)`.

use fearless_simd::{dispatch, prelude::*, u32x16};
use fearless_simd_macros::simd;
use serde::{Deserialize, Serialize};

use crate::chromosome::Chromosome;
use crate::genotypes::{GenotypeWord, WORD};
use crate::lanes::{Lanes, Vector, level, splat, zeros};
use crate::reference::frequencies::Counts;
use crate::shortlist::{Shortlist, by_window};
use crate::tuning;

/// How unlike their called populations a person is.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub struct Misfit {
    /// Their differences from those populations, over the differences within them. It is one for a good fit.
    pub ratio: f64,
    /// Its standard error, from blocks of the genome.
    pub standard_error: f64,
}

/// A batch's differences in a block of the genome.
#[derive(Clone, Copy)]
pub(crate) struct Block {
    excess: Lanes,
    expected: Lanes,
}

impl Misfit {
    /// `None` if the lane has calls in too few blocks to tell.
    pub(crate) fn of_lane<'a>(blocks: impl Iterator<Item = &'a Block>, lane: usize) -> Option<Misfit> {
        let blocks = blocks.map(|block| (f64::from(block.excess[lane]), f64::from(block.expected[lane])));
        let blocks = Vec::from_iter(blocks.filter(|&(_, expected)| expected > 0.0));
        let (n, expected) = (blocks.len() as f64, blocks.iter().map(|block| block.1).sum::<f64>());
        let excess = blocks.iter().map(|block| block.0).sum::<f64>() / expected;
        let squares: f64 = blocks.iter().map(|block| (block.0 - excess * block.1).powi(2)).sum();
        (blocks.len() >= tuning::MISFIT_LEAST_BLOCKS).then(|| Misfit {
            ratio: 1.0 + excess,
            standard_error: (squares * n / (n - 1.0)).sqrt() / expected,
        })
    }

    /// Whether the person has ancestry that the panel lacks, or many wrong calls.
    pub fn is_poor(&self) -> bool {
        self.ratio > (1.0 + tuning::MISFIT_TOLERANCE).max(1.0 + tuning::MISFIT_Z * self.standard_error)
    }
}

/// The sums are expectations over each window's `posteriors`, so that doubtful calls add no excess.
pub(crate) fn blocks(
    chromosome: &Chromosome,
    words: &[GenotypeWord],
    miscalled: Lanes,
    lists: &[Shortlist],
    posteriors: &[Lanes],
) -> Vec<Block> {
    dispatch!(level(), simd => sum_blocks(simd, chromosome, words, miscalled, lists, posteriors))
}

#[simd]
fn sum_blocks<S: Simd>(
    simd: S,
    chromosome: &Chromosome,
    words: &[GenotypeWord],
    miscalled: Lanes,
    lists: &[Shortlist],
    posteriors: &[Lanes],
) -> Vec<Block> {
    let (frequencies, zero) = (&chromosome.frequencies, splat(simd, 0.0));
    let (n, miscalled) = (frequencies.n_populations(), Vector::load_array(simd, miscalled));
    let (slope, offset) = (0.5 / (1.0 - miscalled * 2.0), miscalled / (miscalled * 2.0 - 1.0));
    let (mut blocks, mut excess, mut expected, mut cm) = (Vec::new(), zero, zero, 0.0);
    let (mut marginals, mut alleles, mut weights) = (zeros(simd, n), zeros(simd, n), zeros(simd, n * n));
    // By population, the frequency at each column of a word and its variance; and the columns that all have calls at.
    let (mut estimates, mut known, mut loaded) = (vec![[[0.0; WORD]; 2]; n], 0, usize::MAX);
    for (index, list) in by_window(lists) {
        let (window, k, table) = (&chromosome.windows[index], list.len(), &posteriors[list.cells(index)]);
        if std::mem::replace(&mut loaded, window.word()) != window.word() {
            known = u32::MAX;
            for ([p, noise], Counts { set, called }) in estimates.iter_mut().zip(frequencies.counts(loaded)) {
                for bit in 0..WORD {
                    p[bit] = set[bit] / called[bit];
                    noise[bit] = p[bit] * (1.0 - p[bit]) / (called[bit] - 1.0);
                    known &= !(u32::from(called[bit] <= 1.0) << bit);
                }
            }
        }
        marginals[..k].fill(zero);
        for (a, row) in table.chunks_exact(k).enumerate() {
            for (b, cell) in row.iter().enumerate() {
                let half = Vector::load_array_ref(simd, cell) * 0.5;
                marginals[a] += half;
                marginals[b] += half;
                weights[a * k + b] = Vector::load_array_ref(simd, &table[b * k + a]).mul_add(0.5, half);
            }
        }
        // With p the mean of two frequencies, these are the weights of their products in p².
        for a in 0..k {
            weights[a * k + a] = (marginals[a] + weights[a * k + a]) * 0.5;
        }
        let word = &words[window.word()];
        for column in window.columns().filter(|column| known >> (column % WORD) & 1 == 1) {
            // The posterior means of p, of p², and of the variance of p.
            let (mut mean, mut square, mut noise) = (zero, zero, zero);
            for (a, weights) in weights[..k * k].chunks_exact(k).enumerate() {
                let p = list.values(simd, a, |population| estimates[population][0][column % WORD]);
                let variance = list.values(simd, a, |population| estimates[population][1][column % WORD]);
                let mut products = weights[a] * p;
                for (weight, &q) in weights.iter().zip(&alleles[..a]) {
                    products = weight.mul_add(q, products);
                }
                alleles[a] = p;
                mean = marginals[a].mul_add(p, mean);
                square = products.mul_add(p, square);
                noise = weights[a].mul_add(variance, noise);
            }
            let bit = |bits: &[u32; 16]| u32x16::load_array_ref(simd, bits) >> (column % WORD) as u32 & 1;
            let (x, is_called) = (
                (bit(&word.first) + bit(&word.second)).to_float::<Vector<S>>().mul_add(slope, offset),
                bit(&word.missing).simd_eq(0),
            );
            let within = (mean - square + noise) * 2.0;
            expected += is_called.select(within, zero);
            excess += is_called.select(x + mean - x * mean * 2.0 - within, zero);
        }
        cm += window.span;
        if cm >= tuning::MISFIT_BLOCK_CM || index + 1 == chromosome.windows.len() {
            blocks.push(Block { excess: excess.into(), expected: expected.into() });
            (excess, expected, cm) = (zero, zero, 0.0);
        }
    }
    blocks
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::lanes::LANES;
    use crate::settings::Settings;
    use crate::twin::{assert_close, at_every_level, dosage, sample};

    #[test]
    fn the_ratio_equals_its_twin() {
        let (reference, genotypes) = sample(1, &[9, 5], 1500);
        let (chromosome, shares) = (Chromosome::new(&reference, &Settings::default()), [0.1, 0.2, 0.3, 0.4]);
        let posteriors = vec![shares.map(|share| [share as f32; LANES]); chromosome.windows.len()].concat();
        let lists = [Shortlist::whole(2, chromosome.windows.len())];
        let (mut between, mut within) = (0.0, 0.0);
        for (column, copies) in
            (0..1500).filter_map(|column| Some((column, dosage(&genotypes.words, 3, column)?)))
        {
            let (x, p) = (
                (copies as f64 / 2.0 - 0.01) / 0.98,
                [0, 1].map(|a| f64::from(chromosome.frequencies.of(a, column))),
            );
            let differ = |p: f64, q: f64| p * (1.0 - q) + q * (1.0 - p);
            let among = |a: usize, b: usize| {
                differ(p[a], p[b]) * if a == b { [18.0 / 17.0, 10.0 / 9.0][a] } else { 1.0 }
            };
            for (share, (a, b)) in shares.iter().zip([(0, 0), (0, 1), (1, 0), (1, 1)]) {
                between += share * (differ(x, p[a]) + differ(x, p[b])) / 2.0;
                within += share * (among(a, a) + 2.0 * among(a, b) + among(b, b)) / 4.0;
            }
        }
        at_every_level(|| {
            let ours = Misfit::of_lane(
                blocks(&chromosome, &genotypes.words, [0.01; LANES], &lists, &posteriors).iter(),
                3,
            )
            .unwrap();
            assert_close(ours.ratio as f32, between / within, 0.0);
        });
    }
}
