//! The tasks of a fit: a step of the frequencies, a score of the calls, and an export.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{
    covariances::Pools,
    work::{FitId, Resident, Work},
};
use crate::{
    FLOOR, MAX_K,
    kernel::{
        block::{BLOCK_LOCI, Block, Lanes},
        frequency_newton,
        holdout::{CallSubset, HoldoutMask},
        profile::ProfileSums,
        smoother::{Trajectories, approach},
        sums::{CallSums, DriftSums, merge_fields},
        sweep::Sweep,
        tile::{Scratch, add_scaled},
    },
    model::{
        design::Design,
        drift::{Drift, DriftVariance},
        rows::RowOrder,
        shrinkage::Shrinkage,
    },
    tuning,
};

/// Where a fit stands: all that a block needs to make its trajectories.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Parameters {
    pub(crate) fit: FitId,
    /// θ, rows × K.
    #[serde(with = "compact")]
    pub(crate) ancestry: Vec<f32>,
    pub(crate) drift: Drift,
    /// The calls that the frequencies are fitted to.
    pub(crate) calls: CallSubset,
    /// The rows that they are not fitted to, ascending.
    pub(crate) left_out: Vec<u32>,
    /// K × K: turns the means of θ-weighted groups into first frequencies.
    pub(crate) unmixing: Vec<f32>,
    /// The frequency steps that a block without trajectories takes first.
    pub(crate) warm_up: u32,
    /// Whether those steps, and a [`Step`]'s, are Newton's. That takes a single time point.
    pub(crate) by_newton: bool,
}

impl Parameters {
    /// For θ (rows × K) and the design's samples, with effective sizes `ne`.
    pub fn new(fit: FitId, design: &Design, ancestry: &[f64], variance: DriftVariance, ne: &[f64]) -> Self {
        Self {
            fit,
            ancestry: ancestry.iter().map(|&entry| entry as f32).collect(),
            drift: Drift::new(variance, &design.gaps, ne),
            calls: CallSubset::All,
            left_out: Vec::new(),
            unmixing: design.unmixing(ancestry, ne.len()),
            warm_up: tuning::REBUILD_STEPS,
            by_newton: false,
        }
    }

    fn is_valid(&self, row_order: &RowOrder) -> bool {
        let k = self.drift.k;
        (1..=MAX_K).contains(&k)
            && self.ancestry.len() == row_order.n_rows() * k
            && self.drift.steps.len() == (row_order.n_times() - 1) * k
            && self.unmixing.len() == k * k
            && (row_order.n_times() == 1 || !self.by_newton)
    }

    fn accepts(&self, sums: &CallSums, with_gradients: bool) -> bool {
        let (k, n_rows) = (self.drift.k, sums.alleles.len());
        n_rows * k == self.ancestry.len()
            && sums.gradients.len() == if with_gradients { n_rows * (k - 1) } else { 0 }
    }

    fn accepts_exports(&self, exports: &BTreeMap<u32, Exported>, blocks: &[u32]) -> bool {
        exports.keys().eq(blocks)
            && exports.values().all(|block| block.means.len().is_multiple_of(self.per_locus()))
    }

    /// The frequencies of a locus.
    fn per_locus(&self) -> usize {
        self.drift.steps.len() + self.drift.k
    }

    /// The block's trajectories, which are made if there are none, and the sweep that fits them.
    fn prepare<'a, 'r: 'a>(
        &'a self,
        Resident { block, row_order, trajectories, .. }: Resident<'r>,
        mask: &'a HoldoutMask,
        scratch: &mut Scratch,
    ) -> (&'r mut Trajectories, Sweep<'a>) {
        let sweep = Sweep { left_out: &self.left_out, ..Sweep::new(block, row_order, mask, &self.ancestry) };
        let make = || {
            let mut trajectories = self.first_guess(sweep, scratch);
            for step in 0..self.warm_up {
                if self.by_newton {
                    frequency_newton::step(&sweep, &mut trajectories.means, scratch);
                } else {
                    sweep.gather(&trajectories.means, scratch, None);
                    trajectories.step(&self.drift, tuning::momentum(step), scratch, None);
                }
            }
            trajectories
        };
        (trajectories.get_or_insert_with(make), sweep)
    }

    /// Least-squares frequencies that are constant in time. One sweep gets them about as far as
    /// five steps from the locus's mean would.
    fn first_guess(&self, sweep: Sweep, scratch: &mut Scratch) -> Trajectories {
        let (k, mean) = (self.drift.k, *sweep.block.mean);
        let mut means = vec![mean; sweep.row_order.n_times() * k];
        sweep.gather(&means, scratch, None);
        let (pooled_scores, later_scores) = scratch.scores.split_at_mut(k);
        let (pooled_weights, later_weights) = scratch.weights.split_at_mut(k);
        for (index, (scores, weights)) in later_scores.iter().zip(later_weights.iter()).enumerate() {
            add_scaled(&mut pooled_scores[index % k], scores, 1.0);
            add_scaled(&mut pooled_weights[index % k], weights, 1.0);
        }
        for (shift, weights) in pooled_scores.iter_mut().zip(pooled_weights.iter()) {
            for locus in 0..BLOCK_LOCI {
                shift[locus] *= mean[locus] * (1.0 - mean[locus]) / (weights[locus] + tuning::GUESS_RIDGE);
            }
        }
        for (component, factors) in self.unmixing.chunks_exact(k).enumerate() {
            let mut guess = mean;
            for (shift, &factor) in pooled_scores.iter().zip(factors) {
                add_scaled(&mut guess, shift, factor);
            }
            for locus in 0..BLOCK_LOCI {
                guess[locus] = approach(approach(mean[locus], guess[locus]), guess[locus]);
            }
            means.iter_mut().skip(component).step_by(k).for_each(|means| *means = guess);
        }
        Trajectories::new(means)
    }
}

