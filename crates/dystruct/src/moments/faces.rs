//! Moves the faces of the simplex outwards, until no more samples lie outside them than noise explains.
//!
//! The pools need not be unmixed. If pool `j` has `c_j` of source `k`, a sample's true share of `k` is proportional to
//! `r = u_k + Σ c_j·u_j`, where `u` are its shares of the pools. Each face's `c ≥ 0` maximises
//! `Σ ln(π·φ(r/s)/s + (1 − π)·h·Φ(r/s)·e^(−Σ c) + ε) − |c|²/2σ²`: a sample is on the face, inside it, or an outlier, and
//! a larger simplex spreads those inside more thinly. Only the faces move. No sample is drawn towards one.

use std::f64::consts::TAU;

use nalgebra::{DMatrix, DVector};
use rayon::prelude::*;

use super::panel::Weights;
use crate::{
    simplex::{add_scaled, dot},
    tuning::moments::*,
};

/// `Φ(z)` is within 0.01 of the logistic function of this times `z`.
const LOGISTIC_SLOPE: f64 = 1.702;
/// Standard errors inside a face from which that is within 10⁻⁵ of one, and `φ` nothing. A face only moves outwards.
const FAR_INSIDE: f64 = 7.0;

/// Shares and their standard errors, both samples × K.
pub(crate) struct Cloud<'a> {
    pub k: usize,
    pub shares: &'a [f64],
    pub errors: &'a [f64],
}

/// Members of a pool whose mean no face may leave outside. Each alone could pass for noise or an outlier, and the face
/// would then rest on any large population that happens to be near.
pub(crate) struct Anchor {
    pub members: Weights,
    /// The error of their mean that more calls would not remove.
    pub scatter: f64,
}

/// One face, as it is fitted.
struct Face {
    source: usize,
    /// `c`, with zero in the source's own place.
    impurities: DVector<f64>,
    /// `π`.
    on_face: f64,
    scatter: f64,
}

/// The objective of a face, its gradient, a bound on its curvature, and the next `π`.
struct Score {
    #[cfg_attr(not(test), expect(dead_code, reason = "the gradient is tested against it"))]
    objective: f64,
    gradient: DVector<f64>,
    curvature: DMatrix<f64>,
    on_face: f64,
}

impl Face {
    /// Inlined, so that a fit does not pay for the objective.
    #[inline(always)]
    fn score(&self, cloud: &Cloud) -> Score {
        let (k, precision) = (cloud.k, IMPURITY_SPREAD.powi(-2));
        let inside_density = (1.0 - self.on_face) * SLAB_DENSITY * (-self.impurities.sum()).exp();
        let mut objective = -0.5 * precision * self.impurities.norm_squared();
        let mut gradient = -precision * &self.impurities;
        let (mut curvature, mut n_on_face) = (DMatrix::identity(k, k) * precision, 0.0);
        let (mut others, mut inside_sum) = (DVector::zeros(k), 0.0);
        let far_inside = inside_density + OUTLIER_DENSITY;
        let (far_objective, far_share) = (far_inside.ln(), inside_density / far_inside);
        for (shares, errors) in cloud.shares.chunks_exact(k).zip(cloud.errors.chunks_exact(k)) {
            let variance = errors[self.source].powi(2) + self.scatter.powi(2);
            if shares[self.source] > 0.0 && shares[self.source].powi(2) > FAR_INSIDE.powi(2) * variance {
                (objective, inside_sum) = (objective + far_objective, inside_sum + far_share);
                continue;
            }
            let (others, s) = (others.as_mut_slice(), variance.sqrt());
            others.iter_mut().zip(shares).for_each(|(other, share)| *other = share.clamp(0.0, 1.0));
            let z = (shares[self.source] + dot(others, self.impurities.as_slice())) / s;
            let step = 1.0 / (1.0 + (-LOGISTIC_SLOPE * z).exp());
            let (on, inside) =
                (self.on_face * (-0.5 * z * z).exp() / (s * TAU.sqrt()), inside_density * step);
            let (total, edge) = (on + inside + OUTLIER_DENSITY, inside * LOGISTIC_SLOPE * (1.0 - step));
            objective += total.ln();
            add_scaled(gradient.as_mut_slice(), others, (edge - on * z) / (s * total));
            let weight = (on + 2.0 * edge) / (variance * total);
            for (column, &other) in
                curvature.as_mut_slice().chunks_exact_mut(k).zip(&*others).filter(|(_, other)| **other > 0.0)
            {
                add_scaled(column, others, weight * other);
            }
            (n_on_face, inside_sum) = (n_on_face + on / total, inside_sum + inside / total);
        }
        gradient.add_scalar_mut(-inside_sum);
        Score { objective, gradient, curvature, on_face: n_on_face * k as f64 / cloud.shares.len() as f64 }
    }

