//! All that a fit carries from pass to pass. Whatever was kept elsewhere would make a resumed fit differ.

use serde::{Deserialize, Serialize};

use super::{ascent::Ascent, solution::Solution};
use crate::{estimate::svi::Dirichlets, kernel::curvature::Curvature, model::rows::ByRow};

/// A fit between two passes. With its trajectories, that is a snapshot.
#[derive(Serialize, Deserialize)]
pub struct FitState {
    /// Set once the stage without the hidden calls is over.
    pub(super) holdout_log_likelihood: Option<f64>,
    pub(super) solution: Solution,
    pub(super) optimiser: OptimiserState,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct OptimiserState {
    /// Kept from stage to stage, so that restoring hidden calls does not cost the fit its momentum.
    pub ascent: Option<Ascent>,
    pub curvature: Option<Curvature>,
    /// While N is learned, which no snapshot interrupts.
    #[serde(skip)]
    pub efficiencies: ByRow<f64>,
    pub dirichlets: Option<Dirichlets>,
}

impl FitState {
    /// The passes taken in the stage that it is in.
    pub fn n_passes(&self) -> usize {
        self.solution.trace.len()
    }
}