/// Steps the frequencies, and measures the calls for a step on θ: in the same sweep, or after Newton's step in a second.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Step {
    pub(crate) parameters: Parameters,
    /// Whether θ is to be stepped.
    pub(crate) with_gradients: bool,
    /// The share of its previous move that the step adds.
    pub(crate) momentum: f32,
    /// The same for each of the steps that come before it and measure nothing, unless they are Newton's.
    pub(crate) lead_up: Vec<f32>,
    /// K × K, or empty: what the frequencies are multiplied by first, to follow the last move of θ.
    pub(crate) following: Vec<f32>,
    /// The blocks that add to [`StepSums::profile`] after Newton's step, ascending.
    pub(crate) profiled: Vec<u32>,
    /// The loci to return, as [`Export::stride`].
    pub(crate) sentinel_stride: Option<u32>,
}

impl Step {
    /// With no momentum and no sentinels.
    pub fn plain(parameters: Parameters) -> Self {
        let (lead_up, following, profiled) = Default::default();
        Self {
            parameters,
            with_gradients: true,
            momentum: 0.0,
            lead_up,
            following,
            profiled,
            sentinel_stride: None,
        }
    }
}

/// The reply to a [`Step`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StepSums {
    pub(crate) calls: CallSums,
    pub(crate) drift: DriftSums,
    pub(crate) sentinels: BTreeMap<u32, Exported>,
    pub(crate) profile: ProfileSums,
}
merge_fields!(StepSums: calls, drift, sentinels, profile);

impl Work for Step {
    type Sums = StepSums;

    fn fit(&self) -> Option<FitId> {
        Some(self.parameters.fit)
    }

    fn is_valid(&self, row_order: &RowOrder) -> bool {
        let (k, by_newton) = (self.parameters.drift.k, self.parameters.by_newton);
        self.parameters.is_valid(row_order)
            && self.sentinel_stride != Some(0)
            && (self.following.is_empty() || (by_newton && self.following.len() == k * k))
            && (self.profiled.is_empty() || (by_newton && k > 1))
    }

    fn accepts(&self, sums: &StepSums, blocks: &[u32]) -> bool {
        let exporting = if self.sentinel_stride.is_some() { blocks } else { &[] };
        let is_profiled = self.profiled.iter().any(|block| blocks.binary_search(block).is_ok());
        self.parameters.accepts(&sums.calls, self.with_gradients)
            && (!is_profiled || sums.profile.fits(self.parameters.drift.k))
            && self.parameters.accepts_exports(&sums.sentinels, exporting)
    }

    fn run(&self, resident: Resident, scratch: &mut Scratch, sums: &mut StepSums) {
        let (block, mask) = (resident.block, resident.masks.of(self.parameters.calls));
        if let Some(trajectories) = resident.trajectories.as_mut().filter(|_| !self.following.is_empty()) {
            frequency_newton::follow(&self.following, &mut trajectories.means, scratch);
        }
        let (trajectories, sweep) = self.parameters.prepare(resident, &mask, scratch);
        let sweep = Sweep { with_gradients: self.with_gradients, ..sweep };
        if self.parameters.by_newton {
            frequency_newton::step(&sweep, &mut trajectories.means, scratch);
            if self.profiled.binary_search(&block.index).is_ok() {
                sums.profile.add(&trajectories.means, scratch);
            }
            sweep.measure(&trajectories.means, FLOOR as f32, scratch, &mut sums.calls);
        } else {
            for &momentum in &self.lead_up {
                sweep.gather(&trajectories.means, scratch, None);
                trajectories.step(&self.parameters.drift, momentum, scratch, None);
            }
            sweep.gather(&trajectories.means, scratch, Some(&mut sums.calls));
            let drift_sums = Some((&mut sums.drift, block.n_loci));
            trajectories.step(&self.parameters.drift, self.momentum, scratch, drift_sums);
        }
        if let Some(stride) = self.sentinel_stride {
            let means = by_locus(&trajectories.means, block, stride);
            sums.sentinels.insert(block.index, Exported { means, ..Exported::default() });
        }
    }
}

