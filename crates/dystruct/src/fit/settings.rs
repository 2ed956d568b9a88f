//! The user's choices.

use serde::Serialize;

use crate::{
    kernel::holdout::{CallSubset, Fold},
    model::drift::DriftVariance,
};

/// How θ is estimated.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, serde::Deserialize)]
pub enum Method {
    /// [`Self::Moments`] with dates or labels, and the maximum likelihood without.
    Default,
    /// From the covariances between samples, which populations' own drift does not bias.
    Moments,
    /// SVI to the end under a Dirichlet(1/K) prior, as published.
    Published,
}

/// Everything besides the data that decides the result.
#[derive(Clone, Debug, PartialEq, Serialize, serde::Deserialize)]
pub struct Settings {
    /// The numbers of components, ascending.
    pub ks: Vec<usize>,
    /// The estimator.
    pub method: Method,
    /// The form of the drift variance.
    pub drift: DriftVariance,
    /// Effective sizes: one for all components or one for each. `None` learns them.
    pub ne: Option<Vec<f64>>,
    /// The starts tried for each K.
    pub restarts: usize,
    /// The share of calls hidden to score each K; 0 hides none.
    pub holdout: f64,
    /// The folds of cross-validation; 0 for none.
    pub cv_folds: usize,
    /// The most passes over the loci in one stage of a fit.
    pub max_passes: usize,
    /// The seed of every random choice.
    pub seed: u64,
}

impl Settings {
    /// Whether θ comes from the moment estimator.
    pub fn uses_moments(&self, has_dates: bool, has_labels: bool) -> bool {
        self.method == Method::Moments || (self.method == Method::Default && (has_dates || has_labels))
    }

    pub(super) fn hidden_fold(&self) -> Option<Fold> {
        (self.holdout > 0.0).then_some(Fold { seed: self.seed, from: 0.0, to: self.holdout as f32 })
    }

    pub(super) fn training_calls(&self) -> CallSubset {
        self.hidden_fold().map_or(CallSubset::All, CallSubset::Without)
    }
}
