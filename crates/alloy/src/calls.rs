//! The results of a batch.

pub(crate) mod decoder;
pub(crate) mod misfit;
pub(crate) mod posteriors;

use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};

use self::misfit::Misfit;
use crate::ancestry::date::{DateLikelihood, Undated};
use crate::ancestry::history::History;
use crate::doubt::Doubt;
use crate::genotypes::{CallKind, GenotypeWord, WORD};
use crate::lanes::LANES;
use crate::pairs::n_pairs;

/// A probability in units of 1 / 65535.
pub type Probability = u16;

/// The results that are only made on request.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Extras {
    /// Posteriors over unordered pairs.
    pub pairs: bool,
    /// Posteriors of each haplotype.
    pub marginals: bool,
    /// The alleles of each haplotype.
    pub alleles: bool,
}

/// A stretch of one ancestry on a continuous haplotype.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Pod, Serialize, Zeroable)]
#[repr(C)]
pub struct Tract {
    /// The index of the chromosome.
    pub chromosome: u32,
    /// The first window.
    pub start: u32,
    /// The window after the last.
    pub end: u32,
    /// The mean, over its markers, of the chance that the person has this copy of the ancestry.
    pub posterior: f32,
    /// 0 or 1.
    pub haplotype: u16,
    /// The index of the population.
    pub population: u16,
}

/// A batch's results on one chromosome.
///
/// Haplotypes are those of the input for a person whose phase was used, and otherwise those of the tracts.
/// A haploid person's second haplotype repeats the first.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct ChromosomeCalls {
    /// By window, the population of each person's haplotypes.
    #[serde(with = "compact")]
    pub ancestries: Vec<[[u8; 2]; LANES]>,
    /// By window, the posterior of each unordered pair of populations.
    #[serde(with = "compact")]
    pub pairs: Vec<[Probability; LANES]>,
    /// By window, haplotype and population, the posterior.
    #[serde(with = "compact")]
    pub marginals: Vec<[Probability; LANES]>,
    /// By word, the alleles of each haplotype.
    #[serde(with = "compact")]
    pub alleles: Vec<GenotypeWord>,
}

impl ChromosomeCalls {
    /// The calls of the person at this `place` in the batch, among `n` populations.
    pub fn person(&self, place: usize, n: usize) -> PersonStretch<'_> {
        PersonStretch { calls: self, lane: place, n }
    }
}

/// One person's part of [`ChromosomeCalls`].
#[derive(Clone, Copy)]
pub struct PersonStretch<'a> {
    calls: &'a ChromosomeCalls,
    lane: usize,
    n: usize,
}

impl PersonStretch<'_> {
    /// The population of each haplotype.
    #[inline]
    pub fn ancestries(self, window: usize) -> [u8; 2] {
        self.calls.ancestries[window][self.lane]
    }

    /// The posterior of each unordered pair of populations.
    pub fn pairs(self, window: usize) -> impl Iterator<Item = Probability> {
        let len = n_pairs(self.n);
        self.calls.pairs[window * len..][..len].iter().map(move |lanes| lanes[self.lane])
    }

    /// The posterior of each population on the first haplotype, and then on the second.
    pub fn marginals(self, window: usize) -> impl Iterator<Item = Probability> {
        self.calls.marginals[window * 2 * self.n..][..2 * self.n].iter().map(move |lanes| lanes[self.lane])
    }

    /// Whether each haplotype has the allele of `column`, if there is a call.
    #[inline]
    pub fn alleles(self, column: usize) -> Option<[bool; 2]> {
        let word = &self.calls.alleles[column / WORD];
        let is_set = |bits: &[u32; LANES]| bits[self.lane] >> (column % WORD) & 1 == 1;
        (!is_set(&word.missing)).then(|| [is_set(&word.first), is_set(&word.second)])
    }
}

/// One person's results over all chromosomes.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct PersonCalls {
    /// How the alleles of each chromosome were read.
    pub kinds: Vec<CallKind>,
    /// What is in doubt on the chromosomes that were read as [`CallKind::Uncertain`].
    pub doubt: Doubt,
    /// By chromosome, haplotype and position. A chromosome without calls has none.
    #[serde(with = "compact")]
    pub tracts: Vec<Tract>,
    /// The history that the calls were made under: that of both parents, or of each in no particular order.
    pub parents: Vec<History>,
    /// What the person's own genotypes say about the generations since the admixture.
    pub date: Result<DateLikelihood, Undated>,
    /// How unlike their called populations they are, if they have enough calls to tell.
    pub misfit: Option<Misfit>,
    /// The indices of the reference people who are the person or their close kin, and were hidden from them.
    pub relatives: Vec<u32>,
}

/// The results of one batch.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Calls {
    /// By chromosome.
    pub chromosomes: Vec<ChromosomeCalls>,
    /// By lane.
    pub people: Vec<PersonCalls>,
}
