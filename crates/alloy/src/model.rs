//! Everything that is built from the reference, once, and the two steps that each batch takes through it.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::ancestry::chain::Chain;
use crate::ancestry::cohort::CohortPrior;
use crate::ancestry::fit::{OwnFit, Summary, fit_people};
use crate::ancestry::history::{Assumptions, Parameters};
use crate::building::{Builders, Built, Drafted, Drafts, Goal};
use crate::calibration::{Calibration, Learned};
use crate::calls::decoder::{Decoder, place_unphased};
use crate::calls::misfit::{self, Misfit};
use crate::calls::posteriors::{posteriors, soften};
use crate::calls::{Calls, ChromosomeCalls, Extras, PersonCalls, Tract};
use crate::chromosome::{Caller, Chromosome};
use crate::copying::phase::{self, Plan, phase};
use crate::copying::source::Targets;
use crate::doubt::Doubt;
use crate::evidence::Evidence;
use crate::genotypes::{CallKind, Genotypes, Reference};
use crate::graphs::graph::Graph;
use crate::lanes::{LANES, Lanes};
use crate::measure::Measurer;
use crate::pairs::n_pairs;
use crate::reference::relatives;
use crate::settings::Settings;
use crate::tuning;

/// The models of all chromosomes.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Model {
    pub(crate) settings: Settings,
    pub(crate) calibration: Calibration,
    pub(crate) chromosomes: Vec<Chromosome>,
}

/// A batch after its first step: its evidence, and what that says of each person alone.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Measured {
    /// By chromosome.
    evidence: Vec<Evidence>,
    /// By lane.
    fits: Vec<OwnFit>,
    doubts: Vec<Doubt>,
    relatives: Vec<Vec<u32>>,
}

impl Measured {
    /// What a [`CohortPrior`] is fitted to.
    pub fn summaries(&self) -> impl Iterator<Item = Summary> {
        self.fits.iter().flat_map(|fit| fit.parents.clone())
    }
}

impl Model {
    /// Builds the model, with what was `learned` earlier if that suits, and returns what it used.
    ///
    /// The references must have been through [`prepare`](crate::prepare), and have the same two or more
    /// populations, each of two people or more.
    pub fn build(
        references: Vec<Reference>,
        settings: &Settings,
        learned: Option<Learned>,
        builders: &dyn Builders,
    ) -> (Model, Learned) {
        Model::build_on(Drafted::default(), references, settings, learned, builders)
    }

    /// The same, with what [`Learned::new`] left under these `settings`.
    pub fn build_on(
        drafted: Drafted,
        references: Vec<Reference>,
        settings: &Settings,
        learned: Option<Learned>,
        builders: &dyn Builders,
    ) -> (Model, Learned) {
        let learned = learned.filter(|learned| learned.suits(references[0].members.len(), settings));
        let mut drafts = Drafts::new(references, settings);
        drafts.adopt(drafted);
        let learned = learned
            .unwrap_or_else(|| drafts.learn(|chromosomes| Learned::of_chromosomes(chromosomes, settings)));
        let calibration = learned.calibration.clone();
        let finished = |built| match built {
            Built::Chromosome(chromosome) => *chromosome,
            Built::Reference(_) => unreachable!("it was not to be phased"),
        };
        let chromosomes =
            drafts.reach(Goal::Finish(Box::new(calibration.clone())), builders).map(finished).collect();
        (Model { settings: settings.clone(), calibration, chromosomes }, learned)
    }

