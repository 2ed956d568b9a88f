//! The haplotype layer: from a batch's genotypes to its evidence.
//!
//! A window's evidence for the ancestries `a` and `b` is its likelihood given the windows around it, were those
//! of the same ancestries. Only how that is found differs between kinds of calls:
//!
//! - Haploid and phased people: Li and Stephens' model on each haplotype.
//! - Unphased people: the same on a working phase. ALLOY's graphs, which need no phase, make up for its errors.
//! - Pseudo-haploid people, and those with few reads: Li and Stephens' model on both haplotypes at once.
//! - Anyone, against a reference without haplotypes: allele frequencies.
//!
//! The logarithms are pooled, `ln e(a, b) = β·[(1 − γ)·(h₁(a) + h₂(b)) + γ·G(a, b)]`.

mod copied;
mod pool;

use std::ops::Range;

use fearless_simd::dispatch;
use rayon::prelude::*;

use self::copied::Person;
use self::pool::pool;
use crate::calibration::Calibration;
use crate::chromosome::Chromosome;
use crate::copying::diploid::{self, Observation};
use crate::copying::source::Source;
use crate::doubt::{Doubt, Reading};
use crate::evidence::Evidence;
use crate::genotypes::{CallKind, Genotypes};
use crate::lanes::{LANES, level};
use crate::settings::Settings;
use crate::tuning;

/// The parts of a model that weigh genotypes.
#[derive(Clone, Copy)]
pub(crate) struct Measurer<'a> {
    pub chromosomes: &'a [Chromosome],
    pub calibration: &'a Calibration,
    pub settings: &'a Settings,
}

impl Measurer<'_> {
    /// The evidence of each chromosome. Each lane's `relatives` are hidden from it.
    pub fn measure(&self, batch: &[Genotypes], doubts: &[Doubt], relatives: &[Vec<u32>]) -> Vec<Evidence> {
        let settle = |lane: usize| self.kinds(batch, lane, doubts[lane], &relatives[lane]);
        let kinds: Vec<_> = (0..LANES).into_par_iter().map(settle).collect();
        let measure = |(index, (chromosome, genotypes)): (usize, (&Chromosome, &Genotypes))| {
            let person = |lane: usize| {
                let (hidden, kind) = (chromosome.panel.slots_of(&relatives[lane]), kinds[lane][index]);
                Person { kind, reading: Reading { genotypes, lane, doubt: doubts[lane].on(kind) }, hidden }
            };
            let copied = self.copy(chromosome, &Vec::from_iter((0..LANES).map(person)));
            let filter = chromosome
                .pair_filter
                .as_ref()
                .filter(|_| copied.people.iter().any(|one| one.graph_share > 0.0));
            let graph_logs = |stretch: &Range<usize>, pairs: &[(usize, usize)]| match filter {
                Some(filter) => filter.log_likelihoods(&chromosome.windows, &genotypes.words, stretch, pairs),
                None => Vec::new(),
            };
            dispatch!(level(), simd => pool(simd, self, chromosome, &genotypes.words, copied, &graph_logs))
        };
        self.chromosomes.par_iter().zip(batch).enumerate().map(measure).collect()
    }

    fn has_shortlists(&self) -> bool {
        self.settings.has_shortlists(self.calibration.affinities.len())
    }

    pub fn source<'a>(&self, chromosome: &'a Chromosome) -> Source<'a> {
        chromosome.source(self.settings.error_rate, self.calibration.ld_scale)
    }

    /// A lane's kind on each chromosome. Where heterozygotes are absent or in doubt, the haplotypes say whether there
    /// is one of them or two, on the autosomes apart from X.
    fn kinds(&self, batch: &[Genotypes], lane: usize, doubt: Doubt, relatives: &[u32]) -> Vec<CallKind> {
        let mut kinds = Vec::from_iter(batch.iter().map(|genotypes| genotypes.kinds[lane]));
        for is_x in [false, true] {
            let is_open = |kind: CallKind| kind.is_open() || kind.shows_heterozygotes() && doubt.missed > 0.0;
            let open = (0..kinds.len())
                .filter(|&index| is_open(kinds[index]) && self.chromosomes[index].is_x == is_x);
            let open = Vec::from_iter(open);
            let words = open.iter().flat_map(|&index| &batch[index].words);
            let n_calls: usize = words.map(|word| word.missing[lane].count_zeros() as usize).sum();
            // Short runs from all over the genome, so that a run of homozygosity cannot decide.
            let (stride, mut n_runs, mut log_ratio) = (n_calls.div_ceil(tuning::PLOIDY_CALLS).max(1), 0, 0.0);
            for &index in open.iter().filter(|_| self.calibration.uses_haplotypes()) {
                let chromosome = &self.chromosomes[index];
                let hidden = chromosome.panel.slots_of(relatives);
                let source = self.source(chromosome);
                let doubt = if kinds[index].is_open() { doubt.on(kinds[index]) } else { doubt };
                let reading = Reading { genotypes: &batch[index], lane, doubt };
                let all = Observation::all(&source, |column| reading.at(column));
                let runs = all.chunks(tuning::PLOIDY_RUN).zip(n_runs..).filter(|(_, nth)| nth % stride == 0);
                log_ratio += diploid::haploid_log_ratio(
                    &source,
                    &hidden,
                    &Vec::from_iter(runs.flat_map(|(run, _)| run).copied()),
                );
                n_runs += all.len().div_ceil(tuning::PLOIDY_RUN);
            }
            for index in open {
                let kind = kinds[index];
                let needed = if kind == CallKind::Unpaired { -1.0 } else { 1.0 } * tuning::HAPLOID_LOG_RATIO;
                kinds[index] = match (kind.is_open(), log_ratio > needed) {
                    (true, true) => CallKind::Haploid,
                    (true, false) if !doubt.has_likelihoods => CallKind::PseudoHaploid,
                    // An inbred person, whose lone heterozygotes are errors.
                    (false, true) => kind,
                    (_, false) => CallKind::Uncertain,
                };
            }
        }
        kinds
    }
}

#[cfg(test)]
mod tests;
