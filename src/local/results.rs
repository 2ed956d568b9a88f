//! The results of a local analysis, person by person or along the genome.

use std::ops::Range;

use alloy::{Assumptions, CallKind, Confusion, Model, PersonCalls, Screened, Settings};
use anyhow::Result;
use cohort::local::{Chromosome, Inputs, Person};
use coordinator::local::Results as StoredCalls;
use formats::fingerprint::Fingerprint;
use rayon::prelude::*;

use super::config::Config;
use super::dates::{DatedGroup, DatedGroups};

/// What a local analysis found. The calls stay in a temporary file until they are asked for.
pub struct Results {
    /// The people, the populations and the markers, and what was left out.
    pub inputs: Inputs,
    /// What was assumed of their history.
    pub assumptions: Assumptions,
    /// The verdict on each of [`Inputs::reference_people`].
    pub screened: Vec<Screened>,
    /// By sample of the query.
    pub(super) years_bp: Option<Vec<f64>>,
    /// How well the reference populations are told apart.
    pub confusion: Confusion,
    /// Sums over the people.
    pub totals: Totals,
    /// Every warning that the run logged.
    pub warnings: Vec<String>,
    pub(crate) config: Config,
    pub(crate) settings: Settings,
    pub(crate) fingerprints: Vec<Fingerprint>,
    pub(crate) model: Model,
    pub(super) calls: StoredCalls,
    /// By chromosome, at the start of each window and the end of the last.
    pub(super) edges: Vec<Vec<Edge>>,
}

/// Where tracts meet. Looking that up among the sites, for every tract, would miss the cache twice.
pub(super) struct Edge {
    /// The last base pair before it, and the first after it.
    bp: [u32; 2],
    cm: f64,
}

/// One person's results.
pub struct Painting<'a> {
    /// Who it is.
    pub person: &'a Person,
    /// When they lived, if that was given.
    pub years_bp: Option<f64>,
    /// Their history and fit.
    pub calls: PersonCalls,
    /// By chromosome, haplotype and position.
    pub tracts: Vec<Tract<'a>>,
    /// Each population's share of the genetic length.
    pub shares: Vec<f64>,
}

/// A tract on the genome.
pub struct Tract<'a> {
    /// Its haplotype, population and posterior.
    pub call: alloy::Tract,
    /// Where it lies.
    pub chromosome: &'a Chromosome,
    /// The first and last base pair.
    pub bp: [u32; 2],
    /// The genetic positions of its ends.
    pub cm: [f64; 2],
}

/// What became of the phase that a person came with.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum PhaseUse {
    /// There was none.
    None,
    /// It was not asked for, or the reference contradicts it.
    Ignored,
    /// The haplotypes of the results are those of the input.
    Used,
}

impl Painting<'_> {
    /// What became of the person's phase.
    pub fn phase(&self) -> PhaseUse {
        match [&self.person.kinds, &self.calls.kinds].map(|kinds| kinds.contains(&CallKind::Phased)) {
            [false, _] => PhaseUse::None,
            [true, false] => PhaseUse::Ignored,
            [true, true] => PhaseUse::Used,
        }
    }

    /// The person as a group of one, which has their date of admixture.
    pub fn dated(&self) -> DatedGroup {
        let mut alone = DatedGroup::default();
        alone.add(self.calls.date.ok(), self.years_bp);
        alone
    }

    /// The chromosomes of which the person has one copy.
    pub fn n_haploid(&self) -> usize {
        self.calls.kinds.iter().filter(|&&layout| layout == CallKind::Haploid).count()
    }
}

impl Results {
    /// Each population's share of the cohort: given, or else the mean of the calls.
    pub fn proportions(&self) -> &[f64] {
        self.assumptions.proportions.as_ref().unwrap_or(&self.totals.shares)
    }

    /// The generations since the admixture: given, or else pooled over everyone who has a date.
    pub fn generations(&self) -> Option<f64> {
        self.assumptions.generations.or(self.totals.everyone.date().map(|date| date.generations))
    }

    /// Records what the model made of each person whose heterozygotes are absent or in doubt.
    pub(super) fn settle_kinds(&mut self) -> Result<()> {
        self.inputs.cohort.people.par_chunk_by_mut(|a, b| a.batch == b.batch).try_for_each(|people| {
            let calls = self.calls.people(people[0].batch)?;
            for person in people {
                let kinds = person.kinds.iter_mut().zip(&calls[person.lane].kinds);
                let settled =
                    kinds.filter(|(kind, settled)| kind.is_open() || **settled == CallKind::Uncertain);
                settled.for_each(|(kind, settled)| *kind = *settled);
                person.doubt = calls[person.lane].doubt;
            }
            Ok(())
        })
    }

    /// Visits every person, in the order of the input.
    pub fn for_each_person(&self, mut visit: impl FnMut(Painting) -> Result<()>) -> Result<()> {
        self.map_people(Ok, |paintings| paintings.into_iter().try_for_each(&mut visit))
    }

    /// Does `work` on groups of people, on all threads, and hands the results to `take` in the order of the input.
    pub(crate) fn map_people<'a, R: Send>(
        &'a self,
        work: impl Fn(Vec<Painting<'a>>) -> Result<R> + Sync,
        take: impl FnMut(R) -> Result<()>,
    ) -> Result<()> {
        /// The stored calls of a group. Its paintings and rows take several times as much.
        const GROUP_BYTES: usize = 128 << 10;
        let (cohort, batches) = (&self.inputs.cohort, Vec::from_iter(0..self.inputs.cohort.n_batches()));
        let paint = |batches: &&[usize]| {
            let mut paintings = Vec::new();
            for &batch in *batches {
                let calls = self.calls.people(batch)?;
                paintings
                    .extend(cohort.batch(batch).iter().map(|person| self.paint(person, &calls[person.lane])));
            }
            work(paintings)
        };
        let groups = Vec::from_iter(batches.chunks(GROUP_BYTES.div_ceil(self.calls.people_bytes())));
        threads::streamed(&groups, rayon::current_num_threads(), paint, take)
    }

