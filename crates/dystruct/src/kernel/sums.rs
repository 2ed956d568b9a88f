//! The sums over loci that the kernels return.

use std::{
    collections::BTreeMap,
    sync::atomic::{AtomicUsize, Ordering},
};

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::{
    tile::Scratch,
    totals::{Merge, Totals, from_fixed},
};
use crate::model::{
    drift::{Drift, DriftVariance},
    rows::Row,
};

/// Implements [`Merge`] for a struct, field by field.
macro_rules! merge_fields {
    ($sums:ident: $($field:ident),+) => {
        impl $crate::kernel::totals::Merge for $sums {
            fn merge(&mut self, other: Self) {
                let Self { $($field),+ } = other;
                $($crate::kernel::totals::Merge::merge(&mut self.$field, $field);)+
            }
        }
    };
}
pub(crate) use merge_fields;

impl Merge for i64 {
    fn merge(&mut self, other: Self) {
        *self = self.wrapping_add(other);
    }
}

/// What is not summed is kept by block.
impl<T: Send> Merge for BTreeMap<u32, T> {
    fn merge(&mut self, mut other: Self) {
        self.append(&mut other);
    }
}

impl Merge for () {
    fn merge(&mut self, (): Self) {}
}

/// What a sweep measures of the calls.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CallSums {
    /// Rows × (K − 1): `Σ_l r·(m_k − m_K)`, the gradient of the log-likelihood along the simplex,
    /// where `r = (x − n·p) / (p·(1 − p))`.
    pub(crate) gradients: Totals,
    pub(crate) alleles: Totals,
    /// In fixed point.
    pub(crate) log_likelihood: i64,
    pub(crate) n_calls: i64,
    /// The best that each call could do is a likelihood of 2 to the minus this.
    pub(crate) saturated_bits: i64,
}
merge_fields!(CallSums: gradients, alleles, log_likelihood, n_calls, saturated_bits);

impl CallSums {
    /// `Σ x·ln p + (n − x)·ln(1 − p)`.
    pub fn log_likelihood(&self) -> f64 {
        from_fixed(self.log_likelihood)
    }

    /// `Σ x·ln(x / n·p) + (n − x)·ln((n − x) / (n − n·p))`: half the binomial deviance, as in ADMIXTURE's CV error.
    pub fn deviance(&self) -> f64 {
        -self.log_likelihood() - std::f64::consts::LN_2 * self.saturated_bits as f64
    }

    /// The alleles seen in a row.
    pub fn alleles(&self, row: Row) -> f64 {
        self.alleles.get(row.0)
    }

    /// Fills `gradient` (K long) with a row's gradient, whose last entry is zero by construction.
    pub fn gradient(&self, row: Row, gradient: &mut [f64]) {
        let width = gradient.len() - 1;
        for (k, entry) in gradient.iter_mut().enumerate() {
            *entry = if k < width { self.gradients.get(row.0 * width + k) } else { 0.0 };
        }
    }
}

/// What a frequency step measures of the drift.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DriftSums {
    /// (Times − 1) × K: `Σ_l (m_{t+1} − m_t)²`, times [`Self::SCALE`].
    pub(crate) squared_steps: Totals,
    /// Times × K: `Σ_l m·(1 − m)`.
    pub(crate) heterozygosity: Totals,
    /// `Σ w·δ² / m·(1 − m)` over the frequencies' moves `δ`, in fixed point: each in squared standard errors.
    pub(crate) moved: i64,
}
merge_fields!(DriftSums: squared_steps, heterozygosity, moved);

impl DriftSums {
    /// Squared steps are too small for the fixed point without this factor.
    pub(crate) const SCALE: f32 = 4096.0;

    pub(crate) fn moved(&self) -> f64 {
        from_fixed(self.moved)
    }

    pub(crate) fn squared_steps(&self, index: usize) -> f64 {
        self.squared_steps.get(index) / f64::from(Self::SCALE)
    }

    pub(crate) fn heterozygosity(&self, index: usize) -> f64 {
        self.heterozygosity.get(index).max(1e-9)
    }

    /// The prior variances of the drift's steps in units of `m·(1 − m)`, if these are the sums of `n_loci`.
    pub(crate) fn relative_steps(&self, drift: &Drift, n_loci: usize) -> Vec<f64> {
        let relative = |(index, &step): (usize, &f32)| match drift.variance {
            DriftVariance::WrightFisher => f64::from(step),
            DriftVariance::Uniform => f64::from(step) * n_loci as f64 / self.heterozygosity(index),
        };
        drift.steps.iter().enumerate().map(relative).collect()
    }
}

/// Runs `work` on the numbers below `n_blocks`, on rayon's pool.
///
/// Each thread pulls blocks into sums of its own, which are as large as θ and so must be few.
pub fn sum_over<S: Merge>(n_blocks: usize, work: impl Fn(usize, &mut Scratch, &mut S) + Sync) -> S {
    let next = AtomicUsize::new(0);
    let pull = |_| {
        let (mut scratch, mut sums) = (Scratch::default(), S::default());
        loop {
            let slot = next.fetch_add(1, Ordering::Relaxed);
            if slot >= n_blocks {
                return sums;
            }
            work(slot, &mut scratch, &mut sums);
        }
    };
    let threads = (0..rayon::current_num_threads().min(n_blocks)).into_par_iter().with_max_len(1);
    threads.map(pull).reduce(S::default, |mut sums, other| {
        sums.merge(other);
        sums
    })
}
