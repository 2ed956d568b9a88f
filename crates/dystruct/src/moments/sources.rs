//! What is known of the sources besides their pools' genotypes. A saved model holds it.

use nalgebra::DMatrix;
use serde::{Deserialize, Serialize};

use crate::{
    model::{design::Design, rows::Row},
    tuning::{
        DEFAULT_NE,
        moments::{DATE_QUANTILES, SOFTENING, UNSEEN_GENERATIONS},
    },
};

/// Rows, each with how far it is a member of a pool, from 0 to 1.
pub(crate) type Membership = Vec<(Row, f64)>;

/// One source, and the pool of samples that stands for it. Drift is in units of `μ·(1 − μ)`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Source {
    /// The pool's mean share of each source: its row of `P`.
    pub(crate) purity: Vec<f64>,
    /// Quantiles of the members' dates, in generations after the present.
    pub(crate) dates: Vec<f64>,
    /// `1 / 2N`.
    pub(crate) drift_rate: f64,
    /// The standard error of the drift that the pool has and the true source lacks.
    pub(crate) drift_error: f64,
    /// The variance of the pool's frequency at a site that comes from sampling its alleles.
    pub(crate) noise: f64,
    /// The weighted share of its members that have a call at a site.
    pub(crate) coverage: f64,
    /// Stands in for the pool's covariance with itself if no two members share a site.
    pub(crate) lone_covariance: Option<f64>,
    /// Whether it is no farther from a mixture of the others than drift would take it, or than well-covered samples
    /// can tell.
    pub(crate) is_weak: bool,
    /// Whether no samples lack it, so that nothing shows where its share is zero.
    pub(crate) is_unanchored: bool,
}

impl Source {
    /// An unmixed source of an ordinary size, as source `place` of `k`.
    fn new(design: &Design, members: &Membership, place: usize, k: usize) -> Self {
        let ploidy = |row| design.row_order.ploidy(row);
        // One allele more keeps a pool without calls defined.
        let alleles = |row| (design.alleles[row] + 1.0) / design.n_loci as f64;
        let total =
            |power: i32| members.iter().map(|&(row, weight)| weight.powi(power) * alleles(row)).sum::<f64>();
        Self {
            purity: (0..k).map(|source| f64::from(source == place)).collect(),
            dates: date_quantiles(
                members.iter().map(|&(row, weight)| (design.date_of(row), weight * alleles(row))).collect(),
            ),
            drift_rate: 0.5 / DEFAULT_NE,
            drift_error: 0.0,
            noise: total(2) / total(1).powi(2),
            coverage: total(1) / members.iter().map(|&(row, weight)| weight * ploidy(row)).sum::<f64>(),
            lone_covariance: None,
            is_weak: false,
            is_unanchored: false,
        }
    }

    /// `E min(τ_member, τ)`: the date until which a sample of date `τ` shares the drift of the pool's members.
    pub(crate) fn shared_until(&self, date: f64) -> f64 {
        self.dates.iter().map(|member| member.min(date)).sum::<f64>() / self.dates.len() as f64
    }

    /// The same between two members.
    pub(crate) fn shared_within(&self) -> f64 {
        self.dates.iter().map(|&date| self.shared_until(date)).sum::<f64>() / self.dates.len() as f64
    }

    /// `E |τ − τ_member| − ½·E |τ_member − τ_member'|`: the generations of the source's drift that a descendant
    /// of date `τ` shows beyond the pool.
    pub(crate) fn generations_from(&self, date: f64) -> f64 {
        (date + self.shared_within() - 2.0 * self.shared_until(date)).max(0.0)
    }
}

/// The sources of one fit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sources {
    pub(crate) each: Vec<Source>,
    /// `δ`: the drift that every pool has and its true source lacks.
    pub(crate) cousin_drift: f64,
    /// The dimensions of the simplex that stand out from the noise.
    pub(crate) n_axes: usize,
    /// The root of the design effect: a sample's error, over what independent sites would leave.
    pub(crate) linkage: f64,
    /// Generations for which populations may have drifted apart that the dates do not show.
    pub(crate) unseen_generations: f64,
    /// The distance of a typical diploid of the fit from their mixture, which inbreeding adds to.
    pub(crate) inbreeding: f64,
    /// `1 − κ`, where `κ` is a member's uncalled alleles over the alleles at a site. Where a member has a call, `μ` is
    /// drawn towards it, which scales covariances between two fitted samples by `1 − 2κ`, and with a new one by `1 − κ`.
    pub(crate) for_new_samples: f64,
    /// Added to `μ·(1 − μ)` in the sites' weights.
    pub(crate) softening: f32,
}