    /// Weighs a batch's genotypes, by chromosome, and fits each person's history to them.
    pub fn measure(&self, batch: &[Genotypes], assumptions: &Assumptions) -> Measured {
        // Males and females differ in their opposite homozygotes on X.
        let has_autosomes = self.chromosomes.iter().any(|chromosome| !chromosome.is_x);
        let compared =
            self.chromosomes.iter().zip(batch).filter(|(chromosome, _)| chromosome.is_x != has_autosomes);
        let compared = Vec::from_iter(compared.map(|(chromosome, calls)| (&chromosome.panel, calls)));
        let doubts = Doubt::of_batch(&self.chromosomes, batch);
        let relatives = relatives::find(&compared, &doubts);
        let evidence = self.measurer().measure(batch, &doubts, &relatives);
        let fits = fit_people(&self.chains(&evidence, assumptions), assumptions);
        Measured { evidence, fits, doubts, relatives }
    }

    /// Calls the ancestry of a batch that was measured under the same assumptions.
    pub fn call(
        &self,
        batch: &[Genotypes],
        Measured { evidence, fits, doubts, relatives }: &Measured,
        assumptions: &Assumptions,
        prior: &CohortPrior,
        extras: Extras,
    ) -> Calls {
        let (n, chains) = (self.n_populations(), self.chains(evidence, assumptions));
        let parameters = |fit: &OwnFit| Parameters {
            parents: fit
                .parents
                .iter()
                .map(|own| self.calibration.leakage.remove(prior.posterior(own, assumptions)))
                .collect(),
            swap_scale: prior.swap_scale(fit),
        };
        let people = Vec::from_iter(fits.iter().map(parameters));
        let call = |index: usize| {
            let (chromosome, genotypes, evidence) =
                (&self.chromosomes[index], &batch[index], &evidence[index]);
            let mut posteriors =
                posteriors(&chromosome.caller, &chains[index], genotypes, &people, assumptions);
            let blocks = misfit::blocks(
                chromosome,
                &genotypes.words,
                std::array::from_fn(|lane| doubts[lane].miscalled),
                &evidence.lists,
                &posteriors,
            );
            if self.calibration.power < 1.0 && chromosome.caller == Caller::TwoLayer {
                soften(&mut posteriors, &evidence.lists, self.calibration.power);
            }
            let (mut calls, tracts) =
                Decoder { chromosome, index, n, evidence, extras }.decode(genotypes, &posteriors);
            if extras.alleles {
                self.phase_by_ancestry(chromosome, evidence.kinds, relatives, &mut calls);
                place_unphased(chromosome, &mut calls);
            }
            (calls, (tracts, blocks))
        };
        let (chromosomes, (tracts, blocks)): (Vec<_>, (Vec<_>, Vec<_>)) =
            (0..batch.len()).into_par_iter().map(call).unzip();
        let lengths = Vec::from_iter(self.chromosomes.iter().map(Chromosome::length));
        let person = |(lane, (fit, parameters)): (usize, (&OwnFit, Parameters))| {
            let tracts =
                Vec::from_iter(tracts.iter().flat_map(|tracts| tracts[lane].iter().flatten().copied()));
            let measured = |tract: &Tract| {
                let windows = &self.chromosomes[tract.chromosome as usize].windows;
                let spans = windows[tract.start as usize..tract.end as usize]
                    .iter()
                    .map(|window| f64::from(window.span));
                (usize::from(tract.population), spans.sum())
            };
            let called = Vec::from_iter(tracts.iter().map(measured));
            PersonCalls {
                kinds: evidence.iter().map(|evidence| evidence.kinds[lane]).collect(),
                doubt: doubts[lane],
                tracts,
                parents: parameters.parents,
                date: fit.date(
                    assumptions,
                    self.calibration.is_admixed(&called),
                    &lengths,
                    self.calibration.blur(),
                ),
                misfit: Misfit::of_lane(blocks.iter().flatten(), lane),
                relatives: relatives[lane].clone(),
            }
        };
        Calls { people: fits.iter().zip(people).enumerate().map(person).collect(), chromosomes }
    }

