//! The covariances among a panel of unrelated samples, from which the sources are found.

use nalgebra::DMatrix;

use super::{relatives::Halves, sample::Sample};
use crate::{
    backend::{Backend, Error},
    kernel::pairs::{PairSums, triangle_place},
    model::{design::Design, loci::Loci, rows::Row},
    task::PairCovariances,
    tuning::{self, moments::*},
};

/// Some of a panel's samples, by their places in it, with weights.
pub(crate) type Weights = Vec<(usize, f64)>;

/// Sums of `z_i·z_j` and their numbers of terms, both times the two samples' ploidies, which weights each pair by
/// its precision. Between a sample and itself both are zero: that product is mostly noise.
#[derive(Clone)]
pub(crate) struct Covariances {
    pub products: DMatrix<f64>,
    pub shared: DMatrix<f64>,
}

impl Covariances {
    /// The same with the columns pooled.
    pub fn with(&self, pools: &[Weights]) -> Self {
        let pool = |matrix: &DMatrix<f64>| {
            let mut pooled = DMatrix::zeros(matrix.nrows(), pools.len());
            for (mut column, members) in pooled.column_iter_mut().zip(pools) {
                members.iter().for_each(|&(sample, weight)| column.axpy(weight, &matrix.column(sample), 1.0));
            }
            pooled
        };
        Self { products: pool(&self.products), shared: pool(&self.shared) }
    }

    /// The same with the rows pooled.
    pub fn of(&self, pools: &[Weights]) -> Self {
        self.transposed().with(pools).transposed()
    }

    fn transposed(&self) -> Self {
        Self { products: self.products.transpose(), shared: self.shared.transpose() }
    }

    /// One covariance, or `otherwise` if no pair measures it.
    pub fn get(&self, row: usize, column: usize, otherwise: f64) -> f64 {
        let shared = self.shared[(row, column)];
        if shared > 0.0 { self.products[(row, column)] / shared } else { otherwise }
    }
}

pub(crate) struct Panel {
    pub samples: Vec<Sample>,
    pub covariances: Covariances,
    /// The design effect: the variance of a covariance, over what independent sites would give.
    pub design_effect: f64,
    pub n_loci: usize,
    /// The rows that were left out because a duplicate or relative stays.
    pub relatives: Vec<Row>,
    pub related_pairs: Vec<[Row; 2]>,
}

/// The loci that a panel of these `rows` is measured on.
pub(super) fn loci(design: &Design, rows: &[Row], gives_shares: bool) -> Loci {
    let mut rates = Vec::from_iter(rows.iter().map(|&row| design.alleles[row] / design.n_loci as f64));
    rates.sort_by(f64::total_cmp);
    let for_sparse = rates.get(rates.len() / 10).map_or(0.0, |rate| PANEL_ALLELES / rate);
    let (least, most) = PANEL_LOCI.into_inner();
    let wanted = if gives_shares { (for_sparse as usize).clamp(least, most) } else { CHECKING_LOCI };
    Loci::at_most(design.n_loci, wanted.max(PANEL_PRODUCTS / triangle_place(rows.len(), 1)))
}

impl Panel {
    /// Measures the `rows`, and leaves relatives out while more than `fewest` samples stay.
    pub fn measure(
        design: &Design,
        backend: &dyn Backend,
        rows: &[Row],
        loci: &Loci,
        fewest: usize,
    ) -> Result<Self, Error> {
        let n = rows.len();
        let task = PairCovariances { rows: rows.iter().map(|row| row.0 as u32).collect() };
        let [first, second] = loci.halves(tuning::SEGMENTS).map(|blocks| backend.ask(task.clone(), &blocks));
        let halves = [first?, second?];
        let symmetric = |of: fn(&PairSums, usize) -> f64| {
            DMatrix::<f64>::from_fn(n, n, |i, j| {
                halves.iter().map(|half| of(half, triangle_place(i.max(j), i.min(j)))).sum()
            })
        };
        let products = symmetric(|sums, place| sums.products.get(place));
        let shared = symmetric(|sums, place| sums.shared.get(place));
        let samples: Vec<Sample> = (rows.iter().enumerate())
            .map(|(i, &row)| {
                let (ploidy, n_calls) = (design.row_order.ploidy(row), shared[(i, i)]);
                // A sample of common alleles alone must not pass for a precise one.
                let variance = (products[(i, i)] / n_calls.max(1.0)).max(0.5 / ploidy);
                Sample { row, date: design.date_of(row), ploidy, n_calls, variance }
            })
            .collect();
        let design_effect = design_effect(&halves, &samples);
        let halves = Halves { sums: &halves, samples: &samples, design_effect };
        let pairs = halves.related_pairs();
        let related_pairs = pairs.iter().map(|pair| pair.map(|i| rows[i])).collect();
        let kept = halves.unrelated(pairs, fewest);
        let weighted = |matrix: &DMatrix<f64>| {
            DMatrix::from_fn(kept.len(), kept.len(), |a, b| match (kept[a], kept[b]) {
                (i, j) if i == j => 0.0,
                (i, j) => matrix[(i, j)] * samples[i].ploidy * samples[j].ploidy,
            })
        };
        Ok(Self {
            covariances: Covariances { products: weighted(&products), shared: weighted(&shared) },
            relatives: (0..n).filter(|i| kept.binary_search(i).is_err()).map(|i| rows[i]).collect(),
            samples: kept.iter().map(|&i| samples[i]).collect(),
            related_pairs,
            design_effect,
            n_loci: loci.count,
        })
    }

    pub fn dates(&self) -> Vec<f64> {
        self.samples.iter().map(|sample| sample.date).collect()
    }
}

/// The mean of `(C₁ − C₂)²·n₁·n₂/(n₁ + n₂)` over pairs, between two halves of the genome, over the samples' variances.
fn design_effect([first, second]: &[PairSums; 2], samples: &[Sample]) -> f64 {
    let (mut total, mut n_pairs) = (NOISE_PRIOR_PAIRS, NOISE_PRIOR_PAIRS);
    for (i, a) in samples.iter().enumerate() {
        for (j, b) in samples[..i].iter().enumerate() {
            let place = triangle_place(i, j);
            let (n1, n2) = (first.shared.get(place), second.shared.get(place));
            if n1 > 0.0 && n2 > 0.0 {
                let difference = first.products.get(place) / n1 - second.products.get(place) / n2;
                total += difference.powi(2) * n1 * n2 / (n1 + n2) / (a.variance * b.variance);
                n_pairs += 1.0;
            }
        }
    }
    total / n_pairs
}
