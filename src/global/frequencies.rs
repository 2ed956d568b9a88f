//! Streams a fit's allele frequencies from the workers, so that they are never all in one place.

use std::ops::RangeInclusive;

use anyhow::Result;
use cohort::Cohort;
use dystruct::{
    BLOCK_LOCI, Frequencies,
    task::{Exported, Pools},
};
use formats::{model, variant::Variant};

use super::diagnose::FrequencySample;

/// About so many frequencies are fetched at once. The fewest stay in the cache, and in memory that is used again.
const WAVE_VALUES: RangeInclusive<usize> = 3 << 16..=1 << 20;
/// Each wave is asked for with θ, so within those bounds it has this many times as many values.
const WAVE_OVER_THETA: usize = 8;
/// Waves are under way side by side while they have at most so many values between them,
const MAX_VALUES_IN_FLIGHT: usize = 2 << 20;
/// and are no more than this, since one thread writes them.
const MAX_WAVES: usize = 4;

/// The frequencies of one K, with components in their final order.
pub struct FrequencyStream<'a> {
    pub cohort: &'a Cohort,
    pub header: model::Header,
    pub(super) frequencies: &'a Frequencies<'a>,
    /// For each final number, the component's number on the workers.
    pub(super) order: &'a [usize],
    /// What the diagnostics keep of them.
    pub(super) sample: Option<FrequencySample>,
}

impl<'a> FrequencyStream<'a> {
    /// The variants that were fitted.
    pub fn variants(&self) -> impl Iterator<Item = Variant<'a>> + use<'a> {
        let cohort = self.cohort;
        (0..cohort.n_variants()).map(|index| cohort.variant(index))
    }

    /// Does `work` on runs of variants side by side, and hands the results to `take` in order. The work is given the
    /// number of the run's first variant, variants × times × K values, and the pools there.
    pub fn map<R>(
        &mut self,
        with_variances: bool,
        work: impl Fn(usize, &Exported, &[f32]) -> R + Sync,
        mut take: impl FnMut(R) -> Result<()> + Send,
    ) -> Result<()> {
        let Self { cohort, header, frequencies, order, sample } = self;
        let n_blocks = cohort.n_variants().div_ceil(BLOCK_LOCI);
        let n_values =
            (WAVE_OVER_THETA * cohort.n_samples() * header.k).clamp(*WAVE_VALUES.start(), *WAVE_VALUES.end());
        let per_block = BLOCK_LOCI * (header.per_variant() + Pools::per_locus(header.k));
        let wave_blocks = (n_values / per_block).max(1);
        let fetch = |&first_block: &usize| {
            let blocks = first_block as u32..n_blocks.min(first_block + wave_blocks) as u32;
            let mut wave = frequencies.fetch(blocks.clone(), with_variances)?;
            renumber(&mut wave.means, order);
            renumber(&mut wave.variances, order);
            let result = work(first_block * BLOCK_LOCI, &wave, &frequencies.fetch_pools(blocks, order)?);
            Ok((wave.means, result))
        };
        let width =
            (MAX_VALUES_IN_FLIGHT / (wave_blocks * per_block)).min(MAX_WAVES).min(frequencies.n_at_once());
        threads::in_order(
            &Vec::from_iter((0..n_blocks).step_by(wave_blocks)),
            width,
            fetch,
            |(means, result)| {
                sample.iter_mut().for_each(|sample| sample.push(&means));
                take(result)
            },
        )
    }
}

fn renumber(values: &mut [f32], order: &[usize]) {
    let original = if order.is_sorted() { Vec::new() } else { values.to_vec() };
    for (values, original) in values.chunks_exact_mut(order.len()).zip(original.chunks_exact(order.len())) {
        values.iter_mut().zip(order).for_each(|(value, &component)| *value = original[component]);
    }
}
