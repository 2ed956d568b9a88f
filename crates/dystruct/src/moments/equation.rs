//! The estimating equation.
//!
//! Let `b` be a sample's covariances with the K sources and `H` theirs with each other, as of its date. Drift after
//! admixture is independent of the sources' differences, so `E b = H·θ + λ·1` for some `λ`. The solution minimises
//! `θᵀ·H·θ − 2·θᵀ·b`: it is the mixture that is nearest to the sample by f2.

use std::collections::BTreeMap;

use nalgebra::{DMatrix, DVector};
use rayon::prelude::*;

use super::sources::Sources;
use crate::{
    simplex::{Solver, dot, normalise},
    tuning::moments::{MAX_CORRECTION, MIN_SEPARATION},
};

/// The sources' geometry.
#[derive(Clone)]
pub(crate) struct Equation {
    pub sources: Sources,
    /// `P⁻¹`: turns covariances with the pools into those with the sources.
    pub unmixing: DMatrix<f64>,
    /// `G = P⁻¹·(covariances among pools)·P⁻ᵀ`.
    pub gram: DMatrix<f64>,
    /// `G` about the sources' centroid, with no dimension flatter than [`MIN_SEPARATION`], plus `1·1ᵀ`.
    centred: DMatrix<f64>,
    /// The directions in which shares can change, from the flattest on.
    pub directions: Vec<DVector<f64>>,
    /// Each source's squared distance from the plane of the others.
    pub separations: Vec<f64>,
    /// The most drift that may be taken from each source.
    limits: Vec<f64>,
    shared_within: Vec<f64>,
}

/// The equation at one date.
pub(crate) struct Dated {
    /// `H`.
    hessian: DMatrix<f64>,
    /// `J = ∂θ/∂b`.
    pub response: DMatrix<f64>,
    /// `J·P⁻¹`: the same for covariances with the pools.
    pub pool_response: DMatrix<f64>,
    /// The variance of each share from one allele at one site: the diagonal of `J·(H + pools' noise)·J`.
    pub unit_variances: Vec<f64>,
}

fn response(hessian: &DMatrix<f64>) -> DMatrix<f64> {
    let mut response = hessian.clone();
    Solver::new(hessian.nrows()).covariance(hessian.as_slice(), response.as_mut_slice());
    response
}

/// With `D` these on a diagonal, `D·J` has the largest eigenvalue [`MAX_CORRECTION`], so `H − D` is still definite. They are in
/// proportion to `1 / Σ_l |J_kl|`, so that a weak source does not hold the others back.
fn limits(response: &DMatrix<f64>) -> Vec<f64> {
    let roots = response.abs().column_sum().map(|sum| sum.max(1e-9).sqrt().recip());
    let largest = response.component_mul(&(&roots * roots.transpose())).symmetric_eigenvalues().max();
    roots.iter().map(|root| MAX_CORRECTION * root * root / largest.max(1e-9)).collect()
}

impl Equation {
    /// From the covariances between different members of the pools.
    pub fn new(sources: Sources, among_pools: &DMatrix<f64>) -> Self {
        let k = sources.k();
        let unmixing = sources.purity().try_inverse().unwrap_or_else(|| DMatrix::identity(k, k));
        let gram = &unmixing * among_pools * unmixing.transpose();
        let centring = DMatrix::identity(k, k).add_scalar(-1.0 / k as f64);
        // The direction that leaves the simplex's plane is lifted above the others, and so comes last.
        let lift = 1.0 + gram.abs().max();
        let mut eigen = (&centring * &gram * &centring).add_scalar(lift).symmetric_eigen();
        let mut order: Vec<usize> = (0..k).collect();
        order.sort_by(|&a, &b| eigen.eigenvalues[a].total_cmp(&eigen.eigenvalues[b]));
        eigen.eigenvalues.apply(|value| *value = value.max(MIN_SEPARATION));
        let centred = eigen.recompose();
        let response = response(&centred);
        let reciprocal = |value: f64| 1.0 / value.max(1e-9);
        Self {
            directions: order[..k - 1].iter().map(|&axis| eigen.eigenvectors.column(axis).into()).collect(),
            separations: response.diagonal().iter().map(|&entry| reciprocal(entry)).collect(),
            limits: limits(&response),
            shared_within: sources.each.iter().map(|source| source.shared_within()).collect(),
            sources,
            unmixing,
            gram,
            centred,
        }
    }

    pub fn k(&self) -> usize {
        self.gram.nrows()
    }

    /// The separation of the middle source: the scale on which drift moves shares.
    pub fn typical_separation(&self) -> f64 {
        let mut sorted = self.separations.clone();
        sorted.sort_by(f64::total_cmp);
        sorted[(self.k() - 1) / 2]
    }

