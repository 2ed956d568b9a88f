//! Each haplotype's log-likelihood ratio in each bin, for sixteen rival populations at a time.

use std::ops::Range;

use fearless_simd::{dispatch, prelude::*};
use fearless_simd_macros::simd;
use rayon::prelude::*;

use crate::genotypes::{Reference, WORD};
use crate::lanes::{LANES, Lanes, Vector, level, splat, zeros};
use crate::reference::frequencies::{Counts, Frequencies};
use crate::tuning;

/// The scores of a population's haplotypes in a bin, but for the foreign ones.
struct Spread {
    count: f32,
    /// By rival, their mean, and the sum of their squared deviations from it.
    means: Vec<f32>,
    squares: Vec<f32>,
}

pub(super) struct Scorer<'a> {
    reference: &'a Reference,
    /// The words of each bin.
    bins: &'a [Range<usize>],
    frequencies: Frequencies,
    /// By column and population, the frequency, or −1 without calls. A vector can be loaded from any of them.
    by_column: Vec<f32>,
    foreign: Vec<bool>,
    /// By bin and population.
    spreads: Vec<Vec<Spread>>,
}

impl<'a> Scorer<'a> {
    pub fn new(reference: &'a Reference, bins: &'a [Range<usize>]) -> Self {
        let (frequencies, foreign) = (Frequencies::new(reference), reference.foreign_words());
        let mut by_column = Vec::new();
        for (word, bit) in (0..reference.n_words()).flat_map(|word| (0..WORD).map(move |bit| (word, bit))) {
            let frequency = |Counts { set, called }: &Counts| {
                if called[bit] > 0.0 { set[bit] / called[bit] } else { -1.0 }
            };
            by_column.extend(frequencies.counts(word).iter().map(frequency));
        }
        by_column.extend([0.0; LANES]);
        let mut scorer = Scorer { reference, bins, frequencies, by_column, foreign, spreads: Vec::new() };
        let populations = reference.haplotypes();
        let of_bin = |bin: usize| dispatch!(level(), simd => spreads(simd, &scorer, bin, &populations));
        scorer.spreads = (0..bins.len()).into_par_iter().map(of_bin).collect();
        scorer
    }

    pub fn n_populations(&self) -> usize {
        self.frequencies.n_populations()
    }

    /// For some `haplotypes` of population `own`, the log-likelihood ratio for being of each rival from `first` on.
    #[inline(always)]
    pub fn log_ratios<S: Simd>(
        &self,
        simd: S,
        bin: usize,
        [own, first]: [usize; 2],
        haplotypes: Range<usize>,
    ) -> Vec<Vector<S>> {
        let (all, ours) = (&self.spreads[bin], &self.spreads[bin][own]);
        let (mut slopes, mut middles) = ([0.0; LANES], [0.0; LANES]);
        for (lane, (rival, theirs)) in all.iter().enumerate().skip(first).take(LANES).enumerate() {
            // Each side's scores are higher for its own population, so the other's mean is the negative of theirs.
            let (means, squares) =
                ([ours.means[rival], theirs.means[own]], ours.squares[rival] + theirs.squares[own]);
            let freedom = (ours.count + theirs.count - 4.0).max(0.5);
            slopes[lane] =
                if rival == own { 0.0 } else { (means[0] + means[1]).max(0.0) * freedom / (squares + 1e-6) };
            middles[lane] = (means[0] - means[1]) / 2.0;
        }
        let (slope, middle) = (Vector::load_array(simd, slopes), Vector::load_array(simd, middles));
        let mut ratios = scores(simd, self, bin, [own, first], haplotypes);
        for ratio in &mut ratios {
            *ratio =
                (slope * (middle - *ratio)).clamp(-tuning::SCREEN_MOST_PER_BIN, tuning::SCREEN_MOST_PER_BIN);
        }
        ratios
    }
}

#[simd]
fn spreads<S: Simd>(simd: S, scorer: &Scorer, bin: usize, populations: &[Range<usize>]) -> Vec<Spread> {
    let (mut all, row) = (Vec::new(), scorer.bins[bin].start * scorer.reference.n_haplotypes());
    for (own, haplotypes) in populations.iter().enumerate() {
        let foreign = &scorer.foreign[row..][haplotypes.clone()];
        let count = foreign.iter().filter(|&&foreign| !foreign).count() as f32;
        let mut spread = Spread { count, means: Vec::new(), squares: Vec::new() };
        for first in (0..populations.len()).step_by(LANES) {
            let (mut scores, mut foreign) =
                (scores(simd, scorer, bin, [own, first], haplotypes.clone()), foreign.iter());
            scores.retain(|_| foreign.next() == Some(&false));
            let (mean, mut squares) = (crate::lanes::sum(simd, &scores) / count.max(1.0), splat(simd, 0.0));
            for &score in &scores {
                squares += (score - mean) * (score - mean);
            }
            spread.means.extend(Lanes::from(mean));
            spread.squares.extend(Lanes::from(squares));
        }
        all.push(spread);
    }
    all
}