/// Measures calls, and leaves the frequencies where they are.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Score {
    pub(crate) parameters: Parameters,
    /// The calls to measure.
    pub(crate) calls: CallSubset,
    /// Applied to the frequencies that are read.
    pub(crate) shrinkage: Shrinkage,
    /// They are read as at least this far from 0 and 1.
    pub(crate) margin: f32,
}

impl Work for Score {
    type Sums = CallSums;

    fn fit(&self) -> Option<FitId> {
        Some(self.parameters.fit)
    }

    fn is_valid(&self, row_order: &RowOrder) -> bool {
        self.parameters.is_valid(row_order)
            && self.shrinkage.fits(self.parameters.drift.k, row_order.n_times())
    }

    fn accepts(&self, sums: &CallSums, _: &[u32]) -> bool {
        self.parameters.accepts(sums, false)
    }

    fn run(&self, resident: Resident, scratch: &mut Scratch, sums: &mut CallSums) {
        let (fitted, measured) = (resident.masks.of(self.parameters.calls), resident.masks.of(self.calls));
        let (Trajectories { means, .. }, sweep) = self.parameters.prepare(resident, &fitted, scratch);
        let mut shrunk = means.clone();
        for (factors, first) in self.shrinkage.0.chunks_exact(means.len()).zip(&*means) {
            shrunk.iter_mut().zip(factors).for_each(|(m, &factor)| add_scaled(m, first, factor));
        }
        Sweep { mask: &measured, left_out: &[], with_gradients: false, with_deviance: true, ..sweep }
            .measure(&shrunk, self.margin, scratch, sums);
    }
}

/// Returns trajectories.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Export {
    pub(crate) parameters: Parameters,
    /// Loci whose index in the genome is a multiple of this are returned.
    pub(crate) stride: u32,
    pub(crate) with_variances: bool,
    /// Returned at every locus, in the same round, since each waits for a worker's other work.
    pub(crate) pools: Option<Pools>,
}

/// Exported trajectories, each loci × times × K.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Exported {
    /// Posterior means.
    #[serde(with = "compact")]
    pub means: Vec<f32>,
    /// Posterior variances, if they were asked for.
    #[serde(with = "compact")]
    pub variances: Vec<f32>,
    /// Loci × [`Pools::per_locus`], if they were asked for.
    #[serde(with = "compact")]
    pub pools: Vec<f32>,
}

impl Exported {
    /// Joins blocks in the genome's order.
    pub(crate) fn join(blocks: BTreeMap<u32, Self>) -> Self {
        let mut all = Self::default();
        all.means.reserve_exact(blocks.values().map(|block| block.means.len()).sum());
        for block in blocks.into_values() {
            all.means.extend(block.means);
            all.variances.extend(block.variances);
            all.pools.extend(block.pools);
        }
        all
    }
}

impl Work for Export {
    type Sums = BTreeMap<u32, Exported>;

    fn fit(&self) -> Option<FitId> {
        Some(self.parameters.fit)
    }

    fn reads_calls(&self) -> bool {
        self.with_variances || self.pools.is_some()
    }

    fn is_valid(&self, row_order: &RowOrder) -> bool {
        self.parameters.is_valid(row_order)
            && self.stride > 0
            && self.pools.iter().all(|pools| pools.is_valid(row_order))
    }

    fn accepts(&self, exports: &Self::Sums, blocks: &[u32]) -> bool {
        let of_pools = self.pools.as_ref().map_or(0, |pools| Pools::per_locus(pools.members.len()));
        let has_pools = |block: &Exported| {
            block.pools.len() * self.parameters.per_locus() == block.means.len() * of_pools
        };
        self.parameters.accepts_exports(exports, blocks) && exports.values().all(has_pools)
    }

    fn run(&self, resident: Resident, scratch: &mut Scratch, exports: &mut Self::Sums) {
        let (block, mask) = (resident.block, resident.masks.of(self.parameters.calls));
        let pools = self.pools.as_ref().map_or(Vec::new(), |pools| pools.export(&resident, scratch));
        let (trajectories, sweep) = self.parameters.prepare(resident, &mask, scratch);
        let mut variances = Vec::new();
        if self.with_variances {
            Sweep { exact_weights: true, ..sweep }.gather(&trajectories.means, scratch, None);
            variances =
                by_locus(&trajectories.variances(&self.parameters.drift, scratch), block, self.stride);
        }
        exports.insert(
            block.index,
            Exported { means: by_locus(&trajectories.means, block, self.stride), variances, pools },
        );
    }
}

fn by_locus(lanes: &[Lanes], block: &Block, stride: u32) -> Vec<f32> {
    let (start, stride) = (block.index as usize * BLOCK_LOCI, stride as usize);
    let loci = (start.next_multiple_of(stride) - start..block.n_loci).step_by(stride);
    let mut values = Vec::with_capacity(loci.len() * lanes.len());
    for locus in loci {
        values.extend(lanes.iter().map(|lanes| lanes[locus]));
    }
    values
}
