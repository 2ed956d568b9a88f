//! What a fit knows of the samples and loci, besides the calls.

use nalgebra::DMatrix;
use serde::{Deserialize, Serialize};

use super::{
    rows::{ByRow, Calling, Row, RowOrder},
    time_points::TimePoints,
};
use crate::{FLOOR, simplex::weighted_overlap, tuning};

/// The number of one of a fit's K components, from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Component(pub usize);

/// The samples and loci to fit.
#[derive(Clone, Serialize, Deserialize)]
pub struct Design {
    /// The order of the rows.
    pub row_order: RowOrder,
    /// The generations from each time point to the next.
    pub gaps: Vec<f64>,
    /// Each row's alleles at all loci.
    pub alleles: ByRow<f64>,
    /// The component that each row is fixed to, in a supervised fit.
    pub labels: Option<ByRow<Option<Component>>>,
    /// Each row's own date, in generations after the present, if dates were given.
    pub dates: Option<ByRow<f64>>,
    /// The group whose mean shares each row counts towards. Groups do not shape the fit.
    pub groups: ByRow<Option<usize>>,
    /// The number of groups.
    pub n_groups: usize,
    /// The number of loci.
    pub n_loci: usize,
    /// The share of the study's calls at variants that were left out because they do not vary.
    pub fixed_share: f64,
}

impl Design {
    /// `callings`, `n_calls` and `labels` have one entry for each sample.
    pub fn new(
        times: &TimePoints,
        generation_years: f64,
        callings: &[impl Into<Calling> + Copy],
        n_calls: &[u32],
        labels: Option<&[Option<usize>]>,
        n_loci: usize,
    ) -> Self {
        let row_order = RowOrder::new(&times.of_sample, times.years_bp.len(), callings);
        Self {
            gaps: times.gaps(generation_years),
            alleles: row_order
                .by_row(|sample| f64::from(n_calls[sample]) * row_order.ploidy(row_order.row_of(sample))),
            labels: labels.map(|labels| row_order.by_row(|sample| labels[sample].map(Component))),
            dates: (times.years_bp.len() > 1).then(|| {
                row_order.by_row(|sample| -times.years_bp[times.of_sample[sample]] / generation_years)
            }),
            groups: row_order.by_row(|_| None),
            n_groups: 0,
            n_loci,
            fixed_share: 0.0,
            row_order,
        }
    }

    /// The same, with each sample's own date in place of its time point's.
    pub fn with_dates(self, years_bp: &[f64], generation_years: f64) -> Self {
        Self { dates: Some(self.row_order.by_row(|sample| -years_bp[sample] / generation_years)), ..self }
    }

    /// The same, with the number of each sample's group.
    pub fn with_groups(self, groups: &[Option<usize>]) -> Self {
        let n_groups = groups.iter().flatten().max().map_or(0, |last| last + 1);
        Self { groups: self.row_order.by_row(|sample| groups[sample]), n_groups, ..self }
    }

    /// Samples without dates count as living today.
    pub(crate) fn date_of(&self, row: Row) -> f64 {
        self.dates.as_ref().map_or(0.0, |dates| dates[row])
    }

    /// Whether there is more than one time point, and so drift to fit.
    pub fn is_dated(&self) -> bool {
        !self.gaps.is_empty()
    }

    /// About the frequency of an allele that the `n` alleles at a locus happen to lack: `½ / (n + 2)`.
    pub fn unseen_frequency(&self) -> f64 {
        (0.5 / (self.alleles.iter().sum::<f64>() / self.n_loci as f64 + 2.0)).max(FLOOR)
    }

    /// K × K: `(O + prior)⁻¹·diag(O·1)`, with `O = Σ_row alleles·θ·θᵀ` at one locus. It turns the shifts of θ-weighted
    /// groups from a locus's mean into the least-squares shifts of the components.
    pub(crate) fn unmixing(&self, ancestry: &[f64], k: usize) -> Vec<f32> {
        let per_locus: Vec<f64> = self.alleles.iter().map(|alleles| alleles / self.n_loci as f64).collect();
        let overlap = weighted_overlap(ancestry, &per_locus, k);
        let weights = DMatrix::from_diagonal(&overlap.column_sum());
        let shrunk = overlap + DMatrix::identity(k, k) * tuning::GUESS_PRIOR;
        let unmixing = shrunk.cholesky().expect("a Gram matrix plus a ridge").solve(&weights);
        unmixing.transpose().iter().map(|&entry| entry as f32).collect()
    }

    /// The rows whose θ is given: by a label, or by having no calls.
    pub(crate) fn fixed_rows(&self) -> ByRow<bool> {
        let is_labelled = |row| self.labels.as_ref().is_some_and(|labels| labels[row].is_some());
        self.row_order.rows().map(|row| self.alleles[row] == 0.0 || is_labelled(row)).collect()
    }
}
