//! Fits each K, from its starts to its result.
//!
//! The shares come from the moment estimator, or else from the likelihood, whose starts are each fitted to a *screening*
//! subset of the loci. The fit then goes on to all loci, is scored on hidden calls if there are any, and is finished on
//! all calls.

mod ascent;
pub mod choice;
mod grafts;
mod job;
pub mod observer;
mod passes;
pub mod progress;
pub mod result;
mod screening;
pub mod settings;
pub mod solution;
mod stages;
pub mod state;
#[cfg(test)]
mod tests;
mod tolerance;
pub mod whole_start;

use std::sync::Arc;

use parking_lot::Mutex;

use self::{
    job::Job,
    observer::Observer,
    progress::Progress,
    result::{Fitted, Frequencies},
    screening::PcaStart,
    settings::Settings,
};
use crate::{
    backend::{Backend, Error},
    model::design::Design,
    moments::{estimator::Study, recruitment::Recruitment},
};

/// Fits each K, from where `progress` stands, and hands the results to `deliver` in ascending order.
pub fn fit(
    design: &Design,
    settings: &Settings,
    backend: &dyn Backend,
    progress: &Progress,
    observer: &dyn Observer,
    mut deliver: impl FnMut(Fitted, &Frequencies) -> Result<(), Error> + Send,
) -> Result<(), Error> {
    let job = Job::new(design, settings, backend, progress, observer);
    let of_all = Recruitment::of_all(design);
    let has_starts = design.labels.is_none() && !job.uses_moments();
    let pca = (has_starts || of_all.is_none()).then(|| PcaStart::new(&job)).transpose()?;
    let by_axes = || Some(Recruitment::by_axes(design, &pca.as_ref()?.axes, settings.seed));
    let recruitment = of_all.or_else(by_axes).expect("a large study has axes");
    let max_k = settings.ks.last().copied().unwrap_or(1);
    let study =
        || Study::new(design, backend, recruitment, (max_k, job.uses_moments()), settings.seed).map(Arc::new);
    threads::with_prepared(job.overlaps(), study, |study| {
        let study = Mutex::new(study);
        // If it failed, its own error is the one that is returned.
        let await_study = || study.lock().get().cloned().ok_or(Error::Outside("the panel failed".into()));
        let fit_one = |&k: &usize| stages::fit(&job, k, await_study, pca.as_ref().filter(|_| has_starts));
        threads::in_order(&settings.ks, backend.in_flight().ks, fit_one, |(fitted, frequencies)| {
            deliver(fitted, &frequencies)
        })
    })
    .map(drop)
}