    fn fit(cloud: &Cloud, source: usize, least: DVector<f64>) -> DVector<f64> {
        let mut face = Self { source, impurities: least.clone(), on_face: 0.3, scatter: 0.0 };
        for scatter in FACE_SCATTERS.into_iter().flat_map(|scatter| [scatter; FACE_STEPS]) {
            face.scatter = scatter;
            let Score { mut gradient, curvature, on_face, .. } = face.score(cloud);
            // Coordinate ascent on the quadratic, which keeps each `c` at or above its least.
            for j in (0..cloud.k).filter(|&j| j != source).cycle().take(10 * cloud.k) {
                let change = (gradient[j] / curvature[(j, j)]).max(least[j] - face.impurities[j]);
                face.impurities[j] += change;
                gradient.axpy(-change, &curvature.column(j), 1.0);
            }
            face.on_face = on_face.clamp(0.02, 0.95);
        }
        face.impurities
    }
}

impl Cloud<'_> {
    /// The least `c` of a pool that puts its anchor inside a face, if it is clearly outside.
    fn least_impurity(&self, Anchor { members, scatter }: &Anchor, face: usize) -> f64 {
        let [mut total, mut outside, mut variance] = [f64::MIN_POSITIVE, 0.0, 0.0];
        for &(sample, weight) in members {
            let error = self.errors[sample * self.k + face];
            let weight = weight / (error * error + ANCHOR_SCATTER.powi(2));
            total += weight;
            outside -= weight * self.shares[sample * self.k + face];
            variance += (weight * error).powi(2);
        }
        let (outside, error) = (outside / total, (variance.sqrt() / total).hypot(*scatter));
        // The largest of n normal errors is about √(2·ln n), and there is one for each pool and face.
        let by_chance = (2.0 * ((self.k * (self.k - 1)) as f64).ln()).sqrt();
        let trust = 1.0 / (1.0 + (error / ANCHOR_IMPURITY).powi(2));
        outside * trust * (outside / error - by_chance).clamp(0.0, 1.0)
    }

    /// `P`, pools × sources, for shares of the pools. There is an anchor for each pool, or for none.
    pub fn purity(&self, anchors: &[Anchor]) -> DMatrix<f64> {
        let least = |face: usize| {
            let anchor = |pool: usize| anchors.get(pool).filter(|_| pool != face);
            DVector::from_fn(self.k, |pool, _| anchor(pool).map_or(0.0, |own| self.least_impurity(own, face)))
        };
        let identity = DMatrix::identity(self.k, self.k);
        let faces: Vec<_> =
            (0..self.k).into_par_iter().map(|source| Face::fit(self, source, least(source))).collect();
        let faces = DMatrix::from_columns(&faces) + &identity;
        // The faces fix each share up to a factor, and the factors make them sum to one.
        match faces.clone().lu().solve(&DVector::repeat(self.k, 1.0)) {
            Some(factors) if factors.min() > 0.0 => faces * DMatrix::from_diagonal(&factors),
            _ => identity,
        }
    }

    fn margin(&self, source: usize, from_corner: bool) -> Margin {
        let column = |table: &[f64]| Vec::from_iter(table.iter().skip(source).step_by(self.k).copied());
        let depths =
            column(self.shares).into_iter().map(|share| if from_corner { 1.0 - share } else { share });
        Margin::new(depths.collect(), column(self.errors))
    }

    /// For each source, whether unmixed samples form a clump at its corner, which is then not just the end of a cline.
    pub fn clumped_corners(&self) -> Vec<bool> {
        (0..self.k).map(|source| self.margin(source, true).is_clump()).collect()
    }

    /// For each source, whether the samples thin out towards its face, as the tail of a cloud does. At a true edge they are
    /// about as dense as further in, or form a clump, on the face or at one of its corners.
    pub fn unanchored(&self) -> Vec<bool> {
        let is_corner_a_clump = self.clumped_corners();
        let is_anchored = |source: usize| {
            let face = self.margin(source, false);
            face.is_dense(self.k)
                || face.is_clump()
                || (0..self.k).any(|other| other != source && is_corner_a_clump[other])
        };
        (0..self.k).map(|source| self.k > 1 && !is_anchored(source)).collect()
    }
}

/// How far samples lie inside a boundary of their cloud, ascending.
struct Margin {
    depths: Vec<f64>,
    /// Twice a typical sample's error.
    noise: f64,
    /// Samples that make more than chance.
    enough: usize,
}

impl Margin {
    fn new(mut depths: Vec<f64>, mut errors: Vec<f64>) -> Self {
        depths.sort_by(f64::total_cmp);
        errors.sort_by(f64::total_cmp);
        let noise = 2.0 * errors[errors.len() / 2].max(LEAST_SCATTER);
        let enough = MIN_ON_FACE.min(depths.len().div_ceil(2));
        Self { depths, noise, enough }
    }

