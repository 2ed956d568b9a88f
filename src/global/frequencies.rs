//! Streams a fit's allele frequencies from the workers, so that they are never all in one place.

use anyhow::Result;
use cohort::Cohort;
use coordinator::global::Waves;
use dystruct::{BLOCK_LOCI, Frequencies, task::Exported};
use formats::{model, variant::Variant};

use super::diagnose::FrequencySample;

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
        let Waves { n_blocks: wave_blocks, width, .. } = Waves::new(
            cohort.n_samples(),
            header.per_variant() / header.k,
            header.k,
            frequencies.n_at_once(),
        );
        let fetch = |&first_block: &usize| {
            let blocks = first_block as u32..n_blocks.min(first_block + wave_blocks) as u32;
            let mut wave = frequencies.fetch(blocks, with_variances, order)?;
            renumber(&mut wave.means, order);
            renumber(&mut wave.variances, order);
            let result = work(first_block * BLOCK_LOCI, &wave, &wave.pools);
            Ok((wave.means, result))
        };
        let firsts = Vec::from_iter((0..n_blocks).step_by(wave_blocks));
        threads::in_order(&firsts, width, fetch, |(means, result)| {
            sample.iter_mut().for_each(|sample| sample.push(&means));
            take(result)
        })
    }
}

fn renumber(values: &mut [f32], order: &[usize]) {
    let original = if order.is_sorted() { Vec::new() } else { values.to_vec() };
    for (values, original) in values.chunks_exact_mut(order.len()).zip(original.chunks_exact(order.len())) {
        values.iter_mut().zip(order).for_each(|(value, &component)| *value = original[component]);
    }
}
