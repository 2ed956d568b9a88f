//! Shears: the moves `θ → θ·(1 + B)` that the frequencies undo by `m → (1 + B)⁻¹·m`.
//!
//! They leave every `p` as it is, so only the bounds of θ and `m` say where the corners of the simplex lie, and a step that
//! takes the frequencies as known creeps along them. With each sample's gradient `g` and information `I`, the steps `δ`
//! therefore maximise, together with a shear,
//!
//! `Σ_d [g·δ − ½·(δ − θ·B)ᵀ·I·(δ − θ·B)] − ½·Bᵀ·R·B`
//!
//! where `R` is the [resistance](crate::kernel::profile::ProfileSums) of the frequencies' bounds. The rows of `B` sum to
//! zero, so it is held without its last column, row by row.

use nalgebra::{Cholesky, DMatrix, DVector, Dyn};
use rayon::prelude::*;

use super::{kronecker::Kronecker, posterior::PassStatistics, row_problem::RowProblem};
use crate::{
    model::rows::{ByRow, Row},
    simplex::{add_scaled, difference},
    tuning,
};

/// Rows are summed in fixed groups, so that no result depends on the threads.
const ROWS_PER_TASK: usize = 256;

/// The shears at one θ.
pub struct Shears<'a> {
    input: &'a PassStatistics<'a>,
    ancestry: &'a [f64],
    k: usize,
    /// `R`, with the damping.
    resistance: DMatrix<f64>,
    /// Of `R + Σ_d θ·θᵀ ⊗ I`.
    whole: Cholesky<f64, Dyn>,
}

/// The rows' best steps under one shear.
struct Response {
    /// Rows × K.
    steps: Vec<f64>,
    /// What they gain, and its slope and curvature in the shear.
    gain: f64,
    pull: DVector<f64>,
    stiffness: Kronecker,
}

impl<'a> Shears<'a> {
    /// `R` knows only the bounds that have been met, so a share `damping` of the samples' information is added to it, as in
    /// Levenberg's method. `None` if there is no `resistance`, or rounding has left it indefinite.
    pub fn new(
        input: &'a PassStatistics,
        ancestry: &'a [f64],
        resistance: &[f64],
        damping: f64,
    ) -> Option<Self> {
        if resistance.is_empty() {
            return None;
        }
        let k = ancestry.len() / input.row_order.n_rows();
        let of_group = |rows: Group| {
            let (mut sum, mut information) = (Kronecker::zero(k), vec![0.0; k * k]);
            for (row, theta) in rows {
                input.curvature.information(row, input.sums.alleles(row), &mut information);
                sum.add(theta, &information);
            }
            sum
        };
        let of_samples = sum_over_rows(ancestry, k, of_group, Kronecker::plus).to_matrix();
        let mut resistance = Kronecker::of(k, resistance.into()).to_matrix() + &of_samples * damping;
        resistance.set_diagonal(&resistance.diagonal().add_scalar(tuning::RIDGE));
        Some(Self { input, ancestry, k, whole: (of_samples + &resistance).cholesky()?, resistance })
    }

    /// Rows × K: the steps of the rows that are not `fixed`. The shear is found by Newton's method, since the best gain is
    /// concave and piecewise quadratic in it.
    pub(super) fn steps(&self, fixed: &ByRow<bool>) -> Vec<f64> {
        let mut shear = DVector::zeros(self.resistance.nrows());
        let (mut best, mut retreat) = (self.respond(&shear, fixed), None);
        for _ in 0..tuning::SHEAR_TRIALS {
            let newton = || {
                let change = (best.stiffness.to_matrix() + &self.resistance).cholesky()?.solve(&best.pull);
                (0.5 * change.dot(&best.pull) > tuning::SHEAR_GAIN * best.gain).then_some(change)
            };
            let Some(change) = retreat.take().or_else(newton) else { break };
            let mut tried = &shear + change;
            tried *= (tuning::MAX_SHEAR / tried.amax()).min(1.0);
            let response = self.respond(&tried, fixed);
            if response.gain > best.gain {
                (shear, best) = (tried, response);
            } else {
                retreat = Some((tried - &shear) * tuning::SHEAR_RETREAT);
            }
        }
        best.steps
    }

