//! Allows for sampled sources that are only cousins of the true ones.
//!
//! Drift `δ` that a pool has and the true source lacks draws every share towards the centre. It also puts each admixed
//! cluster `δ·|θ|²` off the simplex however soon it follows the sources, whereas drift after admixture grows with time.
//! So what is left of a cluster's distance at a given `δ` is modelled as `r_c·g_c`, where `g_c` is its generations of
//! drift and `ln r_c` is normal around a common mean. The posterior of `δ` is summed on a grid.

use rayon::prelude::*;

use super::{
    clusters::Clusters,
    equation::{Equation, Solutions},
};
use crate::tuning::moments::*;

const DRIFT_POINTS: usize = 25;
/// A normal variable is summed over this many points, within 2.5 standard deviations.
const NORMAL_POINTS: usize = 11;
/// Ways in which a cluster's drift may add up, all as likely: the share of the time that came after admixture, and the
/// generations' worth from a founder event. A source's drift shows in a descendant as `θ_k²`, and its own as `θ_k`.
const HISTORIES: [(f64, f64); 6] = {
    let founder = FOUNDER_GENERATIONS;
    [(0.0, 0.0), (0.5, 0.0), (1.0, 0.0), (0.0, founder), (0.5, founder), (1.0, founder)]
};
/// Generations of drift that any two samples of a population show.
const LEAST_GENERATIONS: f64 = 10.0;
/// The density of a cluster that follows no such model, against some hundreds for one that does.
const OUTLIER: f64 = 0.1;
/// Squared standard errors from which a normal density is nothing beside that.
const FAR_SQUARE: f64 = 40.0;

/// The posterior mean of `δ` and its standard deviation. `is_pooled` marks the clusters that share the pools' drift.
pub(crate) fn cousin_drift(
    equation: &Equation,
    clusters: &Clusters,
    with_pools: &[f64],
    is_pooled: &[bool],
) -> (f64, f64) {
    let (k, each) = (equation.k(), &equation.sources.each);
    let step =
        3.0 * (COUSIN_SHARE * equation.typical_separation()).min(COUSIN_DRIFT) / (DRIFT_POINTS - 1) as f64;
    let normal: Vec<f64> =
        (0..NORMAL_POINTS).map(|i| 5.0 * i as f64 / (NORMAL_POINTS - 1) as f64 - 2.5).collect();
    let log_normal =
        |spread: f64| Vec::from_iter(normal.iter().map(|z| ((spread * z).exp(), (-0.5 * z * z).exp())));
    let (commons, factors) = (log_normal(COMMON_RATE_SPREAD), log_normal(RATE_SPREAD));
    let rate = equation.sources.drift_rate();
    let paths: Vec<f64> = clusters
        .dates()
        .iter()
        .flat_map(|&date| each.iter().map(move |source| source.generations_from(date)))
        .collect();
    let mut weights: Vec<f64> = (clusters.each.iter())
        .map(|cluster| {
            f64::from(cluster.is_measured()) * (cluster.members.len() as f64 / (2.0 * FULL_CLUSTER)).min(1.0)
        })
        .collect();
    let scale = (INDEPENDENT_CLUSTERS / weights.iter().sum::<f64>()).min(1.0);
    weights.iter_mut().for_each(|weight| *weight *= scale);

    // The pools are taken as they are, whatever their dates: `paths` counts the drift from there.
    let shares_at = |drift: f64| {
        let mut trial = equation.clone();
        trial.sources.set_sizes(&[f64::INFINITY]);
        trial.sources.cousin_drift = drift;
        Solutions::new(&trial, with_pools, &vec![0.0; weights.len()]).shares()
    };
    let without = shares_at(0.0);
    let likelihood_at = |point: usize| {
        let with = shares_at(step * point as f64);
        let mut terms = vec![0.0; HISTORIES.len() * NORMAL_POINTS];
        for (c, cluster) in clusters.each.iter().enumerate().filter(|&(c, _)| weights[c] > 0.0) {
            let (shares, drift) = if is_pooled[c] { (&without, 0.0) } else { (&with, step * point as f64) };
            let (shares, paths) = (&shares[c * k..][..k], &paths[c * k..][..k]);
            let left = equation.distance(clusters.gram[(c, c)], &with_pools[c * k..][..k], shares)
                - drift * shares.iter().map(|share| share * share).sum::<f64>();
            let noise = cluster.error.powi(2) + DISTANCE_ERROR.powi(2);
            for (terms, (after, founder)) in terms.chunks_exact_mut(NORMAL_POINTS).zip(HISTORIES) {
                let along = shares
                    .iter()
                    .zip(paths)
                    .map(|(share, path)| share * (share + after * (1.0 - share)) * path);
                let unseen = if is_pooled[c] { 0.0 } else { equation.sources.unseen_generations + founder };
                let expected = rate * (along.sum::<f64>() + unseen + LEAST_GENERATIONS);
                for (term, (common, _)) in terms.iter_mut().zip(&commons) {
                    let density = |&(own, prior): &(f64, f64)| {
                        // The grid's points are smoothed by a fifth of their values.
                        let mean = expected * common * own;
                        let variance = noise + (0.2 * mean).powi(2);
                        let square = (left - mean).powi(2);
                        if square > FAR_SQUARE * variance {
                            0.0
                        } else {
                            prior * (-0.5 * square / variance).exp() / variance.sqrt()
                        }
                    };
                    *term += weights[c] * (factors.iter().map(density).sum::<f64>() + OUTLIER).ln();
                }
            }
        }
        terms.iter().zip(commons.iter().cycle()).map(|(term, (_, prior))| prior * term.exp()).sum::<f64>()
    };
    let decay = (-3.0 / (DRIFT_POINTS - 1) as f64).exp();
    let prior = |point: usize| {
        COUSIN_PROBABILITY * (1.0 - decay) * decay.powi(point as i32)
            + if point == 0 { 1.0 - COUSIN_PROBABILITY } else { 0.0 }
    };
    let posterior: Vec<f64> = (0..DRIFT_POINTS)
        .into_par_iter()
        .map(likelihood_at)
        .enumerate()
        .map(|(point, likelihood)| prior(point) * likelihood)
        .collect();
    let moment = |power: i32| {
        posterior
            .iter()
            .enumerate()
            .map(|(point, mass)| mass * (step * point as f64).powi(power))
            .sum::<f64>()
    };
    let mean = moment(1) / moment(0);
    (mean, (moment(2) / moment(0) - mean * mean).max(0.0).sqrt())
}
