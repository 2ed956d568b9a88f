//! The samples' principal components, from products with their covariance.

use nalgebra::{DMatrix, DVector};

use super::subspace::Subspace;
use crate::{
    kernel::{holdout::CallSubset, spectral::ProductSums},
    task::CovarianceProduct,
    tuning,
};

/// The leading eigenvectors of `W·(Z·Zᵀ − noise)·W`, where `W = diag(1 / √alleles)` gives every row the same noise.
///
/// The noise has two parts. The diagonal is mostly sampling, which would give sparse and pseudo-haploid samples
/// axes of their own; so it is replaced by what the clear axes imply. Were it only zeroed, each member of a distant group
/// would leave a negative eigenvalue, and these would crowd the real axes out. And centring on the samples' own mean
/// takes `a·aᵀ·Σ z² / (Σ a)²` from the covariances, for rows with `a` alleles; so that is put back.
pub struct PrincipalAxes {
    subspace: Subspace,
    /// The diagonal of `W`.
    weights: DVector<f64>,
    /// The share of each row's `Σ z²` that the axes explain.
    explained: DVector<f64>,
    /// Each axis's eigenvalue over the largest that noise alone would give.
    pub strengths: Vec<f64>,
    /// Each row's, on the loci of the last iteration.
    pub alleles: Vec<f64>,
}

impl PrincipalAxes {
    /// For rows with so many `alleles` in all.
    pub fn random(alleles: &[f64], n_axes: usize, seed: u64) -> Self {
        let n_rows = alleles.len();
        let mean = (alleles.iter().sum::<f64>() / n_rows as f64).max(1.0);
        Self {
            subspace: Subspace::random(n_rows, n_axes, seed),
            weights: DVector::from_fn(n_rows, |row, _| {
                (alleles[row] / mean + tuning::COVERAGE_RIDGE).sqrt().recip()
            }),
            explained: DVector::zeros(n_rows),
            strengths: Vec::new(),
            alleles: Vec::new(),
        }
    }

    /// A row's place on an axis, times its alleles and a factor that all rows share.
    pub fn score(&self, row: usize, axis: usize) -> f64 {
        self.subspace.basis()[(row, axis)] / self.weights[row]
    }

    /// `W·Q`.
    fn weighted_basis(&self) -> DMatrix<f64> {
        self.subspace.basis().map_with_location(|row, _, entry| entry * self.weights[row])
    }

    /// The task whose sums [`Self::refine`] takes.
    pub fn task(&self, calls: CallSubset) -> CovarianceProduct {
        let vectors = self.weighted_basis().transpose();
        CovarianceProduct {
            width: vectors.nrows(),
            vectors: vectors.iter().map(|&entry| entry as f32).collect(),
            calls,
        }
    }

    /// One iteration, from the sums over `n_loci` loci. The `shift` of the eigenvalues is in units of strength.
    pub fn refine(&mut self, sums: &ProductSums, n_loci: usize, shift: f64) {
        let vectors = self.weighted_basis();
        let (n_rows, width) = vectors.shape();
        let [norms, alleles] =
            [&sums.norms, &sums.alleles].map(|sums| DVector::from_fn(n_rows, |row, _| sums.get(row)));
        let per_allele = norms.sum() / alleles.sum().max(1.0).powi(2);
        let centring = vectors.tr_mul(&alleles) * per_allele;
        let product = DMatrix::from_fn(n_rows, width, |row, axis| {
            let noise = (1.0 - self.explained[row]) * norms[row] + per_allele * alleles[row].powi(2);
            let covariance = sums.products.get(row * width + axis) + alleles[row] * centring[axis];
            self.weights[row] * (covariance - noise * vectors[(row, axis)])
        });
        let diagonal = norms.component_mul(&self.weights).component_mul(&self.weights);
        // The upper edge of the Marchenko–Pastur law, less the diagonal: 2·√(L·Σ v²) + Σ v, for rows of variance v.
        let variances = &diagonal / n_loci as f64;
        let edge = (2.0 * (n_loci as f64).sqrt() * variances.norm() + variances.sum()).max(1e-9);
        let mut values = self.subspace.iterate(product + self.subspace.basis() * (shift * edge));
        values.iter_mut().for_each(|value| *value -= shift * edge);
        // Weak axes leave no negative eigenvalue that matters, and filling theirs would double a related pair's.
        let least = tuning::CLEAR_STRENGTH * edge;
        let clear = DVector::from_fn(width, |axis, _| if values[axis] > least { values[axis] } else { 0.0 });
        let implied = self.subspace.basis().map(|entry| entry * entry) * clear;
        self.explained = implied.zip_map(&diagonal, |implied, whole| (implied / whole.max(1e-9)).min(1.0));
        self.strengths = values.iter().map(|value| value / edge).collect();
        self.alleles = alleles.data.into();
    }
}
