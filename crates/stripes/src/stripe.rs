//! Everyone's calls on a stretch of a chromosome.

use std::ops::Range;

use alloy::{BATCH, CallKind, ChromosomeCalls, Doubt, LikelihoodWord, PersonStretch, Probability, WORD};
use bytemuck::{Pod, Zeroable};
use formats::variant::Variant;
use serde::{Deserialize, Serialize};

use crate::Table;

/// Everyone's calls on a stretch of a chromosome.
#[derive(Deserialize, Serialize)]
pub struct Stripe {
    /// Those that it is for.
    pub tables: Vec<Table>,
    /// As the query spells it.
    pub chromosome: String,
    /// The number of source populations.
    pub n_populations: usize,
    /// In the order of the input.
    #[serde(with = "compact")]
    pub people: Vec<Seat>,
    /// Their IDs as cells of a table, each on a line, if a table names them.
    pub ids: String,
    /// Those that have a site.
    pub windows: Vec<Window>,
    /// Those that have rows, if any table runs by marker.
    pub markers: Vec<Marker>,
    /// The windows of each batch in `calls`.
    pub n_windows: usize,
    /// The words of each batch in `calls` and `likelihoods`.
    pub n_words: usize,
    /// Batch after batch.
    pub calls: ChromosomeCalls,
    /// Batch after batch, if the query has them and `calls` has alleles.
    #[serde(with = "compact")]
    pub likelihoods: Vec<LikelihoodWord>,
}

/// Where a person's calls lie, and how they are read on this chromosome.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Seat {
    /// The batch times [`BATCH`], plus the lane.
    place: u32,
    /// Of [`Doubt`].
    missed: f32,
    pub(crate) ploidy: u8,
    is_pseudo_haploid: u8,
    is_uncertain: u8,
    has_likelihoods: u8,
}

/// A window of the model.
#[derive(Deserialize, Serialize)]
pub struct Window {
    /// Its place among the stripe's.
    pub index: usize,
    /// The first and last base pair.
    pub bp: [u32; 2],
    /// The genetic position of the first.
    pub cm: f64,
    /// Among the chromosome's.
    pub markers: Range<usize>,
}

/// A record of the query, under the query's own names and codes for alleles.
#[derive(Deserialize, Serialize)]
pub struct Marker {
    pos: u32,
    /// The ID, REF and ALT.
    names: [String; 3],
    /// The place of its window among the stripe's.
    pub(crate) window: usize,
    /// Among the stripe's, one for each of the reference's alternative alleles.
    pub(crate) columns: Range<usize>,
    /// The query's code for each of the reference's alleles.
    pub(crate) codes: Vec<u8>,
    /// In the query, which may know alleles that the reference lacks.
    pub(crate) is_biallelic: bool,
}

impl Marker {
    /// `recode` gives the reference's code for one of the query's.
    pub fn new(variant: Variant, window: usize, columns: Range<usize>, recode: impl Fn(u8) -> u8) -> Self {
        let n_alleles = variant.n_alleles() as u8;
        let code = |allele| (0..n_alleles).find(|&code| recode(code) == allele);
        let codes = (0..=columns.len() as u8).map(|allele| code(allele).unwrap_or(0)).collect();
        let names = [variant.id, variant.reference, variant.alternate].map(str::to_owned);
        Self { pos: variant.pos, names, window, columns, codes, is_biallelic: n_alleles == 2 }
    }

    pub(crate) fn variant<'a>(&'a self, chrom: &'a str) -> Variant<'a> {
        let [id, reference, alternate] = &self.names;
        Variant { chrom, pos: self.pos, id, reference, alternate }
    }
}

impl Seat {
    /// The person in this `lane` of a `batch`.
    pub fn new(batch: usize, lane: usize, kind: CallKind, doubt: Doubt) -> Self {
        Self {
            place: (batch * BATCH + lane) as u32,
            missed: doubt.missed,
            ploidy: kind.ploidy() as u8,
            is_pseudo_haploid: (kind == CallKind::PseudoHaploid).into(),
            is_uncertain: (kind == CallKind::Uncertain).into(),
            has_likelihoods: doubt.has_likelihoods.into(),
        }
    }

    pub(crate) fn is_pseudo_haploid(self) -> bool {
        self.is_pseudo_haploid != 0
    }

    pub(crate) fn is_uncertain(self) -> bool {
        self.is_uncertain != 0
    }

    fn batch(self) -> usize {
        self.place as usize / BATCH
    }

    fn lane(self) -> usize {
        self.place as usize % BATCH
    }
}

impl Stripe {
    #[inline]
    fn of(&self, seat: Seat) -> PersonStretch<'_> {
        self.calls.person(seat.lane(), self.n_populations)
    }

    /// The population of each of a person's haplotypes, if the stripe has alleles.
    #[inline]
    pub fn ancestries(&self, seat: Seat, window: usize) -> [u8; 2] {
        self.of(seat).ancestries(seat.batch() * self.n_windows + window)
    }

    /// The posterior of each unordered pair of populations.
    pub fn pairs(&self, seat: Seat, window: usize) -> impl Iterator<Item = Probability> {
        self.of(seat).pairs(seat.batch() * self.n_windows + window)
    }

    /// The posterior of each population on the first haplotype, and then on the second.
    pub fn marginals(&self, seat: Seat, window: usize) -> impl Iterator<Item = Probability> {
        self.of(seat).marginals(seat.batch() * self.n_windows + window)
    }

    /// Whether each haplotype has the allele of `column`, if there is a call.
    #[inline]
    pub fn alleles(&self, seat: Seat, column: usize) -> Option<[bool; 2]> {
        self.of(seat).alleles(seat.batch() * self.n_words * WORD + column)
    }

    /// The likelihoods of 0, 1 and 2 copies of the allele of `column` in an uncertain person, unless it is missing.
    #[inline]
    pub(crate) fn likelihoods(&self, seat: Seat, column: usize) -> Option<[f32; 3]> {
        if seat.has_likelihoods != 0 {
            let given =
                self.likelihoods[seat.batch() * self.n_words + column / WORD][column % WORD][seat.lane()];
            return given.likeliest().map(|_| given.values());
        }
        let ([first, second], mut doubt) = (self.alleles(seat, column)?, Doubt::default());
        doubt.missed = seat.missed;
        Some(doubt.of_call(usize::from(first) + usize::from(second)))
    }
}
