//! What the panel says of the sources: who stands for each, how mixed those pools are, and how they drift.

use nalgebra::DMatrix;

use super::{
    clusters::Clusters,
    cousins::cousin_drift,
    embedding::Embedding,
    equation::{Equation, Solutions},
    faces::{Anchor, Cloud},
    lineage::Lineages,
    panel::{Covariances, Panel, Weights},
    placement::Placement,
    search::Choice,
    sources::{Membership, Sources},
};
use crate::{model::design::Design, tuning::moments::*};

/// The panel, as one value of K sees it.
pub(crate) struct Survey<'a> {
    pub design: &'a Design,
    pub panel: &'a Panel,
    pub embedding: &'a Embedding,
    pub clusters: Clusters,
    pub periods: Clusters,
    /// The user's effective sizes.
    pub ne: Option<&'a [f64]>,
}

/// The panel, placed on some pools.
struct Trial {
    equation: Equation,
    /// Samples × K, clusters × K and periods × K: the covariances with the pools.
    of_samples: Vec<f64>,
    of_clusters: Vec<f64>,
    of_periods: Vec<f64>,
    /// Each sample's, behind those.
    n_alleles: Vec<f64>,
}

/// Pools that have settled.
pub(crate) struct Settled {
    pub pools: Vec<Membership>,
    pub sources: Sources,
    /// Of the panel's samples.
    pub shares: Vec<f64>,
    pub errors: Vec<f64>,
}

/// 1 up to `width`, and 0 from twice that.
pub(crate) fn ramp(value: f64, width: f64) -> f64 {
    (2.0 - value / width).clamp(0.0, 1.0)
}

