//! Where a change of ancestry is likely, by where haplotype matches end.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use crate::lanes::{Lanes, Vector, exp, sum, zeros};
use crate::reference::windows::Window;
use crate::tuning;

/// By window and ancestry, the factor on the probability of a change from it or to it just before the window.
///
/// A change ends every match. Under one ancestry, that multiplies the likelihood by `B = P(left)·P(right) /
/// P(left, right)`. Up to a window, the forward likelihoods multiply to `P(left)` and the backward ones to
/// `P(left | right)`, so `B` is their ratio, of which `log_ratios` has each window's part. The evidence is the mean of
/// both directions, and so falls short of `Pa(left)·Pb(right)` by `√Ba·√Bb`. These roots are raised to `power`, and
/// scaled so that the change between each two ancestries averages one along the map.
///
/// Three ancestries have as many scales as pairs. More have too few, and so share the geometric mean of their `B`, which
/// for two makes no difference.
#[simd]
pub(crate) fn breaks<S: Simd>(
    simd: S,
    windows: &[Window],
    log_ratios: Vec<Lanes>,
    power: Vector<S>,
) -> Vec<Lanes> {
    const LOGS: [f32; 2] = [-20.0, 10.0];
    let n = log_ratios.len() / windows.len();
    let (mut factors, mut logs) = (log_ratios, zeros(simd, n));
    for factors in factors.chunks_exact_mut(n) {
        let mean = sum(simd, &logs) * (1.0 / n as f32);
        for (factor, log) in factors.iter_mut().zip(&mut logs) {
            let own = if n == 3 { *log } else { mean };
            let value = exp(((own * power).clamp(LOGS[0], LOGS[1]) - LOGS[1]) * 0.5);
            *log += Vector::load_array(simd, std::mem::replace(factor, value.into()));
        }
    }
    let scales = balance(simd, windows, &factors);
    for factors in factors.chunks_exact_mut(n) {
        for (factor, &scale) in factors.iter_mut().zip(&scales) {
            *factor = (Vector::load_array_ref(simd, factor) * scale).into();
        }
    }
    factors
}

/// Each ancestry's scale, from the mean product of its factor and the next one's.
#[inline(always)]
fn balance<S: Simd>(simd: S, windows: &[Window], factors: &[Lanes]) -> Vec<Vector<S>> {
    let (n, cm) = (factors.len() / windows.len(), |window: &Window| window.step.max(tuning::LEAST_STEP_CM));
    let (weight, mut means) = (windows.iter().map(cm).sum::<f32>().recip(), zeros(simd, n));
    for (factors, window) in factors.chunks_exact(n).zip(windows) {
        for ((mean, own), next) in means.iter_mut().zip(factors).zip(factors.iter().cycle().skip(1)) {
            let product = Vector::load_array_ref(simd, own) * Vector::load_array_ref(simd, next);
            *mean = product.mul_add(cm(window) * weight, *mean);
        }
    }
    let mut scales = Vec::new();
    for own in 0..n {
        scales.push((means[(own + 1) % n] / (means[own] * means[(own + n - 1) % n])).sqrt());
    }
    scales
}
