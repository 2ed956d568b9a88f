//! The part of the samples' information that is real.
//!
//! The frequencies are fitted to the samples' own noise, which makes the components look farther apart than they are. When
//! a sample moves, that part of the difference follows it. Along a weak axis it is nearly all, and a step that takes the
//! frequencies as known is many times too short.

use nalgebra::DMatrix;

use crate::kernel::{information::place_of, profile::ProfileSums};

/// `T`, which shrinks the K − 1 contrasts of the frequencies so that `T·information·Tᵀ = information − noise`. The fit is
/// of `n_rows` samples at `n_loci` loci, of which the `sums` may be a part. `None` if two components are alike.
pub fn shrinking(sums: &ProfileSums, k: usize, n_rows: usize, n_loci: usize) -> Option<DMatrix<f64>> {
    let (last, of_pair) = (k - 1, |a: usize, b: usize| sums.noise.get(place_of(a, b, k)));
    let noise = DMatrix::from_fn(last, last, |i, j| {
        of_pair(i, j) - of_pair(i, last) - of_pair(j, last) + of_pair(last, last)
    });
    let information = DMatrix::from_fn(last, last, |i, j| sums.information.get(place_of(i, j, last)));
    let root = information.cholesky()?.unpack();
    let inverse = root.clone().try_inverse()?;
    let mut axes = (&inverse * noise * inverse.transpose()).symmetric_eigen();
    // The samples' noise covaries by chance, up to the edge of the Marchenko–Pastur law. A step that counted on less
    // information than that would overshoot.
    let edge = 2.0 * (n_rows as f64 / n_loci as f64).sqrt();
    axes.eigenvalues.apply(|noise| *noise = (1.0 - *noise).max(edge * *noise).min(1.0).sqrt());
    Some(root * axes.recompose() * inverse)
}