    fn paint<'a>(&'a self, person: &'a Person, calls: &PersonCalls) -> Painting<'a> {
        /// Keeps the shares defined when all the markers lie at one genetic position.
        const LEAST_CM: f64 = 1e-9;
        let place = |&call: &alloy::Tract| {
            let chromosome = &self.inputs.genome.chromosomes[call.chromosome as usize];
            let [start, end] =
                [call.start, call.end].map(|window| &self.edges[call.chromosome as usize][window as usize]);
            Tract { call, chromosome, bp: [start.bp[1], end.bp[0]], cm: [start.cm, end.cm] }
        };
        let tracts: Vec<Tract> = calls.tracts.iter().map(place).collect();
        let mut lengths = vec![0.0; self.inputs.populations.len()];
        for Tract { call, cm, .. } in &tracts {
            lengths[usize::from(call.population)] += (cm[1] - cm[0]).max(LEAST_CM);
        }
        let total: f64 = lengths.iter().sum();
        Painting {
            person,
            years_bp: self.years_bp.as_ref().map(|years| years[person.sample.index()]),
            calls: calls.clone(),
            tracts,
            shares: lengths.iter().map(|cm| cm / total).collect(),
        }
    }

    pub(super) fn find_edges(&self) -> Vec<Vec<Edge>> {
        let of_chromosome = |(index, chromosome): (usize, &Chromosome)| {
            let edge = |window| {
                let before = self.sites(index, 0..window);
                let (next, last) =
                    (chromosome.end_of(&before), (!before.is_empty()).then(|| chromosome.last_pos(&before)));
                Edge { bp: [last.unwrap_or(next.pos), next.pos], cm: next.cm }
            };
            (0..=self.model.chromosomes()[index].windows().len()).map(edge).collect()
        };
        self.inputs.genome.chromosomes.iter().enumerate().map(of_chromosome).collect()
    }

    /// The sites that take the calls of some windows of a chromosome.
    pub(super) fn sites(&self, chromosome: usize, windows: Range<usize>) -> Range<usize> {
        let (all, n_sites) = (
            self.model.chromosomes()[chromosome].windows(),
            self.inputs.genome.chromosomes[chromosome].sites.len(),
        );
        let first = |window: usize| all.get(window).map_or(n_sites, |window| window.first_site());
        first(windows.start)..first(windows.end)
    }
}

/// Sums over the people.
#[derive(Default)]
pub struct Totals {
    /// The mean of each population's share.
    pub shares: Vec<f64>,
    /// The people whose phase was used.
    pub n_phased: usize,
    /// Those whose phase was ignored.
    pub n_rephased: usize,
    /// The people with one haplotype on some chromosome.
    pub n_haploid: usize,
    /// Those of whom one allele of two is seen.
    pub n_pseudo_haploid: usize,
    /// Those whose genotype likelihoods were used.
    pub n_with_likelihoods: usize,
    /// Those with calls alone, of which many miss a heterozygote.
    pub n_shallow: usize,
    /// Everyone's date of admixture.
    pub everyone: DatedGroup,
    /// That of each group that the people have.
    pub groups: DatedGroups,
    /// Those who are admixed, on chromosomes too short to date it.
    pub n_on_short_chromosomes: usize,
    /// The IDs of those with close kin in the reference.
    pub related: Vec<String>,
    /// The IDs of those who fit no source.
    pub misfits: Vec<String>,
    /// The IDs of those without a call on some chromosome.
    pub incomplete: Vec<String>,
}

impl Totals {
    pub(super) fn of(results: &Results) -> Result<Totals> {
        let n_people = results.inputs.cohort.people.len() as f64;
        let mut totals = Totals { shares: vec![0.0; results.inputs.populations.len()], ..Totals::default() };
        results.for_each_person(|painting| {
            let id = || painting.person.id.clone();
            totals
                .shares
                .iter_mut()
                .zip(&painting.shares)
                .for_each(|(mean, share)| *mean += share / n_people);
            totals.n_phased += usize::from(painting.phase() == PhaseUse::Used);
            totals.n_rephased += usize::from(painting.phase() == PhaseUse::Ignored);
            totals.n_haploid += usize::from(painting.n_haploid() > 0);
            totals.incomplete.extend(painting.calls.kinds.contains(&CallKind::Absent).then(id));
            totals.misfits.extend(painting.calls.misfit.is_some_and(|misfit| misfit.is_poor()).then(id));
            totals.related.extend((!painting.calls.relatives.is_empty()).then(id));
            totals.n_pseudo_haploid += usize::from(painting.calls.kinds.contains(&CallKind::PseudoHaploid));
            let is_uncertain = painting.calls.kinds.contains(&CallKind::Uncertain);
            totals.n_with_likelihoods += usize::from(is_uncertain && painting.calls.doubt.has_likelihoods);
            totals.n_shallow += usize::from(is_uncertain && !painting.calls.doubt.has_likelihoods);
            totals.n_on_short_chromosomes +=
                usize::from(painting.calls.date == Err(alloy::Undated::ShortChromosomes));
            totals.everyone.add(painting.calls.date.ok(), painting.years_bp);
            let group = &results.inputs.query.samples[painting.person.sample.index()].group;
            if !group.is_empty() {
                totals
                    .groups
                    .entry(group.clone())
                    .or_default()
                    .add(painting.calls.date.ok(), painting.years_bp);
            }
            Ok(())
        })?;
        Ok(totals)
    }
}