    /// What source `k`'s covariance with itself gains from the pool's mean date to `date`, if it is followed there.
    pub fn drift_until(&self, k: usize, date: f64) -> f64 {
        self.sources.each[k].drift_rate * (date - self.shared_within[k])
    }

    /// `H = G + diag((E min(τ_member, τ) − E min(τ_member, τ_member'))/2N − δ)`.
    pub fn at(&self, date: f64) -> Dated {
        let mut hessian = self.centred.clone();
        for (k, source) in self.sources.each.iter().enumerate() {
            let change = self.drift_until(k, source.shared_until(date)) - self.sources.cousin_drift;
            hessian[(k, k)] += change.max(-self.limits[k]);
        }
        let response = response(&hessian);
        let pool_response = &response * &self.unmixing;
        let unit_variance = |k: usize| {
            let pools = self.sources.each.iter().enumerate();
            response[(k, k)].max(0.0)
                + pools.map(|(j, pool)| pool_response[(k, j)].powi(2) * pool.noise).sum::<f64>()
        };
        Dated { unit_variances: (0..self.k()).map(unit_variance).collect(), hessian, response, pool_response }
    }

    /// The squared distance from the mixture `shares` of whoever has these covariances with itself and the pools.
    pub fn distance(&self, with_itself: f64, with_pools: &[f64], shares: &[f64]) -> f64 {
        let shares = DVector::from_column_slice(shares);
        let of_pools = self.unmixing.tr_mul(&shares);
        with_itself - 2.0 * dot(of_pools.as_slice(), with_pools) + shares.dot(&(&self.gram * &shares))
    }
}

/// The solutions for some samples. Tables are samples × K.
pub(crate) struct Solutions {
    k: usize,
    dated: Vec<Dated>,
    /// Each sample's place in `dated`.
    date_of: Vec<usize>,
    /// The shares that solve the equation. They sum to one, and may be negative.
    pub free: Vec<f64>,
}

impl Solutions {
    /// From each sample's covariances with the pools, and its date, which is rounded to a generation.
    pub fn new(equation: &Equation, with_pools: &[f64], dates: &[f64]) -> Self {
        let k = equation.k();
        let mut places = BTreeMap::new();
        let date_of: Vec<usize> = (dates.iter())
            .map(|date| {
                let next = places.len();
                *places.entry(date.round() as i64).or_insert(next)
            })
            .collect();
        let mut distinct = vec![0.0; places.len()];
        places.into_iter().for_each(|(date, place)| distinct[place] = date as f64);
        let dated: Vec<Dated> = distinct.par_iter().with_min_len(64).map(|&date| equation.at(date)).collect();
        // θ = 1/K + J·(b − G·1/K − (H − G)·1/K), since J·1 = 0.
        let centroid = equation.gram.column_mean() - equation.centred.column_mean();
        let offsets: Vec<_> =
            dated.iter().map(|dated| &dated.response * (&centroid + dated.hessian.column_mean())).collect();
        let mut free = vec![0.0; with_pools.len()];
        for ((free, with_pools), &place) in
            free.chunks_exact_mut(k).zip(with_pools.chunks_exact(k)).zip(&date_of)
        {
            for (j, share) in free.iter_mut().enumerate() {
                let responses = dated[place].pool_response.row(j);
                let pull: f64 = responses.iter().zip(with_pools).map(|(response, b)| response * b).sum();
                *share = 1.0 / k as f64 + pull - offsets[place][j];
            }
        }
        Self { k, dated, date_of, free }
    }

    pub fn dated(&self, sample: usize) -> &Dated {
        &self.dated[self.date_of[sample]]
    }

    pub fn free_of(&self, sample: usize) -> &[f64] {
        &self.free[sample * self.k..][..self.k]
    }

    /// The nearest shares that are not negative.
    pub fn shares(&self) -> Vec<f64> {
        let mut shares = self.free.clone();
        shares.par_chunks_mut(self.k).enumerate().with_min_len(256).for_each_init(
            || Solver::new(self.k),
            |solver, (sample, shares)| self.dated(sample).constrain(solver, shares),
        );
        shares
    }

    /// The standard errors that a sample's own `n_alleles` leave, were its sites independent.
    pub fn errors(&self, sample: usize, n_alleles: f64) -> impl Iterator<Item = f64> {
        self.dated(sample).unit_variances.iter().map(move |variance| (variance / n_alleles.max(1e-3)).sqrt())
    }
}

impl Dated {
    /// Replaces free shares by the point of the simplex that is nearest to them by `H`.
    pub fn constrain(&self, solver: &mut Solver, shares: &mut [f64]) {
        if shares.iter().all(|&share| share >= 0.0) {
            return;
        }
        let linear = &self.hessian * DVector::from_column_slice(shares);
        shares.iter_mut().for_each(|share| *share = share.max(0.0));
        normalise(shares);
        solver.maximise(self.hessian.as_slice(), linear.as_slice(), shares);
    }
}
