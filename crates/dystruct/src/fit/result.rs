//! What a finished K hands to the caller. Matrices are in the caller's sample order.

use std::ops::Range;

use ndarray::{Array2, Axis};

use super::{passes::Fit, solution::TracePoint};
use crate::{
    backend::Error,
    model::shrinkage::Shrinkage,
    moments::{assessment::Assessment, sources::Sources, status::Caution},
    task::{Exported, Pools},
};

/// Where one start ended on the screening loci.
pub struct Start {
    /// θ, samples × K.
    pub ancestry: Array2<f64>,
    /// What starts are ranked by: the log-likelihood on the screening loci, or minus the cost of the sources.
    pub objective: f64,
}

/// The result for one K.
pub struct Fitted {
    /// The shares, their errors and their statuses.
    pub assessment: Assessment,
    /// What is wrong with the fit as a whole.
    pub cautions: Vec<Caution>,
    /// What new samples are placed with, besides the pools of [`Frequencies::fetch`].
    pub sources: Sources,
    /// The component whose pool each sample is in, and its weight there.
    pub pool_of: Vec<Option<(usize, f64)>>,
    /// Whether the shares are the moment estimator's, and not a likelihood's.
    pub by_moments: bool,
    /// Each component's effective size; `None` with one time point.
    pub ne: Option<Vec<f64>>,
    /// `Σ x·ln p + (n − x)·ln(1 − p)` over all calls.
    pub log_likelihood: f64,
    /// The same over the hidden calls, from the fit that had not seen them.
    pub holdout_log_likelihood: Option<f64>,
    /// The mean deviance of a call under cross-validation.
    pub cv_error: Option<f64>,
    /// Whether the convergence test was met.
    pub converged: bool,
    /// Whether it was stopped before that because spare components were fitting noise.
    pub was_cut_short: bool,
    /// The loci that the best start measured, in units of all loci.
    pub passes: f64,
    /// The last stage's log-likelihoods.
    pub trace: Vec<TracePoint>,
    /// Every start, in the order tried.
    pub starts: Vec<Start>,
    /// The loci that the starts were fitted to.
    pub n_screening_loci: usize,
}

impl Fitted {
    /// Whether unrelated samples show fewer than K − 1 axes.
    pub fn has_spare_components(&self) -> bool {
        self.cautions.iter().any(|caution| matches!(caution, Caution::SpareComponents(_)))
    }

    /// The number of components.
    pub fn k(&self) -> usize {
        self.sources.k()
    }

    /// Renumbers the components, with number `order[j]` as the `j`th.
    pub fn reorder(&mut self, order: &[usize]) {
        let pick =
            |values: &[f64]| order.iter().filter_map(|&old| values.get(old).copied()).collect::<Vec<_>>();
        let renumber =
            |old: &mut usize| *old = order.iter().position(|place| place == old).expect("a permutation");
        let Assessment { ancestry, standard_errors, groups, .. } = &mut self.assessment;
        (*ancestry, *standard_errors) =
            (ancestry.select(Axis(1), order), standard_errors.select(Axis(1), order));
        for group in groups {
            (group.ancestry, group.standard_errors) = (pick(&group.ancestry), pick(&group.standard_errors));
        }
        (self.ne, self.sources) = (self.ne.as_deref().map(pick), self.sources.reordered(order));
        self.pool_of.iter_mut().flatten().for_each(|(pool, _)| renumber(pool));
        self.cautions.iter_mut().filter_map(Caution::component_mut).for_each(renumber);
    }
}

/// The trajectories of a finished fit, which the backend holds until this is dropped.
pub struct Frequencies<'a> {
    pub(super) fit: Fit<'a>,
    /// Times × K: see [`crate::estimate::posterior::Posterior::variance_inflation`].
    pub(super) variance_inflation: Vec<f64>,
    pub(super) pools: Pools,
    /// Turns them into the frequencies that new samples are placed on by likelihood. `None` if the pools do that better.
    pub shrinkage: Option<Shrinkage>,
}

impl Frequencies<'_> {
    /// How many fetches keep the backend busy.
    pub fn n_at_once(&self) -> usize {
        self.fit.job.backend.in_flight().requests
    }

    /// The trajectories of a run of blocks, and the pools there with number `order[j]` as the `j`th.
    pub fn fetch(
        &self,
        blocks: Range<u32>,
        with_variances: bool,
        order: &[usize],
    ) -> Result<Exported, Error> {
        let members = order.iter().map(|&old| self.pools.members[old].clone()).collect();
        let mut all =
            self.fit.export(&blocks.collect::<Vec<_>>(), with_variances, Pools { members, ..self.pools })?;
        let inflations = self.variance_inflation.iter().cycle();
        for ((variance, m), &inflation) in all.variances.iter_mut().zip(&all.means).zip(inflations) {
            *variance = (*variance * inflation as f32).min(m * (1.0 - m));
        }
        Ok(all)
    }
}
