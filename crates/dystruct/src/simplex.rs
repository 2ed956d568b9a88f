//! Small quadratic problems over proportions that sum to one. Matrices are K × K and row-major.

use nalgebra::DMatrix;
use rayon::prelude::*;

use crate::FLOOR;

/// The buffers for one sample at a time.
pub(crate) struct Solver {
    k: usize,
    factor: Vec<f64>,
    free: Vec<usize>,
    solution: Vec<f64>,
    response: Vec<f64>,
}

impl Solver {
    pub fn new(k: usize) -> Self {
        Self { k, factor: vec![0.0; k * k], free: Vec::new(), solution: vec![0.0; k], response: vec![0.0; k] }
    }

    /// The covariance of a Gaussian with the positive definite `precision`, given that the
    /// proportions sum to one.
    pub fn covariance(&mut self, precision: &[f64], covariance: &mut [f64]) {
        let k = self.k;
        self.free.clear();
        self.free.extend(0..k);
        self.factorise(precision);
        // With the inverse of the factor in place, the plain inverse is a sum of outer products.
        covariance.fill(0.0);
        for i in 0..k {
            let (done, rest) = self.factor.split_at_mut(i * k);
            let row = &mut self.solution[..=i];
            row.fill(0.0);
            for (j, earlier) in done.chunks_exact(k).enumerate() {
                add_scaled(&mut row[..=j], earlier, -rest[j] * rest[i]);
            }
            row[i] = rest[i];
            rest[..=i].copy_from_slice(row);
            for (out, &entry) in covariance.chunks_exact_mut(k).zip(row.iter()) {
                add_scaled(&mut out[..=i], row, entry);
            }
        }
        for (sum, row) in self.response.iter_mut().zip(covariance.chunks_exact(k)) {
            *sum = row.iter().sum();
        }
        let total: f64 = self.response.iter().sum();
        for (row, &sum) in covariance.chunks_exact_mut(k).zip(&self.response) {
            add_scaled(row, &self.response, -sum / total);
        }
    }

    /// Maximises `linear·θ − ½·θᵀ·precision·θ` over the simplex with a primal active-set method,
    /// from the feasible `theta`. Entries at the bound come back as exactly zero.
    pub fn maximise(&mut self, precision: &[f64], linear: &[f64], theta: &mut [f64]) {
        let k = self.k;
        theta.iter_mut().filter(|entry| **entry < 2.0 * FLOOR).for_each(|entry| *entry = 0.0);
        normalise(theta);
        self.free.clear();
        self.free.extend((0..k).filter(|&i| theta[i] > 0.0));
        for _ in 0..4 * k {
            let multiplier = self.solve_on_face(precision, linear);
            let blocked = (0..self.free.len())
                .filter(|&slot| self.solution[slot] < 0.0)
                .map(|slot| (slot, theta[self.free[slot]] / (theta[self.free[slot]] - self.solution[slot])))
                .min_by(|a, b| a.1.total_cmp(&b.1));
            let length = blocked.map_or(1.0, |(_, length)| length);
            for (&i, target) in self.free.iter().zip(&self.solution) {
                theta[i] += length * (target - theta[i]);
            }
            if let Some((slot, _)) = blocked {
                theta[self.free.swap_remove(slot)] = 0.0;
                continue;
            }
            let released = (0..k)
                .filter(|&i| theta[i] == 0.0 && !self.free.contains(&i))
                .map(|i| (i, linear[i] - dot(&precision[i * k..][..k], theta) - multiplier))
                .max_by(|a, b| a.1.total_cmp(&b.1));
            match released {
                Some((i, slope)) if slope > 1e-6 => self.free.push(i),
                _ => break,
            }
        }
    }

    /// The maximum over the free entries, into `solution`. Returns the sum's Lagrange multiplier.
    fn solve_on_face(&mut self, precision: &[f64], linear: &[f64]) -> f64 {
        self.factorise(precision);
        let (k, n) = (self.k, self.free.len());
        let (solution, response) = (&mut self.solution[..n], &mut self.response[..n]);
        for (i, row) in self.factor.chunks_exact(k).take(n).enumerate() {
            solution[i] = (linear[self.free[i]] - dot(&row[..i], solution)) * row[i];
            response[i] = (1.0 - dot(&row[..i], response)) * row[i];
        }
        let multiplier = (dot(solution, response) - 1.0) / dot(response, response);
        add_scaled(solution, response, -multiplier);
        for (i, row) in self.factor.chunks_exact(k).take(n).enumerate().rev() {
            solution[i] *= row[i];
            let entry = solution[i];
            add_scaled(&mut solution[..i], row, -entry);
        }
        multiplier
    }

