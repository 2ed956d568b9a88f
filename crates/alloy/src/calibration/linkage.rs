//! Whether the reference's haplotypes are worth copying, and if not, how linked its markers are.

use rayon::prelude::*;

use super::{Calibrator, HeldOut};
use crate::copying::diploid::{Observation, haploid_log_ratio};
use crate::genotypes::WORD;
use crate::tuning;
use crate::unlinked::Unlinked;

impl<'a> Calibrator<'a> {
    pub(super) fn unlinked<'b>(&self, person: &'b HeldOut) -> Unlinked<'b> {
        let own = Some((person.population, person.slots.len()));
        Unlinked {
            chromosome: person.chromosome,
            haplotypes: &person.haplotypes,
            own,
            error_rate: self.error_rate,
        }
    }

    /// Whether the people of some population are pseudo-haploid, or frequencies predict held-out people better than
    /// copying does, which gives their first haplotypes the log-likelihood `copied`.
    pub(super) fn prefers_frequencies(&self, people: &[HeldOut<'a>], copied: f32) -> bool {
        let is_pseudo_haploid = |person: &HeldOut| {
            let source = self.source(person);
            let seen = || Observation::of_single_alleles(&source, &person.haplotypes);
            let gaps = source
                .panel
                .people
                .iter()
                .filter(|one| one.slots.start == person.slots[0])
                .flat_map(|one| &one.gaps);
            let gap_share = gaps.map(|gaps| gaps.count_ones() as f32).sum::<f32>()
                / (WORD * source.panel.used.len()) as f32;
            person.slots.len() == 1
                && (gap_share > tuning::MOST_GAPS_IN_HAPLOTYPES
                    || haploid_log_ratio(
                        &source,
                        &person.slots,
                        &Vec::from_iter(seen().into_iter().take(tuning::PLOIDY_CALLS)),
                    ) < 0.0)
        };
        let is_mostly_so = |population: usize| {
            let own = Vec::from_iter(people.iter().filter(|person| person.population == population));
            2 * own.par_iter().filter(|person| is_pseudo_haploid(person)).count() > own.len()
        };
        let unlinked = |person: &HeldOut| {
            let mut log = 0.0;
            self.unlinked(person).for_each_call(|_, _, alleles, frequencies| {
                let p = frequencies[person.population];
                log += if alleles[0] { p } else { 1.0 - p }.ln();
            });
            log
        };
        (0..self.n).any(is_mostly_so)
            || people.par_iter().map(unlinked).collect::<Vec<f32>>().iter().sum::<f32>() > copied
    }

    /// The excess over one of a complete haplotype's design effect. It compares the square of a block's summed
    /// residuals with the sum of their squares, each weighted by what it says about ancestry.
    pub(super) fn design_excess(&self, people: &[HeldOut]) -> f32 {
        let of_person = |person: &HeldOut| {
            let (unlinked, windows) = (self.unlinked(person), &person.chromosome.windows);
            let mut cm = 0.0;
            let blocks = Vec::from_iter(windows.iter().map(|window| {
                cm += window.span;
                (cm / tuning::DESIGN_BLOCK_CM) as usize
            }));
            // By block, the sum of the terms and of their squares.
            let (mut sums, own) = (vec![(0.0, 0.0); blocks[blocks.len() - 1] + 1], person.population);
            unlinked.for_each_call(|window, _, alleles, frequencies| {
                let (p, q) = (
                    frequencies[own],
                    (frequencies.iter().sum::<f32>() - frequencies[own]) / (self.n - 1) as f32,
                );
                let term = (f32::from(alleles[0]) - p) * (p * (1.0 - q) / (q * (1.0 - p))).ln();
                sums[blocks[window]] = (sums[blocks[window]].0 + term, sums[blocks[window]].1 + term * term);
            });
            // The frequencies' own noise gives the terms a mean, which neighbouring blocks share.
            let between: f32 = sums.windows(2).map(|pair| (pair[0].0 - pair[1].0).powi(2)).sum();
            let within: f32 = sums.windows(2).map(|pair| pair[0].1 + pair[1].1).sum();
            (between - within, within * unlinked.density() * person.slots.len() as f32 / 2.0)
        };
        let terms: Vec<(f32, f32)> = people.par_iter().map(of_person).collect();
        (terms.iter().map(|term| term.0).sum::<f32>() / terms.iter().map(|term| term.1).sum::<f32>()).max(0.0)
    }
}
