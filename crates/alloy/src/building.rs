//! The work on a reference that goes chromosome by chromosome, and so can be done anywhere.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::calibration::{Calibration, calibrating};
use crate::chromosome::Chromosome;
use crate::genotypes::Reference;
use crate::graphs::pair_filter::PairFilter;
use crate::prepare::phase_round;
use crate::settings::Settings;

/// Whoever takes the steps of building a model.
pub trait Builders {
    /// What [`Step::run`] gives for each.
    fn run(&self, steps: Vec<Step>) -> Vec<Built>;
}

/// This process.
impl Builders for () {
    fn run(&self, steps: Vec<Step>) -> Vec<Built> {
        steps.into_par_iter().map(Step::run).collect()
    }
}

/// Work on one chromosome.
#[derive(Deserialize, Serialize)]
pub struct Step {
    draft: Draft,
    settings: Settings,
    goal: Goal,
}

/// A reference, and its chromosome if that was made to learn from. Another process makes it again.
#[derive(Deserialize, Serialize)]
pub(crate) struct Draft {
    reference: Reference,
    #[serde(skip)]
    chromosome: Option<Box<Chromosome>>,
}

#[derive(Clone, Deserialize, Serialize)]
pub(crate) enum Goal {
    /// One round of phasing.
    Phase { ld_scale: f32 },
    /// The chromosome's model.
    Finish(Box<Calibration>),
}

/// The result of a [`Step`].
#[derive(Deserialize, Serialize)]
pub enum Built {
    /// After a round of phasing.
    Reference(Reference),
    /// The finished model of the chromosome.
    Chromosome(Box<Chromosome>),
}

impl Step {
    /// The memory of its reference.
    pub fn reference_bytes(&self) -> usize {
        let Reference { cm, alleles, missing, .. } = &self.draft.reference;
        size_of_val(&cm[..]) + size_of_val(&alleles[..]) + size_of_val(&missing[..])
    }

    /// Whether this is the kind of result that it gives.
    pub fn accepts(&self, built: &Built) -> bool {
        matches!(self.goal, Goal::Phase { .. }) == matches!(built, Built::Reference(_))
    }

    /// Does the work, on rayon's threads.
    pub fn run(self) -> Built {
        let Step { draft: Draft { mut reference, chromosome }, settings, goal } = self;
        let mut chromosome = chromosome.unwrap_or_else(|| Box::new(Chromosome::new(&reference, &settings)));
        match goal {
            Goal::Phase { ld_scale } => {
                phase_round(&mut reference, &chromosome, &settings, ld_scale);
                Built::Reference(reference)
            }
            Goal::Finish(calibration) => {
                drop(reference);
                let source = chromosome.source(settings.error_rate, calibration.ld_scale);
                if calibration.groups.len() > 1 && source.needs_graphs() {
                    chromosome.pair_filter = Some(PairFilter::build(
                        &source,
                        &chromosome.frequencies,
                        &calibration.groups,
                        &settings,
                    ));
                }
                Built::Chromosome(chromosome)
            }
        }
    }
}

/// The references of a genome, on their way to a [`Goal`].
pub(crate) struct Drafts<'a> {
    drafts: Vec<Draft>,
    settings: &'a Settings,
}

impl<'a> Drafts<'a> {
    pub fn new(references: impl IntoIterator<Item = Reference>, settings: &'a Settings) -> Self {
        let drafts = references.into_iter().map(|reference| Draft { reference, chromosome: None }).collect();
        Self { drafts, settings }
    }

    /// What `learn` finds in the chromosomes that people are held out of.
    pub fn learn<T>(&mut self, learn: impl FnOnce(&[Chromosome]) -> T) -> T {
        let references = Vec::from_iter(self.drafts.iter().map(|draft| &draft.reference));
        let (indices, chromosomes) = calibrating(&references, self.settings);
        let learned = learn(&chromosomes);
        for (index, chromosome) in indices.into_iter().zip(chromosomes) {
            self.drafts[index].chromosome = Some(Box::new(chromosome));
        }
        learned
    }

    pub fn reach(self, goal: Goal, builders: &dyn Builders) -> impl Iterator<Item = Built> {
        let step = |draft| Step { draft, settings: self.settings.clone(), goal: goal.clone() };
        builders.run(self.drafts.into_iter().map(step).collect()).into_iter()
    }
}