    fn respond(&self, shear: &DVector<f64>, fixed: &ByRow<bool>) -> Response {
        let k = self.k;
        let of_group = |rows: Group| {
            let (mut problem, mut stiffness) = (RowProblem::new(k), Kronecker::zero(k));
            let (mut steps, mut gain, mut pull) =
                (vec![0.0; rows.len() * k], 0.0, DVector::zeros(shear.len()));
            for ((row, theta), step) in rows.zip(steps.chunks_exact_mut(k)) {
                if self.input.is_idle(row, fixed) {
                    continue;
                }
                problem.load(self.input, row);
                add_moved(theta, shear, &mut problem.moved);
                problem.solve(theta, step);
                let (own, force) = problem.gain(step);
                gain += own;
                add_pull(theta, force, &mut pull);
                problem.stiffness().into_iter().for_each(|matrix| stiffness.add(theta, matrix));
            }
            Response { steps, gain, pull, stiffness }
        };
        let join = |mut all: Response, group: Response| {
            all.steps.extend(group.steps);
            let stiffness = all.stiffness.plus(group.stiffness);
            Response { steps: all.steps, gain: all.gain + group.gain, pull: all.pull + group.pull, stiffness }
        };
        let (mut response, resisted) =
            (sum_over_rows(self.ancestry, k, of_group, join), &self.resistance * shear);
        response.gain -= 0.5 * resisted.dot(shear);
        response.pull -= resisted;
        response
    }

    /// The shear that goes best with a `moved` θ.
    fn best_for(&self, moved: &[f64]) -> DVector<f64> {
        let weighted = self.input.weighted(moved);
        let of_group = |rows: Group| {
            let mut pull = DVector::zeros(self.resistance.nrows());
            rows.for_each(|(row, theta)| add_pull(theta, row.of(&weighted, self.k), &mut pull));
            pull
        };
        self.whole.solve(&sum_over_rows(self.ancestry, self.k, of_group, |all, group| all + group))
    }

    /// Multiplies a move by the information that is left when the frequencies follow it by a shear.
    pub(super) fn weighted(&self, moved: &[f64]) -> Vec<f64> {
        let (mut left, back) = (moved.to_vec(), -self.best_for(moved));
        let rows =
            self.ancestry.par_chunks(self.k).zip(left.par_chunks_mut(self.k)).with_min_len(ROWS_PER_TASK);
        rows.for_each(|(theta, left)| add_moved(theta, &back, left));
        self.input.weighted(&left)
    }

    /// K × K: `(1 + B)⁻¹`, for the shear that goes best with the move to `ancestry`. Empty if it has no inverse.
    pub fn undoing(&self, ancestry: &[f64]) -> Vec<f32> {
        let (k, shear) = (self.k, self.best_for(&difference(ancestry, self.ancestry)));
        // nalgebra keeps columns together, so these are the transposes.
        let (before, mut corners) = (DMatrix::identity(k, k), DMatrix::identity(k, k));
        for (before, corner) in
            before.as_slice().chunks_exact(k).zip(corners.as_mut_slice().chunks_exact_mut(k))
        {
            add_moved(before, &shear, corner);
        }
        corners
            .try_inverse()
            .map_or(Vec::new(), |inverse| inverse.iter().map(|&entry| entry as f32).collect())
    }
}

/// Some rows, each with its θ.
type Group<'a, 'b> = &'b mut dyn ExactSizeIterator<Item = (Row, &'a [f64])>;

fn sum_over_rows<T: Send>(
    ancestry: &[f64],
    k: usize,
    of_group: impl Fn(Group) -> T + Sync,
    add: impl Fn(T, T) -> T,
) -> T {
    let groups = ancestry.par_chunks(ROWS_PER_TASK * k).enumerate().map(|(group, ancestry)| {
        let row = |(slot, theta)| (Row(group * ROWS_PER_TASK + slot), theta);
        of_group(&mut ancestry.chunks_exact(k).enumerate().map(row))
    });
    groups.collect::<Vec<_>>().into_iter().reduce(add).expect("there are rows")
}

/// Adds `θ·B` to the K entries of `moved`.
fn add_moved(theta: &[f64], shear: &DVector<f64>, moved: &mut [f64]) {
    let (last, others) = moved.split_last_mut().expect("K is at least 2");
    *last += others.iter().sum::<f64>();
    for (row, &share) in shear.as_slice().chunks_exact(others.len()).zip(theta) {
        add_scaled(others, row, share);
    }
    *last -= others.iter().sum::<f64>();
}

/// Adds `θᵀ·force` to `pull`, which is shaped like a shear.
fn add_pull(theta: &[f64], force: &[f64], pull: &mut DVector<f64>) {
    for (row, &share) in pull.as_mut_slice().chunks_exact_mut(theta.len() - 1).zip(theta) {
        add_scaled(row, force, share);
    }
}