impl Survey<'_> {
    /// Grows pools from the chosen clusters. Members and faces depend on each other, so they take turns.
    pub fn settle(&self, choice: &Choice) -> Settled {
        let mut pools: Vec<Weights> =
            choice.sources.iter().map(|&c| self.clusters.each[c].members.clone()).collect();
        let mut purity = DMatrix::identity(pools.len(), pools.len());
        for _ in 0..POOL_ROUNDS {
            let mut trial = self.trial(&pools, |sources| sources.set_purity(&purity));
            let misfit = self.fit_rate(&mut trial);
            pools = self.members(&trial, choice, misfit);
            let ne: Vec<f64> =
                trial.equation.sources.each.iter().map(|source| 0.5 / source.drift_rate).collect();
            purity = self.purity(self.trial(&pools, |sources| sources.set_sizes(&ne)), &pools, purity);
        }
        let mut trial = self.trial(&pools, |sources| sources.set_purity(&purity));
        self.calibrate(&mut trial, &pools);
        let (solutions, errors) = self.place(&trial);
        // The shape of the cloud is judged as it is seen, before the correction moves the pools beyond their corners.
        let cousin_drift = std::mem::take(&mut trial.equation.sources.cousin_drift);
        let as_seen = self.place(&trial).0.free;
        trial.equation.sources.cousin_drift = cousin_drift;
        let cloud = Cloud { k: pools.len(), shares: &as_seen, errors: &errors };
        let Equation { mut sources, separations, .. } = trial.equation;
        let are_unanchored = cloud.unanchored();
        let are_weak = choice.weak_sources(&self.clusters, sources.drift_rate());
        for (k, source) in sources.each.iter_mut().enumerate() {
            // Drift δ in a pool moves its corner by δ over its separation, so that turns an error of one into the other.
            let moved = FACE_ERROR * (1.0 - source.purity[k]);
            source.drift_error = source.drift_error.hypot(moved * separations[k]);
            let mut of_source: Vec<f64> = errors.iter().skip(k).step_by(pools.len()).copied().collect();
            of_source.sort_by(f64::total_cmp);
            source.is_weak = are_weak[k] || of_source[of_source.len() / 4] > MAX_USEFUL_ERROR;
            source.is_unanchored = are_unanchored[k];
        }
        Settled { pools: self.by_row(&pools), sources, shares: solutions.shares(), errors }
    }

    /// `P` again, from where the panel's samples lie on all loci.
    pub fn refine(&self, pools: &[Membership], placement: &Placement) -> DMatrix<f64> {
        let (rows, mut sources) =
            (self.panel.samples.iter().map(|sample| sample.row), placement.equation.sources.clone());
        let (k, guess) = (sources.k(), sources.purity());
        sources.set_purity(&DMatrix::identity(k, k));
        sources.cousin_drift = 0.0;
        let trial = Trial {
            equation: Equation::new(sources, &placement.among_pools),
            of_samples: rows.clone().flat_map(|row| row.of(&placement.with_pools, k)).copied().collect(),
            of_clusters: Vec::new(),
            of_periods: Vec::new(),
            n_alleles: rows.map(|row| placement.n_alleles[row]).collect(),
        };
        self.purity(trial, &self.in_panel(pools), guess)
    }

    /// `P`, from a first guess and a `trial` that takes the pools as unmixed. The faces need each sample's shares of the pools, `u = P⁻ᵀ·θ`. With dates those depend on
    /// `P` itself: the difference between two mixed pools holds less drift than that between their sources, and taking it
    /// all away would put old samples too far out. Too pure a guess so gives too mixed an answer, and their mean is taken.
    fn purity(&self, mut trial: Trial, pools: &[Weights], mut purity: DMatrix<f64>) -> DMatrix<f64> {
        let (k, with_dates) = (pools.len(), pools.iter().enumerate().filter(|_| self.design.dates.is_some()));
        let anchors =
            Vec::from_iter(with_dates.map(|(pool, members)| self.anchor(&trial.equation, pool, members)));
        let (among_pools, errors) = (trial.equation.gram.clone(), self.place(&trial).1);
        for round in 0..if self.design.dates.is_some() { PURITY_ROUNDS } else { 1 } {
            let mut sources = trial.equation.sources;
            sources.set_purity(&purity);
            trial.equation = Equation::new(sources, &among_pools);
            let free = self.place(&trial).0.free;
            let of_pools = trial.equation.unmixing.tr_mul(&DMatrix::from_vec(k, free.len() / k, free));
            let cloud = Cloud { k, shares: of_pools.as_slice(), errors: &errors };
            let change = cloud.purity(&anchors) - &purity;
            let is_last = self.design.dates.is_none() || change.amax() < PURITY_TOLERANCE;
            purity += change / if is_last { 1.0 } else { (round + 1).max(2) as f64 };
            if is_last {
                break;
            }
        }
        purity
    }

    /// The oldest members of a pool. Admixture only adds up, so they are the likeliest to be unmixed, and their own noise has
    /// no part in choosing them.
    fn anchor(&self, equation: &Equation, pool: usize, members: &Weights) -> Anchor {
        let (date, span) = (|sample: usize| self.panel.samples[sample].date, CONTEMPORARY_GENERATIONS);
        // A slight member is first only if it is far older.
        let first = members.iter().map(|&(i, weight)| date(i) - span * weight.ln()).fold(f64::MAX, f64::min);
        let by_age = |&(i, weight): &(usize, f64)| (i, weight * ((first - date(i)) / span).exp());
        let moved = equation.drift_until(pool, first.min(equation.sources.each[pool].shared_within()));
        let scatter = ANCHOR_SCATTER.hypot(ANCHOR_DRIFT_ERROR * moved / equation.separations[pool]);
        Anchor { members: members.iter().map(by_age).collect(), scatter }
    }

    /// The sources of pools that are known to be unmixed, and may reach beyond the panel.
    pub fn calibrate_known(&self, pools: &[Membership]) -> Sources {
        let (within, mut sources) =
            (self.in_panel(pools), Sources::new(self.design, pools, self.embedding.n_axes));
        if within.iter().all(|members| !members.is_empty()) {
            let mut trial = self.trial(&within, |_| ());
            self.calibrate(&mut trial, &within);
            sources.cousin_drift = trial.equation.sources.cousin_drift;
            for (source, found) in sources.each.iter_mut().zip(trial.equation.sources.each) {
                (source.drift_rate, source.drift_error) = (found.drift_rate, found.drift_error);
            }
        }
        sources
    }

    fn in_panel(&self, pools: &[Membership]) -> Vec<Weights> {
        let place_of = |row: usize| self.panel.samples.binary_search_by_key(&row, |sample| sample.row.0).ok();
        let within = |members: &Membership| -> Weights {
            members.iter().filter_map(|&(row, weight)| Some((place_of(row.0)?, weight))).collect()
        };
        pools.iter().map(within).collect()
    }

    fn by_row(&self, pools: &[Weights]) -> Vec<Membership> {
        let to_row = |&(sample, weight): &(usize, f64)| (self.panel.samples[sample].row, weight);
        pools.iter().map(|members| members.iter().map(to_row).collect()).collect()
    }

    fn trial(&self, pools: &[Weights], adjust: impl FnOnce(&mut Sources)) -> Trial {
        let k = pools.len();
        let mut sources = Sources::new(self.design, &self.by_row(pools), self.embedding.n_axes);
        adjust(&mut sources);
        let with_pools = self.panel.covariances.with(pools);
        let own: Vec<f64> =
            pools.iter().map(|members| self.embedding.own_covariances[members[0].0]).collect();
        let among = with_pools.of(pools);
        let among = DMatrix::from_fn(k, k, |a, b| among.get(a, b, if a == b { own[a] } else { 0.0 }));
        // Whoever has no pair with a pool is its only member, or shares no site with it.
        let flatten = |sums: &Covariances| -> Vec<f64> {
            (0..sums.shared.nrows() * k).map(|at| sums.get(at / k, at % k, among[(at % k, at % k)])).collect()
        };
        Trial {
            of_samples: flatten(&with_pools),
            of_clusters: flatten(&with_pools.of(&self.clusters.members())),
            of_periods: flatten(&with_pools.of(&self.periods.members())),
            n_alleles: self.panel.samples.iter().map(|sample| sample.n_alleles()).collect(),
            equation: Equation::new(sources, &among),
        }
    }

    /// The samples' solutions, and their standard errors (samples × K).
    fn place(&self, trial: &Trial) -> (Solutions, Vec<f64>) {
        let solutions = Solutions::new(&trial.equation, &trial.of_samples, &self.panel.dates());
        let alleles = trial.n_alleles.iter().enumerate();
        let errors =
            alleles.flat_map(|(i, n_alleles)| solutions.errors(i, n_alleles / self.panel.design_effect));
        let errors = errors.collect();
        (solutions, errors)
    }

    /// Sets the sources' drift rates, and returns the misfit.
    fn fit_rate(&self, trial: &mut Trial) -> f64 {
        let (clusters, design_effect) = (&self.periods, self.panel.design_effect);
        let lineages = Lineages { clusters, with_pools: &trial.of_periods, design_effect };
        if let Some(ne) = self.ne {
            trial.equation.sources.set_sizes(ne);
        } else if self.design.dates.is_some() {
            return lineages.fit_rate(&mut trial.equation);
        }
        lineages.misfit(&trial.equation)
    }

    /// Sets the rates, the cousins' drift and its error.
    fn calibrate(&self, trial: &mut Trial, pools: &[Weights]) {
        if pools.len() == 1 {
            return;
        }
        let misfit = self.fit_rate(trial);
        let mut pooled = vec![0.0; self.clusters.each.len()];
        for &(sample, weight) in pools.iter().flatten() {
            pooled[self.clusters.of_sample[sample]] += weight * self.panel.samples[sample].n_alleles();
        }
        let is_pooled: Vec<bool> = (pooled.iter().zip(&self.clusters.each))
            .map(|(pooled, all)| *pooled > POOLED_SHARE * all.n_alleles)
            .collect();
        let (drift, error) = cousin_drift(&trial.equation, &self.clusters, &trial.of_clusters, &is_pooled);
        let error = error.hypot(self.batch_drift(trial));
        let sources = &mut trial.equation.sources;
        sources.cousin_drift = drift;
        sources.each.iter_mut().for_each(|source| source.drift_error = error.hypot(MISFIT_ERROR * misfit));
    }

    /// The mean over sources of the largest distance between two clusters of one age at its corner. Such clusters differ
    /// by how they were sequenced, and samples are drawn to a pool that has more of their own technique.
    fn batch_drift(&self, Trial { equation, of_clusters, .. }: &Trial) -> f64 {
        let (Clusters { each, gram, .. }, k) = (&self.clusters, equation.k());
        let solutions = Solutions::new(equation, of_clusters, &self.clusters.dates());
        let largest = |j: usize| {
            let is_near =
                |&c: &usize| each[c].is_measured() && solutions.free_of(c)[j] > 1.0 - 2.0 * MEMBER_IMPURITY;
            let near: Vec<usize> = (0..each.len()).filter(is_near).collect();
            let pairs = near.iter().flat_map(|&c| near.iter().map(move |&d| (c, d)));
            let apart = |(c, d): (usize, usize)| {
                let by_shares =
                    (solutions.free_of(c)[j] - solutions.free_of(d)[j]).powi(2) * equation.separations[j];
                let noise = 3.0 * each[c].error.hypot(each[d].error);
                gram[(c, c)] + gram[(d, d)] - 2.0 * gram[(c, d)] - by_shares - noise
            };
            pairs
                .filter(|&(c, d)| (each[c].date - each[d].date).abs() < CONTEMPORARY_GENERATIONS)
                .map(apart)
                .fold(0.0, f64::max)
        };
        (0..k).map(largest).sum::<f64>() / k as f64
    }

    /// Each sample's weight in the pool of its largest share: the product of four factors, each 1 unless it is clearly
    /// not so. The sample is nearly unmixed; so is its cluster; the cluster is on the source's lineage; and it is not so
    /// late that it has drifted on its own, as far as the `misfit` says that populations here do.
    fn members(&self, trial: &Trial, choice: &Choice, misfit: f64) -> Vec<Weights> {
        let (equation, clusters, k) = (&trial.equation, &self.clusters.each, choice.sources.len());
        let (solutions, errors) = self.place(trial);
        let of_clusters = Solutions::new(equation, &trial.of_clusters, &self.clusters.dates());
        let mut pools = vec![Weights::new(); k];
        for (i, (sample, shares)) in
            self.panel.samples.iter().zip(solutions.shares().chunks_exact(k)).enumerate()
        {
            let c = self.clusters.of_sample[i];
            let chosen_as = choice.sources.iter().position(|&source| source == c);
            let largest = (0..k).max_by(|&a, &b| shares[a].total_cmp(&shares[b])).expect("K is at least 1");
            let j = chosen_as.unwrap_or(largest);
            let (cluster, source, separation) =
                (&clusters[c], &clusters[choice.sources[j]], equation.separations[j]);

            let is_unmixed = |share: f64, error: f64| ramp(1.0 - share, MEMBER_IMPURITY + 2.0 * error);
            let error = errors[i * k + j];
            let cluster_error = error * ((sample.n_alleles() + 1.0) / cluster.n_alleles).sqrt();
            let apart = (cluster.date - source.date).abs();
            let explained =
                equation.sources.each[j].drift_rate * apart + 2.0 * cluster.error.hypot(source.error);
            let contemporary = (-(apart / CONTEMPORARY_GENERATIONS).powi(2)).exp();
            let off_lineage = (choice.distances[c] - explained).max(0.0)
                / (separation * (OFF_LINEAGE + OFF_LINEAGE_CONTEMPORARY * contemporary));
            let lateness = (sample.date - source.date - PROMPT_GENERATIONS).max(0.0) * misfit
                / (separation * LATENESS * 1.0_f64.hypot(error / NOISY_ERROR));
            let weight = f64::from(error < MAX_MEMBER_ERROR && cluster.is_measured())
                * is_unmixed(shares[j], error)
                * is_unmixed(of_clusters.free_of(c)[j], cluster_error)
                * (-off_lineage.powi(2) - lateness.powi(2)).exp();
            if chosen_as.is_some() || weight > LEAST_MEMBERSHIP.powi(2) {
                pools[j].push((i, if chosen_as.is_some() { weight.max(LEAST_MEMBERSHIP) } else { weight }));
            }
        }
        pools
    }
}
