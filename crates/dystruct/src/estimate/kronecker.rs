//! Quadratic forms in a [shear](super::shear): sums of `θ·θᵀ ⊗ A`, for symmetric `A`.

use nalgebra::DMatrix;

use crate::{
    FLOOR,
    kernel::{information::place_of, pairs::n_entries},
    simplex::add_scaled,
};

/// Has a row for each entry of `θ·θᵀ`, and in it each entry of `A`, both by [`place_of`].
pub(super) struct Kronecker {
    k: usize,
    entries: Vec<f64>,
}

impl Kronecker {
    pub fn zero(k: usize) -> Self {
        Self::of(k, vec![0.0; n_entries(k) * n_entries(k - 1)])
    }

    pub fn of(k: usize, entries: Vec<f64>) -> Self {
        Self { k, entries }
    }

    /// `matrix` is K × K, and its last row and column do not count.
    pub fn add(&mut self, theta: &[f64], matrix: &[f64]) {
        let (k, mut buffer) = (self.k, [0.0; n_entries(crate::tuning::MAX_SHEARED_K - 1)]);
        let packed = &mut buffer[..n_entries(k - 1)];
        for (i, j) in (0..k - 1).flat_map(|i| (0..=i).map(move |j| (i, j))) {
            packed[place_of(i, j, k - 1)] = matrix[i * k + j];
        }
        let present = || theta.iter().enumerate().filter(|&(_, &share)| share > 2.0 * FLOOR);
        for (a, first) in present() {
            for (b, second) in present().take_while(|&(b, _)| b <= a) {
                add_scaled(&mut self.entries[place_of(a, b, k) * packed.len()..], packed, first * second);
            }
        }
    }

    pub fn plus(mut self, other: Self) -> Self {
        add_scaled(&mut self.entries, &other.entries, 1.0);
        self
    }

    /// With a row and a column for each entry of a shear.
    pub fn to_matrix(&self) -> DMatrix<f64> {
        let (k, width) = (self.k, self.k - 1);
        DMatrix::from_fn(k * width, k * width, |row, column| {
            let of_shares = place_of(row / width, column / width, k);
            self.entries[of_shares * n_entries(width) + place_of(row % width, column % width, width)]
        })
    }
}