    /// The Cholesky factor of the free entries' precision, with its diagonal inverted.
    fn factorise(&mut self, precision: &[f64]) {
        let k = self.k;
        for (i, &a) in self.free.iter().enumerate() {
            let (done, rest) = self.factor.split_at_mut(i * k);
            for ((j, earlier), &b) in done.chunks_exact(k).enumerate().zip(&self.free) {
                rest[j] = (precision[a * k + b] - dot(&rest[..j], earlier)) * earlier[j];
            }
            // The single-precision information can be indefinite by a rounding error.
            let diagonal = precision[a * k + a];
            rest[i] = (diagonal - dot(&rest[..i], &rest[..i])).max(1e-7 * diagonal).sqrt().recip();
        }
    }
}

pub(crate) fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

pub(crate) fn difference(a: &[f64], b: &[f64]) -> Vec<f64> {
    a.iter().zip(b).map(|(a, b)| a - b).collect()
}

pub(crate) fn add_scaled(totals: &mut [f64], values: &[f64], factor: f64) {
    for (total, value) in totals.iter_mut().zip(values) {
        *total += factor * value;
    }
}

/// `Σ_row weight·θ·θᵀ`.
pub(crate) fn weighted_overlap(ancestry: &[f64], weights: &[f64], k: usize) -> DMatrix<f64> {
    /// Rows are summed in fixed groups, so that the result does not depend on the threads.
    const ROWS_PER_TASK: usize = 4096;
    let of_group = |(ancestry, weights): (&[f64], &[f64])| {
        let mut overlap = DMatrix::zeros(k, k);
        for (theta, weight) in ancestry.chunks_exact(k).zip(weights) {
            for (column, &entry) in overlap.as_mut_slice().chunks_exact_mut(k).zip(theta) {
                add_scaled(column, theta, weight * entry);
            }
        }
        overlap
    };
    let groups = ancestry.par_chunks(ROWS_PER_TASK * k).zip(weights.par_chunks(ROWS_PER_TASK));
    groups
        .map(of_group)
        .collect::<Vec<_>>()
        .into_iter()
        .fold(DMatrix::zeros(k, k), |total, part| total + part)
}

pub(crate) fn normalise(theta: &mut [f64]) {
    let total: f64 = theta.iter().sum();
    theta.iter_mut().for_each(|entry| *entry /= total);
}

/// Raises entries to [`FLOOR`], at the cost of the others.
pub(crate) fn keep_inside(theta: &mut [f64]) {
    theta.iter_mut().for_each(|entry| *entry = (*entry - FLOOR).max(0.0));
    let scale = (1.0 - theta.len() as f64 * FLOOR) / theta.iter().sum::<f64>();
    theta.iter_mut().for_each(|entry| *entry = FLOOR + *entry * scale);
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};

    use super::*;

    fn random_precision(k: usize, rng: &mut ChaCha8Rng) -> DMatrix<f64> {
        let root = DMatrix::from_fn(k, k, |_, _| rng.random_range(-3.0..3.0));
        &root * root.transpose() + DMatrix::identity(k, k)
    }

    #[test]
    fn maxima_meet_the_optimality_conditions() {
        let mut rng = ChaCha8Rng::seed_from_u64(1);
        for k in (1..14).cycle().take(300) {
            let precision = random_precision(k, &mut rng);
            let linear: Vec<f64> = (0..k).map(|_| rng.random_range(-20.0..20.0)).collect();
            let mut theta: Vec<f64> =
                (0..k).map(|i| if i == 0 || rng.random() { 1.0 } else { 0.0 }).collect();
            Solver::new(k).maximise(precision.as_slice(), &linear, &mut theta);
            let slopes: Vec<f64> =
                (0..k).map(|i| linear[i] - dot(precision.column(i).as_slice(), &theta)).collect();
            let level = dot(&slopes, &theta);
            assert!((theta.iter().sum::<f64>() - 1.0).abs() < 1e-9);
            for (slope, entry) in slopes.iter().zip(&theta) {
                assert!(*entry >= 0.0 && *slope < level + 1e-5);
                assert!(*entry == 0.0 || (slope - level).abs() < 1e-6);
            }
        }
    }

    #[test]
    fn covariance_is_that_of_a_firmly_observed_sum() {
        let mut rng = ChaCha8Rng::seed_from_u64(2);
        for k in 1..12 {
            let precision = random_precision(k, &mut rng);
            let mut covariance = DMatrix::zeros(k, k);
            Solver::new(k).covariance(precision.as_slice(), covariance.as_mut_slice());
            let expected = precision.add_scalar(1e8).cholesky().unwrap().inverse();
            assert!((covariance - expected).amax() < 1e-6);
        }
    }
}
