//! The second-order step on θ: one small quadratic problem on the simplex for each sample.
//!
//! With the gradient `g` and the Fisher information `I`, the step `δ` maximises `g·δ − ½·δᵀ·I·δ`.

use rayon::prelude::*;

use super::{posterior::PassStatistics, row_problem::RowProblem, shear::Shears};
use crate::{
    model::rows::{ByRow, Row},
    simplex::{dot, keep_inside},
    tuning,
};

const ROWS_PER_TASK: usize = 128;

/// The memory of the steps of one fit.
#[derive(serde::Serialize, serde::Deserialize)]
pub struct Newton {
    k: usize,
    /// Each row's step length: it halves when the row overshoots, and recovers slowly.
    lengths: Vec<f64>,
    /// Rows × K: the last step.
    last_steps: Vec<f64>,
}

impl Newton {
    /// For so many rows.
    pub fn new(n_rows: usize, k: usize) -> Self {
        Self { k, lengths: vec![1.0; n_rows], last_steps: vec![0.0; n_rows * k] }
    }

    /// Rows × K: the step from `ancestry` of every row that is not `fixed`. With `shears`, the rows move together.
    pub fn steps(
        &mut self,
        input: &PassStatistics,
        shears: Option<&Shears>,
        fixed: &ByRow<bool>,
        ancestry: &[f64],
    ) -> Vec<f64> {
        let k = self.k;
        let mut steps =
            shears.map_or_else(|| separate_steps(input, fixed, ancestry, k), |shears| shears.steps(fixed));
        let rows = steps.chunks_exact_mut(k).zip(self.last_steps.chunks_exact_mut(k));
        for ((step, last_step), length) in rows.zip(&mut self.lengths) {
            *length = adapt_length(*length, step, last_step);
            last_step.copy_from_slice(step);
            step.iter_mut().for_each(|entry| *entry *= *length);
        }
        steps
    }

    /// Takes the `steps`, as far as the bounds allow.
    pub fn take(&self, steps: &[f64], ancestry: &mut [f64]) {
        let rows = ancestry.chunks_exact_mut(self.k).zip(steps.chunks_exact(self.k));
        for (theta, step) in rows.filter(|(_, step)| step.iter().any(|&entry| entry != 0.0)) {
            for (entry, step) in theta.iter_mut().zip(step) {
                *entry = (*entry + step).max(tuning::MIN_SHRINK * *entry);
            }
            keep_inside(theta);
        }
    }
}

fn separate_steps(input: &PassStatistics, fixed: &ByRow<bool>, ancestry: &[f64], k: usize) -> Vec<f64> {
    let mut steps = vec![0.0; ancestry.len()];
    let rows = ancestry.par_chunks(k).zip(steps.par_chunks_mut(k)).enumerate().with_min_len(ROWS_PER_TASK);
    rows.for_each_init(
        || RowProblem::new(k),
        |problem, (row, (theta, step))| {
            if k > 1 && !input.is_idle(Row(row), fixed) {
                problem.load(input, Row(row));
                problem.solve(theta, step);
            }
        },
    );
    steps
}

fn adapt_length(length: f64, step: &[f64], last_step: &[f64]) -> f64 {
    let reversed = dot(step, last_step) < -tuning::OVERSHOOT * dot(last_step, last_step);
    if reversed {
        (0.5 * length).max(tuning::MIN_LENGTH)
    } else {
        (tuning::LENGTH_RECOVERY * length).min(1.0)
    }
}
