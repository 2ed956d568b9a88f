//! When a stage has converged.

use super::solution::TracePoint;
use crate::tuning;

#[derive(Clone, Copy)]
pub(super) struct Tolerance {
    /// In variational inference: the root mean square step of θ.
    pub change: f64,
    /// Towards the maximum: the gain of a pass, and more for each entry of θ.
    gain: f64,
    gain_per_share: f64,
    /// The passes that must have gained so little.
    window: usize,
    /// Whether the gains are known to fall geometrically, so that the last two tell the sum of the rest.
    is_steady: bool,
}

impl Tolerance {
    pub const FINAL: Self = Self {
        change: tuning::FINAL_CHANGE,
        gain: tuning::FINAL_GAIN,
        gain_per_share: 0.0,
        window: tuning::GAIN_WINDOW,
        is_steady: false,
    };
    /// For scoring hidden calls.
    pub const ROUGH: Self = Self { change: tuning::ROUGH_CHANGE, gain: tuning::ROUGH_GAIN, ..Self::FINAL };
    /// For ranking starts.
    pub const START: Self = Self { gain_per_share: tuning::START_GAIN, window: 1, ..Self::ROUGH };

    #[cfg(test)]
    pub const NEVER: Self = Self { gain: 0.0, ..Self::FINAL };

    /// For a result, whose last axis is `gap` times as strong as the next.
    pub fn of_result(gap: f64, has_spares: bool) -> Self {
        let is_steady = !has_spares && gap >= tuning::WIDE_GAP;
        Self {
            change: if has_spares { tuning::SPARE_CHANGE } else { tuning::FINAL_CHANGE },
            gain: if is_steady { tuning::FINAL_GAIN } else { tuning::UNSTEADY_GAIN },
            is_steady,
            ..Self::FINAL
        }
    }

    /// Whether a θ of `n_shares` entries is at its maximum, if the next step is `expected` to gain so much.
    pub fn is_met(&self, trace: &[TracePoint], n_shares: usize, expected: f64) -> bool {
        let allowed = self.gain + self.gain_per_share * n_shares as f64;
        let recent = || trace.iter().rev().take(self.window + 1).map(|point| point.log_likelihood);
        let spread = recent().fold(f64::MIN, f64::max) - recent().fold(f64::MAX, f64::min);
        let mut left = if recent().len() > self.window { spread } else { f64::INFINITY };
        if let ([.., first, second, third], true) = (trace, self.is_steady) {
            let gain = third.log_likelihood - second.log_likelihood;
            let ratio = gain / (second.log_likelihood - first.log_likelihood);
            if gain > 0.0 && (0.0..tuning::MAX_STEADY_RATIO).contains(&ratio) {
                left = left.min(gain * ratio / (1.0 - ratio));
            }
        }
        left < allowed * self.window as f64 && expected < allowed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gains_that_fall_fast_end_a_fit_early_only_after_a_wide_gap() {
        let is_met = |gains: &[f64], expected: f64, gap: f64| {
            let sums = gains.iter().scan(0.0, |sum, gain| {
                *sum += gain;
                Some(TracePoint { passes: 0.0, log_likelihood: *sum })
            });
            Tolerance::of_result(gap, false).is_met(&sums.collect::<Vec<_>>(), 100, expected)
        };
        let (fast, slow, flat) = ([0.0, 50.0, 5.0, 0.5], [0.0, 0.5, 0.4, 0.3], [9.0, 0.05, -0.02, 0.05]);
        assert!(is_met(&fast, 0.02, 5.0) && !is_met(&fast, 0.02, 2.0) && !is_met(&fast, 2.0, 5.0));
        assert!(!is_met(&slow, 0.02, 5.0) && !is_met(&[0.0, -5.0, -0.5], 0.02, 5.0));
        assert!(is_met(&flat, 0.02, 5.0) && !is_met(&flat, 0.0, 2.0) && !is_met(&flat[1..], 0.02, 5.0));
    }
}