/// The scores of some `haplotypes` of population `own`, against each rival from `first` on.
#[simd]
fn scores<S: Simd>(
    simd: S,
    scorer: &Scorer,
    bin: usize,
    [own, first]: [usize; 2],
    haplotypes: Range<usize>,
) -> Vec<Vector<S>> {
    let (zero, Scorer { reference, .. }) = (splat(simd, 0.0), scorer);
    let mut scores = zeros(simd, haplotypes.len());
    // By column: the term of each allele for a haplotype that counts in its population's frequency, and for a foreign one.
    let mut terms = [[[zero; 2]; 2]; WORD];
    // By four columns and their alleles, the sum of the first kind.
    let mut sums = [[zero; 16]; WORD / 4];
    for word in scorer.bins[bin].clone() {
        let counts = scorer.frequencies.counts(word);
        for (bit, terms) in terms.iter_mut().enumerate() {
            let (set, called) = (counts[own].set[bit], counts[own].called[bit]);
            let rivals = &scorer.by_column[(word * WORD + bit) * counts.len() + first..][..LANES];
            let (p, q) = (set / called.max(1.0), Vector::from_slice(simd, rivals));
            let middle = (q + p) * 0.5;
            let weight = f32::from(called >= 2.0) / (middle * (1.0 - middle) + tuning::SCREEN_RIDGE);
            let weight = q.simd_ge(0.0).select(weight, zero);
            for (allele, x) in [0.0, 1.0].into_iter().enumerate() {
                terms[0][allele] = ((set - x) / (called - 1.0).max(1.0) - q) * (x - middle) * weight;
                terms[1][allele] = (p - q) * (x - middle) * weight;
            }
        }
        for (sums, terms) in sums.iter_mut().zip(terms.chunks_exact(4)) {
            for (alleles, sum) in sums.iter_mut().enumerate() {
                *sum = (terms[0][0][alleles & 1] + terms[1][0][alleles >> 1 & 1])
                    + (terms[2][0][alleles >> 2 & 1] + terms[3][0][alleles >> 3]);
            }
        }
        let row = word * reference.n_haplotypes();
        let at = row + haplotypes.start..row + haplotypes.end;
        let calls = reference.alleles[at.clone()].iter().zip(&reference.missing[at.clone()]);
        for ((score, (&alleles, &missing)), &foreign) in scores.iter_mut().zip(calls).zip(&scorer.foreign[at])
        {
            let mut total = *score;
            if missing == 0 && !foreign {
                for (nth, sums) in sums.iter().enumerate() {
                    total += sums[(alleles >> (4 * nth) & 15) as usize];
                }
            } else {
                let mut called = !missing;
                while called != 0 {
                    let bit = called.trailing_zeros();
                    total += terms[bit as usize][usize::from(foreign)][(alleles >> bit & 1) as usize];
                    called &= called - 1;
                }
            }
            *score = total;
        }
    }
    scores
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::genotypes::ForeignSegment;
    use crate::twin::{assert_close, at_every_level, sample};

    #[test]
    fn the_ratios_equal_their_twin() {
        let (mut reference, _) = sample(1, &[4; 18], 64);
        reference.foreign.push(ForeignSegment { haplotype: 9, columns: 0..64 });
        reference.missing[10] = 0x00f0_0f01;
        let (populations, n) = (reference.haplotypes(), reference.n_haplotypes());
        let allele = |haplotype: usize, column: usize| {
            let bit = |words: &[u32]| words[column / WORD * n + haplotype] >> (column % WORD) & 1;
            (bit(&reference.missing) == 0).then(|| f64::from(bit(&reference.alleles)))
        };
        let native = |population: usize| populations[population].clone().filter(|&haplotype| haplotype != 9);
        let mean = |values: Vec<f64>| values.iter().sum::<f64>() / values.len() as f64;
        let score = |haplotype: usize, own: usize, rival: usize| -> f64 {
            let term = |column: usize| {
                let frequency = |population, without: usize| {
                    mean(
                        native(population)
                            .filter(|&one| one != without)
                            .filter_map(|one| allele(one, column))
                            .collect(),
                    )
                };
                let (q, x) = (frequency(rival, n), allele(haplotype, column)?);
                let m = (frequency(own, n) + q) / 2.0;
                Some(
                    (frequency(own, haplotype) - q) * (x - m)
                        / (m * (1.0 - m) + f64::from(tuning::SCREEN_RIDGE)),
                )
            };
            (0..64).filter_map(term).sum()
        };
        for rival in [0, 5, 17] {
            let scores =
                [(1, rival), (rival, 1)].map(|(a, b)| Vec::from_iter(native(a).map(|one| score(one, a, b))));
            let means = scores.clone().map(mean);
            let squares: f64 =
                (0..2).flat_map(|side| scores[side].iter().map(move |x| (x - means[side]).powi(2))).sum();
            let slope = (means[0] + means[1]).max(0.0) * (15.0 - 4.0) / squares;
            at_every_level(|| {
                let (bin, first) = (0..2, rival / LANES * LANES);
                let scorer = Scorer::new(&reference, std::slice::from_ref(&bin));
                let ours = dispatch!(level(), simd => {
                    Vec::from_iter(scorer.log_ratios(simd, 0, [1, first], 8..16).iter().map(|ratio| ratio[rival - first]))
                });
                for (haplotype, ours) in (8..16).zip(ours) {
                    let twin = slope * ((means[0] - means[1]) / 2.0 - score(haplotype, 1, rival));
                    assert_close(ours, twin.clamp(-4.0, 4.0), 1e-4);
                }
            });
        }
    }
}
