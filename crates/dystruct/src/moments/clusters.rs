//! Populations without labels: samples of one age that the axes do not tell apart.

use nalgebra::{DMatrix, DVector};

use super::{
    embedding::Embedding,
    panel::{Covariances, Panel, Weights},
};
use crate::tuning::moments::*;

pub(crate) struct Cluster {
    /// Each with weight one.
    pub members: Weights,
    /// The members' mean, by their alleles.
    pub date: f64,
    /// Half the mean difference between two members' dates.
    pub date_spread: f64,
    pub n_alleles: f64,
    /// The standard error of its covariance with itself.
    pub error: f64,
}

impl Cluster {
    /// Whether a pair of samples measures its own drift.
    pub fn is_measured(&self) -> bool {
        self.error < LONE_ERROR
    }
}

pub(crate) struct Clusters {
    pub each: Vec<Cluster>,
    /// The cluster of each of the panel's samples.
    pub of_sample: Vec<usize>,
    /// Between different samples of each two clusters, or of one.
    pub sums: Covariances,
    /// The same as covariances.
    pub gram: DMatrix<f64>,
}

impl Clusters {
    /// At least `k` of them, if the panel has so many samples.
    pub fn new(panel: &Panel, embedding: &Embedding, k: usize) -> Self {
        Self::of_samples(panel, embedding, merge(panel, embedding, k))
    }

    /// The same, each cut into periods. Over a long span few clusters are of one age, and their mean dates hide the drift.
    pub fn by_period(&self, panel: &Panel, embedding: &Embedding) -> Self {
        let (dates, mut periods) = (panel.dates(), Vec::new());
        let span =
            dates.iter().fold(f64::MIN, |a, &b| a.max(b)) - dates.iter().fold(f64::MAX, |a, &b| a.min(b));
        let length = PERIOD_GENERATIONS.max(span / MAX_PERIODS);
        for cluster in &self.each {
            let mut samples: Vec<usize> = cluster.members.iter().map(|&(sample, _)| sample).collect();
            samples.sort_by(|&a, &b| dates[a].total_cmp(&dates[b]));
            while let Some(&first) = samples.first() {
                let later =
                    samples.split_off(samples.partition_point(|&i| dates[i] <= dates[first] + length));
                periods.push(std::mem::replace(&mut samples, later));
            }
        }
        Self::of_samples(panel, embedding, periods)
    }

    fn of_samples(panel: &Panel, embedding: &Embedding, samples: Vec<Vec<usize>>) -> Self {
        let members: Vec<Weights> = (samples.into_iter())
            .map(|samples| samples.into_iter().map(|sample| (sample, 1.0)).collect())
            .collect();
        let sums = panel.covariances.with(&members).of(&members);
        let mut gram = DMatrix::from_fn(members.len(), members.len(), |a, b| sums.get(a, b, 0.0));
        let mut of_sample = vec![0; panel.samples.len()];
        let mut describe = |(index, members): (usize, Weights)| {
            let samples = || members.iter().map(|&(sample, _)| &panel.samples[sample]);
            members.iter().for_each(|&(sample, _)| of_sample[sample] = index);
            let weight: f64 = samples().map(|sample| sample.n_alleles() + 1.0).sum();
            let mean = |of: &dyn Fn(f64) -> f64| {
                samples().map(|sample| (sample.n_alleles() + 1.0) * of(sample.date)).sum::<f64>() / weight
            };
            let error = (2.0 * panel.design_effect / sums.shared[(index, index)]).sqrt();
            if error >= LONE_ERROR {
                let best = members
                    .iter()
                    .map(|&(sample, _)| sample)
                    .max_by_key(|&i| panel.samples[i].n_calls as u64);
                gram[(index, index)] = embedding.own_covariances[best.expect("no cluster is empty")];
            }
            Cluster {
                date: mean(&|date| date),
                date_spread: 0.5 * mean(&|date| mean(&|other| (date - other).abs())),
                n_alleles: weight,
                error: error.min(LONE_ERROR),
                members,
            }
        };
        let each = members.into_iter().enumerate().map(&mut describe).collect();
        Self { each, of_sample, sums, gram }
    }

