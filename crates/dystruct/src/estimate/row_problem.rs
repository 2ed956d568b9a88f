//! One sample's quadratic model of its likelihood, and its maximum on the simplex.

use super::posterior::PassStatistics;
use crate::{
    model::rows::Row,
    simplex::{Solver, add_scaled, dot, keep_inside},
    tuning,
};

/// The step `δ` that maximises `g·δ − ½·(δ − moved)ᵀ·I·(δ − moved)`, for the gradient `g` and the information `I`.
pub(super) struct RowProblem {
    solver: Solver,
    /// `I`, K × K.
    precision: Vec<f64>,
    gradient: Vec<f64>,
    /// The move that the frequencies follow, and that so costs nothing.
    pub moved: Vec<f64>,
    force: Vec<f64>,
    solution: Vec<f64>,
}

impl RowProblem {
    pub fn new(k: usize) -> Self {
        let [gradient, moved, force, solution] = [(); 4].map(|()| vec![0.0; k]);
        Self { solver: Solver::new(k), precision: vec![0.0; k * k], gradient, moved, force, solution }
    }

    /// Takes a row's model, with nothing moved.
    pub fn load(&mut self, input: &PassStatistics, row: Row) {
        input.sums.gradient(row, &mut self.gradient);
        input.curvature.information(row, input.sums.alleles(row), &mut self.precision);
        self.precision
            .iter_mut()
            .step_by(self.gradient.len() + 1)
            .for_each(|diagonal| *diagonal += tuning::RIDGE);
        self.moved.fill(0.0);
    }

    /// Writes the `step` from `theta`.
    pub fn solve(&mut self, theta: &[f64], step: &mut [f64]) {
        // In the distance from the lowest allowed point, scaled to sum to one, the bounds are a simplex's.
        let room = 1.0 - tuning::MIN_SHRINK;
        let rows = self.precision.chunks_exact(theta.len());
        for ((force, slope), precision) in self.force.iter_mut().zip(&self.gradient).zip(rows) {
            *force = (slope + dot(precision, &self.moved)) / room + dot(precision, theta);
        }
        self.solution.copy_from_slice(theta);
        self.solver.maximise(&self.precision, &self.force, &mut self.solution);
        for ((step, solution), entry) in step.iter_mut().zip(&self.solution).zip(theta) {
            *step = room * solution + tuning::MIN_SHRINK * entry;
        }
        keep_inside(step);
        add_scaled(step, theta, -1.0);
    }

    /// What a `step` gains, and the slope of that in `moved`, along the contrasts with the last component.
    pub fn gain(&mut self, step: &[f64]) -> (f64, &[f64]) {
        self.moved.iter_mut().zip(step).for_each(|(moved, step)| *moved = step - *moved);
        for (force, precision) in self.force.iter_mut().zip(self.precision.chunks_exact(step.len())) {
            *force = dot(precision, &self.moved);
        }
        let last = self.force[step.len() - 1];
        self.force.iter_mut().for_each(|force| *force -= last);
        (dot(&self.gradient, step) - 0.5 * dot(&self.force, &self.moved), &self.force)
    }

    /// The curvature of the best gain in `moved`: `I`, less all that the free shares make up for. `None` if no share is at
    /// a bound, so that it is zero. It uses up the model.
    pub fn stiffness(&mut self) -> Option<&[f64]> {
        let k = self.solution.len();
        let mut free = (0..k).filter(|&i| self.solution[i] > 0.0);
        let first = free.next().filter(|_| self.solution.contains(&0.0))?;
        for other in free {
            for (force, row) in self.force.iter_mut().zip(self.precision.chunks_exact(k)) {
                *force = row[other] - row[first];
            }
            let pivot = (self.force[other] - self.force[first]).max(tuning::RIDGE);
            for (row, &force) in self.precision.chunks_exact_mut(k).zip(&self.force) {
                add_scaled(row, &self.force, -force / pivot);
            }
        }
        Some(&self.precision)
    }
}