    fn measurer(&self) -> Measurer<'_> {
        Measurer { chromosomes: &self.chromosomes, calibration: &self.calibration, settings: &self.settings }
    }

    fn chains<'a>(&'a self, evidence: &'a [Evidence], assumptions: &Assumptions) -> Vec<Chain<'a>> {
        let (miscopying, gene_flow) = (&self.calibration.miscopying, assumptions.gene_flow);
        let chain = |(chromosome, evidence): (&'a Chromosome, _)| Chain {
            windows: &chromosome.windows,
            evidence,
            miscopying,
            gene_flow,
        };
        self.chromosomes.iter().zip(evidence).map(chain).collect()
    }

    /// Phases each unphased person again, now that each haplotype can copy from its own ancestry.
    fn phase_by_ancestry(
        &self,
        chromosome: &Chromosome,
        kinds: [CallKind; LANES],
        relatives: &[Vec<u32>],
        calls: &mut ChromosomeCalls,
    ) {
        let lanes = kinds.map(|kind| kind == CallKind::Unphased);
        if lanes.contains(&true) {
            let hidden = Vec::from_iter(relatives.iter().map(|indices| chromosome.panel.slots_of(indices)));
            let words = std::mem::take(&mut calls.alleles);
            let mut targets = Targets::new(words, &chromosome.panel, hidden.iter().map(Vec::as_slice));
            phase(
                &self.measurer().source(chromosome),
                &Plan::by_ancestry(&calls.ancestries),
                &mut targets,
                lanes,
            );
            calls.alleles = targets.words;
        }
    }

    /// The chromosomes, in the order of the references.
    pub fn chromosomes(&self) -> &[Chromosome] {
        &self.chromosomes
    }

    /// The number of populations.
    pub fn n_populations(&self) -> usize {
        self.calibration.affinities.len()
    }

    /// The most populations that a person is weighed against at one place.
    pub fn most_listed(&self) -> usize {
        let n = self.n_populations();
        if self.settings.has_shortlists(n) { n.min(tuning::MOST_LISTED) } else { n }
    }

    /// What was learned from held-out reference people.
    pub fn calibration(&self) -> &Calibration {
        &self.calibration
    }

    /// The mean number of haplotype clusters at a position in one graph, if there are graphs.
    pub fn mean_clusters(&self) -> Option<f64> {
        let means: Vec<f64> =
            self.chromosomes.iter().flat_map(Chromosome::graphs).map(Graph::mean_edges).collect();
        (!means.is_empty()).then(|| means.iter().sum::<f64>() / means.len() as f64)
    }

    /// About the memory that the model takes.
    pub fn bytes(&self) -> usize {
        self.chromosomes.iter().map(Chromosome::bytes).sum()
    }

    /// About the memory of one [`Measured`] batch.
    pub fn evidence_bytes(&self) -> usize {
        let per_window = 2 * LANES * self.most_listed().pow(2) + 3 * size_of::<Lanes>();
        self.chromosomes.iter().map(|c| c.windows.len() * per_window + c.n_words() * size_of::<Lanes>()).sum()
    }

    /// About the most memory that one thread needs while it works on a chromosome of a batch.
    pub fn scratch_bytes(&self, n_states: usize, extras: Extras) -> usize {
        let n = self.n_populations();
        let plan =
            if extras.alleles { Plan::by_ancestry(&[]) } else { Plan::for_groups(&self.calibration.groups) };
        let vectors = |chromosome: &Chromosome| {
            let n_windows = chromosome.windows.len();
            let measuring = n_windows * (2 * n + 2 + 3 * n_pairs(n))
                + phase::scratch_vectors(&chromosome.bundles, &plan)
                + chromosome.panel.n_haplotypes() * 2;
            let smoothing = n_windows * self.most_listed().pow(2) + (n_windows / 16 + 64) * n_states;
            let published = if let Caller::Published(published) = &chromosome.caller {
                published.scratch_vectors()
            } else {
                0
            };
            measuring.max(smoothing + published)
        };
        self.chromosomes.iter().map(vectors).max().unwrap_or(0) * size_of::<Lanes>()
    }
}