    pub fn members(&self) -> Vec<Weights> {
        self.each.iter().map(|cluster| cluster.members.clone()).collect()
    }

    pub fn dates(&self) -> Vec<f64> {
        self.each.iter().map(|cluster| cluster.date).collect()
    }
}

/// A cluster while it grows.
struct Centroid {
    samples: Vec<usize>,
    point: DVector<f64>,
    precision: f64,
    /// In units that count as a standard error of the point.
    date: f64,
}

impl Centroid {
    /// Ward's cost of a merge: the χ² of the difference between the means, in genotypes and in date.
    fn cost(&self, other: &Self) -> f64 {
        let harmonic = |a: f64, b: f64| a * b / (a + b);
        let squares: f64 = self.point.iter().zip(&other.point).map(|(a, b)| (a - b).powi(2)).sum();
        let apart = self.date - other.date;
        harmonic(self.precision, other.precision) * squares
            + harmonic(self.samples.len() as f64, other.samples.len() as f64) * apart.powi(2)
    }

    fn absorb(&mut self, other: Self) {
        let share = other.precision / (self.precision + other.precision);
        self.point.axpy(share, &other.point, 1.0 - share);
        self.precision += other.precision;
        self.samples.extend(&other.samples);
        self.date += (other.date - self.date) * other.samples.len() as f64 / self.samples.len() as f64;
    }
}

/// Merges the cheapest pair until noise could not explain it, and few enough are left.
fn merge(panel: &Panel, embedding: &Embedding, k: usize) -> Vec<Vec<usize>> {
    let n_axes = embedding.points.nrows() as f64;
    // Beyond the mean and four standard deviations of χ², with room for its long tail on few axes.
    let significant = CLUSTER_CAUTION * (n_axes + 4.0 * (2.0 * n_axes).sqrt() + 10.0);
    let unit = CLUSTER_GENERATIONS.max(DVector::from_vec(panel.dates()).variance().sqrt() / MAX_DATE_SPREAD);
    let mut centroids: Vec<Option<Centroid>> = (panel.samples.iter().enumerate())
        .map(|(i, sample)| {
            let point = embedding.points.column(i).into();
            Some(Centroid {
                samples: vec![i],
                point,
                precision: embedding.precisions[i],
                date: sample.date / unit,
            })
        })
        .collect();
    let nearest_to = |centroids: &[Option<Centroid>], i: usize| {
        let own = centroids[i].as_ref()?;
        let others = centroids.iter().enumerate().filter(|&(j, _)| j != i);
        others
            .filter_map(|(j, other)| Some((own.cost(other.as_ref()?), j)))
            .min_by(|a, b| a.0.total_cmp(&b.0))
    };
    let mut nearest: Vec<_> = (0..centroids.len()).map(|i| nearest_to(&centroids, i)).collect();
    for n_left in (k + 1..=centroids.len()).rev() {
        let pairs = nearest.iter().enumerate().filter_map(|(i, nearest)| Some((i, (*nearest)?)));
        let (i, (cost, j)) = pairs.min_by(|a, b| a.1.0.total_cmp(&b.1.0)).expect("two are left");
        if cost > significant && n_left <= MAX_CLUSTERS.max(4 * k) {
            break;
        }
        let absorbed = centroids[j].take().expect("a neighbour is alive");
        centroids[i].as_mut().expect("it has a neighbour").absorb(absorbed);
        for (other, nearest) in nearest.iter_mut().enumerate() {
            if other == j || nearest.is_some_and(|(_, neighbour)| neighbour == i || neighbour == j) {
                *nearest = nearest_to(&centroids, other);
            }
        }
    }
    centroids.into_iter().flatten().map(|centroid| centroid.samples).collect()
}
