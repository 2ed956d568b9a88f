//! What all fits of a job share.

use std::{
    fmt,
    sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed},
};

use super::{observer::Observer, progress::Progress, settings::Settings};
use crate::{
    backend::Backend,
    model::loci::Loci,
    model::{design::Design, rows::ByRow},
    task::FitId,
};

pub(super) struct Job<'a> {
    pub design: &'a Design,
    pub settings: &'a Settings,
    pub backend: &'a dyn Backend,
    pub progress: &'a Progress,
    pub observer: &'a dyn Observer,
    /// [`Design::fixed_rows`].
    pub fixed: ByRow<bool>,
    pub all_loci: Loci,
    n_fits: AtomicU64,
    /// The starts, folds and values of K that have been finished.
    n_done: AtomicUsize,
}

impl<'a> Job<'a> {
    pub fn new(
        design: &'a Design,
        settings: &'a Settings,
        backend: &'a dyn Backend,
        progress: &'a Progress,
        observer: &'a dyn Observer,
    ) -> Self {
        let (fixed, all_loci) = (design.fixed_rows(), Loci::all(design.n_loci));
        Self {
            design,
            settings,
            backend,
            progress,
            observer,
            fixed,
            all_loci,
            n_fits: 0.into(),
            n_done: 0.into(),
        }
    }

    pub fn new_fit(&self) -> FitId {
        FitId(self.n_fits.fetch_add(1, Relaxed))
    }

    /// Whether θ comes from the moment estimator, so that the passes only fit the frequencies.
    pub fn uses_moments(&self) -> bool {
        self.settings.uses_moments(self.design.dates.is_some(), self.design.labels.is_some())
    }

    /// Whether the moment estimator's work goes on beside the likelihood's, so that each fills the other's serial stretches.
    pub fn overlaps(&self) -> bool {
        !self.uses_moments() && self.backend.in_flight().requests > 1
    }

    pub fn n_starts(&self, k: usize) -> usize {
        if self.design.labels.is_some() || k == 1 { 1 } else { self.settings.restarts }
    }

    pub fn note_done(&self, count: usize) {
        self.n_done.fetch_add(count, Relaxed);
    }

    pub fn show_progress(&self, activity: fmt::Arguments) {
        let total = self.settings.ks.iter().map(|&k| self.n_starts(k) + self.settings.cv_folds + 1).sum();
        self.observer.show_progress(self.n_done.load(Relaxed), total, activity);
    }
}