    fn count(&self, from: f64, to: f64) -> usize {
        self.depths.partition_point(|&depth| depth < to) - self.depths.partition_point(|&depth| depth < from)
    }

    fn is_dense(&self, k: usize) -> bool {
        let width = self.noise.max(EDGE_WIDTH / k as f64);
        // A face passes over a thin tail as outliers.
        let has_tail =
            self.count(f64::MIN, -1.5 * self.noise) as f64 > 2.0 + OUTLIER_DENSITY * self.depths.len() as f64;
        let near = self.count(-self.noise, width);
        !has_tail && near >= self.enough && self.count(width, 3.0 * width) as f64 <= TAIL_RATIO * near as f64
    }

    /// Whether some band between the boundary and the bulk is half as dense as the boundary, or less.
    fn is_clump(&self) -> bool {
        let (near, bulk) =
            (self.count(-self.noise, self.noise), self.depths[self.depths.len() * 4 / 5].min(1.0));
        let mut starts = (1..).map(|step| self.noise * f64::from(step)).take_while(|&start| start < bulk);
        near >= self.enough && starts.any(|start| 2 * self.count(start, start + 2.0 * self.noise) <= near)
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};
    use rand_distr::{Distribution, Gamma, StandardNormal};

    use super::*;

    const ERROR: f64 = 0.01;

    /// Noisy Dirichlet shares of three sources, as shares of pools with this purity.
    fn shares(concentration: f64, purity: &DMatrix<f64>) -> Vec<f64> {
        let (mut rng, unmixing) = (ChaCha8Rng::seed_from_u64(1), purity.transpose().try_inverse().unwrap());
        let draw = |_| {
            let draws = DVector::from_fn(3, |_, _| Gamma::new(concentration, 1.0).unwrap().sample(&mut rng));
            let noise = DVector::from_fn(3, |_, _| ERROR * rng.sample::<f64, _>(StandardNormal));
            Vec::from((&unmixing * (&draws / draws.sum() + noise.add_scalar(-noise.mean()))).data)
        };
        (0..400).flat_map(draw).collect()
    }

    fn impure() -> DMatrix<f64> {
        DMatrix::from_row_slice(3, 3, &[0.9, 0.07, 0.03, 0.0, 1.0, 0.0, 0.05, 0.0, 0.95])
    }

    #[test]
    fn the_gradient_is_that_of_the_objective() {
        let cloud = Cloud { k: 3, shares: &shares(0.4, &impure()), errors: &[ERROR; 1200] };
        let at = |impurities| Face { source: 1, impurities, on_face: 0.3, scatter: 0.01 }.score(&cloud);
        let centre = DVector::from_vec(vec![0.04, 0.0, 0.02]);
        for j in [0, 2] {
            let step = DVector::from_fn(3, |i, _| if i == j { 1e-6 } else { 0.0 });
            let slope = (at(&centre + &step).objective - at(&centre - &step).objective) / 2e-6;
            assert!((slope / at(centre.clone()).gradient[j] - 1.0).abs() < 1e-5);
        }
    }

    #[test]
    fn the_faces_find_what_the_pools_are_mixed_of() {
        for purity in [impure(), DMatrix::identity(3, 3)] {
            let found = Cloud { k: 3, shares: &shares(0.3, &purity), errors: &[ERROR; 1200] }.purity(&[]);
            assert!((&found - purity).abs().max() < ERROR, "{found}");
        }
    }

    #[test]
    fn a_face_does_not_rest_on_a_large_population_with_the_oldest_outside_it() {
        let groups = [(5, -0.07, 0.02), (60, 0.0, 0.01), (30, 0.3, 0.01), (5, 1.0, 0.02)];
        let each = || groups.iter().flat_map(|&(n, share, error)| vec![(share, error); n]);
        let shares = Vec::from_iter(each().flat_map(|(share, _)| [share, 1.0 - share]));
        let cloud = Cloud {
            k: 2,
            shares: &shares,
            errors: &Vec::from_iter(each().flat_map(|(_, error)| [error; 2])),
        };
        let anchor =
            |first: usize| Anchor { members: (first..first + 5).map(|i| (i, 1.0)).collect(), scatter: 0.005 };
        assert!(cloud.purity(&[])[(1, 0)] < 0.01);
        assert!((cloud.purity(&[anchor(95), anchor(0)])[(1, 0)] - 0.07 / 1.07).abs() < 0.01);
    }

    #[test]
    fn a_cloud_in_which_nobody_lacks_a_source_is_unanchored() {
        for (concentration, is_unanchored) in [(0.3, false), (1.0, false), (5.0, true)] {
            let shares = shares(concentration, &DMatrix::identity(3, 3));
            let cloud = Cloud { k: 3, shares: &shares, errors: &[ERROR; 1200] };
            assert_eq!(cloud.unanchored(), [is_unanchored; 3], "{concentration}");
        }
    }
}
