//! The uncertainty of the frequencies, and what follows from it: the frequencies to predict with.

use nalgebra::DMatrix;
use rayon::prelude::*;

use super::covariance::FrequencyCovariance;
use crate::{
    kernel::{curvature::Curvature, sums::CallSums},
    model::{
        rows::{ByRow, Row, RowOrder},
        shrinkage::Shrinkage,
    },
    simplex::weighted_overlap,
};

/// What a pass has measured.
pub struct PassStatistics<'a> {
    pub row_order: &'a RowOrder,
    pub sums: &'a CallSums,
    pub curvature: &'a Curvature,
}

impl PassStatistics<'_> {
    /// Whether a row takes no step.
    pub(super) fn is_idle(&self, row: Row, fixed: &ByRow<bool>) -> bool {
        fixed[row] || self.sums.alleles(row) == 0.0
    }

    /// Multiplies each row of a move of θ by its information.
    pub(super) fn weighted(&self, moved: &[f64]) -> Vec<f64> {
        const ROWS_PER_TASK: usize = 512;
        let (k, mut product) = (moved.len() / self.row_order.n_rows(), vec![0.0; moved.len()]);
        let rows = product.par_chunks_mut(k).zip(moved.par_chunks(k)).enumerate().with_min_len(ROWS_PER_TASK);
        rows.for_each(|(row, (product, moved))| {
            self.curvature.multiply(Row(row), self.sums.alleles(Row(row)), moved, product)
        });
        product
    }
}

/// The shared posterior of the trajectories.
pub struct Posterior {
    pub k: usize,
    pub covariance: FrequencyCovariance,
    /// (Times − 1) × K: the prior variance of each drift step, in units of `m·(1 − m)`.
    pub steps: Vec<f64>,
    pub n_loci: f64,
    /// For each time, `Σ_row effective_alleles·θ·θᵀ`.
    information: Vec<DMatrix<f64>>,
}

impl Posterior {
    /// For θ (rows × K), the rows' alleles at so many loci, and their [`crate::kernel::curvature::efficiencies`].
    pub fn new(
        row_order: &RowOrder,
        (alleles, n_loci): (&ByRow<f64>, usize),
        efficiencies: &ByRow<f64>,
        ancestry: &[f64],
        steps: Vec<f64>,
    ) -> Self {
        let (k, n_loci) = (ancestry.len() / row_order.n_rows(), n_loci as f64);
        let information_of = |alleles: &[f64]| -> Vec<_> {
            let at_time = |rows: std::ops::Range<usize>| {
                weighted_overlap(&ancestry[rows.start * k..], &alleles[rows], k)
            };
            (0..row_order.n_times()).map(|time| at_time(row_order.rows_at(time))).collect()
        };
        let rate = |row: Row| alleles[row] / n_loci;
        let mut effective_alleles: ByRow<f64> =
            row_order.rows().map(|row| rate(row) * efficiencies[row]).collect();
        // A sample with gaps has all its weight at the loci where it is called, and there it saturates:
        // its alleles count for 1 / (1 + uncalled·θᵀ·V_tt·θ) each.
        let rough = FrequencyCovariance::new(&information_of(&effective_alleles), &steps);
        for row in row_order.rows() {
            let uncalled = row_order.ploidy(row) - rate(row);
            if uncalled > 0.0 {
                let leverage = rough.leverage(row_order.time_of(row), row.of(ancestry, k));
                effective_alleles.0[row.0] /= 1.0 + uncalled * leverage.min(1.0);
            }
        }
        let information = information_of(&effective_alleles);
        let covariance = FrequencyCovariance::new(&information, &steps);
        Self { k, covariance, steps, n_loci, information }
    }

    /// Times × K: the full variance of a frequency over that of its own component's smoother, which
    /// takes the other components as known.
    pub fn variance_inflation(&self) -> Vec<f64> {
        let separate: Vec<_> =
            self.information.iter().map(|part| DMatrix::from_diagonal(&part.column_sum())).collect();
        let alone = FrequencyCovariance::new(&separate, &self.steps);
        let ratios = self.covariance.at_time.iter().zip(&alone.at_time);
        ratios.flat_map(|(full, alone)| (0..self.k).map(move |j| full[(j, j)] / alone[(j, j)])).collect()
    }

    /// What turns the fit's frequencies into predictions, from those of some loci (loci × times × K).
    pub fn shrinkage(&self, sentinels: &[f32]) -> Shrinkage {
        let total: f64 = self.information.iter().map(|part| part.sum()).sum::<f64>().max(1e-9);
        let weight = |index: usize| {
            let (time, j) = (index / self.k, index % self.k);
            let share = self.information[time].column(j).sum() / total;
            share / (1.0 - self.covariance.heterozygosity_loss(time, j))
        };
        let weights: Vec<f64> = (0..self.information.len() * self.k).map(weight).collect();
        Shrinkage::new(&self.covariance.with_first, &weights, sentinels)
    }
}
