//! One start, fitted to the screening loci: round by round through a backend, or whole by someone who holds them all.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::{
    job::Job,
    passes::{Fit, Stage},
    progress::Progress,
    settings::Settings,
    solution::Solution,
    tolerance::Tolerance,
};
use crate::{
    backend::{Backend, Error},
    model::{design::Design, loci::Loci},
};

/// A start, with all that it takes besides the genotypes.
#[derive(Serialize, Deserialize)]
pub struct WholeStart<'a> {
    design: Cow<'a, Design>,
    settings: Cow<'a, Settings>,
    loci: Cow<'a, Loci>,
    first: Solution,
}

/// Where a [`WholeStart`] ended.
#[derive(Serialize, Deserialize)]
pub struct Screened(Solution);

impl WholeStart<'_> {
    /// Those that it is fitted to.
    pub fn blocks(&self) -> &[u32] {
        &self.loci.blocks
    }

    /// Fits it through a backend that has those blocks, and no other fit.
    pub fn run(self, backend: &dyn Backend) -> Result<Screened, Error> {
        let progress = Progress::default();
        in_rounds(&Job::new(&self.design, &self.settings, backend, &progress, &()), self.first, &self.loci)
            .map(Screened)
    }

    /// Whether this has the shape of its result.
    pub fn accepts(&self, Screened(last): &Screened) -> bool {
        (last.ancestry.len(), last.k()) == (self.first.ancestry.len(), self.first.k())
    }
}

/// Fits one of `n_at_once` starts, in whichever way the backend finds faster. The result is the same.
pub(super) fn screen(job: &Job, first: Solution, loci: &Loci, n_at_once: usize) -> Result<Solution, Error> {
    let (design, settings) = (Cow::Borrowed(job.design), Cow::Borrowed(job.settings));
    let start = WholeStart { design, settings, loci: Cow::Borrowed(loci), first };
    match job.backend.run_whole(&start, n_at_once)? {
        Some(Screened(last)) => Ok(last),
        None => in_rounds(job, start.first, loci),
    }
}

fn in_rounds(job: &Job, first: Solution, loci: &Loci) -> Result<Solution, Error> {
    let stage = Stage::new(loci, Tolerance::START, job.settings);
    let mut fit = Fit::new(job, first);
    fit.svi_pass(stage)?;
    fit.converge(stage, &mut ())?;
    Ok(fit.state.solution.clone())
}
