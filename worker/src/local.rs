//! Local ancestry: the work on one batch of people.

use alloy::{
    Assumptions, BATCH, Calls, ChromosomeCalls, CohortPrior, Extras, Genotypes, Measured, Model, Summary,
};
use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};

/// Work on one batch. It depends on the model alone, so it can be done anywhere, and done again.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Task {
    /// By chromosome.
    pub batch: Vec<Genotypes>,
    /// What is not fitted.
    pub assumptions: Assumptions,
    /// What is wanted.
    pub goal: Goal,
}

/// How far a batch is taken.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub enum Goal {
    /// Each person's own history.
    Summarise,
    /// That and the evidence, to be called later.
    Measure,
    /// The calls.
    Call {
        /// What [`Goal::Measure`] returned, if the batch went through it. It only saves time.
        measured: Option<Measured>,
        /// The histories of the cohort.
        prior: CohortPrior,
        /// The results that are wanted besides the calls.
        extras: Extras,
    },
}

/// The result of a [`Task`].
#[derive(Clone, Debug, Deserialize, Serialize)]
pub enum Answer {
    /// For [`Goal::Summarise`].
    Summarised(Vec<Summary>),
    /// For [`Goal::Measure`].
    Measured(Measured),
    /// For [`Goal::Call`].
    Called(Called),
}

/// The calls of a batch.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Called {
    /// It has each window's ancestries only beside alleles. They would be most of its bytes.
    pub calls: Calls,
    /// Where those ancestries change, by chromosome and window. Every haplotype has one in the first window.
    #[serde(with = "compact")]
    pub switches: Vec<Switch>,
    /// How many of them come before each chromosome, and then the number of all.
    pub starts: Vec<u32>,
}

/// A haplotype's ancestry from some window on.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Switch {
    /// On its chromosome.
    pub window: u32,
    /// The person's place in the batch.
    pub lane: u8,
    /// 0 or 1.
    pub side: u8,
    /// The index of the population.
    pub population: u16,
}

impl Called {
    fn new(mut calls: Calls, extras: Extras) -> Self {
        let (mut switches, mut starts) = (Vec::new(), vec![0]);
        for ChromosomeCalls { ancestries, .. } in &mut calls.chromosomes {
            let mut before = None;
            for (now, window) in ancestries.iter().zip(0..) {
                let before = before.replace(now);
                let haplotypes = (0..BATCH).flat_map(|lane| [(lane, 0), (lane, 1)]);
                if before != Some(now) {
                    for (lane, side) in haplotypes.filter(|&(lane, side)| {
                        before.is_none_or(|before| before[lane][side] != now[lane][side])
                    }) {
                        switches.push(Switch {
                            window,
                            lane: lane as u8,
                            side: side as u8,
                            population: now[lane][side].into(),
                        });
                    }
                }
            }
            starts.push(switches.len() as u32);
            if !extras.alleles {
                *ancestries = Vec::new();
            }
        }
        Self { calls, switches, starts }
    }
}

impl Task {
    /// Does the work, on rayon's threads.
    pub fn run(&self, model: &Model) -> Answer {
        let Task { batch, assumptions, goal } = self;
        let measure = || model.measure(batch, assumptions);
        rayon::scope(|_| match goal {
            Goal::Summarise => Answer::Summarised(measure().summaries().collect()),
            Goal::Measure => Answer::Measured(measure()),
            Goal::Call { measured: Some(measured), prior, extras } => {
                Answer::Called(Called::new(model.call(batch, measured, assumptions, prior, *extras), *extras))
            }
            Goal::Call { measured: None, prior, extras } => Answer::Called(Called::new(
                model.call(batch, &measure(), assumptions, prior, *extras),
                *extras,
            )),
        })
    }
}
