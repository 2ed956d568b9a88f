//! What follows a pass over the loci: a step on θ or on N.

use nalgebra::DMatrix;

use super::{solution::Solution, tolerance::Tolerance};
use crate::{
    estimate::{
        attenuation,
        effective_size::{MeasuredDrift, NeLearner},
        newton::Newton,
        posterior::{PassStatistics, Posterior},
        quasi_newton::QuasiNewton,
        shear::Shears,
    },
    kernel::{profile::ProfileSums, sums::DriftSums},
    model::rows::ByRow,
    tuning::{self, NE_RESTS, NE_TOLERANCE},
};

/// What a fit remembers from pass to pass.
#[derive(serde::Serialize, serde::Deserialize)]
pub(super) struct Ascent {
    newton: Newton,
    quasi_newton: QuasiNewton,
    /// What [`Shears::new`] takes.
    resistance: Vec<f64>,
    damping: f64,
    /// For the next [`crate::task::Step`].
    pub following: Vec<f32>,
    learner: NeLearner,
    /// The steps in a row that count towards [`NE_RESTS`].
    n_rests: u32,
    /// The steps since the last overshoot.
    streak: u32,
    /// How far the last of them moved the frequencies.
    last_move: Option<f64>,
}

impl Ascent {
    pub fn new(solution: &Solution) -> Self {
        let k = solution.k();
        let newton = Newton::new(solution.ancestry.len() / k, k);
        Self {
            newton,
            quasi_newton: QuasiNewton::default(),
            resistance: Vec::new(),
            damping: tuning::FIRST_DAMPING,
            following: Vec::new(),
            learner: NeLearner::new(k),
            n_rests: 0,
            streak: tuning::HEAD_START,
            last_move: None,
        }
    }

    /// With θ given, the share of their last move that the frequencies add, in each step of the next pass. It has as many as they
    /// should take to settle, since a pass has costs of its own.
    pub fn momenta(&mut self) -> Vec<f32> {
        let to_go =
            self.last_move.map_or(1.0, |moved| (moved / tuning::FREQUENCY_MOVE).log(tuning::MOVE_FALL));
        let (first, n_steps) = (self.streak, (to_go.ceil() as u32).clamp(1, tuning::MAX_STEPS_IN_A_PASS));
        self.streak += n_steps;
        (first..self.streak).map(tuning::momentum).collect()
    }

    /// Steps N, and returns whether it is at rest.
    pub fn step_sizes(&mut self, posterior: &Posterior, sums: &DriftSums, solution: &mut Solution) -> bool {
        if self.n_rests >= NE_RESTS {
            return true;
        }
        let drift = MeasuredDrift::new(posterior, sums);
        tracing::debug!(marginal_log_likelihood = solution.objective + drift.penalty(), ne = ?solution.ne, "sizes");
        let change = self.learner.step(&drift, &mut solution.ne);
        self.n_rests = if change < NE_TOLERANCE / 3.0 { self.n_rests + 1 } else { 0 };
        change < NE_TOLERANCE
    }

    /// With θ given: returns whether the frequencies of `n_loci` are at rest, after a pass that hardly moved them.
    pub fn follow_frequencies(&mut self, sums: &DriftSums, n_loci: usize, k: usize) -> bool {
        let moved = sums.moved() / (n_loci * k) as f64;
        tracing::debug!(moved, "frequencies");
        if self.last_move.replace(moved).is_some_and(|before| moved > before) {
            self.streak = 0;
        }
        moved < tuning::FREQUENCY_MOVE
    }

    /// Takes what a pass found of how the frequencies follow θ, at a `share` of its loci. Returns how to shrink the
    /// contrasts of the curvature.
    pub fn renew(
        &mut self,
        profile: &ProfileSums,
        share: f64,
        n_loci: usize,
        solution: &Solution,
    ) -> Option<DMatrix<f64>> {
        let resistance = &profile.resistance;
        self.resistance = (0..resistance.len()).map(|place| resistance.get(place) / share).collect();
        attenuation::shrinking(profile, solution.k(), solution.ancestry.len() / solution.k(), n_loci)
    }

    /// Steps θ up the likelihood, unless that has stopped rising or this `is_last` pass, after which the frequencies
    /// could not follow.
    pub fn towards_maximum(
        &mut self,
        statistics: &PassStatistics,
        fixed: &ByRow<bool>,
        tolerance: Tolerance,
        is_last: bool,
        solution: &mut Solution,
    ) {
        if let [.., before, last] = solution.trace[..] {
            let has_fallen = last.log_likelihood < before.log_likelihood - tuning::FINAL_GAIN;
            let damping = self.damping * if has_fallen { tuning::DAMPING_RISE } else { tuning::DAMPING_FALL };
            self.damping = damping.clamp(*tuning::DAMPING.start(), *tuning::DAMPING.end());
        }
        let shears = Shears::new(statistics, &solution.ancestry, &self.resistance, self.damping);
        let mut steps = self.newton.steps(statistics, shears.as_ref(), fixed, &solution.ancestry);
        let expected =
            self.quasi_newton.lengthen(statistics, shears.as_ref(), &solution.ancestry, &mut steps);
        solution.converged = tolerance.is_met(&solution.trace, steps.len(), expected);
        if !solution.converged && !is_last {
            let mut ancestry = solution.ancestry.clone();
            self.newton.take(&steps, &mut ancestry);
            self.following = shears.map_or(Vec::new(), |shears| shears.undoing(&ancestry));
            solution.ancestry = ancestry;
        }
    }

    /// Comes before the first pass of a stage.
    pub fn change_calls(&mut self) {
        self.quasi_newton.change_calls();
        self.last_move = None;
    }
}
