//! Places every sample on the sources, from one pass over the loci, and gets the errors from a second.
//!
//! Each covariance is a ratio `Σ z·z / Σ h`. Leaving out segment `s` changes it, to first order, by
//! `ψ_s = (products_s − covariance·weights_s) / weights`, and so changes the shares by `J·P⁻¹·(ψ_s(b) − ψ_s(G)·P⁻ᵀ·θ)`.
//! The squares of those changes sum to the block jackknife's variance. It takes in linkage, the noise of the pools and
//! the chance in each population's own drift. Summed over a group before squaring, they give the group's.

use nalgebra::DMatrix;
use rayon::prelude::*;

use super::{
    equation::{Equation, Solutions},
    sources::Sources,
};
use crate::{
    kernel::pools::{Member, PoolSums},
    model::rows::{ByRow, Row, RowOrder},
    simplex::{Solver, add_scaled, dot},
};

/// The samples to place.
pub(crate) struct People<'a> {
    pub row_order: &'a RowOrder,
    /// Generations after the present.
    pub dates: Vec<f64>,
    /// Each row's pool and its weight there.
    pub pool_of: ByRow<Option<(usize, f64)>>,
    /// Multiplies the covariances of rows that are in no pool: 1 in a fit, and [`Sources::for_new_samples`] after it.
    pub factor: f64,
    pub group_of: &'a ByRow<Option<usize>>,
    pub n_groups: usize,
}

impl PoolSums {
    /// A diploid's covariance with itself, between its two alleles. One read at a site cannot show it.
    pub(super) fn own_covariance(&self, row_order: &RowOrder, row: Row) -> Option<f64> {
        let weights = self.own.get(row.0).1;
        (row_order.ploidy(row) == 2.0 && weights > UNMEASURED)
            .then(|| self.allele_products.get(row.0) / weights)
    }
}

impl People<'_> {
    /// The members of each group whose distance from the sources is measured.
    pub fn groups(&self, is_member: impl Fn(Row) -> bool) -> Vec<Vec<Member>> {
        let mut groups = vec![Vec::new(); self.n_groups];
        for row in self.row_order.rows().filter(|&row| is_member(row)) {
            self.group_of[row].into_iter().for_each(|group| groups[group].push((row, 1.0)));
        }
        groups.into_iter().map(|rows| as_members(self.row_order, rows.into_iter())).collect()
    }

    /// The sums of a row with a pool's other members.
    fn ratio(&self, sums: &PoolSums, row: Row, pool: usize, k: usize) -> (f64, f64) {
        let (products, weights) = sums.with_pools.get(row.0 * k + pool);
        match self.pool_of[row] {
            Some((own, weight)) if own == pool => {
                let (own_products, own_weights) = sums.own.get(row.0);
                (products - weight * own_products, weights - weight * own_weights)
            }
            Some(_) => (products, weights),
            None => (self.factor * products, weights),
        }
    }
}

/// Rows as the members of one pool, each weighted by its ploidy.
pub(crate) fn as_members(
    row_order: &RowOrder,
    rows: impl Iterator<Item = (Row, f64)> + Clone,
) -> Vec<Member> {
    let weight = |(row, weight): (Row, f64)| weight * row_order.ploidy(row);
    let total: f64 = rows.clone().map(weight).sum();
    rows.map(|member| Member { row: member.0.0 as u32, weight: (weight(member) / total) as f32 }).collect()
}

/// Where the first pass puts the samples. Tables are rows × K.
pub(crate) struct Placement<'a> {
    pub people: &'a People<'a>,
    pub equation: Equation,
    pub solutions: Solutions,
    pub shares: Vec<f64>,
    /// Each row's alleles, less the share that some pool cannot be compared at.
    pub n_alleles: ByRow<f64>,
    totals: PoolSums,
    /// The covariances.
    pub with_pools: Vec<f64>,
    /// The reciprocals of their denominators, or zero for those that nothing measures.
    scales: Vec<f64>,
    pub among_pools: DMatrix<f64>,
    among_scales: DMatrix<f64>,
}

/// How far a set of rows is from the nearest mixture of the sources.
pub(crate) struct Remainder {
    pub distance: f64,
    pub error: f64,
    pub shares: Vec<f64>,
    pub date: f64,
}

/// A sum of weights that is no more than its rounding.
const UNMEASURED: f64 = 1e-3;

