//! Everything that is built from the reference, once, and the two steps that each batch takes through it.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::ancestry::bins::binned;
use crate::ancestry::chain::Chain;
use crate::ancestry::cohort::CohortPrior;
use crate::ancestry::fit::{OwnFit, Summary, fit_people};
use crate::ancestry::history::{Assumptions, Parameters};
use crate::building::{Builders, Built, Drafts, Goal};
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
use crate::reference::windows::Window;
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
        Model::build_on(Vec::new(), references, settings, learned, builders)
    }

    /// The same, with some chromosomes that were built from these references along with what was `learned`.
    pub fn build_on(
        mut built: Vec<Option<Chromosome>>,
        references: Vec<Reference>,
        settings: &Settings,
        learned: Option<Learned>,
        builders: &dyn Builders,
    ) -> (Model, Learned) {
        let learned = learned.filter(|learned| learned.suits(references[0].members.len(), settings));
        if learned.as_ref().is_none_or(|learned| learned.settings != *settings) {
            built.clear();
        }
        built.resize(references.len(), None);
        let pending = references.into_iter().zip(&built).filter(|(_, built)| built.is_none());
        let mut drafts = Drafts::new(pending.map(|(reference, _)| reference), settings);
        let learned = learned
            .unwrap_or_else(|| drafts.learn(|chromosomes| Learned::of_chromosomes(chromosomes, settings)));
        let calibration = learned.calibration.clone();
        let finished = |built| match built {
            Built::Chromosome(chromosome) => *chromosome,
            Built::Reference(_) => unreachable!("it was not to be phased"),
        };
        let mut new = drafts.reach(Goal::Finish(Box::new(calibration.clone())), builders).map(finished);
        let chromosomes = built.into_iter().filter_map(|built| built.or_else(|| new.next())).collect();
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
        let fits = self.fit(&evidence, assumptions);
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
        let n = self.n_populations();
        let power =
            self.calibration.power * if self.settings.has_shortlists(n) { tuning::LISTED_POWER } else { 1.0 };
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
            let mut posteriors = posteriors(
                &chromosome.caller,
                &self.chain(&chromosome.windows, evidence, assumptions),
                genotypes,
                &people,
                assumptions,
            );
            let blocks = misfit::blocks(
                chromosome,
                &genotypes.words,
                std::array::from_fn(|lane| doubts[lane].miscalled),
                &evidence.lists,
                &posteriors,
            );
            if power < 1.0 && chromosome.caller == Caller::TwoLayer {
                soften(&mut posteriors, &evidence.lists, power);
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

    /// Fits each history on bins, and again on the windows if its tracts are too short for those.
    fn fit(&self, evidence: &[Evidence], assumptions: &Assumptions) -> Vec<OwnFit> {
        let width = self.bin_cm();
        let bin = |(chromosome, evidence): (&Chromosome, _)| binned(&chromosome.windows, evidence, width);
        let bins: Vec<_> = self.chromosomes.par_iter().zip(evidence).map(bin).collect();
        let chains = bins.iter().map(|(windows, evidence)| self.chain(windows, evidence, assumptions));
        let fits = fit_people(&Vec::from_iter(chains), assumptions);
        let oldest = tuning::MOST_BIN_CROSSOVERS * 100.0 / f64::from(width);
        let is_old = |fit: &OwnFit| fit.parents.iter().any(|parent| parent.history.generations > oldest);
        if !fits.iter().any(is_old) {
            return fits;
        }
        let chains = self.chromosomes.iter().zip(evidence);
        let chains =
            chains.map(|(chromosome, evidence)| self.chain(&chromosome.windows, evidence, assumptions));
        let again = fit_people(&Vec::from_iter(chains), assumptions);
        fits.into_iter().zip(again).map(|(fit, again)| if is_old(&fit) { again } else { fit }).collect()
    }

    /// The width of the bins that histories are fitted on.
    fn bin_cm(&self) -> f32 {
        tuning::BIN_CM / self.calibration.sharpness()
    }

    fn measurer(&self) -> Measurer<'_> {
        Measurer { chromosomes: &self.chromosomes, calibration: &self.calibration, settings: &self.settings }
    }

    fn chain<'a>(
        &'a self,
        windows: &'a [Window],
        evidence: &'a Evidence,
        assumptions: &Assumptions,
    ) -> Chain<'a> {
        Chain {
            windows,
            evidence,
            miscopying: &self.calibration.miscopying,
            gene_flow: assumptions.gene_flow,
        }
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

    /// The memory of a batch's evidence in one window, at most.
    fn window_bytes(&self) -> usize {
        2 * LANES * self.most_listed() * (self.most_listed() + 2) + size_of::<Lanes>()
    }

    /// About the memory of one [`Measured`] batch.
    pub fn evidence_bytes(&self) -> usize {
        let per_window = self.window_bytes();
        self.chromosomes.iter().map(|c| c.windows.len() * per_window + c.n_words() * size_of::<Lanes>()).sum()
    }

    /// About the most memory that one thread needs while it works on a chromosome of a batch.
    pub fn scratch_bytes(&self, n_states: usize, extras: Extras) -> usize {
        let n = self.n_populations();
        let plan =
            if extras.alleles { Plan::by_ancestry(&[]) } else { Plan::for_groups(&self.calibration.groups) };
        let vectors = |chromosome: &Chromosome| {
            let n_windows = chromosome.windows.len();
            let measuring = n_windows * (4 * n + 3 * n_pairs(n))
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
        let n_bins =
            |one: &Chromosome| one.windows.len().min((one.length() / f64::from(self.bin_cm())) as usize);
        let fitting = self.chromosomes.iter().map(n_bins).sum::<usize>() * self.window_bytes();
        fitting.max(self.chromosomes.iter().map(vectors).max().unwrap_or(0) * size_of::<Lanes>())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::twin::sample;

    #[test]
    fn a_built_chromosome_is_taken_only_under_its_own_settings() {
        let (references, settings) = (vec![sample(1, &[9, 7], 300).0; 2], Settings::default());
        let (model, learned) = Model::build(references.clone(), &settings, None, &());
        let marked = Chromosome { is_x: true, ..model.chromosomes[1].clone() };
        let build = |settings: &Settings, learned| {
            Model::build_on(vec![None, Some(marked.clone())], references.clone(), settings, learned, &()).0
        };
        assert!(
            build(&settings, Some(learned.clone())).chromosomes
                == [model.chromosomes[0].clone(), marked.clone()]
        );
        assert!(build(&settings, None) == model);
        assert!(!build(&Settings { graph_nodes: 3, ..settings }, Some(learned)).chromosomes[1].is_x);
    }
}
