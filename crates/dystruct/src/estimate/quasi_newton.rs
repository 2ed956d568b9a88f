//! Limited-memory BFGS on θ, with the frequencies at their maximum given θ.
//!
//! The Newton step `d` allows for how the frequencies follow θ only on average, so it is still too short or too long along
//! weak axes. That is learned from how `d` changes from pass to pass. The first guess of the Hessian is the information `I`
//! that `d` was found with, so that the gradient within the bounds is `I·d`.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::{posterior::PassStatistics, shear::Shears};
use crate::{
    simplex::{add_scaled, difference, dot},
    tuning,
};

/// A move of θ, and by how much the Newton step and the gradient fell over it. All are rows × K.
#[derive(Serialize, Deserialize)]
struct Secant {
    moved: Vec<f64>,
    fall: Vec<f64>,
    gradient_fall: Vec<f64>,
}

/// Where the pass before stood.
#[derive(Serialize, Deserialize)]
struct Point {
    ancestry: Vec<f64>,
    step: Vec<f64>,
    gradient: Vec<f64>,
    log_likelihood: f64,
}

#[derive(Default, Serialize, Deserialize)]
pub struct QuasiNewton {
    /// Newest first.
    secants: VecDeque<Secant>,
    last: Option<Point>,
}

/// Multiplies by `I`.
type Metric<'a> = dyn Fn(&[f64]) -> Vec<f64> + 'a;

impl QuasiNewton {
    /// The next pass is on other calls, so that its step cannot be compared with the last.
    pub fn change_calls(&mut self) {
        self.last = None;
    }

    /// Turns the Newton `step` at `ancestry` into the step to take. Returns the gain that is expected of it.
    pub fn lengthen(
        &mut self,
        input: &PassStatistics,
        shears: Option<&Shears>,
        ancestry: &[f64],
        step: &mut [f64],
    ) -> f64 {
        let metric =
            |moved: &[f64]| shears.map_or_else(|| input.weighted(moved), |shears| shears.weighted(moved));
        self.step_from(ancestry, input.sums.log_likelihood(), &metric, step)
    }

    fn step_from(&mut self, ancestry: &[f64], log_likelihood: f64, metric: &Metric, step: &mut [f64]) -> f64 {
        let gradient = metric(step);
        let here = Point { ancestry: ancestry.into(), step: step.into(), gradient, log_likelihood };
        let radius = self.learn(&here, metric).unwrap_or_else(|| dot(&here.gradient, step).sqrt());
        self.apply_inverse(here.gradient.clone(), step);
        if dot(&here.gradient, step) <= 0.0 {
            // The information has changed too much since the secants were taken.
            self.secants.clear();
            step.copy_from_slice(&here.step);
        }
        let (gain, length) = (0.5 * dot(&here.gradient, step), dot(&metric(step), step).sqrt());
        if length > radius {
            step.iter_mut().for_each(|entry| *entry *= radius / length);
        }
        self.last = Some(here);
        gain
    }

    /// Adds the secant that ends `here`. Returns how far the next step may go, if θ has moved.
    fn learn(&mut self, here: &Point, metric: &Metric) -> Option<f64> {
        let last = self.last.take()?;
        let (moved, mut fall) =
            (difference(&here.ancestry, &last.ancestry), difference(&last.step, &here.step));
        let mut gradient_fall = difference(&last.gradient, &here.gradient);
        let weighted = metric(&moved);
        let square = dot(&weighted, &moved);
        if square <= 0.0 {
            return None;
        }
        // Near a saddle the curvature is negative. It is raised until the two vectors point one way, as Powell's is.
        let least = tuning::LEAST_SECANT_COSINE * (dot(&gradient_fall, &fall).abs() / square).sqrt();
        let lack = (least - dot(&moved, &gradient_fall) / square).max(0.0);
        add_scaled(&mut fall, &moved, lack);
        add_scaled(&mut gradient_fall, &weighted, lack);
        if dot(&moved, &gradient_fall) > 0.0 {
            self.secants.truncate(tuning::n_secants(moved.len()) - 1);
            self.secants.push_front(Secant { moved, fall, gradient_fall });
        }
        let has_risen = here.log_likelihood >= last.log_likelihood;
        Some(square.sqrt() * if has_risen { tuning::RADIUS_GROWTH } else { tuning::RADIUS_CUT })
    }

    /// The two-loop recursion (Nocedal 1980). The first guess of the inverse Hessian turns gradients into Newton steps.
    fn apply_inverse(&self, mut gradient: Vec<f64>, step: &mut [f64]) {
        let mut loops = Vec::new();
        for Secant { moved, fall, gradient_fall } in &self.secants {
            let curvature = dot(moved, gradient_fall);
            let along = dot(moved, &gradient) / curvature;
            add_scaled(&mut gradient, gradient_fall, -along);
            add_scaled(step, fall, -along);
            loops.push((curvature, along));
        }
        if let (Some(newest), Some((curvature, _))) = (self.secants.front(), loops.first()) {
            let scale =
                (curvature / dot(&newest.gradient_fall, &newest.fall)).clamp(1.0, tuning::MAX_UNSEEN_LENGTH);
            step.iter_mut().for_each(|entry| *entry *= scale);
        }
        for (Secant { moved, gradient_fall, .. }, (curvature, along)) in self.secants.iter().zip(loops).rev()
        {
            add_scaled(step, moved, along - dot(gradient_fall, step) / curvature);
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};

    use super::*;

    #[test]
    fn a_ridge_that_takes_newton_steps_a_thousand_passes_is_climbed_in_thirty() {
        let mut rng = ChaCha8Rng::seed_from_u64(1);
        let information: Vec<f64> = (0..200).map(|_| rng.random_range(1.0..1000.0)).collect();
        let flatness: Vec<f64> = (0..200).map(|i| [0.01, 0.1].get(i / 3).copied().unwrap_or(0.9)).collect();
        let times = |a: &[f64], b: &[f64]| Vec::from_iter(a.iter().zip(b).map(|(a, b)| a * b));
        let metric = |vector: &[f64]| times(&information, vector);
        let (mut solver, mut place) = (QuasiNewton::default(), vec![1.0; 200]);
        let loss = |place: &[f64]| 0.5 * dot(&metric(place), &times(&flatness, place));
        for _ in 0..30 {
            let mut step = Vec::from_iter(times(&flatness, &place).iter().map(|entry| -entry));
            assert!(solver.step_from(&place, -loss(&place), &metric, &mut step) >= 0.0);
            add_scaled(&mut place, &step, 1.0);
        }
        assert!(loss(&place) < 1e-6, "{}", loss(&place));
    }
}