impl Sources {
    /// Those of pools that are taken at face value.
    pub(crate) fn new(design: &Design, pools: &[Membership], n_axes: usize) -> Self {
        let k = pools.len();
        let dates = || design.row_order.rows().map(|row| design.date_of(row));
        let span = dates().fold(f64::MIN, f64::max) - dates().fold(f64::MAX, f64::min);
        let per_site = design.alleles.iter().sum::<f64>().max(1.0) / design.n_loci as f64;
        let uncalled = |members: &Membership| {
            let alleles = |&(row, weight): &(Row, f64)| weight * (design.alleles[row] + 1.0);
            let lacks = |row| design.row_order.ploidy(row) - design.alleles[row] / design.n_loci as f64;
            members.iter().map(|member| alleles(member) * lacks(member.0)).sum::<f64>()
                / members.iter().map(alleles).sum::<f64>()
        };
        Self {
            for_new_samples: 1.0 - pools.iter().map(uncalled).sum::<f64>() / k as f64 / per_site.max(4.0),
            each: pools
                .iter()
                .enumerate()
                .map(|(place, members)| Source::new(design, members, place, k))
                .collect(),
            cousin_drift: 0.0,
            n_axes,
            linkage: 1.0,
            unseen_generations: (UNSEEN_GENERATIONS - span).max(0.0),
            inbreeding: 0.0,
            softening: (SOFTENING / per_site) as f32,
        }
    }

    /// `P`, pools × sources.
    pub(crate) fn purity(&self) -> DMatrix<f64> {
        DMatrix::from_fn(self.k(), self.k(), |pool, source| self.each[pool].purity[source])
    }

    /// Sets `P`, pools × sources.
    pub(crate) fn set_purity(&mut self, purity: &DMatrix<f64>) {
        for (source, row) in self.each.iter_mut().zip(purity.row_iter()) {
            source.purity = row.iter().copied().collect();
        }
    }

    /// Sets `1 / 2N`, from one `N` or one for each.
    pub(crate) fn set_sizes(&mut self, ne: &[f64]) {
        self.each.iter_mut().zip(ne.iter().cycle()).for_each(|(source, ne)| source.drift_rate = 0.5 / ne);
    }

    /// The mean of the sources' `1 / 2N`.
    pub(crate) fn drift_rate(&self) -> f64 {
        self.each.iter().map(|source| source.drift_rate).sum::<f64>() / self.k() as f64
    }

    /// The number of sources.
    pub fn k(&self) -> usize {
        self.each.len()
    }

    /// The same, with source `order[j]` as the `j`th.
    pub fn reordered(&self, order: &[usize]) -> Self {
        let reorder = |&old: &usize| Source {
            purity: order.iter().map(|&column| self.each[old].purity[column]).collect(),
            ..self.each[old].clone()
        };
        Self { each: order.iter().map(reorder).collect(), ..self.clone() }
    }

    /// Whether a fit of `k` components could have made it: for one that was read from a file.
    pub fn is_valid(&self, k: usize) -> bool {
        let is_moderate = |values: &[f64], low: f64| values.iter().all(|value| (low..=1e9).contains(value));
        let is_valid = |source: &Source| {
            source.purity.len() == k
                && source.dates.len() == DATE_QUANTILES
                && is_moderate(&source.purity, -1e9)
                && is_moderate(&source.dates, -1e12)
                && is_moderate(source.lone_covariance.as_slice(), -1e9)
                && is_moderate(&[source.drift_rate, source.drift_error, source.noise, source.coverage], 0.0)
        };
        self.k() == k
            && self.each.iter().all(is_valid)
            && is_moderate(
                &[
                    self.cousin_drift,
                    self.unseen_generations,
                    self.inbreeding,
                    self.linkage,
                    self.for_new_samples,
                    self.softening.into(),
                ],
                0.0,
            )
    }
}

/// The means of equal slices of weighted dates, ascending. A small change of one date changes them a little.
fn date_quantiles(mut dates: Vec<(f64, f64)>) -> Vec<f64> {
    dates.sort_by(|a, b| a.0.total_cmp(&b.0));
    let scale = DATE_QUANTILES as f64 / dates.iter().map(|(_, weight)| weight).sum::<f64>();
    let (mut quantiles, mut start) = (vec![0.0; DATE_QUANTILES], 0.0);
    for (date, weight) in dates {
        let end: f64 = start + weight * scale;
        for (slice, quantile) in
            quantiles.iter_mut().enumerate().take(end.ceil() as usize).skip(start as usize)
        {
            *quantile += date * (end.min(slice as f64 + 1.0) - start.max(slice as f64));
        }
        start = end;
    }
    quantiles
}