impl<'a> Placement<'a> {
    pub fn new(people: &'a People, sources: Sources, totals: PoolSums) -> Self {
        let k = sources.k();
        let scale_of = |weights: f64| if weights > UNMEASURED { weights.recip() } else { 0.0 };
        let lone = |a: usize, b: usize| sources.each[a].lone_covariance.filter(|_| a == b);
        let among = |a: usize, b: usize| totals.among_pools.get(a.max(b) * k + a.min(b));
        let among_scales = DMatrix::from_fn(k, k, |a, b| lone(a, b).map_or(scale_of(among(a, b).1), |_| 0.0));
        let among_pools =
            DMatrix::from_fn(k, k, |a, b| lone(a, b).unwrap_or(among(a, b).0 * among_scales[(a, b)]));
        let (mut with_pools, mut scales, mut n_alleles) = (Vec::new(), Vec::new(), Vec::new());
        for row in people.row_order.rows() {
            let mut overlap = 1.0_f64;
            for (pool, source) in sources.each.iter().enumerate() {
                let (products, weights) = people.ratio(&totals, row, pool, k);
                let is_member = people.pool_of[row].is_some_and(|(own, _)| own == pool);
                let scale =
                    if is_member && source.lone_covariance.is_some() { 0.0 } else { scale_of(weights) };
                let otherwise =
                    if is_member { among_pools[(pool, pool)] } else { among_pools.column(pool).mean() };
                with_pools.push(if scale > 0.0 { products * scale } else { otherwise });
                scales.push(scale);
                if !is_member {
                    overlap =
                        overlap.min(weights / (source.coverage * totals.own.get(row.0).1).max(UNMEASURED));
                }
            }
            n_alleles.push(overlap * totals.n_calls.get(row.0) * people.row_order.ploidy(row));
        }
        let equation = Equation::new(sources, &among_pools);
        let solutions = Solutions::new(&equation, &with_pools, &people.dates);
        let (shares, n_alleles) = (solutions.shares(), ByRow(n_alleles));
        Self {
            people,
            equation,
            solutions,
            shares,
            n_alleles,
            totals,
            with_pools,
            scales,
            among_pools,
            among_scales,
        }
    }

    /// The same with another `P`.
    pub fn with_purity(self, purity: &DMatrix<f64>) -> Self {
        let mut sources = self.equation.sources;
        sources.set_purity(purity);
        Self::new(self.people, sources, self.totals)
    }

    pub fn k(&self) -> usize {
        self.equation.k()
    }

    pub fn n_calls(&self, row: Row) -> f64 {
        self.totals.n_calls.get(row.0)
    }

    /// The standard errors that a row's own calls leave, were they independent.
    pub fn least_errors(&self, row: Row) -> impl Iterator<Item = f64> {
        self.solutions.errors(row.0, self.n_alleles[row])
    }

    /// A diploid's squared distance from their mixture, which includes their inbreeding.
    pub fn distance(&self, row: Row) -> Option<f64> {
        let (with_pools, shares) = (row.of(&self.with_pools, self.k()), row.of(&self.shares, self.k()));
        Some(self.equation.distance(
            self.totals.own_covariance(self.people.row_order, row)?,
            with_pools,
            shares,
        ))
    }

    /// Of the `members` that the first pass had as group number `place`, if two of them share sites.
    pub fn remainder(&self, place: usize, members: &[Member]) -> Option<Remainder> {
        let (k, (products, weights)) = (self.k(), self.totals.within_groups.get(place));
        let rows = || members.iter().map(|member| Row(member.row as usize));
        let total: f64 = rows().map(|row| self.n_alleles[row]).sum();
        let best = rows().max_by(|&a, &b| self.n_alleles[a].total_cmp(&self.n_alleles[b]))?;
        if weights <= UNMEASURED || total == 0.0 {
            return None;
        }
        let (mut shares, mut with_pools, mut date) = (vec![0.0; k], vec![0.0; k], 0.0);
        for row in rows() {
            let weight = self.n_alleles[row] / total;
            add_scaled(&mut shares, self.solutions.free_of(row.0), weight);
            add_scaled(&mut with_pools, row.of(&self.with_pools, k), weight);
            date += weight * self.people.dates[row.0];
        }
        self.solutions.dated(best.0).constrain(&mut Solver::new(k), &mut shares);
        let ploidy: f64 = rows().map(|row| self.people.row_order.ploidy(row)).sum();
        let distance = self.equation.distance(products / weights, &with_pools, &shares);
        Some(Remainder { distance, error: (2.0 / weights).sqrt() / ploidy, shares, date })
    }

    /// Rows × K: how far each share would move without this segment.
    pub fn influence(&self, segment: &PoolSums) -> Vec<f64> {
        let k = self.k();
        let among = DMatrix::from_fn(k, k, |a, b| {
            let (products, weights) = segment.among_pools.get(a.max(b) * k + a.min(b));
            (products - self.among_pools[(a, b)] * weights) * self.among_scales[(a, b)]
        });
        // Column `j` is what each source's share takes from the covariance with pool `j`.
        let through_pools = &self.equation.unmixing * among;
        let mut influence = vec![0.0; self.shares.len()];
        influence.par_chunks_mut(k).enumerate().with_min_len(1024).for_each_init(
            || vec![0.0; k],
            |residuals, (row, influence)| {
                for (pool, residual) in residuals.iter_mut().enumerate() {
                    let ((products, weights), at) =
                        (self.people.ratio(segment, Row(row), pool, k), row * k + pool);
                    *residual = (products - self.with_pools[at] * weights) * self.scales[at]
                        - dot(&through_pools.as_slice()[pool * k..][..k], Row(row).of(&self.shares, k));
                }
                for (responses, &residual) in
                    self.solutions.dated(row).pool_response.as_slice().chunks_exact(k).zip(&*residuals)
                {
                    add_scaled(influence, responses, residual);
                }
            },
        );
        influence
    }
}
